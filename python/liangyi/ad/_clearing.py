"""Clearing gradients and duals."""

from __future__ import annotations

from typing import Any

from liangyi import _core
from liangyi.data.companions import array_duals, has_memory, is_tensor
from liangyi.data.declare import ALL_FIELDS


def fill(target: Any, value: float) -> None:
    if is_tensor(target):
        target.detach().fill_(value)
    else:
        target.fill(value)


def clear_all_gradients() -> None:
    """Sets the `.grad` of every field to zero. Those of ndarrays and tensors stay."""
    _clear_fields("adjoint")


def clear_all_duals() -> None:
    _clear_fields("dual")
    for dual in list(array_duals.values()):
        if is_tensor(dual) or has_memory(dual):
            fill(dual, 0)


def _clear_fields(kind: str) -> None:
    companions = (getattr(field._storage, kind) for field in list(ALL_FIELDS))
    _core.clear_gradients([each for each in companions if each is not None])
