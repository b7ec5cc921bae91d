"""Calls that do almost no work."""

import functools

import numpy as np

import liangyi as ti

from . import Workload


def two_arrays():
    x = np.arange(16, dtype=np.float32)
    y = np.zeros_like(x)

    @ti.kernel
    def double(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in a:
            b[i] = 2 * a[i]

    return Workload(functools.partial(double, x, y), y.copy)
