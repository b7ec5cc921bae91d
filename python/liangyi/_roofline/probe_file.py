"""Reads what `liangyi-probe --json` writes."""

from __future__ import annotations

import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from liangyi._base.json_files import Reader
from liangyi._roofline.roofs import ACCESSES, DeviceCosts, Roofs, envelope

FORMAT, VERSION = "liangyi-probe", 1

# What turns a sample into operations or bytes a second, or into seconds.
_SCALES = {"GFLOP/s": 1e9, "GB/s": 1e9, "ns": 1e-9, "us": 1e-6, "ms": 1e-3}
_RATES = ("GFLOP/s", "GB/s")
_UNITS = {
    ("cpu", "fma"): "GFLOP/s",
    ("cpu", "bandwidth"): "GB/s",
    ("cpu", "latency"): "ns",
    ("device", "fma"): "GFLOP/s",
    ("device", "bandwidth"): "GB/s",
    ("device", "launch"): "us",
    ("transfer", "copy"): "GB/s",
    ("transfer", "latency"): "us",
    ("transfer", "matmul"): "ms",
}
_BUSY_CPUS = 0.5


class ProbeError(Exception):
    """A probe cannot be taken, or its file cannot be used."""


_reader = Reader(ProbeError)


class Device(NamedTuple):
    id: str
    name: str
    driver: str
    is_software: bool

    @property
    def title(self) -> str:
        return f"{self.name} ({self.id}{', a software device' if self.is_software else ''})"


class Level(NamedTuple):
    name: str
    largest_bytes: int
    gb_per_s: float
    latency_ns: float | None


class Crossover(NamedTuple):
    device: str
    order: int | None
    largest_order: int


@dataclass(frozen=True)
class Result:
    name: str
    kind: str
    group: str
    variant: str
    bytes: int
    threads: int
    device: str
    status: str
    reason: str
    unit: str
    samples: list[float]
    phases: dict[str, list[float]]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.samples)

    @property
    def deviation(self) -> float:
        return statistics.stdev(self.samples) if len(self.samples) > 1 else 0.0

    @property
    def is_noisy(self) -> bool:
        return self.deviation > 0.1 * self.mean

    @property
    def best(self) -> float:
        """The best sample, in operations or bytes a second, or in seconds."""
        return (max if self.unit in _RATES else min)(self.samples) * _SCALES[self.unit]

    @property
    def typical(self) -> float:
        """The median, in the same terms."""
        return self.median * _SCALES[self.unit]


class _Entry:
    """An object of the file, whose members are checked as they are taken."""

    def __init__(self, members: object, path: Path, place: str) -> None:
        self.members = _reader.expect(members, dict, path, place)
        self._path, self._place = path, place

    def _name(self, key: str) -> str:
        return f"{key!r} of {self._place}"

    def _take(self, key: str, kind: type) -> Any:
        return _reader.expect(self.members.get(key), kind, self._path, self._name(key))

    def refuse(self, key: str, wanted: str) -> None:
        _reader.refuse(self.members.get(key), wanted, self._path, self._name(key))

    def has(self, key: str) -> bool:
        return self.members.get(key) is not None

    def text(self, key: str) -> str:
        return self._take(key, str).encode(errors="replace").decode()

    def flag(self, key: str) -> bool:
        return self._take(key, bool)

    def number(self, key: str) -> float:
        return _reader.expect_amount(self.members.get(key), self._path, self._name(key), 1e30)

    def whole(self, key: str) -> int:
        if self.number(key) % 1:
            self.refuse(key, "a whole number")
        return int(self.number(key))

    def samples(self, key: str, *, least: float = 1e-30) -> list[float]:
        values = self._take(key, list)
        if not values or not all(type(v) in (int, float) and least <= v < 1e30 for v in values):
            self.refuse(key, "a list of numbers above 0")
        return values

    def entry(self, key: str) -> _Entry:
        return _Entry(self.members.get(key), self._path, self._name(key))

    def entries(self, key: str) -> list[_Entry]:
        items = enumerate(self._take(key, list), 1)
        return [_Entry(item, self._path, f"entry {k} of {key!r}") for k, item in items]


def _result(entry: _Entry) -> Result:
    kind, group, status = entry.text("kind"), entry.text("group"), entry.text("status")
    if status not in ("ok", "skipped", "failed"):
        entry.refuse("status", "'ok', 'skipped' or 'failed'")
    is_ok = status == "ok"
    units = [_UNITS[kind, group]] if (kind, group) in _UNITS else list(_SCALES)
    if is_ok and entry.text("unit") not in units:
        entry.refuse("unit", " or ".join(map(repr, units)))
    has_size = (kind, group) in _UNITS and group not in ("fma", "launch")
    if is_ok and has_size and not entry.whole("bytes"):
        entry.refuse("bytes", "above 0")
    phases = entry.entry("phases") if entry.has("phases") else None
    return Result(
        name=entry.text("name"),
        kind=kind,
        group=group,
        variant=entry.text("variant"),
        bytes=entry.whole("bytes"),
        threads=entry.whole("threads"),
        device=entry.text("device"),
        status=status,
        reason="" if is_ok else entry.text("reason"),
        unit=entry.text("unit") if is_ok else "",
        samples=entry.samples("samples") if is_ok else [],
        phases={name: phases.samples(name, least=0) for name in phases.members} if phases else {},
    )


