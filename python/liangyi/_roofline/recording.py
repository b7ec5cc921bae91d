"""Gathers what a program's kernels and copies do while `liangyi profile` runs it."""

from __future__ import annotations

import contextlib
import math
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liangyi import _core
from liangyi._base import programs
from liangyi._roofline.lines import LIBRARY, NOWHERE, PROGRAMS_IN_LIBRARY, Inlining, Line
from liangyi._roofline.loops import SampledKernel
from liangyi._roofline.recompiles import Recompiles
from liangyi._roofline.roofs import Work
from liangyi._roofline.timeline import MOST_EVENTS, Launch, Span, Timeline
from liangyi._translate.kernel import kernel
from liangyi.data.container import Container
from liangyi.runtime import arch, state
from liangyi.runtime.config import Config
from liangyi.runtime.inspection import Watcher


class Place(NamedTuple):
    """Where a program's kernels run."""

    backend: str  # "cpu", or the name of a GPU's back end.
    threads: int = 0
    device: str = ""


class Copies(NamedTuple):
    number: float = 0
    bytes: float = 0


class Task(NamedTuple):
    """A parallel loop, or the code outside them, summed over launches."""

    work: Work
    iterations: float
    other_operations: float
    line: Line = NOWHERE  # Of the loop.


@dataclass(frozen=True)
class Launches:
    """Totals of launches that were alike; see `LaunchTotals` in the driver."""

    kernel: str  # Its label.
    place: Place
    launches: int
    seconds: float
    tasks_in_launch: int
    has_results: bool
    tasks: list[Task]
    why_uncounted: str
    working_set: float  # Of one launch.
    estimates_bytes: bool
    estimates_flops: bool
    is_slowed_by_counting: bool
    host_arrays: dict[str, Copies]  # By direction.
    everything: dict[str, Copies]


def name_in(label: str) -> str:
    """Kernels of one name are labelled `step`, `step#2`... and their derivatives `step#2.grad`."""
    return re.sub(r"#\d+", "", label)


@dataclass
class Traffic:
    """Data that crossed in one direction."""

    copies: int = 0
    bytes: float = 0
    seconds: float = 0

    def add(self, copies: int, size: float, seconds: float) -> None:
        self.copies += copies
        self.bytes += size
        self.seconds += seconds


def _by_direction() -> dict[str, Traffic]:
    return {"to_device": Traffic(), "to_host": Traffic()}


