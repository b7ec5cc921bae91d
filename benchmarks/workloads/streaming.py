"""One pass over large arrays."""

import numpy as np

import liangyi as ti

from . import Workload


def random_field(shape, seed):
    field = ti.field(ti.f32, shape)
    field.from_numpy(np.random.default_rng(seed).random(shape, dtype=np.float32))
    return field


def sin_exp_chain():
    x = random_field(1 << 20, seed=1)
    y = random_field(1 << 20, seed=2)

    @ti.kernel
    def chain():
        for i in x:
            v = x[i]
            for _ in range(8):
                v = ti.sin(v + x[i]) * ti.exp(-v)
            y[i] = v

    return Workload(chain, y.to_numpy)


def saxpy():
    """The three arrays take 64 MB together."""
    x, y, z = (random_field((64 << 20) // 12, seed) for seed in range(3))

    @ti.kernel
    def scale_and_add(a: float):
        for i in x:
            z[i] = a * x[i] + y[i]

    return Workload(lambda: scale_and_add(17), z.to_numpy)


def stencil_field(n=2048):
    u, v = random_field((n, n), seed=1), random_field((n, n), seed=2)

    @ti.kernel
    def laplacian():
        for i, j in u:
            if 0 < i < n - 1 and 0 < j < n - 1:
                v[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    return Workload(laplacian, v.to_numpy)


def stencil_numpy(n=2048):
    source = np.random.default_rng(1).random((n, n), dtype=np.float32)
    result = np.zeros_like(source)

    @ti.kernel
    def laplacian(u: ti.types.ndarray(), v: ti.types.ndarray()):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    return Workload(lambda: laplacian(source, result), result.copy)
