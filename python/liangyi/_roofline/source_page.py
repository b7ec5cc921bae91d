"""The functions of a profiled program as HTML, with the time and the findings of each line."""

from __future__ import annotations

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from liangyi._roofline.advice import Advice
from liangyi._roofline.figures import duration, percent
from liangyi._roofline.lines import Line
from liangyi._roofline.page import Markup, element
from liangyi._roofline.profile import KernelProfile

_CONTEXT = 2  # Lines around one that is in no kernel.


@dataclass
class _Notes:
    seconds: float = 0
    own_seconds: float = 0
    lanes: list[float] = field(default_factory=lambda: [0, 0])  # Live, and all.
    remarks: dict[str, None] = field(default_factory=dict)
    advice: list[int] = field(default_factory=list)


def anchor_of(number: int) -> str:
    return f"change-{number}"


def _gather(kernels: Sequence[KernelProfile]) -> dict[Line, _Notes]:
    notes: dict[Line, _Notes] = defaultdict(_Notes)
    for kernel in kernels:
        for loop in kernel.loops:
            if loop.is_parallel and loop.line.is_users:
                width = f"{loop.lanes} lanes" if loop.lanes > 1 else "scalar"
                notes[loop.line].remarks[f"{kernel.name}: {duration(loop.seconds)}, {width}"] = None
            for each in loop.line_times():
                note = notes[each.chain[-1]]
                note.seconds += each.seconds * (each.chain[-1] not in each.chain[:-1])
                note.own_seconds += each.own_seconds
                for k, count in enumerate(loop.lane_counts.get(each.chain, ())):
                    note.lanes[k] += count
            for access in loop.accesses:
                notes[access.line].remarks[str(access)] = None
    return notes


def _extent(line: Line, is_in_kernel: bool) -> range:
    around = line.statements_around()
    if is_in_kernel and around and isinstance(function := around[0], ast.FunctionDef):
        first = min([function.lineno, *(each.lineno for each in function.decorator_list)])
        return range(first, (function.end_lineno or line.number) + 1)
    return range(max(line.number - _CONTEXT, 1), line.number + _CONTEXT + 1)


def _row(line: Line, note: _Notes, scale: float, follows_gap: bool) -> Markup:
    own = 100 * note.own_seconds / scale
    called = 100 * note.seconds / scale - own
    bar = [
        element("i", style=f"width:{own:.1f}%"),
        element("i", style=f"width:{max(called, 0):.1f}%", class_="called"),
    ]
    live, every = note.lanes
    badges = [element("b", f"change {n}", id=anchor_of(n), class_="badge") for n in note.advice]
    return element(
        "tr",
        element("td", duration(note.seconds) if note.seconds else "", class_="number"),
        element("td", *(bar if note.seconds else []), class_="bar"),
        element("td", percent(live / every) if every else "", class_="number"),
        element("td", line.number, class_="number faint"),
        element("td", linecache.getline(*line).rstrip(), class_="code"),
        element("td", *badges, "; ".join(note.remarks), class_="remark"),
        class_=" ".join(["gap"] * follows_gap + ["advised"] * bool(note.advice)),
    )


def listings(kernels: Sequence[KernelProfile], advice: Sequence[Advice]) -> Iterator[Markup]:
    """A heading and a table for each file, the one with most time first."""
    notes = _gather(kernels)
    shown: dict[str, set[int]] = defaultdict(set)
    for line in notes:
        if line.number not in shown[line.file]:
            shown[line.file].update(_extent(line, is_in_kernel=True))
    for number, each in enumerate(advice, 1):
        notes[each.line].advice.append(number)
        if each.line.number not in shown[each.line.file]:
            shown[each.line.file].update(_extent(each.line, is_in_kernel=False))

    scale = max((note.seconds for note in notes.values()), default=0) or 1
    seconds = {f: sum(n.own_seconds for at, n in notes.items() if at.file == f) for f in shown}
    headings = [("time", "number"), ("", ""), ("live lanes", "number"), ("line", "number")]
    head = element("tr", *(element("th", t, class_=c) for t, c in [*headings, ("", ""), ("", "")]))
    for file in sorted(shown, key=lambda file: -seconds[file]):
        length = len(linecache.getlines(file))
        numbers = sorted(n for n in shown[file] if n <= length or Line(file, n) in notes)
        rows = [
            _row(Line(file, n), notes.get(Line(file, n), _Notes()), scale, n - before > 1)
            for before, n in zip([*numbers[:1], *numbers], numbers, strict=False)
        ]
        yield element("h3", file)
        yield element("div", element("table", head, *rows, class_="source"), class_="scroll")
