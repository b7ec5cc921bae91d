"""Finds the allocation that an array argument views, by which a tape tells arrays apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError
from liangyi.data.companions import is_tensor
from liangyi.data.container import Container, FieldMemory

_Kind = _core.AllocationKind
#: What keeps the memory alive, its address, its bytes, who may change it, and a check that it is
#: still there. Where the array lies outside, its own bytes count.
Allocation = tuple[object, int, int, _Kind, Callable[[], None] | None]


def owner_of(source: Any, member: int) -> _core.Storage | Allocation:
    if isinstance(source, Container):
        return list(source._leaves())[member]._storage
    owner = root = source
    while getattr(owner, "base", None) is not None:
        owner = owner.base
        root = owner if isinstance(owner, np.ndarray) else root
    if isinstance(owner, FieldMemory) and source.dtype.names is None:
        return owner.storage
    if is_tensor(owner):
        return _storage_of(owner)
    if not isinstance(root, np.ndarray):
        is_jax = type(source).__module__.startswith("jax")
        return source, 0, 0, _Kind.settled if is_jax else _Kind.changeable, None
    reaches = [
        (extent - 1) * stride for extent, stride in zip(root.shape, root.strides, strict=True)
    ]
    begin = root.ctypes.data + sum(reach for reach in reaches if reach < 0)
    kind = _Kind.changeable if root.flags.writeable else _Kind.settled
    return root, begin, sum(map(abs, reaches)) + root.itemsize, kind, None


def _storage_of(tensor: Any) -> Allocation:
    storage = tensor.untyped_storage()
    begin, size = storage.data_ptr(), storage.nbytes()

    def check() -> None:
        if (storage.data_ptr(), storage.nbytes()) != (begin, size):
            raise TaichiRuntimeError("a tensor has been resized since a kernel on the tape took it")

    return storage, begin, size, _Kind.changeable if tensor.is_cpu else _Kind.staged_copy, check
