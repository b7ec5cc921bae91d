"""The one place that times calls."""

from __future__ import annotations

import gc
import itertools
import time
from collections.abc import Callable


def seconds_for(run: Callable[[], object], times: int, sync: Callable[[], None]) -> float:
    """The wall time between two syncs."""
    sync()
    start = time.perf_counter()
    for _ in itertools.repeat(None, times):
        run()
    sync()
    return time.perf_counter() - start


def settle() -> None:
    """Collects what compiling left behind, so that no timed call pays for it."""
    gc.collect()
