"""The back ends that benchmarks can run on, and which are present."""

from __future__ import annotations

import os
from collections.abc import Sequence

from liangyi.bench.errors import BenchError, NotApplicable
from liangyi.bench.libraries import Library
from liangyi.bench.process import WorkerError
from liangyi.bench.progress import note

HOST = "x64" if os.uname().machine == "x86_64" else "arm64"
GPUS = ("cuda", "metal", "vulkan", "opengl")
ALL = (HOST, *GPUS, "cc")


def absence(arch: str, library: Library) -> str | None:
    """Why `library` cannot run on `arch`. It is tried in a worker, since a driver may crash."""
    if arch == HOST:
        return None
    try:
        with library.worker() as worker:
            worker.ask("start", arch=arch, threads=library.threads)
    except (NotApplicable, WorkerError) as reason:
        return str(reason)
    return None


def choose(wishes: Sequence[str], ours: Library) -> tuple[list[str], dict[str, str]]:
    """The archs that were asked for, or else all that are present, and the name of each GPU."""
    chosen, devices = [], {}
    for arch in dict.fromkeys(HOST if wish == "cpu" else wish for wish in wishes or ALL):
        if arch not in ALL:
            raise BenchError(f"--arch takes {', '.join(ALL)}, not {arch!r}")
        if reason := absence(arch, ours):
            if wishes:
                raise BenchError(f"cannot run on {arch}: {reason}")
            continue
        if arch in GPUS:
            name, is_software = _device(arch, ours)
            if is_software and not wishes:
                note(f"{arch} is left out, as its driver runs on the CPU; --arch {arch} runs it")
                continue
            devices[arch] = f"{name}, a software device" if is_software else name
        chosen.append(arch)
    return chosen, devices


def _device(arch: str, ours: Library) -> tuple[str, bool]:
    try:
        with ours.worker() as worker:
            worker.ask("start", arch="cpu", threads=ours.threads)
            name, is_software = worker.ask("device", arch=arch)
    except WorkerError as error:
        raise BenchError(f"cannot run on {arch}: {error}") from None
    return name, is_software
