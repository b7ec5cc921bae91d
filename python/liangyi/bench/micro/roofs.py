"""The least time that this machine could take for a case, from `liangyi probe`."""

from __future__ import annotations

from liangyi._roofline import machine
from liangyi._roofline.roofs import Limit, Roofs, Work
from liangyi.bench.archs import GPUS
from liangyi.bench.progress import note


def roofs_of(arch: str, threads: int) -> Roofs | None:
    try:
        probe = machine.remembered("device" if arch in GPUS else "cpu")
        if probe.was_busy:
            note("The machine was busy when it was probed; `liangyi probe` measures it again.")
        if arch not in GPUS:
            return probe.cpu_roofs(threads)
        devices = [device for device in probe.devices if device.id.startswith(arch)]
        if len({device.name for device in devices}) == 1:
            return probe.device_roofs(devices[0])
        cause = f"the probe knows {len(devices)} such devices, not one kind"
    except machine.ProbeError as error:
        cause = str(error)
    note(f"Cases on {arch} get no share of the roofs: {cause}")
    return None


def limit(
    roofs: Roofs, dtype: str, read: int, written: int, updated: int, operations: int
) -> Limit | None:
    """None for a case that counts no work, or is mostly arithmetic whose peak is not measured."""
    moved = read + written + updated
    counted = {dtype: operations} if dtype in roofs.peak else {}
    if (not counted and operations > moved) or not (moved or operations):
        return None
    return roofs.limit(Work(read=read, written=written, updated=updated, **counted))
