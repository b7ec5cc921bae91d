"""Barriers and shared memory for the threads of one block."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.primitives import resolve_dtype
from liangyi._translate.containers import KernelArray
from liangyi._translate.static import global_thread_idx
from liangyi._values.matrix import Operand
from liangyi.simt._threads import BLOCK_FENCE, Threads
from liangyi.types.compound import MatrixType

__all__ = [
    "SharedArray", "global_thread_idx", "mem_sync", "sync", "sync_all_nonzero", "sync_any_nonzero",
    "sync_count_nonzero", "thread_idx",
]  # fmt: skip

_MOST_SCALARS = 2**24  # Far more than any device has room for.


def sync() -> None:
    """Waits for all threads of the block, whose earlier writes are then visible."""
    Threads("block.sync")("barrier")


def mem_sync() -> None:
    """The block sees this thread's earlier writes before its later ones."""
    Threads("block.mem_sync")("fence", number=BLOCK_FENCE)


def sync_count_nonzero(predicate: Operand) -> _core.Expr:
    """As `sync`, and gives the number of threads whose predicate holds."""
    return Threads("block.sync_count_nonzero", cuda_only=True)("count_barrier", predicate)


def sync_any_nonzero(predicate: Operand) -> _core.Expr:
    """As `sync`, and gives 1 if the predicate holds for any thread."""
    threads = Threads("block.sync_any_nonzero", cuda_only=True)
    return threads.i32(threads("count_barrier", predicate) != 0)


def sync_all_nonzero(predicate: Operand) -> _core.Expr:
    """As `sync`, and gives 1 if the predicate holds for all threads."""
    threads = Threads("block.sync_all_nonzero", cuda_only=True)
    return threads.i32(threads("count_barrier", predicate == 0) == 0)


def thread_idx() -> _core.Expr:
    """The number of this thread within its block."""
    return Threads("block.thread_idx")("thread_index")


class SharedArray(KernelArray):
    """An array of scalars, vectors or matrices that a block shares. It starts with any contents."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        emitter = Threads("block.SharedArray").emitter
        extents = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if not all(isinstance(each, int | np.integer) and each > 0 for each in extents):
            raise TaichiTypeError(
                f"the shape of a SharedArray is positive compile-time integers, not {shape!r}"
            )
        self._extents = tuple(map(int, extents))
        is_compound = isinstance(dtype, MatrixType)
        element_shape = dtype.shape if is_compound else ()
        if math.prod((*self._extents, *element_shape)) > _MOST_SCALARS:
            raise TaichiTypeError(f"no device has room for a SharedArray of the shape {shape!r}")
        scalar = resolve_dtype(dtype.dtype if is_compound else dtype).scalar
        access = _core.shared_array(emitter, scalar, self._extents, element_shape)
        super().__init__(emitter, _core.KernelContainer(access, "shared array", False, False))

    @property
    def shape(self) -> Any:
        """The extent of each axis."""
        return self._extents

    if TYPE_CHECKING:  # A kernel assigns to what `__getitem__` gives.

        def __setitem__(self, key: Any, value: Any) -> None: ...

    def subscript(self, *indices: Operand) -> _core.Expr:
        """`self[indices]`."""
        return self[indices]
