"""Prefix sums in three steps: total each chunk, scan the totals, and scan each chunk."""

import operator
from typing import Any

from liangyi import _language as ti
from liangyi.algorithms._arrays import MAX_LENGTH, as_array, empty_like, is_on_gpu, length_of
from liangyi.runtime import state

_CPU_CHUNK = 2000
_GPU_CHUNK = 32
_UNROLL = 8


class PrefixSumExecutor:
    """Replaces each of the first `length` elements with the sum of itself and those before it."""

    def __init__(self, length: int) -> None:
        if operator.index(length) < 0:
            raise ValueError(f"the length of a prefix sum cannot be {length}")
        self.length = operator.index(length)

    def run(self, input_arr: Any) -> None:
        """Works in place, on a field or an ndarray of numbers. Integers wrap."""
        have = length_of(input_arr, "the input of a prefix sum", scalars=True)
        if have < self.length:
            raise ti.TaichiRuntimeError(
                f"the prefix sum is for {self.length} elements, but its input has only {have}"
            )
        if input_arr.dtype is ti.u1:
            raise ti.TaichiRuntimeTypeError("a u1 cannot hold a sum; use an integer type")
        with as_array(input_arr) as values:
            _scan(values, self.length, _chunk_for(self.length, input_arr.dtype.is_real))


def _chunk_for(length: int, is_real: bool) -> int:
    if is_on_gpu():
        return _GPU_CHUNK
    # One chunk saves a pass over memory, which is worth more than a few threads. Floats always get
    # the same chunks, so that their rounding is small and does not depend on the machine.
    has_many_hands = state.config().cpu_max_num_threads >= 4 and length >= 1 << 20
    return _CPU_CHUNK if is_real or has_many_hands else MAX_LENGTH


def _scan(values: Any, length: int, chunk: int) -> None:
    # The last chunk's total is never needed, so all that are summed are whole.
    whole_chunks = max(length - 1, 0) // chunk
    totals = empty_like(values, max(whole_chunks, 1))
    if whole_chunks > 0:
        _total_chunks(values, chunk, totals)
        _scan(totals, whole_chunks, chunk)
    _scan_chunks(values, length, chunk, totals)


@ti.kernel
def _total_chunks(values: ti.types.ndarray(), chunk: ti.template(), totals: ti.types.ndarray()):
    for c in totals:
        total = ti.cast(0, values.dtype)
        for k in range(chunk):
            total += values[c * chunk + k]
        totals[c] = total


@ti.kernel
def _scan_chunks(
    values: ti.types.ndarray(), length: ti.i32, chunk: ti.template(), totals: ti.types.ndarray()
):
    for c in range((length + (chunk - 1)) // chunk):
        total = ti.cast(0, values.dtype)
        if c > 0:
            total = totals[c - 1]
        begin = c * chunk
        count = ti.min(chunk, length - begin)
        for group in range(count // _UNROLL):
            for k in ti.static(range(_UNROLL)):
                total += values[begin + _UNROLL * group + k]
                values[begin + _UNROLL * group + k] = total
        for i in range(begin + count - count % _UNROLL, begin + count):
            total += values[i]
            values[i] = total
