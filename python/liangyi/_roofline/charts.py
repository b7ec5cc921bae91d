"""Line charts, as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from liangyi._roofline.page import Markup, element
from liangyi._roofline.roofs import Roofs

# Told apart with any common kind of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")

_WIDTH, _HEIGHT = 560, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 536, 14, 276

Point = tuple[float, float]


def plain(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


class Axis(NamedTuple):
    title: str
    base: int | None = 10  # Of a logarithmic axis. A linear one starts at 0.
    label: Callable[[float], str] = plain
    is_whole: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    colour: int
    is_dashed: bool = False
    has_markers: bool = True


class Dot(NamedTuple):
    """A named point that belongs to no line."""

    name: str
    point: Point
    colour: int = 1


class _Scale:
    def __init__(self, axis: Axis, values: Sequence[float], start: float, end: float) -> None:
        self._warp: Callable[[float], float] = math.log if axis.base else float
        self._start, self._end = start, end
        self.ticks = _ticks(axis, min(values), max(values))
        self._low, self._high = self._warp(self.ticks[0]), self._warp(self.ticks[-1])
        self.ticks = self.ticks[:: math.ceil(len(self.ticks) / 10)]

    def __call__(self, value: float) -> float:
        part = (self._warp(value) - self._low) / (self._high - self._low)
        return round(self._start + part * (self._end - self._start), 1)


def _ticks(axis: Axis, low: float, high: float) -> list[float]:
    """Round numbers, at least two, whose ends enclose the range."""
    if axis.base is None:
        power = 10 ** math.floor(math.log10(high / 6))
        step = max(next(m * power for m in (1, 2, 5, 10) if m * power >= high / 6), axis.is_whole)
        return [k * step for k in range(math.ceil(high / step) + 1)]
    powers = range(
        math.floor(math.log(low, axis.base)) - 1, math.ceil(math.log(high, axis.base)) + 2
    )
    multiples = (1, 2, 5) if axis.base == 10 and high < 300 * low else (1,)
    ticks = [m * float(axis.base) ** power for power in powers for m in multiples]
    first = max(tick for tick in ticks if tick <= low)
    last = min(tick for tick in ticks if tick >= high and tick > first)
    return [tick for tick in ticks if first <= tick <= last]


def _stroke(series: Series) -> dict[str, object]:
    return {
        "stroke": COLOURS[series.colour % len(COLOURS)],
        "stroke_width": 2,
        "stroke_dasharray": "6 4" if series.is_dashed else "none",
        "fill": "none",
    }


def _frame(x_axis: Axis, y_axis: Axis, x: _Scale, y: _Scale) -> Iterator[Markup]:
    for tick in x.ticks:
        yield element("path", d=f"M{x(tick)} {_TOP}V{_BOTTOM}", stroke="#e2e5ea")
        yield element("text", x_axis.label(tick), x=x(tick), y=_BOTTOM + 16, text_anchor="middle")
    for tick in y.ticks:
        yield element("path", d=f"M{_LEFT} {y(tick)}H{_RIGHT}", stroke="#e2e5ea")
        yield element("text", y_axis.label(tick), x=_LEFT - 6, y=y(tick) + 4, text_anchor="end")
    yield element("path", d=f"M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}", stroke="#8a93a2", fill="none")
    yield element("text", x_axis.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 8, text_anchor="middle")
    upright = f"translate(13 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    yield element("text", y_axis.title, transform=upright, text_anchor="middle")


def _dot_labels(dots: Sequence[Dot], x: _Scale, y: _Scale) -> Iterator[Markup]:
    """Each goes beside its dot, on the first line downwards where it covers no other."""
    taken: list[tuple[float, float, float]] = []
    for dot in sorted(dots, key=lambda dot: -dot.point[1]):
        name = dot.name if len(dot.name) <= 28 else dot.name[:27] + "…"
        width = 6.6 * len(name)
        left, line = x(dot.point[0]) + 8, y(dot.point[1]) + 4
        if left + width > _WIDTH:
            left -= width + 16
        while any(a < left + width and left < b and abs(line - c) < 12 for a, b, c in taken):
            line += 6
        taken.append((left, left + width, line))
        yield element("text", name, x=round(left), y=line, fill=COLOURS[dot.colour])


def chart(
    title: str,
    x_axis: Axis,
    y_axis: Axis,
    series: Sequence[Series],
    dots: Sequence[Dot] = (),
    marks: Sequence[tuple[str, float]] = (),
) -> Markup:
    """A figure, or nothing if there are no points. `marks` are named positions along x."""
    series = [each for each in series if each.points]
    points = [point for each in series for point in each.points] + [dot.point for dot in dots]
    if not points:
        return Markup("")
    xs = [point[0] for point in points]
    x = _Scale(x_axis, xs, _LEFT, _RIGHT)
    y = _Scale(y_axis, [point[1] for point in points], _BOTTOM, _TOP)

    def marker(name: str, point: Point, colour: int, radius: float) -> Markup:
        hint = element("title", f"{name}: {y_axis.label(point[1])} at {x_axis.label(point[0])}")
        fill = COLOURS[colour % len(COLOURS)]
        return element("circle", hint, cx=x(point[0]), cy=y(point[1]), r=radius, fill=fill)

    parts = list(_frame(x_axis, y_axis, x, y))
    for name, position in marks:
        if min(xs) <= position <= max(xs):
            line = f"M{x(position)} {_TOP}V{_BOTTOM}"
            parts.append(element("path", d=line, stroke="#1c2330", stroke_dasharray="2 3"))
            parts.append(element("text", name, x=x(position) - 4, y=_TOP + 12, text_anchor="end"))
    legend = []
    for each in series:
        line = " ".join(f"{x(a)},{y(b)}" for a, b in each.points)
        parts.append(element("polyline", points=line, **_stroke(each)))
        if each.has_markers:
            parts += [marker(each.name, point, each.colour, 2.6) for point in each.points]
        swatch = element("svg", element("path", d="M0 5H22", **_stroke(each)))
        legend.append(element("span", swatch, each.name))
    parts += [marker(dot.name, dot.point, dot.colour, 4.5) for dot in dots]
    parts += _dot_labels(dots, x, y)
    return element(
        "figure",
        element("figcaption", title),
        element("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title),
        element("div", *legend, class_="legend"),
    )


def roofline(title: str, all_roofs: Sequence[Roofs], dots: Sequence[Dot] = ()) -> Markup:
    """GFLOP/s against operations a byte, from the fastest memory and from the slowest."""
    lines = []
    for colour, roofs in zip((0, 2, 3, 4, 5, 6), all_roofs, strict=False):
        slow, fast = (max(curve[end][1] for curve in roofs.curves.values()) for end in (-1, 0))
        lines.append((f"{roofs.name}: f32", roofs.peak["f32"], slow, colour, False))
        if "f64" in roofs.peak:
            lines.append(("f64", roofs.peak["f64"], slow, colour, True))
        if fast > 1.5 * slow:
            lines.append(("f32 from the fastest cache", roofs.peak["f32"], fast, 5, False))
    ridges = [peak / rate for _, peak, rate, _, _ in lines] + [dot.point[0] for dot in dots]
    low = 10.0 ** math.floor(math.log10(min(ridges, default=1) / 2))
    high = 10.0 ** math.ceil(math.log10(max(ridges, default=1) * 2))
    series = [
        Series(
            name,
            [(low, low * rate / 1e9), (peak / rate, peak / 1e9), (high, peak / 1e9)],
            colour,
            is_dashed,
            has_markers=False,
        )
        for name, peak, rate, colour, is_dashed in lines
    ]
    return chart(title, Axis("operations for each byte moved"), Axis("GFLOP/s"), series, dots)
