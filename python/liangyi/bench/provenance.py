"""What a reader needs to know about where figures came from."""

from __future__ import annotations

import datetime
import os
import platform
import re
import subprocess
import time
from pathlib import Path
from typing import Any

BUSY_SHARE = 0.05
"""When other programs take more of the processors than this, the figures carry a warning."""


def now() -> str:
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")


def commit_hash() -> str:
    """The commit of the checkout that holds this file, which an installed package has not."""

    def git(*words: str) -> str:
        here = Path(__file__).parent
        return subprocess.check_output(
            ["git", *words], cwd=here, stderr=subprocess.DEVNULL
        ).decode()

    try:
        git("ls-files", "--error-unmatch", "../__init__.py")
        return git("rev-parse", "HEAD").strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def machine(threads: int) -> dict[str, Any]:
    model = re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return {
        "processor": model[1] if model else platform.machine(),
        "threads": threads,
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }


class OtherLoad:
    """Measures the share of our processors' time that goes to other programs."""

    def __init__(self) -> None:
        self._processors = {f"cpu{index}" for index in os.sched_getaffinity(0)}
        self._start = time.monotonic()
        self._before = self._seconds_of_others()

    def share(self) -> float:
        """Call it when no worker is alive: a child's time counts as ours once it has ended."""
        available = (time.monotonic() - self._start) * len(self._processors)
        return min(max((self._seconds_of_others() - self._before) / available, 0), 1)

    def _seconds_of_others(self) -> float:
        ticks = 0
        for name, *columns in map(str.split, Path("/proc/stat").read_text().splitlines()):
            if name in self._processors:
                user, nice, system, _idle, _waiting, _irq, _softirq, stolen = map(int, columns[:8])
                ticks += user + nice + system + stolen
        return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