@dataclass
class Recording:
    seconds: float = 0
    launches: list[Launches] = field(default_factory=list)
    compile_seconds: dict[tuple[str, Place], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    findings: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    definitions: dict[str, tuple[str, int]] = field(default_factory=dict)  # File and line by label.
    # What Python asked of fields and ndarrays, wherever they were.
    array_traffic: dict[str, Traffic] = field(default_factory=_by_direction)
    # Stretches between two launches in which Python indexed them.
    element_rounds: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    device_traffic: dict[str, Traffic] = field(default_factory=_by_direction)
    cpu_launch_seconds: float = 0
    cache_bytes: int = 0  # Of the CPU's last level.
    sampled: dict[tuple[str, Place], SampledKernel] = field(
        default_factory=lambda: defaultdict(SampledKernel)
    )
    recompiles: dict[str, Recompiles] = field(default_factory=lambda: defaultdict(Recompiles))
    copies_by_line: dict[tuple[Line, str], Traffic] = field(
        default_factory=lambda: defaultdict(Traffic)
    )
    elements_by_line: dict[Line, tuple[int, float]] = field(default_factory=dict)  # And seconds.
    timeline: Timeline = field(default_factory=Timeline)


def _launches(totals: dict[str, Any], place: Place) -> Launches:
    rows = zip(totals.pop("tasks"), totals.pop("loops"), strict=False)
    tasks = [Task(Work(*row[:5]), row[5], row[6], Line(*line)) for row, line in rows]
    totals["working_set"] /= totals["launches"]
    for name in ("host_arrays", "everything"):
        totals[name] = {direction: Copies(*pair) for direction, pair in totals[name].items()}
    return Launches(place=place, tasks=tasks, **totals)


def _time_an_empty_launch() -> float:
    """The least that a call of a kernel costs a Python program on the CPU."""

    @kernel
    def empty():  # type: ignore[no-untyped-def]
        pass

    with contextlib.ExitStack() as undo:
        if (program := programs.active()) is None:
            if (chosen := os.environ.pop("TI_ARCH", None)) is not None:
                undo.callback(os.environ.__setitem__, "TI_ARCH", chosen)
            undo.callback(state.reset)
            state.init(arch=arch.cpu, offline_cache=False, log_level="error")
        elif _core.device_of(program) is not None or _core.is_any_recording():
            return 0
        else:
            undo.callback(setattr, program, "random_state", program.random_state)  # Launches count.
        times = []
        for _ in range(20):
            start = time.perf_counter()
            for _ in range(200):
                empty()
            times.append((time.perf_counter() - start) / 200)
        return min(times)


def _callers_line() -> Line:
    frame = sys._getframe(1)
    while frame.f_back and not Line(frame.f_code.co_filename, 1).is_users:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


class _Program(NamedTuple):
    native: Any
    place: Place
    observed: set[int]  # The launches before which Python copied data.


class Recorder:
    def __init__(self) -> None:
        self.recording = Recording(cpu_launch_seconds=_time_an_empty_launch())
        self._place = Place("cpu")
        self._programs: list[_Program] = []
        self._inlining: dict[str, list[Inlining]] = defaultdict(list)

    def watcher(self) -> Watcher:
        return Watcher(
            [],
            note_compile_time=self._note_compile_time,
            note_program=self.note_program,
            label_kernel=self._label_kernel,
            note_translation=lambda label, made: self.recording.recompiles[label].add(made),
            inlining_table=self._inlining_table,
        )

    def note_program(self, program: _core.Program, config: Config) -> None:
        native = _core.start_recording(program, LIBRARY, list(PROGRAMS_IN_LIBRARY))
        if native.device is None:
            self._place = Place("cpu", threads=program.threads)
            self.recording.cache_bytes = _core.cache_bytes(program)
        else:
            self._place = Place(config.arch.name, device=native.device)
        if all(each.place.backend != self._place.backend for each in self._programs):
            self._add_transfers(native, -1)
        self._programs.append(_Program(native, self._place, set()))

    def note_findings(self, name: str, text: str) -> None:
        self.recording.findings[name][text] = None

    def _label_kernel(self, name: str, file: str, line: int) -> str:
        label, number = name, 1
        while self.recording.definitions.setdefault(label, (file, line)) != (file, line):
            number += 1
            label = f"{name}#{number}"
        return label

    def _inlining_table(self, label: str) -> dict[int, tuple[str, int, int]]:
        table: dict[int, tuple[str, int, int]] = {}
        self._inlining[label].append(table)
        return table

    def _note_compile_time(self, name: str, seconds: float) -> None:
        self.recording.compile_seconds[name, self._place] += seconds
        now = _core.recording_clock()
        self.recording.timeline.compiling.append(Span(name_in(name), now - seconds, now))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds the program. However it ends, `recording` then holds what it did."""
        timeline = self.recording.timeline
        timeline.main_thread, timeline.start = _core.recording_thread(), _core.recording_clock()
        try:
            with contextlib.ExitStack() as undo:
                self._watch_copies(undo)
                yield
        finally:
            timeline.end = _core.recording_clock()
            self.recording.seconds = timeline.end - timeline.start
            for program in self._programs:
                program.native.stop()
                self._collect(program)
            # A device's totals are those of the process, whichever program is asked.
            for native in {each.place.backend: each.native for each in self._programs}.values():
                self._add_transfers(native, 1)

    def _add_transfers(self, native: Any, sign: int) -> None:
        for direction, totals in native.transfers().items():
            self.recording.device_traffic[direction].add(*(sign * each for each in totals))

    def _collect(self, program: _Program) -> None:
        recording, native = self.recording, program.native
        recording.launches += [_launches(totals, program.place) for totals in native.totals()]
        for code in native.codes():
            translations = self._inlining[code["kernel"].partition(".")[0]]
            recording.sampled[code["kernel"], program.place].add(code, translations)

        elements = native.elements()
        for direction, rounds in elements["rounds"].items():
            recording.element_rounds[direction] += rounds
        for line, accesses, seconds in elements["lines"]:
            before = recording.elements_by_line.get(Line(*line), (0, 0))
            recording.elements_by_line[Line(*line)] = before[0] + accesses, before[1] + seconds

        timeline, events = recording.timeline, native.timeline()
        observed = {0, *program.observed, *elements["observed"]}
        timeline.launches += [
            Launch(label, thread, start, end, call and Line(*call), dict(data), number in observed)
            for number, (label, thread, start, end, call, data) in enumerate(events["launches"])
        ]
        timeline.stints += [
            Span(
                f"{name_in(label)}: {'loop' if is_loop else 'serial'} at line {line}",
                start,
                end,
                by,
            )
            for label, line, is_loop, by, start, end in events["stints"]
        ]
        timeline.own_work += [Span("compiling counters", *times) for times in events["own_work"]]
        timeline.last_launch_end = max(timeline.last_launch_end, events["last_end"])

    # Wrapping these methods for the length of a profile leaves their fast paths alone otherwise.
    def _watch_copies(self, undo: contextlib.ExitStack) -> None:
        def wrap(name: str, around: Callable[..., object]) -> None:
            inner = getattr(Container, name)
            undo.callback(setattr, Container, name, inner)
            setattr(Container, name, lambda *given, **named: around(inner, *given, **named))

        def exporting(inner: Any, leaf: object, dtype: Any, keep_dims: bool, copy: bool) -> Any:
            start = _core.recording_clock()
            array = inner(leaf, dtype, keep_dims, copy)
            if copy:
                self._add_copy("to_host", [leaf], start)
            return array

        def importing(inner: Any, container: Any, *given: object, **named: object) -> None:
            start = _core.recording_clock()
            inner(container, *given, **named)
            self._add_copy("to_device", list(container._leaves()), start)

        wrap("_array", exporting)
        wrap("from_numpy", importing)

    def _add_copy(self, direction: str, leaves: list[Any], start: float) -> None:
        recording, end, line = self.recording, _core.recording_clock(), _callers_line()
        size = sum(leaf.dtype.numpy.itemsize * math.prod(leaf._full_shape()) for leaf in leaves)
        recording.array_traffic[direction].add(len(leaves), size, end - start)
        recording.copies_by_line[line, direction].add(1, size, end - start)
        if len(recording.timeline.copies) < MOST_EVENTS:
            name = "to_numpy" if direction == "to_host" else "from_numpy"
            recording.timeline.copies.append(Span(name, start, end, line=line))
            for program in self._programs[-1:]:
                program.observed.add(program.native.launches)
