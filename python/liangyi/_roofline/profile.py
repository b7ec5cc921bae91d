"""Compares what a program's kernels did with the roofline of the machine that ran them."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from liangyi._roofline import machine
from liangyi._roofline.lines import NOWHERE
from liangyi._roofline.loops import Loop, Widening
from liangyi._roofline.probe_file import Probe, ProbeError
from liangyi._roofline.recording import Launches, Place, Recording, Task, Traffic, name_in
from liangyi._roofline.roofs import Roofs, Work


class Ceiling(NamedTuple):
    """The limits of one place."""

    roofs: Roofs
    launch_seconds: float  # For each call on the CPU, and for each task on a device.
    probe: Probe


def ceiling_of(place: Place, recording: Recording) -> Ceiling:
    """From the remembered probe, which is taken if need be."""
    if place.backend == "cpu":
        probe = machine.remembered()
        return Ceiling(probe.cpu_roofs(place.threads), recording.cpu_launch_seconds, probe)
    # One device may be known to several back ends, of which the probe drives only some.
    for again in (False, True):
        probe = machine.remembered("device", again=again)
        family = place.device.partition("/")[0]
        known = [device for device in probe.devices if device.name == family]
        if known:
            device = max(known, key=lambda each: each.id.startswith(place.backend))
            return Ceiling(
                probe.device_roofs(device), probe.launch_seconds(device, "queued"), probe
            )
    raise ProbeError(f"the probe drives CUDA and Vulkan, and neither offers {place.device}")


def total_work(tasks: Iterable[Task]) -> Work:
    rows = [dataclasses.astuple(task.work) for task in tasks]
    return Work(*map(sum, zip(*rows, strict=True)))


def arithmetic_seconds(task: Task, roofs: Roofs) -> float:
    """The least time for all of its operations. Those on integers have no measured roof, and are
    given that of f32, so this decides what binds a kernel but is not part of its share."""
    return roofs.limit(task.work).compute + task.other_operations / roofs.peak["f32"]


@dataclass(frozen=True)
class KernelProfile:
    """All launches of the kernels that were made by one `def` and ran in one place."""

    name: str
    definition: tuple[str, int] | None  # File and line, unless it is built in.
    place: Place
    records: list[Launches]
    compile_seconds: float
    findings: list[str]
    ceiling: Ceiling | None
    loops: list[Loop]  # On a CPU, in the order of the source.
    widenings: list[Widening]

    @property
    def calls(self) -> int:
        return sum(record.launches for record in self.records)

    @property
    def seconds(self) -> float:
        return sum(record.seconds for record in self.records)

    @property
    def why_uncounted(self) -> str:
        return max(record.why_uncounted for record in self.records)

    @property
    def work(self) -> Work:
        return total_work(task for record in self.records for task in record.tasks)

    @property
    def estimates_bytes(self) -> bool:
        return any(record.estimates_bytes for record in self.records)

    @property
    def estimates_flops(self) -> bool:
        return any(record.estimates_flops for record in self.records)

    @property
    def clean_records(self) -> list[Launches]:
        """Those that rates come from: the ones that counting did not slow, if there are any."""
        clean = [record for record in self.records if not record.is_slowed_by_counting]
        return clean or self.records

    @property
    def is_slowed_by_counting(self) -> bool:
        return self.clean_records[0].is_slowed_by_counting

    @property
    def rates(self) -> tuple[float, float]:
        """Bytes and floating-point operations in a second."""
        work = total_work(task for record in self.clean_records for task in record.tasks)
        return work.bytes_moved / self._clean_seconds, work.flops / self._clean_seconds

    @property
    def _clean_seconds(self) -> float:
        return max(sum(record.seconds for record in self.clean_records), 1e-9)

    def _tasks(self) -> list[tuple[Task, float]]:
        return [(task, r.working_set) for r in self.clean_records for task in r.tasks]

    @property
    def share(self) -> float | None:
        """The least time that the roofs allow each task, over the time taken."""
        if self.ceiling is None or self.why_uncounted:
            return None
        limits = [self.ceiling.roofs.limit(task.work, size) for task, size in self._tasks()]
        return sum(limit.seconds for limit in limits) / self._clean_seconds

    @property
    def efficiency(self) -> float:
        """As `share`, but with operations on integers, and at most 1."""
        if self.ceiling is None:
            return 1.0
        roofs = self.ceiling.roofs
        least = sum(
            max(roofs.limit(task.work, size).memory, arithmetic_seconds(task, roofs))
            for task, size in self._tasks()
        )
        return min(least / self._clean_seconds, 1.0) or 1.0

    @property
    def bound(self) -> str | None:
        """Which of "memory", "compute" and "launches" would take longest at its roof."""
        if self.ceiling is None or self.why_uncounted:
            return None
        roofs = self.ceiling.roofs
        launches = sum(
            record.launches * (1 if self.place.backend == "cpu" else record.tasks_in_launch)
            for record in self.clean_records
        )
        seconds = {
            "launches": launches * self.ceiling.launch_seconds,
            "memory": sum(roofs.limit(task.work, size).memory for task, size in self._tasks()),
            "compute": sum(arithmetic_seconds(task, roofs) for task, _ in self._tasks()),
        }
        return max(seconds, key=seconds.__getitem__)

    @property
    def estimates_share(self) -> bool:
        counts = self.estimates_flops if self.bound == "compute" else self.estimates_bytes
        return counts or self.is_slowed_by_counting

    def _tasks_of(self, loop: Loop) -> list[tuple[Task, float]]:
        lines = loop.source_loops - {NOWHERE} if loop.is_parallel else {NOWHERE}
        return [(task, size) for task, size in self._tasks() if task.line in lines]

    def work_of(self, loop: Loop) -> Work:
        """In the launches that rates come from, which took it `seconds_of`."""
        return total_work(task for task, _ in self._tasks_of(loop))

    def seconds_of(self, loop: Loop) -> float:
        return loop.seconds if self.is_slowed_by_counting else loop.clean_seconds

    def iterations_of(self, loop: Loop) -> float:
        """In one launch."""
        # A function that stays a call has an entry of its own, with its caller's iterations.
        each = [
            max((task.iterations for task in record.tasks if task.line == loop.line), default=0)
            for record in self.records
        ]
        return sum(each) / self.calls

    def roof_of(self, loop: Loop) -> tuple[float, str] | None:
        """A loop's `share`, and whether "memory" or "compute" binds it."""
        tasks = self._tasks_of(loop)
        if self.ceiling is None or not tasks or not self.seconds_of(loop):
            return None
        roofs = self.ceiling.roofs
        limits = [roofs.limit(task.work, size) for task, size in tasks]
        compute = sum(arithmetic_seconds(task, roofs) for task, _ in tasks)
        bound = "memory" if sum(limit.memory for limit in limits) >= compute else "compute"
        return sum(limit.seconds for limit in limits) / self.seconds_of(loop), bound


