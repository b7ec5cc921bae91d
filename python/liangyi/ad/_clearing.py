"""Clearing gradients and duals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from liangyi.ad._recording import recording_to
from liangyi.data import Field
from liangyi.data.companions import array_duals, has_companion, has_memory, is_tensor
from liangyi.data.declare import ALL_FIELDS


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
    for dual in list(array_duals.values()):
        if is_tensor(dual) or has_memory(dual):
            fill(dual, 0)


def _clear_fields(kind: str) -> None:
    with recording_to(None):
        for field in list(ALL_FIELDS):
            if has_companion(field, kind):
                getattr(field, kind).fill(0)
