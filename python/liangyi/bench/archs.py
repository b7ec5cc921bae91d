"""The back ends that benchmarks can run on, and which are present."""

from __future__ import annotations

import os
from collections.abc import Sequence

from liangyi.bench.errors import BenchError, NotApplicable
from liangyi.bench.libraries import Library
from liangyi.bench.process import WorkerError

HOST = "x64" if os.uname().machine == "x86_64" else "arm64"
GPUS = ("cuda", "vulkan", "opengl")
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


def choose(wishes: Sequence[str], ours: Library) -> list[str]:
    """The archs that were asked for, which must be present, or else all that are present."""
    if not wishes:
        return [arch for arch in ALL if absence(arch, ours) is None]
    chosen = list(dict.fromkeys(HOST if wish == "cpu" else wish for wish in wishes))
    for arch in chosen:
        if arch not in ALL:
            raise BenchError(f"--arch takes {', '.join(ALL)}, not {arch!r}")
        if reason := absence(arch, ours):
            raise BenchError(f"cannot run on {arch}: {reason}")
    return chosen
