"""When each thing happened in a profiled program, and that as a trace for Perfetto."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liangyi._roofline.lines import Line

MOST_EVENTS = 100_000  # Of each kind, as in the driver's `Recorder`.


class Span(NamedTuple):
    name: str
    start: float
    end: float
    thread: int = 0
    line: Line | None = None


class Launch(NamedTuple):
    kernel: str  # Its label.
    thread: int
    start: float
    end: float
    call: Line | None
    data: dict[int, float]  # Bytes by the array's address, if it is large and could fuse.
    is_observed: bool  # Python looked at data between the launch before and this one.


@dataclass
class Timeline:
    start: float = 0
    end: float = 0
    main_thread: int = 0
    last_launch_end: float = 0
    launches: list[Launch] = field(default_factory=list)
    stints: list[Span] = field(default_factory=list)
    compiling: list[Span] = field(default_factory=list)
    copies: list[Span] = field(default_factory=list)
    own_work: list[Span] = field(default_factory=list)  # The profiler's.

    @property
    def is_cut_short(self) -> bool:
        return max(len(self.launches), len(self.stints), len(self.copies)) >= MOST_EVENTS

    def python_spans(self) -> Iterator[Span]:
        """The gaps between all else, up to where the events end."""
        others: list[Launch | Span] = [
            *self.launches,
            *self.compiling,
            *self.copies,
            *self.own_work,
        ]
        kinds: list[Sequence[Launch | Span]] = [self.launches, self.copies]
        ends = [each[-1].end for each in kinds if len(each) >= MOST_EVENTS]
        last, reached = min(ends, default=self.end), self.start
        for start, end in [*sorted((each.start, each.end) for each in others), (last, last)]:
            if reached < start <= last:
                yield Span("Python", reached, start)
            reached = max(reached, end)

    def python_outside_launches(self) -> float:
        """Its seconds before the first launch and after the last."""
        first = self.launches[0].start if self.launches else self.end
        last = max(self.last_launch_end, first)
        others = [*self.compiling, *self.copies, *self.own_work]
        known = sum(s.end - s.start for s in others if s.end <= first or s.start >= last)
        return max(first - self.start + self.end - last - known, 0)


def as_trace(timeline: Timeline, title: str, name_of: Callable[[str], str]) -> str:
    """In the Trace Event Format. `name_of` turns a kernel's label into its name."""
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": title}}
    ]
    tracks: dict[str, int] = {}

    def add(track: str, category: str, span: Span) -> None:
        if track not in tracks:
            number = tracks[track] = len(tracks) + 2
            names = {"name": track}
            events.append(
                {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": names}
            )
        # Whole nanoseconds, so that rounding cannot make a slice outlast the one around it.
        start, end = (round((moment - timeline.start) * 1e9) for moment in (span.start, span.end))
        event = {"ph": "X", "name": span.name, "cat": category, "pid": 1, "tid": tracks[track]}
        place = {"args": {"line": f"{span.line.file}:{span.line.number}"}} if span.line else {}
        events.append(event | {"ts": start / 1000, "dur": (end - start) / 1000} | place)

    def thread(number: int) -> str:
        return "launches" if number == timeline.main_thread else f"thread {number}"

    for span in timeline.python_spans():
        add("Python", "python", span)
    for track, spans in [
        ("compiling", timeline.compiling),
        ("copies", timeline.copies),
        ("the profiler's own work", timeline.own_work),
    ]:
        reached = timeline.start
        for span in sorted(spans, key=lambda span: span.start):  # Those of threads may overlap.
            if span.end > reached:
                add(track, track, span._replace(start=max(span.start, reached)))
                reached = span.end
    for each in timeline.launches:
        add(thread(each.thread), "launch", Span(name_of(each.kernel), *each[2:4], line=each.call))
    for span in timeline.stints:
        add(thread(span.thread), "task", span)
    return (
        json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":")) + "\n"
    )
