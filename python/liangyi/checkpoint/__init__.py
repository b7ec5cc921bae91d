"""Saving the state of a run in one file, and resuming from it."""

from __future__ import annotations

from typing import Any

from liangyi._base.files import Path
from liangyi.checkpoint import _loading, _saving
from liangyi.checkpoint._parts import Alone
from liangyi.checkpoint._reader import CheckpointError

__all__ = ["CheckpointError", "load", "read", "save"]


def save(path: Path, /, **contents: object) -> None:
    """Writes a checkpoint, which replaces the file at `path` whole or not at all.

    It takes fields of any layout, ndarrays, objects, and plain values such as numbers and NumPy
    arrays, and adds the state of `ti.random`. `numpy.load` opens the file.
    """
    _saving.save(Alone(), path, contents)


def load(path: Path, /, **targets: object) -> dict[str, Any]:
    """Fills fields, ndarrays and objects, sets the state of `ti.random`, and returns the rest.

    If the file is damaged or does not fit, it raises `CheckpointError` and changes nothing.
    """
    return _loading.load(Alone(), path, targets)


def read(path: Path) -> dict[str, Any]:
    """All that a checkpoint holds, with each field as one NumPy array. It needs no `ti.init`."""
    return _loading.read(path)
