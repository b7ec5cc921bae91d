"""The derivatives of `fill`, `from_numpy` and `copy_from` inside a `Tape` or a `FwdMode`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from liangyi import _core
from liangyi.ad._companions import dual_of, has_companion
from liangyi.ad._recording import is_forward, recording_to


def record_writes(
    writes: list[tuple[Any, np.ndarray]], cells: Any, copy: tuple[Any, Any] | None
) -> None:
    """Notes the values that containers have been given. A `copy` is a target and its source."""
    sources = dict(_paired_leaves(*copy)) if copy else {}
    for target, values in writes:
        _record_write(target, values, cells, sources.get(target))


def _paired_leaves(target: Any, source: Any) -> Iterator[tuple[Any, Any]]:
    if not target._members:
        yield target, source
    for name, member in target._members.items():
        yield from _paired_leaves(member, source._members[name])


def _record_write(target: Any, values: np.ndarray, cells: Any, source: Any) -> None:
    recorder = _core.recorder()
    with recording_to(None):
        if not is_forward(recorder):
            recorder.insert(
                _redo(target, values, cells, source), functools.partial(_undo, target, source)
            )
        elif has_companion(target, "dual"):
            if source is not None and has_companion(source, "dual"):
                dual_of(target).copy_from(dual_of(source))
            else:
                dual_of(target).fill(0)


def _redo(target: Any, values: np.ndarray, cells: Any, source: Any) -> Callable[[], None]:
    if source is not None:
        return functools.partial(target.copy_from, source)
    # A fill's values are one element, broadcast.
    distinct = values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
    return functools.partial(
        target._write_cells, np.broadcast_to(distinct.copy(), values.shape), cells
    )


def _undo(target: Any, source: Any) -> None:
    if not has_companion(target, "grad"):
        return
    passes_on = source is not None and has_companion(source, "grad")
    gradient = target.grad.to_numpy() if passes_on else None
    target.grad.fill(0)
    if passes_on:
        # An inactive cell is a constant, and its gradient must not activate it.
        total = (source.grad.to_numpy() + gradient).reshape(source._full_shape())
        source.grad._write_cells(total, _core.Cells.active)
