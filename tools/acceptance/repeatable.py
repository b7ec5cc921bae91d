"""Runs first in each example's process, so that its own clock and random numbers repeat."""

import itertools
import random
import sys
import time
from collections.abc import Callable

import numpy as np


def _stepping(real_clock: Callable[[], float], tick: float) -> Callable[[], float]:
    """A clock that advances a tick each time the script reads it, and is true for libraries."""
    ticks = itertools.count(1)

    def clock() -> float:
        is_script = sys._getframe(1).f_globals.get("__name__") == "__main__"
        return next(ticks) * tick if is_script else real_clock()

    return clock


random.seed(0)
np.random.seed(0)
for name, tick in {"time": 0.02, "perf_counter": 0.02, "time_ns": 20_000_000}.items():
    setattr(time, name, _stepping(getattr(time, name), tick))
