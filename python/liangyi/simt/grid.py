"""Synchronisation among all the threads of a GPU loop."""

from __future__ import annotations

from liangyi.simt._threads import DEVICE_FENCE, Threads

__all__ = ["memfence"]


def memfence() -> None:
    """All threads see this one's earlier writes before its later ones."""
    Threads("grid.memfence")("fence", number=DEVICE_FENCE)
