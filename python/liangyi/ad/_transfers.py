"""The derivatives of `fill`, `from_numpy` and `copy_from` inside a `Tape` or a `FwdMode`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from liangyi import _core
from liangyi.ad._recording import is_forward, recording_to
from liangyi.data.companions import dual_of, has_companion
from liangyi.data.container import Container


class Recorder(_core.CallRecorder):
    """Records writes from Python too, which containers report to it."""

    def record_write(
        self, target: Container, source: Container | np.ndarray, cells: _core.Cells
    ) -> None:
        """Notes that a container has been given the values of an array or another container."""
        with recording_to(None):
            if not is_forward(self):
                self.insert(_redo(target, source, cells), functools.partial(_undo, target, source))
            elif has_companion(target, "dual"):
                if has_companion(source, "dual"):
                    dual_of(target).copy_from(dual_of(source))
                else:
                    dual_of(target).fill(0)


def _redo(target: Any, source: Any, cells: _core.Cells) -> Callable[[], None]:
    if not isinstance(source, np.ndarray):
        return functools.partial(target.copy_from, source)
    # A fill's values are one element, broadcast.
    distinct = source[(*(slice(None if stride else 1) for stride in source.strides), ...)]
    return functools.partial(
        target._write_cells, np.broadcast_to(distinct.copy(), source.shape), cells
    )


def _undo(target: Any, source: Any) -> None:
    if source is target or not has_companion(target, "grad"):
        return
    if has_companion(source, "grad"):
        # An inactive cell is a constant, and its gradient must not activate it.
        source.grad._storage.copy_from(target.grad._storage, _core.Cells.added)
    target.grad.fill(0)
