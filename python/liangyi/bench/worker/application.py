"""Runs one application inside a worker."""

from __future__ import annotations

import importlib
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from liangyi.bench.apps.program import Program
from liangyi.bench.worker.clock import seconds_for, settle


class Application:
    def __init__(
        self, source: str, arguments: dict[str, Any], steps: int, sync: Callable[[], None]
    ) -> None:
        module, _, function = source.rpartition(".")
        self._program: Program = getattr(importlib.import_module(module), function)(**arguments)
        self._steps = steps
        self._sync = sync

    def run_first_steps(self, result_file: str) -> dict[str, float]:
        program = self._program
        if program.reset:
            program.reset()
        first_call = seconds_for(program.run, 1, self._sync)
        seconds_for(program.run, self._steps - 1, self._sync)
        peak = peak_memory()  # Before the result is copied out, which is not the program's work.
        np.save(result_file, program.result())
        settle()
        return {"first_call": first_call, "peak_memory": peak}

    def seconds_per_run(self, budget: float) -> float:
        """The mean over about `budget` seconds."""
        program = self._program
        deadline = time.perf_counter() + budget
        if program.reset is None:
            # The first call wakes the threads and fills the caches; a long one needs no such help.
            runs, seconds = 1, seconds_for(program.run, 1, self._sync)
            while seconds < budget / 2:
                runs = math.ceil(runs * min(0.7 * budget / seconds, 100))
                seconds = seconds_for(program.run, runs, self._sync)
            return seconds / runs
        runs, seconds = 0, 0.0
        while runs == 0 or time.perf_counter() < deadline:
            program.reset()
            seconds += seconds_for(program.run, self._steps, self._sync)
            runs += self._steps
        return seconds / runs


def peak_memory() -> int:
    """In bytes. `getrusage` would not do: it starts from the peak of the parent process."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert peak
    return int(peak[1]) * 1024
