"""Passing data between Python and kernels."""

import functools
import operator

import numpy as np

import liangyi as ti

from . import Workload

SIDE = 4096


def image():
    return np.random.default_rng(0).random((SIDE, SIDE), dtype=np.float32)


def six_arguments(library):
    arrays = [np.arange(16, dtype=np.float32) + k for k in range(6)]
    arguments = arrays
    if library == "torch":
        import torch

        arguments = [torch.from_numpy(array) for array in arrays]
    row = ti.types.ndarray(dtype=ti.f32, ndim=1)

    @ti.kernel
    def total(out: row, a: row, b: row, c: row, d: row, e: row):
        for i in out:
            out[i] = a[i] + b[i] + c[i] + d[i] + e[i]

    return Workload(functools.partial(total, *arguments), arrays[0].copy)


def read_element():
    x = ti.field(ti.f32, 16)
    x.from_numpy(np.arange(16, dtype=np.float32))
    read = functools.partial(operator.getitem, x, 3)
    return Workload(read, lambda: np.array([read()]))


def read_component():
    x = ti.Vector.field(3, ti.f32, 16)
    x.from_numpy(np.arange(48, dtype=np.float32).reshape(16, 3))
    return Workload(lambda: x[3][1], lambda: np.array([x[3][1]]))


def from_numpy():
    x = ti.field(ti.f32, (SIDE, SIDE))
    return Workload(functools.partial(x.from_numpy, image()), x.to_numpy)


def to_numpy():
    x = ti.field(ti.f32, (SIDE, SIDE))
    x.from_numpy(image())
    return Workload(x.to_numpy, x.to_numpy)


def laplacian():
    source = image()
    target = np.zeros_like(source)
    grid = ti.types.ndarray(dtype=ti.f32, ndim=2)

    @ti.kernel
    def apply(u: grid, out: grid):
        for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    return Workload(functools.partial(apply, source, target), target.copy)
