"""Gathers what a program's kernels and copies do while `liangyi profile` runs it."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liangyi import _core
from liangyi._roofline.roofs import Work
from liangyi._translate.kernel import kernel
from liangyi.data.container import Container
from liangyi.runtime import arch, state
from liangyi.runtime.config import Config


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


def _launches(totals: dict[str, Any], place: Place) -> Launches:
    tasks = [Task(Work(*row[:5]), *row[5:]) for row in totals.pop("tasks")]
    totals["working_set"] /= totals["launches"]
    for name in ("host_arrays", "everything"):
        totals[name] = {direction: Copies(*pair) for direction, pair in totals[name].items()}
    return Launches(place=place, tasks=tasks, **totals)


def _time_an_empty_launch() -> float:
    """The least that a call of a kernel costs a Python program on the CPU."""

    @kernel
    def empty():  # type: ignore[no-untyped-def]
        pass

    chosen = os.environ.pop("TI_ARCH", None)
    try:
        state.init(arch=arch.cpu, offline_cache=False, log_level="error")
        times = []
        for _ in range(20):
            start = time.perf_counter()
            for _ in range(200):
                empty()
            times.append((time.perf_counter() - start) / 200)
        return min(times)
    finally:
        state.reset()
        if chosen is not None:
            os.environ["TI_ARCH"] = chosen


class Recorder:
    """`label_kernel` and the `note_` methods are the hooks of a `Watcher`."""

    def __init__(self) -> None:
        self.recording = Recording(cpu_launch_seconds=_time_an_empty_launch())
        self._place = Place("cpu")
        self._programs: list[tuple[Any, Place]] = []
        self._last_round: dict[str, tuple[int, int]] = {}

    def note_program(self, program: _core.Program, config: Config) -> None:
        native = _core.start_recording(program)
        if native.device is None:
            self._place = Place("cpu", threads=program.threads)
        else:
            self._place = Place(config.arch.name, device=native.device)
        self._programs.append((native, self._place))

    def label_kernel(self, name: str, file: str, line: int) -> str:
        label, number = name, 1
        while self.recording.definitions.setdefault(label, (file, line)) != (file, line):
            number += 1
            label = f"{name}#{number}"
        return label

    def note_compile_time(self, name: str, seconds: float) -> None:
        self.recording.compile_seconds[name, self._place] += seconds

    def note_findings(self, name: str, text: str) -> None:
        self.recording.findings[name][text] = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds the program. However it ends, `recording` then holds what it did."""
        start = time.perf_counter()
        try:
            with contextlib.ExitStack() as undo:
                self._watch_containers(undo)
                yield
        finally:
            self.recording.seconds = time.perf_counter() - start
            self._collect()

    def _collect(self) -> None:
        recording = self.recording
        for native, place in self._programs:
            recording.launches += [_launches(totals, place) for totals in native.totals()]
        # A device's totals are those of the process, whichever program is asked.
        for native in {place.backend: native for native, place in self._programs}.values():
            for direction, (copies, size, seconds) in native.transfers().items():
                traffic = recording.device_traffic[direction]
                traffic.copies += copies
                traffic.bytes += size
                traffic.seconds += seconds

    # Wrapping these methods for the length of a profile leaves their fast paths alone otherwise.
    def _watch_containers(self, undo: contextlib.ExitStack) -> None:
        def wrap(name: str, around: Callable[..., object]) -> None:
            inner = getattr(Container, name)
            if name in vars(Container):
                undo.callback(setattr, Container, name, inner)
            else:
                undo.callback(delattr, Container, name)
            setattr(Container, name, lambda *given, **named: around(inner, *given, **named))

        def exporting(inner: Any, leaf: object, dtype: Any, keep_dims: bool, copy: bool) -> Any:
            start = time.perf_counter()
            array = inner(leaf, dtype, keep_dims, copy)
            if copy:
                self._add_traffic("to_host", [leaf], start)
            return array

        def importing(inner: Any, container: Any, *given: object, **named: object) -> None:
            start = time.perf_counter()
            inner(container, *given, **named)
            self._add_traffic("to_device", list(container._leaves()), start)

        def indexing(direction: str) -> Callable[..., Any]:
            def around(inner: Any, *given: object) -> Any:
                self._add_round(direction)
                return inner(*given)

            return around

        wrap("_array", exporting)
        wrap("from_numpy", importing)
        wrap("__getitem__", indexing("to_host"))
        wrap("_element", indexing("to_host"))
        wrap("__setitem__", indexing("to_device"))

    def _add_traffic(self, direction: str, leaves: list[Any], start: float) -> None:
        traffic = self.recording.array_traffic[direction]
        traffic.seconds += time.perf_counter() - start
        for leaf in leaves:
            size = leaf.dtype.numpy.itemsize
            for extent in leaf._full_shape():
                size *= extent
            traffic.copies += 1
            traffic.bytes += size

    def _add_round(self, direction: str) -> None:
        if not self._programs:
            return
        moment = (len(self._programs), self._programs[-1][0].launches)
        if self._last_round.get(direction) != moment:
            self._last_round[direction] = moment
            self.recording.element_rounds[direction] += 1
