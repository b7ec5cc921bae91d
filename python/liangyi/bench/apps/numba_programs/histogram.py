"""Counts how often each byte occurs, in one set of bins for each thread."""

import numpy as np
from numba import get_num_threads, njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@njit(parallel=True, fastmath=True)
def count(data, bins):
    threads = len(bins)
    for t in prange(threads):
        mine = bins[t]
        mine[:] = 0
        for value in data[t * len(data) // threads : (t + 1) * len(data) // threads]:
            mine[value] += 1
    for t in range(1, threads):
        for b in range(256):
            bins[0, b] += bins[t, b]


def histogram(values: int) -> Program:
    data = inputs.random_bytes(values)
    bins = np.zeros((get_num_threads(), 256), np.int32)
    return Program(lambda: count(data, bins), bins[0].copy)
