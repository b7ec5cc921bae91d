"""Two solvers of Poisson's equation on a square with a zero boundary."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@njit(parallel=True, fastmath=True)
def smooth(u, rhs, colour):
    for i in prange(1, len(u) - 1):
        for j in range(1 + (i + 1 + colour) % 2, len(u) - 1, 2):
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            u[i, j] = f32(0.25) * (rhs[i, j] + around)


def red_black(side: int) -> Program:
    u, rhs = np.zeros((side, side), np.float32), inputs.bordered_noise(side)

    def sweep() -> None:
        smooth(u, rhs, 0)
        smooth(u, rhs, 1)

    return Program(sweep, u.copy, lambda: u.fill(0))


@njit(parallel=True, fastmath=True)
def apply_operator(p, ap):
    for i in prange(1, len(p) - 1):
        for j in range(1, len(p) - 1):
            ap[i, j] = f32(4) * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1]


@njit(parallel=True, fastmath=True)
def dot(a, b):
    total = f32(0)
    for i in prange(len(a)):
        for j in range(len(a)):
            total += a[i, j] * b[i, j]
    return total


@njit(parallel=True, fastmath=True)
def descend(x, r, p, ap, alpha):
    for i in prange(len(x)):
        for j in range(len(x)):
            x[i, j] += alpha * p[i, j]
            r[i, j] -= alpha * ap[i, j]


@njit(parallel=True, fastmath=True)
def turn(p, r, beta):
    for i in prange(len(p)):
        for j in range(len(p)):
            p[i, j] = r[i, j] + beta * p[i, j]


def conjugate_gradients(side: int) -> Program:
    x, r, p, ap = (np.zeros((side, side), np.float32) for _ in range(4))
    rhs = inputs.bordered_noise(side)
    residual = first_residual = float((rhs**2).sum(dtype=float))

    def iterate() -> None:
        nonlocal residual
        apply_operator(p, ap)
        descend(x, r, p, ap, np.float32(residual / dot(p, ap)))
        before, residual = residual, dot(r, r)
        turn(p, r, np.float32(residual / before))

    def reset() -> None:
        nonlocal residual
        residual = first_residual
        x[:], r[:], p[:] = 0, rhs, rhs

    return Program(iterate, x.copy, reset)
