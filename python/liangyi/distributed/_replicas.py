"""The gradients of what every rank has a copy of: ordinary arrays, and values in Python.

Between calls every rank has the whole gradient of such a value, as it has the whole value. Within
one, each rank has a part, since each runs a part of the code: rank 0 alone keeps what has arrived,
and the parts are added up at the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiRuntimeError
from liangyi._values.matrix import Matrix
from liangyi.ad._followed import FollowedArray, followed, gathered, node_of, plain
from liangyi.ad._nodes import Node
from liangyi.ad._owners import owner_of
from liangyi.ad._recorder import Recorder, open_tape
from liangyi.data import Field, MatrixField, Ndarray, interop
from liangyi.data.companions import has_companion, is_tensor
from liangyi.distributed._taping import uncounted
from liangyi.distributed._team import Team

Change = Callable[[np.ndarray], np.ndarray]


def keep_first(team: Team, gradient: np.ndarray) -> np.ndarray:
    return gradient if team.rank == 0 else np.zeros_like(gradient)


def add_up(team: Team, gradient: np.ndarray) -> np.ndarray:
    team.begin("the gradient of an ordinary array")
    team.meet()
    wide = np.array(gradient, np.promote_types(gradient.dtype, np.float32), order="C")
    return team.reduce(wide, "SUM").astype(gradient.dtype)


def with_gradients(candidates: Iterable[Any], tape: Recorder | None, kernel: str) -> list[Any]:
    """Those of a call's ordinary arrays that a gradient passes through, each once."""
    found: list[Any] = []
    for each in candidates:
        for leaf in each._leaves() if isinstance(each, Field | Ndarray) else [each]:
            array = _whole_of(leaf)
            if not _has_gradient(array, tape) or any(array is other for other in found):
                continue
            if isinstance(array, Field) and not array._storage.is_plain:
                _refuse(kernel, "it reaches a sparse or quantised field that has one")
            if is_tensor(array) and not array.requires_grad:
                _refuse(kernel, "a tensor that it reaches needs requires_grad=True")
            if isinstance(array, np.ndarray) and any(_overlap(array, other) for other in found):
                _refuse(kernel, "two of its arrays share memory")
            found.append(array)
    return found


def change_gradient(array: Any, tape: Recorder | None, change: Change) -> None:
    if is_tensor(array):
        gradient = interop.gradient_of(array, "an array")
        gradient.copy_(gradient.new_tensor(change(interop.as_numpy(gradient))))
    elif isinstance(array, np.ndarray):
        assert tape is not None
        view = tape.gradient_view(array)
        view[...] = change(view)
    else:
        gradient = array.grad if tape is None else tape.gradient_field(array._storage)
        with uncounted():
            gradient.from_numpy(change(gradient.to_numpy()))


def shared_out(team: Team, value: Any) -> Any:
    """A value of Python's that each rank will use a part of. Its gradient is the sum of theirs."""
    tape = open_tape()
    is_real = isinstance(value, float | Matrix | list | tuple | FollowedArray)
    if tape is None or not tape.follows_values or not is_real or team.size == 1:
        return value
    entries = value if isinstance(value, FollowedArray) else gathered(value, np.array(value, float))
    if (source := node_of(entries)) is None:
        return value
    part, zeros = Node(tape), np.broadcast_to(0.0, entries.shape)

    def pass_on() -> None:
        source.push(add_up(team, zeros if part.gradient is None else zeros + part.gradient))

    tape.insert(None, pass_on)
    return followed(plain(entries), part)


def _whole_of(array: Any) -> Any:
    """The field that a component belongs to, or the array itself."""
    whole = array._part_of[0]() if getattr(array, "_part_of", None) else None
    is_component = isinstance(whole, MatrixField) and not isinstance(array, MatrixField)
    return whole if is_component else array


def _has_gradient(array: Any, tape: Recorder | None) -> bool:
    if isinstance(array, Field | Ndarray):
        return has_companion(array, "grad") if tape is None else tape.follows(array._storage)
    if is_tensor(array):
        if array.requires_grad or tape is None or not array.is_cpu:
            return array.requires_grad
        return array.is_floating_point() and tape.follows(interop.as_numpy(array))
    if tape is None or not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        return False
    owner = owner_of(array, 0)
    return tape.follows(plain(array) if isinstance(owner, tuple) else owner)


def _overlap(array: np.ndarray, other: Any) -> bool:
    if isinstance(other, np.ndarray):
        return np.may_share_memory(array, other)
    return not is_tensor(other) and other._storage.may_share_memory(array)


def _refuse(kernel: str, reason: str) -> None:
    raise TaichiRuntimeError(f"the kernel {kernel} has no gradient on several ranks: {reason}")
