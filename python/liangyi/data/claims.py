"""Locks several containers at once, so that other threads see a copy between them as atomic."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from liangyi import _core

_NOTHING = contextlib.nullcontext()


def claim(
    reads: Iterable[_core.Container] = (), writes: Iterable[_core.Container] = ()
) -> contextlib.AbstractContextManager[None]:
    """A context in which no other thread writes to these leaves, or reads those in `writes`."""
    uses = [(leaf, False) for leaf in reads] + [(leaf, True) for leaf in writes]
    if len(uses) == 1:  # Its own copy is one step.
        return _NOTHING
    result = _core.Claim()
    for leaf, is_written in uses:
        result.add(leaf._storage, is_written)
    return result
