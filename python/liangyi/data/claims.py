"""Makes several reads and writes of containers one step for other threads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from liangyi import _core


def claim(reads: Iterable[Any] = (), writes: Iterable[Any] = ()) -> Any:
    """A context in which no other thread writes to these leaves, or reads those in `writes`."""
    result = _core.Claim()
    for leaves, is_written in ((reads, False), (writes, True)):
        for leaf in leaves:
            result.add(leaf._storage, is_written)
    return result
