"""Starts a program in a process that receives a pickled kernel or field.

Pickles are for sending to another process of the same installation. They are not a stored format.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

from liangyi._base import programs
from liangyi.runtime import state

#: What `__reduce__` returns: a function that makes the object again, and its arguments.
Reduction = tuple[Callable[..., Any], tuple[object, ...]]

# Those that change what a kernel computes.
_OPTIONS = (
    "default_fp",
    "default_ip",
    "debug",
    "check_out_of_bound",
    "check_nan",
    "check_races",
    "drop_out_of_bound_writes",
    "fast_math",
    "short_circuit_operators",
)
_starting = threading.Lock()


class SenderOptions:
    """Unpickling it starts a program like the sender's, unless one is running.

    It goes first among a reduction's arguments, since the others may need the program.
    """

    def __reduce__(self) -> Reduction:
        config = state.running_config()
        return _start, ({name: getattr(config, name) for name in _OPTIONS} if config else None,)


def _start(options: dict[str, Any] | None) -> None:
    with _starting:
        if options is not None and programs.active() is None:
            # With the sender's seed, every worker of a Monte Carlo run would draw the same numbers.
            seed = int.from_bytes(os.urandom(4), "little") >> 1
            state.init(**options, random_seed=seed)
