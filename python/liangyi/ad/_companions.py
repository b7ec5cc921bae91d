"""The `.grad` and `.dual` of fields, ndarrays and tensors. Native launches call in here."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from typing import Any

from liangyi.ad._recording import recording_to
from liangyi.data import Field, Ndarray, interop, ndarray
from liangyi.data.declare import ALL_FIELDS
from liangyi.lang.exception import TaichiRuntimeError

#: Those that `dual_of` has made, by id.
_array_duals: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def has_memory(container: Any) -> bool:
    """Whether a field or an ndarray is placed, and has not been freed since."""
    if container is None or any(leaf._storage.tree is None for leaf in container._leaves()):
        return False
    try:
        container._first._storage.require_memory()
    except TaichiRuntimeError:
        return False
    return True


def has_companion(source: Any, kind: str) -> bool:
    """`kind` is "grad" or "dual". An array that has a gradient gets a dual when it needs one."""
    if isinstance(source, Field):
        return has_memory(getattr(source, kind))
    if kind == "dual" and getattr(source, "dual", None) is not None:
        return True
    if isinstance(source, Ndarray):
        return source.grad is not None
    return is_tensor(source) and source.requires_grad


def companion_of(source: Any, kind: str, name: str) -> Any:
    return interop.gradient_of(source, name) if kind == "grad" else dual_of(source)


def dual_of(source: Any) -> Any:
    if not isinstance(source, Field) and getattr(source, "dual", None) is None:
        if is_tensor(source):
            source.dual = source.new_zeros(source.shape)
        else:
            source.dual = ndarray(source.element_type, source.shape)
        _array_duals[id(source.dual)] = source.dual
    return source.dual


def fill(target: Any, value: float) -> None:
    if is_tensor(target):
        target.detach().fill_(value)
    else:
        target.fill(value)


def living_fields() -> Iterator[Field]:
    """All that have memory, gradients included."""
    return (each for field in list(ALL_FIELDS) for each in (field, field.grad) if has_memory(each))


def clear_all_gradients() -> None:
    """Sets the `.grad` of every field to zero. Those of ndarrays and tensors stay."""
    _clear_fields("grad")


def clear_all_duals() -> None:
    _clear_fields("dual")
    for dual in list(_array_duals.values()):
        if is_tensor(dual) or has_memory(dual):
            fill(dual, 0)


def _clear_fields(kind: str) -> None:
    with recording_to(None):
        for field in list(ALL_FIELDS):
            if has_companion(field, kind):
                getattr(field, kind).fill(0)
