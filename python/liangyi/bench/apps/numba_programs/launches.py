"""A call that does almost no work. Nobody would make it parallel, and serial is Numba's best."""

import functools

import numpy as np
from numba import float32 as f32
from numba import njit

from liangyi.bench.apps.program import Program


@njit(fastmath=True)
def double(a, b):
    for i in range(len(a)):
        b[i] = f32(2) * a[i]


def launch() -> Program:
    x = np.arange(16, dtype=np.float32)
    y = np.zeros_like(x)
    return Program(functools.partial(double, x, y), y.copy)
