"""Draws the ratios of run times as an SVG image."""

from __future__ import annotations

import itertools
import math
from html import escape

from liangyi.bench.apps.catalogue import DEFAULT_GROUP
from liangyi.bench.apps.record import Record
from liangyi.bench.apps.report import geometric_mean, in_group
from liangyi.bench.libraries import title_of

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 860, 340, 830, 64, 26
# Both colour and shape tell the peers apart, for readers who see no colour.
_MARKS = [
    ("#0072b2", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0"),
    ("#e69f00", "m-4.5 -4.5h9v9h-9z"),
    ("#009e73", "m0 -6l6 10h-12z"),
    ("#cc79a7", "m0 -6l6 6l-6 6l-6 -6z"),
    ("#555555", "m0 6l6 -10h-12z"),
]


def draw(record: Record) -> str | None:
    """None when no core application has a ratio."""
    means = {peer: mean for peer in record.peers if (mean := geometric_mean(record, peer, "run"))}
    if not means:
        return None
    rows = [
        (app.title, [app.ratio(peer, "run") for peer in means])
        for app in in_group(record, DEFAULT_GROUP).values()
    ]
    rows.append(("Geometric mean", [mean for mean, _ in means.values()]))
    powers = [math.log2(ratio) for _, ratios in rows for ratio in ratios if ratio]
    low, high = math.floor(min(-1, *powers)), math.ceil(max(1, *powers))
    bottom = _TOP + _ROW * len(rows)

    def x_of(power: float) -> float:
        return _LEFT + (power - low) / (high - low) * (_RIGHT - _LEFT)

    shapes = [f'<rect width="{_WIDTH}" height="{bottom + 34}" fill="white"/>']
    shapes.append(_text(16, 24, "A peer's run time over Liangyi's", 'font-weight="bold"'))
    shapes.append(_text(16, 43, "To the right of 1x, Liangyi is faster", 'fill="#555"'))
    for index in range(0, len(rows), 2):
        band = f'x="8" y="{_TOP + index * _ROW}" width="{_WIDTH - 16}" height="{_ROW}"'
        shapes.append(f'<rect {band} fill="#f3f4f6"/>')
    for power in range(low, high + 1):
        colour = "#222" if power == 0 else "#d5d8dc"
        shapes.append(f'<path d="M{x_of(power):.1f} {_TOP}V{bottom}" stroke="{colour}"/>')
        shapes.append(_text(x_of(power), bottom + 18, f"{2.0**power:g}x", 'text-anchor="middle"'))
    for index, (peer, mark) in enumerate(zip(means, itertools.cycle(_MARKS))):
        x = _LEFT + 105 * index
        shapes += [_mark(x, 39, *mark), _text(x + 11, 43, title_of(peer))]
    for index, (title, ratios) in enumerate(rows):
        y = _TOP + (index + 0.5) * _ROW
        weight = 'font-weight="bold"' if index == len(rows) - 1 else ""
        shapes.append(_text(16, y + 4, title, weight))
        for place, (ratio, mark) in enumerate(zip(ratios, itertools.cycle(_MARKS))):
            if ratio:
                apart = 3 * (place - (len(ratios) - 1) / 2)
                shapes.append(_mark(x_of(math.log2(ratio)), y + apart, *mark))

    size = f'viewBox="0 0 {_WIDTH} {bottom + 34}" width="{_WIDTH}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *shapes, "</svg>\n"]
    )


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    shown = "".join(filter(str.isprintable, text))
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(shown)}</text>'


def _mark(x: float, y: float, colour: str, outline: str) -> str:
    return f'<path d="M{x:.1f} {y:.1f}{outline}" fill="{colour}" stroke="white"/>'
