"""Sorting on the CPU: NumPy's vectorised quicksort, on every thread."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from liangyi import _language as ti
from liangyi.algorithms._rank import rank_of
from liangyi.runtime import state

_LEAST_TO_SHARE = 1 << 16


def sort(keys: np.ndarray, threads: int | None = None) -> None:
    threads = threads or state.config().cpu_max_num_threads
    if keys.itemsize <= 2 and keys.dtype.kind != "f":
        keys.sort(kind="stable")  # A radix sort.
    elif threads == 1 or len(keys) < _LEAST_TO_SHARE:
        keys.sort()
    else:
        helpers = threads // 2
        split = len(keys) * helpers // threads
        keys.partition(split)
        with ThreadPoolExecutor(1) as pool:  # NumPy lets go of the GIL.
            lower = pool.submit(sort, keys[:split], helpers)
            sort(keys[split:], threads - helpers)
            lower.result()


def sorting_order(keys: np.ndarray) -> np.ndarray:
    """For each place in the stable order, the index of the key that belongs there.

    Sorting words that hold a key above its index is several times faster than an argsort.
    """
    index_bits = len(keys).bit_length()
    least, greatest = _extreme_ranks(keys)
    lost_bits = max((greatest - least).bit_length() + index_bits - 64, 0)
    words = np.empty(len(keys), np.uint64)
    _pack(keys, least, lost_bits, index_bits, words)
    sort(words)

    index_mask = np.uint64((1 << index_bits) - 1)
    if lost_bits == 0:
        return np.bitwise_and(words, index_mask, out=words)

    # Keys that differ only in bits for which there was no room are settled by a second sort.
    is_doubtful = np.empty(len(keys), bool)
    _mark_ties(words, index_bits, is_doubtful)
    order = np.bitwise_and(words, index_mask, out=words)
    places = np.flatnonzero(is_doubtful)
    doubtful = order[places]
    order[places] = doubtful[np.argsort(keys[doubtful], kind="stable")]
    return order


@ti.func
def _unsigned_rank(keys: ti.template(), i):
    return ti.cast(ti.cast(rank_of(keys[i], keys.dtype), ti.i64), ti.u64) ^ ti.u64(2**63)


@ti.kernel
def _extreme_ranks(keys: ti.types.ndarray()) -> tuple[ti.u64, ti.u64]:
    least, greatest = ti.u64(2**64 - 1), ti.u64(0)
    for i in keys:
        ti.atomic_min(least, _unsigned_rank(keys, i))
        ti.atomic_max(greatest, _unsigned_rank(keys, i))
    return least, greatest


@ti.kernel
def _pack(
    keys: ti.types.ndarray(),
    least: ti.u64,
    lost_bits: ti.u64,
    index_bits: ti.u64,
    words: ti.types.ndarray(),
):
    for i in keys:
        words[i] = (_unsigned_rank(keys, i) - least) >> lost_bits << index_bits | ti.cast(i, ti.u64)


@ti.kernel
def _mark_ties(words: ti.types.ndarray(), index_bits: ti.u64, is_tied: ti.types.ndarray()):
    last = words.shape[0] - 1
    for i in words:
        with_previous = (words[i] ^ words[ti.max(i - 1, 0)]) >> index_bits == 0
        with_next = (words[i] ^ words[ti.min(i + 1, last)]) >> index_bits == 0
        is_tied[i] = with_previous | with_next
