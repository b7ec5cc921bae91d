"""Sorting on a GPU: a merge sort in which each key finds its own place, by a binary search."""

from typing import Any

from liangyi import _language as ti
from liangyi.algorithms._rank import rank_of


def sorting_order(keys: Any) -> Any:
    """For each place in the stable order, the index of the key that belongs there."""
    (length,) = keys.shape
    rank_type = ti.i64 if keys.dtype.numpy.itemsize == 8 else ti.i32
    runs, merged = ((ti.ndarray(rank_type, length), ti.ndarray(ti.i32, length)) for _ in range(2))
    _start(keys, *runs)
    for level in range((length - 1).bit_length()):
        _merge(*runs, 1 << level, *merged)
        runs, merged = merged, runs
    return runs[1]


@ti.kernel
def _start(keys: ti.types.ndarray(), ranks: ti.types.ndarray(), order: ti.types.ndarray()):
    for i in keys:
        ranks[i] = rank_of(keys[i], keys.dtype)
        order[i] = i


@ti.kernel
def _merge(
    ranks: ti.types.ndarray(),
    order: ti.types.ndarray(),
    width: ti.i32,
    merged_ranks: ti.types.ndarray(),
    merged_order: ti.types.ndarray(),
):
    """Merges each pair of sorted runs of `width` keys, a power of two."""
    for i in ranks:
        rank = ranks[i]
        own = i & -width
        other = own ^ width
        low, high = other, ti.min(other + width, ranks.shape[0])
        while low < high:
            middle = low + ((high - low) >> 1)
            # Of equal keys, those of the first run go first.
            if ranks[middle] < rank or (ranks[middle] == rank and other < own):
                low = middle + 1
            else:
                high = middle
        place = ti.min(own, other) + (i - own) + (low - other)
        merged_ranks[place] = rank
        merged_order[place] = order[i]