class Probe:
    """One run of the probe, on this machine or on another."""

    def __init__(self, document: Any, path: str) -> None:
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ProbeError(f"{path} is not a probe file; `liangyi probe --json` writes one")
        top = _Entry(document, Path(path), "the file")
        if top.whole("version") != VERSION:
            raise ProbeError(
                f"{path} has version {top.whole('version')}, and this Liangyi reads {VERSION}"
            )
        host = top.entry("host")
        self.path = path
        self.time = top.text("time")
        self.is_complete = top.flag("complete")
        self.host_name = host.text("name")
        self.system = host.text("system")
        self.cpu_name = host.text("processor")
        self.instructions = host.text("instructions")
        self.cores = host.whole("cores")
        self.threads = host.whole("threads")
        self.megahertz = host.number("megahertz") if host.has("megahertz") else None
        self.governor = host.text("governor") if host.has("governor") else None
        self.free_memory_bytes = host.whole("free_memory_bytes")
        self.busy_cpus = host.number("busy_cpus")
        self.busy_processes = [each.text("name") for each in host.entries("busy_processes")]
        self.devices = [
            Device(each.text("id"), each.text("name"), each.text("driver"), each.flag("software"))
            for each in top.entries("devices")
        ]
        self.levels = [
            Level(
                each.text("name"),
                each.whole("largest_bytes"),
                each.number("gb_per_s"),
                each.number("latency_ns") if each.has("latency_ns") else None,
            )
            for each in top.entries("levels")
        ]
        self.crossovers = [
            Crossover(
                each.text("device"),
                each.whole("order") if each.has("order") else None,
                each.whole("largest_order"),
            )
            for each in top.entries("crossovers")
        ]
        self.results = [_result(each) for each in top.entries("results")]

    @property
    def was_busy(self) -> bool:
        """Whether other work may have lowered the results."""
        return self.busy_cpus >= _BUSY_CPUS

    def select(self, kind: str, group: str, **wanted: object) -> list[Result]:
        """The cases that succeeded, and have the `wanted` values."""
        return [
            result
            for result in self.results
            if (result.status, result.kind, result.group) == ("ok", kind, group)
            and all(getattr(result, key) == value for key, value in wanted.items())
        ]

    def _require(self, kind: str, group: str, **wanted: Any) -> list[Result]:
        if results := self.select(kind, group, **wanted):
            return results
        name = "/".join([kind, group, wanted["variant"]])
        reasons = [r.reason for r in self.results if r.name.startswith(name) and r.reason]
        advice = reasons[0] if reasons else "take the probe without --device and --filter"
        raise ProbeError(f"{self.path} has no result for {name}: {advice}")

    def cpu_roofs(self, threads: int | None = None) -> Roofs:
        """The roofs of all threads or of so many, which scale from one until they meet those."""
        most = max((r.threads for r in self.select("cpu", "fma")), default=self.threads)
        wanted = min(threads or most, most)

        def rate(results: list[Result]) -> float:
            bounds = {r.threads: 0.0 for r in results}
            for r in results:
                bounds[r.threads] = max(bounds[r.threads], r.best * max(wanted / r.threads, 1))
            scaled = bounds[wanted] if wanted in bounds else min(bounds.values())
            return max([scaled, *(r.best for r in results if r.threads <= wanted)])

        # The cases of `scaling` repeat two others at a later moment.
        def results(group: str, variant: str, again: str | None) -> list[Result]:
            found = self._require("cpu", group, variant=variant)
            again_found = self.select("cpu", "scaling", variant=again, unit=found[0].unit)
            return [r for r in found + again_found if r.threads]

        peak = {
            "f32": rate(results("fma", "f32", "fma")),
            "f64": rate(results("fma", "f64", None)),
        }
        curves = {}
        for access in ACCESSES:
            found = results("bandwidth", f"{access}/warm", access)
            found += self.select("cpu", "bandwidth", variant=f"{access}/streaming")
            sizes = {r.bytes for r in found if r.group == "bandwidth"}
            curves[access] = {size: rate([r for r in found if r.bytes == size]) for size in sizes}
        plural = "" if wanted == 1 else "s"
        return Roofs(f"{self.cpu_name}, {wanted} thread{plural}", peak, envelope(curves))

    def device_roofs(self, device: Device) -> Roofs:
        """A device's caches are not measured, so its bandwidth is that of its memory."""
        peak = {"f32": self._require("device", "fma", variant="f32", device=device.id)[0].best}
        for result in self.select("device", "fma", variant="f64", device=device.id):
            peak["f64"] = result.best
        curves = {
            access: {
                r.bytes: r.best
                for r in self._require("device", "bandwidth", variant=access, device=device.id)
            }
            for access in ACCESSES
        }
        return Roofs(device.title, peak, envelope(curves))

    def launch_seconds(self, device: Device, variant: str) -> float:
        """What a launch costs, "queued" or with a "sync"."""
        return self._require("device", "launch", variant=variant, device=device.id)[0].typical

    def device_costs(self, device: Device) -> DeviceCosts:
        """All that an estimate needs. Costs are medians, where roofs are best samples."""

        def on_device(kind: str, group: str, variant: str) -> list[Result]:
            return self._require(kind, group, variant=variant, device=device.id)

        directions = ("to_device", "to_host")
        return DeviceCosts(
            roofs=self.device_roofs(device),
            is_software=device.is_software,
            serial_peak=on_device("device", "fma", "f32/serial")[0].best,
            queued_launch=self.launch_seconds(device, "queued"),
            synchronous_launch=self.launch_seconds(device, "sync"),
            copy_latency={d: on_device("transfer", "latency", d)[0].typical for d in directions},
            copy_rates={
                d: [(r.bytes, r.typical) for r in on_device("transfer", "copy", f"{d}/pageable")]
                for d in directions
            },
        )


def load(path: str | os.PathLike[str]) -> Probe:
    """Raises `ProbeError`, which names the file and the fault."""
    text = _reader.read_text(Path(path))
    if "format,time," in text[:20]:
        raise ProbeError(f"{path} is from --output; use --json")
    return Probe(_reader.parse_object(text, Path(path)), os.fspath(path))
