"""A stable sort of keys, and of values with them."""

import contextlib
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi.ad._recording import paused
from liangyi.algorithms import _cpu_sort, _gpu_sort
from liangyi.algorithms._arrays import (
    as_array,
    columns_of,
    empty_like,
    is_on_gpu,
    length_of,
    uses_kernels_only,
)


def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sorts a field or an ndarray in place, ascending with NaN last, and moves `values` alike.

    Values may be vectors, matrices or structs. Those with equal keys keep their order.
    """
    length = length_of(keys, "the keys of a sort", scalars=True)
    if values is not None and length_of(values, "the values of a sort", scalars=False) != length:
        raise ti.TaichiRuntimeError(
            f"there are {length} keys to sort, but {values.shape[0]} values"
        )
    if values is None and not uses_kernels_only(keys):
        with as_array(keys) as array:
            _cpu_sort.sort(array)
        return

    with contextlib.ExitStack() as stack:
        columns = [keys] if values is None else [keys, *columns_of(values)]
        arrays = [stack.enter_context(as_array(column)) for column in columns]
        with paused():  # To a tape, the order is a constant.
            if is_on_gpu():
                order = _gpu_sort.sorting_order(arrays[0])
            else:
                order = _cpu_sort.sorting_order(np.asarray(arrays[0]))
        permute(arrays, order, length)


def permute(arrays: list[Any], order: Any, length: int) -> None:
    """Moves to each of the first places of each array the element that `order` names for it."""
    # All are read before any is written, since one may be a member of another.
    if length == 0:
        return
    moved = [empty_like(array, length) for array in arrays]
    for array, result in zip(arrays, moved, strict=True):
        _gather(array, order, result)
    for array, result in zip(arrays, moved, strict=True):
        _copy(result, array)


@ti.kernel
def _gather(source: ti.types.ndarray(), order: ti.types.ndarray(), target: ti.types.ndarray()):
    for index in ti.grouped(target):
        origin = index
        origin[0] = ti.cast(order[index[0]], ti.i32)
        target[index] = source[origin]


@ti.kernel
def _copy(source: ti.types.ndarray(), target: ti.types.ndarray()):
    for index in ti.grouped(source):
        target[index] = source[index]
