"""The left side of an assignment, and the targets of a loop."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError
from liangyi._core import Expr
from liangyi._translate.frame import Frame
from liangyi._translate.variables import declare, snapshot, store
from liangyi._values.matrix import Matrix


def assign(frame: Frame, target: ast.expr, value: object) -> None:
    """`target = value`. The first assignment to a name declares it."""
    if type(target) is ast.Name and target.id not in frame.names:
        frame.bind(target.id, declare(frame.emitter, value))
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in _unpacked(frame, target, snapshot(frame.emitter, value)):
            assign(frame, part, item)
    else:
        # Read first, since finding the place may run code that changes the value.
        if type(target) is not ast.Name:
            value = snapshot(frame.emitter, value)
        store(frame.emitter, place_of(frame, target), value)


def place_of(frame: Frame, target: ast.expr) -> Any:
    """What a target that exists already stands for."""
    place = frame.evaluate(target)
    if type(target) is ast.Name and frame.read_only.get(target.id, target) is place:
        frame.blame(target)
        raise TaichiSyntaxError(
            f"the parameter '{target.id}' cannot be assigned; copy it into a new variable first"
        )
    return place


def bind_alias(frame: Frame, target: ast.expr, value: object) -> None:
    """Makes the names in `target` stand for `value` itself, with no copy."""
    if type(target) is ast.Name:
        frame.bind(target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in _unpacked(frame, target, value):
            bind_alias(frame, part, item)
    else:
        frame.blame(target)
        raise TaichiSyntaxError("only a name can stand for a compile-time value")


def names_in(target: ast.expr) -> Iterator[ast.Name]:
    for node in ast.walk(target):
        if isinstance(node, ast.Name):
            yield node


def _unpacked(
    frame: Frame, target: ast.Tuple | ast.List, value: object
) -> Iterator[tuple[Any, Any]]:
    value = frame.captures.use(value)
    rank = len(value.get_shape()) if isinstance(value, Expr | Matrix) else int(np.iterable(value))
    if rank == 2:
        raise TaichiCompilationError("a matrix cannot be unpacked; take its rows, as in m[0, :]")
    items = list(value) if rank else []
    parts: list[Any] = list(target.elts)
    for k, part in enumerate(parts):
        if isinstance(part, ast.Starred) and len(items) >= len(parts) - 1:
            end = k + len(items) - len(parts) + 1
            parts[k], items[k:end] = part.value, [items[k:end]]
    if len(items) != len(parts):
        frame.blame(target)
        got = f"{len(items)} values" if rank else "a single value"
        raise TaichiSyntaxError(f"cannot unpack {got} into {len(parts)} targets")
    return zip(parts, items, strict=True)
