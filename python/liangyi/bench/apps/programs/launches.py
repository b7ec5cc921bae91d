"""Calls that do almost no work."""

import functools
from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.apps.program import Program


def launch() -> Program:
    @ti.kernel
    def double(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in a:
            b[i] = 2 * a[i]

    x = np.arange(16, dtype=np.float32)
    y = np.zeros_like(x)
    return Program(functools.partial(double, x, y), y.copy)


def six_arguments(tensors: bool) -> Program:
    row: Any = ti.types.ndarray(dtype=ti.f32, ndim=1)

    @ti.kernel
    def total(out: row, a: row, b: row, c: row, d: row, e: row):
        for i in out:
            out[i] = a[i] + b[i] + c[i] + d[i] + e[i]

    arrays = [np.arange(16, dtype=np.float32) + k for k in range(6)]
    arguments: list[object] = list(arrays)
    if tensors:
        import torch

        arguments = [torch.from_numpy(array) for array in arrays]
    return Program(functools.partial(total, *arguments), arrays[0].copy)