@dataclass(frozen=True)
class Profile:
    script: str
    recording: Recording
    kernels: list[KernelProfile]  # The slowest first.
    ceilings: dict[Place, Ceiling | None]
    problems: list[str]

    @property
    def kernel_seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    @property
    def compile_seconds(self) -> float:
        return sum(self.recording.compile_seconds.values())

    @property
    def used_a_device(self) -> bool:
        return any(place.backend != "cpu" for place in self.ceilings)

    @property
    def copies(self) -> dict[str, Traffic]:
        """Those of the device; on the CPU, those that a device would turn into its own."""
        recording = self.recording
        return recording.device_traffic if self.used_a_device else recording.array_traffic

    @property
    def copy_seconds(self) -> float:
        return sum(traffic.seconds for traffic in self.copies.values())

    @property
    def own_seconds(self) -> float:
        """What the profiler took to compile its counters."""
        return sum(span.end - span.start for span in self.recording.timeline.own_work)

    @property
    def python_seconds(self) -> tuple[float, float]:
        """Between launches, and before the first or after the last."""
        known = self.kernel_seconds + self.compile_seconds + self.copy_seconds + self.own_seconds
        rest = max(self.recording.seconds - known, 0)
        outside = min(self.recording.timeline.python_outside_launches(), rest)
        return rest - outside, outside

    @property
    def working_seconds(self) -> float:
        """The program's time, without the Python that sets it up and ends it."""
        between = self.python_seconds[0]
        return self.kernel_seconds + self.compile_seconds + self.copy_seconds + between


def analyse(script: str, recording: Recording) -> Profile:
    groups: dict[tuple[str, Place], list[Launches]] = defaultdict(list)
    for record in recording.launches:
        groups[record.kernel, record.place].append(record)

    ceilings: dict[Place, Ceiling | None] = {}
    problems = []
    for place in dict.fromkeys(place for _, place in groups):
        try:
            ceilings[place] = ceiling_of(place, recording)
        except ProbeError as error:
            ceilings[place] = None
            problems.append(f"There are no roofs for {place.backend}: {error}.")

    kernels = [
        KernelProfile(
            name_in(label),
            recording.definitions.get(label.partition(".")[0]),
            place,
            records,
            recording.compile_seconds[label, place],
            list(recording.findings[label]),
            ceilings[place],
            sorted(recording.sampled[label, place].loops.values(), key=lambda loop: loop.line),
            recording.sampled[label, place].widenings,
        )
        for (label, place), records in groups.items()
    ]
    kernels.sort(key=lambda kernel: -kernel.seconds)
    return Profile(script, recording, kernels, ceilings, problems)
