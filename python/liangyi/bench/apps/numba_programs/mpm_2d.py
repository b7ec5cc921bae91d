"""A fluid by the material point method. Numba has no atomics, so each thread has its own grid."""

import numpy as np
from numba import float32 as f32
from numba import get_num_threads, njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

HALF = np.float32(0.5)


@njit(fastmath=True)
def spline(coordinate):
    corner = int(coordinate - HALF)
    f = coordinate - f32(corner)
    a, b, c = f32(1.5) - f, f - f32(1), f - HALF
    return corner, f, (HALF * a * a, f32(0.75) - b * b, HALF * c * c)


@njit(parallel=True, fastmath=True, error_model="numpy")
def step(x, v, affine, volume, grids):
    threads, cells = grids.shape[:2]
    n, dt, stiffness, gravity = f32(cells), f32(0.025 / cells), f32(200), f32(9.8)
    for t in prange(threads):
        grids[t] = 0
        for p in range(t * len(x) // threads, (t + 1) * len(x) // threads):
            (row, fx, wx), (column, fy, wy) = spline(x[p, 0] * n), spline(x[p, 1] * n)
            push = f32(4) * dt * n * n * stiffness * (f32(1) - volume[p])
            a, b = affine[p, 0, 0] + push, affine[p, 0, 1]
            c, d = affine[p, 1, 0], affine[p, 1, 1] + push
            vx, vy = v[p, 0], v[p, 1]
            for i in range(3):
                for j in range(3):
                    weight, dx, dy = wx[i] * wy[j], (f32(i) - fx) / n, (f32(j) - fy) / n
                    grids[t, row + i, column + j, 0] += weight * (vx + a * dx + b * dy)
                    grids[t, row + i, column + j, 1] += weight * (vy + c * dx + d * dy)
                    grids[t, row + i, column + j, 2] += weight
    for i in prange(cells):
        for j in range(cells):
            vx, vy, mass = f32(0), f32(0), f32(0)
            for t in range(threads):
                vx += grids[t, i, j, 0]
                vy += grids[t, i, j, 1]
                mass += grids[t, i, j, 2]
            if mass > 0:
                vx, vy = vx / mass, vy / mass - dt * gravity
                if (i < 3 and vx < 0) or (i > cells - 3 and vx > 0):
                    vx = f32(0)
                if (j < 3 and vy < 0) or (j > cells - 3 and vy > 0):
                    vy = f32(0)
            grids[0, i, j, 0], grids[0, i, j, 1] = vx, vy
    for p in prange(len(x)):
        (row, fx, wx), (column, fy, wy) = spline(x[p, 0] * n), spline(x[p, 1] * n)
        vx = vy = a = b = c = d = f32(0)
        for i in range(3):
            for j in range(3):
                gx = wx[i] * wy[j] * grids[0, row + i, column + j, 0]
                gy = wx[i] * wy[j] * grids[0, row + i, column + j, 1]
                dx, dy = f32(4) * n * (f32(i) - fx), f32(4) * n * (f32(j) - fy)
                vx, vy = vx + gx, vy + gy
                a, b, c, d = a + gx * dx, b + gx * dy, c + gy * dx, d + gy * dy
        v[p, 0], v[p, 1] = vx, vy
        affine[p, 0, 0], affine[p, 0, 1], affine[p, 1, 0], affine[p, 1, 1] = a, b, c, d
        volume[p] *= f32(1) + dt * (a + d)
        x[p, 0] += dt * vx
        x[p, 1] += dt * vy


def mpm_2d(particles: int, cells: int) -> Program:
    places = inputs.uniform((particles, 2), 0.2, 0.8)
    speeds = inputs.uniform((particles, 2), -1, 1, seed=1)
    x, v = places.copy(), speeds.copy()
    affine, volume = np.zeros((particles, 2, 2), np.float32), np.ones(particles, np.float32)
    grids = np.zeros((get_num_threads(), cells, cells, 3), np.float32)

    def reset() -> None:
        x[:], v[:], affine[:], volume[:] = places, speeds, 0, 1

    return Program(lambda: step(x, v, affine, volume, grids), v.copy, reset)
