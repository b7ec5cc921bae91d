"""What a profiled program would take on a device that a probe file describes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from liangyi._roofline.profile import KernelProfile, Profile, arithmetic_seconds
from liangyi._roofline.recording import Copies, Launches
from liangyi._roofline.roofs import DeviceCosts


class Range(NamedTuple):
    """Seconds at the device's roofs, and at the share of them that a kernel reaches here."""

    best: float
    cautious: float

    def plus(self, seconds: float) -> Range:
        return Range(self.best + seconds, self.cautious + seconds)

    def verdict(self, here: float) -> str:
        if self.cautious < here:
            return "pays"
        return "may pay" if self.best < here else "does not pay"


def _total(ranges: Iterable[Range]) -> Range:
    listed = list(ranges)
    return Range(sum(each.best for each in listed), sum(each.cautious for each in listed))


@dataclass(frozen=True)
class KernelEstimate:
    kernel: KernelProfile
    resident: Range  # Its fields and ndarrays stay on the device.
    alone: Range  # All that it reads and writes is copied at each call.
    launch_seconds: float
    copy_seconds: float  # Of results and of host arrays; part of `resident`.

    @property
    def verdict(self) -> str:
        here = self.kernel.seconds
        if self.alone.verdict(here) == "pays":
            return "pays, even alone"
        verdict = self.resident.verdict(here)
        if verdict == "does not pay" or self.alone == self.resident:
            return verdict
        return f"{verdict} if its data stays there"


@dataclass(frozen=True)
class Estimate:
    device: DeviceCosts
    kernels: list[KernelEstimate]
    copy_seconds: float  # For what Python reads and writes between launches.
    here: float
    there: Range

    @property
    def verdict(self) -> str:
        return self.there.verdict(self.here)


def _copying(device: DeviceCosts, copies: Mapping[str, Copies]) -> float:
    return sum(device.copy_seconds(direction, *each) for direction, each in copies.items())


def _running(record: Launches, efficiency: float, device: DeviceCosts) -> Range:
    ranges = []
    for task in record.tasks:
        at_roof = max(device.roofs.limit(task.work).memory, arithmetic_seconds(task, device.roofs))
        # A loop that is too short to fill the device goes at the speed of its own threads.
        threads = max(task.iterations / record.launches, 1)
        by_threads = (task.work.flops + task.other_operations) / (threads * device.serial_peak)
        ranges.append(Range(max(at_roof, by_threads), max(at_roof / efficiency, by_threads)))
    return _total(ranges)


def _estimate_kernel(kernel: KernelProfile, device: DeviceCosts) -> KernelEstimate:
    resident, alone = [], []
    launch_seconds = copy_seconds = 0.0
    for record in kernel.records:
        running = _running(record, kernel.efficiency, device)
        queueing = record.launches * record.tasks_in_launch * device.queued_launch
        waiting = record.launches * max(device.synchronous_launch - device.queued_launch, 0)
        results = record.launches * record.has_results * device.copy_latency["to_host"]
        arguments = results + _copying(device, record.host_arrays)
        everything = max(results + _copying(device, record.everything), arguments)

        # Launches overlap the work of earlier ones, unless the host waits for each.
        one_by_one = running.plus(queueing + waiting)
        overlapped = Range(*(max(seconds, queueing) for seconds in running))
        resident.append(one_by_one.plus(arguments) if arguments else overlapped)
        alone.append(one_by_one.plus(everything))
        launch_seconds += queueing + (waiting if arguments else 0)
        copy_seconds += arguments
    return KernelEstimate(kernel, _total(resident), _total(alone), launch_seconds, copy_seconds)


def estimate(profile: Profile, device: DeviceCosts) -> Estimate:
    """Leaves out kernels whose work could not be counted."""
    kernels = [_estimate_kernel(k, device) for k in profile.kernels if not k.why_uncounted]
    recording = profile.recording
    arrays = {d: Copies(each.copies, each.bytes) for d, each in recording.array_traffic.items()}
    copy_seconds = _copying(device, arrays) + sum(
        rounds * device.copy_latency[direction]
        for direction, rounds in recording.element_rounds.items()
    )
    here = sum(each.kernel.seconds for each in kernels) + profile.copy_seconds
    there = _total(each.resident for each in kernels).plus(copy_seconds)
    return Estimate(device, kernels, copy_seconds, here, there)
