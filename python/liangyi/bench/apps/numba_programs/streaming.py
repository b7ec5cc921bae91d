"""One pass over a large array."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@njit(parallel=True, fastmath=True)
def chain(x, y):
    for i in prange(len(x)):
        v = x[i]
        for _ in range(8):
            v = np.sin(v + x[i]) * np.exp(-v)
        y[i] = v


def sin_exp_chain(values: int) -> Program:
    x, y = inputs.uniform(values, 0, 1), np.zeros(values, np.float32)
    return Program(lambda: chain(x, y), y.copy)


@njit(parallel=True, fastmath=True)
def apply(u, out):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f32(4) * u[i, j]


def laplacian(side: int, nested: bool = True) -> Program:
    """Numba's loops are always nested."""
    source = inputs.uniform((side, side), 0, 1)
    target = np.zeros_like(source)
    return Program(lambda: apply(source, target), target.copy)
