"""What the samples of a CPU say of each loop, and of each line within it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liangyi import _core
from liangyi._roofline.lines import NOWHERE, Chain, Chains, Inlining, Line

_ACCESSES = {
    "gather": "gather from {}",
    "scatter": "scatter to {}",
    "atomic": "atomic update of {}",
    "private_copy": "update of a private copy of {}",
    "merge": "merging the private copies of {}",
    "per_lane": "{}, one lane at a time",
    "recurrence": "ordered write to {}",
}


class Stride(NamedTuple):
    """See `passes::Stride`."""

    line: Line
    array: str
    is_write: bool
    bytes: int
    axis: int
    rank: int


class Widening(NamedTuple):
    """See `passes::Widening`."""

    line: Line
    cause: Line
    literal: float | None


class Access(NamedTuple):
    """One that costs more than a plain load or store."""

    line: Line
    kind: str
    subject: str

    def __str__(self) -> str:
        return _ACCESSES[self.kind].format(self.subject)


class LineTime(NamedTuple):
    chain: Chain
    seconds: float  # With the functions that it calls.
    own_seconds: float
    live_lanes: float | None  # Of the block whose costliest line it is.


@dataclass
class Loop:
    """All runs of a parallel loop, or of a kernel's code outside them, in any variant."""

    is_parallel: bool
    line: Line = NOWHERE
    report: _core.LoopReport | None = None
    seconds: float = 0
    clean_seconds: float = 0  # In the launches that counting did not slow.
    busy: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # By thread.
    samples: Counter[Chain] = field(default_factory=Counter)
    strides: list[Stride] = field(default_factory=list)
    has_masks: bool = False
    lane_counts: dict[Chain, tuple[float, float]] = field(default_factory=dict)  # Live, and all.
    _rank: tuple[bool, float] = (False, -1)

    def add(self, task: Mapping[str, Any], chains: Chains, is_clean: bool) -> None:
        self.seconds += task["seconds"]
        self.clean_seconds += task["seconds"] * is_clean
        for thread, seconds in task["busy"].items():
            self.busy[thread] += seconds
        for location, count in task["samples"].items():
            self.samples[chains[location]] += count
        for location, (live, every) in task["lanes"].items():
            before = self.lane_counts.get(chains[location], (0, 0))
            self.lane_counts[chains[location]] = before[0] + live, before[1] + every
        # The variant that did most of the work speaks for the loop.
        if (rank := (is_clean, task["seconds"])) > self._rank:
            self._rank, self.line = rank, Line(*task["where"])
            self.report, self.has_masks = task["report"], task["has_masks"]
            self.strides = [
                Stride(chains[location][-1], *rest)
                for location, *rest in task["strides"]
                if chains[location]
            ]

    @property
    def source_loops(self) -> set[Line]:
        """Its own line, and those of the loops that the compiler has made part of it."""
        remarks = self.report.remarks if self.report else []
        fused = [each.where for each in remarks if each.kind.name == "fused"]
        return {self.line, *(Line(each.file, each.line) for each in fused)}

    @property
    def lanes(self) -> int:
        return self.report.lanes if self.report else 1

    @property
    def live_lanes(self) -> float | None:
        """The share of its vector code's lanes that had work."""
        if self.lanes == 1:
            return None
        return _live_share(self.lane_counts.values()) if self.has_masks else 1.0

    @property
    def busy_threads(self) -> float:
        """On average, from its start to its end."""
        return sum(self.busy.values()) / self.seconds

    @property
    def accesses(self) -> list[Access]:
        found = {
            Access(Line(each.where.file, each.where.line), each.kind.name, each.subject)
            for each in (self.report.remarks if self.report else [])
            if each.kind.name in _ACCESSES
        }
        found |= {Access(self.line, "merge", a.subject) for a in found if a.kind == "private_copy"}
        return sorted(access for access in found if access.line.is_users)

    def line_times(self) -> list[LineTime]:
        """In the order of the source, each call followed by its function's lines.

        The loop's own line gets what no other does, such as the merging of private copies.
        """
        samples = self.samples.copy()
        if elsewhere := samples.pop((), 0):
            samples[self.line,] += elsewhere
        each = self.seconds / max(samples.total(), 1)
        within: Counter[Chain] = Counter()
        for chain in {*samples, *self.lane_counts}:
            for depth in range(len(chain)):
                within[chain[: depth + 1]] += samples[chain]
        return [
            LineTime(
                chain,
                within[chain] * each,
                samples[chain] * each,
                _live_share([self.lane_counts[chain]] if chain in self.lane_counts else []),
            )
            for chain in sorted(within)
            if chain[-1].is_users
        ]

    def seconds_on(self, lines: Iterable[Line]) -> float:
        """All of its time, if there are too few samples to tell."""
        if self.samples.total() < 10:
            return self.seconds
        wanted = set(lines)
        return sum(each.own_seconds for each in self.line_times() if each.chain[-1] in wanted)


def _live_share(counts: Iterable[tuple[float, float]]) -> float | None:
    live, every = map(sum, zip((0, 0), *counts, strict=True))
    return live / every if every else None


@dataclass
class SampledKernel:
    loops: dict[Line | None, Loop] = field(default_factory=dict)  # None for the serial code.
    widenings: list[Widening] = field(default_factory=list)

    def add(self, code: Mapping[str, Any], translations: Sequence[Inlining]) -> None:
        """Takes one compiled variant; see `CodeTotals` in the driver."""
        chains = Chains(code["lines"], translations)
        for task in code["tasks"]:
            if task["seconds"] > 0:
                is_parallel = task["report"] is not None
                key = Line(*task["where"]) if is_parallel else None
                loop = self.loops.setdefault(key, Loop(is_parallel))
                loop.add(task, chains, not code["is_slowed_by_counting"])
        self.widenings += [
            Widening(chains[location][-1], chains[cause][-1], literal)
            for location, cause, literal in code["widenings"]
            if chains[location] and chains[cause]
        ]
