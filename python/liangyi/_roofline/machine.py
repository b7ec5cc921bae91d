"""Runs the probe, and remembers what it found on this machine."""

from __future__ import annotations

import contextlib
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from liangyi._base import files
from liangyi._base.files import cache_folder
from liangyi._roofline.probe_file import VERSION, Device, Probe, ProbeError, load

__all__ = ["Probe", "ProbeError", "load", "remember", "remembered", "run_program"]

PROGRAM = Path(__file__).parent.parent / "bin" / "liangyi-probe"

# Only what roofs need, and briefly, since they use the best sample.
_QUICKLY = ["--runs", "4", "--warmup-ms", "5"]
_CPU_ROOFS = ["--filter", "/fma/", "--filter", "/warm/", "--filter", "/streaming/"]
_FLAGS = {
    "cpu": ["--device", "cpu", *_CPU_ROOFS, *_QUICKLY],
    "device": ["--device", "device", *_QUICKLY],
}


def run_program(flags: Sequence[str], *, shows_table: bool = True) -> int:
    """Runs `liangyi-probe`, and returns its exit status."""
    try:
        process = subprocess.Popen(
            [PROGRAM, *flags], stdout=None if shows_table else subprocess.DEVNULL
        )
    except OSError as error:
        raise ProbeError(f"cannot run {PROGRAM}: {error.strerror}") from None
    with process:
        try:
            return process.wait()
        except KeyboardInterrupt:  # It had the signal too, and is writing what it has.
            return process.wait()


def path_for(kind: str) -> Path:
    """Where this machine's probe is kept. Machines that share a home folder keep theirs apart."""
    identity = [platform.machine(), len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") >> 18]
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        identity += sorted({line for line in lines if line.startswith(("model name", "CPU part"))})
    with contextlib.suppress(OSError):
        identity.append(Path("/sys/fs/cgroup/cpu.max").read_text())
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return Path(cache_folder(), "probes", f"{kind}-{digest}-v{VERSION}.json")


def _covers_device(probe: Probe, device: Device) -> bool:
    probe.launch_seconds(device, "queued")
    streamed = probe.device_roofs(device).curves["read"][0][0]
    return streamed >= (16 if device.is_software else 256) * 2**20


def _covers(probe: Probe, kind: str) -> bool:
    """Whether it has all the roofs of the whole machine, and not only of what flags chose."""
    try:
        if kind == "device":
            return bool(probe.devices) and all(_covers_device(probe, d) for d in probe.devices)
        probe.cpu_roofs()
    except ProbeError:
        return False
    tried = {r.name.rpartition("/")[0] + f"/{r.threads}" for r in probe.results}
    return all(
        f"cpu/bandwidth/{access}/warm/{size}/{threads}" in tried
        for access in ("read", "write", "copy", "update")
        for size in ("8KB", "1MB", "256MB")
        for threads in (1, probe.threads)
    ) and bool(probe.select("cpu", "fma", threads=probe.threads))


def _keep(probe: Probe, kind: str) -> None:
    path = path_for(kind)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as draft:
            shutil.copyfile(probe.path, draft)
    except OSError as error:
        print(f"liangyi: cannot remember the probe in {path}: {error.strerror}", file=sys.stderr)


def remember(probe: Probe) -> None:
    """Keeps a probe that has just been taken here, for each kind of roof that it covers."""
    for kind in _FLAGS:
        if probe.is_complete and _covers(probe, kind):
            _keep(probe, kind)


def remembered(kind: str = "cpu", *, again: bool = False) -> Probe:
    """This machine's probe of the "cpu" or of each "device", which is taken if there is none."""
    path = path_for(kind)
    if not again:
        with contextlib.suppress(ProbeError):
            probe = load(path)
            if kind == "cpu":
                probe.cpu_roofs()
            return probe

    print(f"liangyi: measuring this machine's {kind} roofs, to keep in {path}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        fresh = Path(folder, "probe.json")
        status = run_program([*_FLAGS[kind], "--json", str(fresh)], shows_table=False)
        if status == 130:
            raise KeyboardInterrupt
        if status != 0:
            raise ProbeError(f"the probe failed; `liangyi probe --device {kind}` shows why")
        probe = load(fresh)
        _keep(probe, kind)
    probe.path = str(path)
    return probe
