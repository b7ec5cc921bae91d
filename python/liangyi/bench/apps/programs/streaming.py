"""One pass over a large array."""

from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def sin_exp_chain(values: int) -> Program:
    x, y = (ti.field(ti.f32, values) for _ in range(2))

    @ti.kernel
    def chain():
        for i in x:
            v = x[i]
            for _ in range(8):
                v = ti.sin(v + x[i]) * ti.exp(-v)
            y[i] = v

    x.from_numpy(inputs.uniform(values, 0, 1))
    return Program(chain, y.to_numpy)


def laplacian(side: int, nested: bool = False) -> Program:
    grid: Any = ti.types.ndarray(dtype=ti.f32, ndim=2)

    @ti.kernel
    def one_loop(u: grid, out: grid):
        for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    @ti.kernel
    def two_loops(u: grid, out: grid):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    apply = two_loops if nested else one_loop
    source = inputs.uniform((side, side), 0, 1)
    target = np.zeros_like(source)
    return Program(lambda: apply(source, target), target.copy)
