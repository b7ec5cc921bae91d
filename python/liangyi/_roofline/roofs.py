"""The least time that a processor needs for some work, from its measured peaks and bandwidths."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

ACCESSES = ("read", "write", "copy", "update")

Curve = Sequence[tuple[int, float]]  # Bytes a second, by the size of the working set, rising.


@dataclass(frozen=True)
class Work:
    """What one pass over some data does. Bytes are distinct ones, and an fma is two operations."""

    read: float = 0  # Bytes that are only read.
    written: float = 0  # Bytes that are only written.
    updated: float = 0  # Bytes that are both.
    f32: float = 0
    f64: float = 0

    @property
    def bytes_moved(self) -> float:
        return self.read + self.written + 2 * self.updated

    @property
    def bytes_touched(self) -> float:
        return self.read + self.written + self.updated

    @property
    def flops(self) -> float:
        return self.f32 + self.f64


class Limit(NamedTuple):
    """The seconds that some work needs of the memory, and of the arithmetic units."""

    memory: float
    compute: float

    @property
    def seconds(self) -> float:
        return max(self.memory, self.compute)

    @property
    def bound(self) -> str:
        return "memory" if self.memory >= self.compute else "compute"


@dataclass(frozen=True)
class Roofs:
    """What a CPU with some number of threads, or a device, was seen to reach."""

    name: str
    peak: Mapping[str, float]  # FLOP/s by type. A device may lack "f64".
    curves: Mapping[str, Curve]  # By access.

    def bandwidth(self, access: str, working_set: float) -> float:
        """Bytes a second, interpolated between the sizes that were measured."""
        curve = self.curves[access]
        after = bisect.bisect(curve, (working_set, math.inf))
        if after in (0, len(curve)):
            return curve[max(after - 1, 0)][1]
        (small, fast), (large, slow) = curve[after - 1], curve[after]
        return fast * (slow / fast) ** (math.log(working_set / small) / math.log(large / small))

    def limit(self, work: Work, working_set: float | None = None) -> Limit:
        """Each part of the traffic goes at the speed of the probe's case that is most like it."""
        size = work.bytes_touched if working_set is None else working_set
        copied = min(work.read, work.written)
        moved = {
            "read": work.read - copied,
            "write": work.written - copied,
            "copy": 2 * copied,
            "update": 2 * work.updated,
        }
        memory = sum(count / self.bandwidth(access, size) for access, count in moved.items())
        compute = work.f32 / self.peak["f32"]
        if work.f64:
            compute += work.f64 / self.peak["f64"] if "f64" in self.peak else math.inf
        return Limit(memory, compute)


@dataclass(frozen=True)
class DeviceCosts:
    """A device's roofs, and what using it costs the host. Times are in seconds."""

    roofs: Roofs
    is_software: bool
    serial_peak: float  # The f32 FLOP/s of one thread.
    queued_launch: float
    synchronous_launch: float
    copy_latency: Mapping[str, float]  # By direction: "to_device" or "to_host".
    copy_rates: Mapping[str, Curve]  # From and to pageable memory, by direction.

    def copy_seconds(self, direction: str, copies: float, total_bytes: float) -> float:
        """The time of so many copies of equal size."""
        if not copies:
            return 0.0
        size, latency = total_bytes / copies, self.copy_latency[direction]
        measured, rate = min(
            self.copy_rates[direction], key=lambda point: abs(math.log(point[0] / max(size, 1)))
        )
        return copies * (latency + max(measured / rate - latency, 0) * size / measured)


def envelope(curves: Mapping[str, Mapping[int, float]]) -> dict[str, Curve]:
    """The measured curves, raised where other measurements prove that more is possible.

    A smaller working set is never slower than a larger one, and to update some bytes is both to
    read and to write them. A dip that breaks either rule was a disturbance.
    """
    result: dict[str, Curve] = {}
    for access, curve in curves.items():
        points, best = [], 0.0
        for size in sorted(curve, reverse=True):
            implied = curves["update"].get(size, 0) / 2
            best = max(best, curve[size], implied)
            points.append((size, best))
        result[access] = points[::-1]
    return result
