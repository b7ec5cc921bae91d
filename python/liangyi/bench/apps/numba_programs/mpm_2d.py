"""A fluid by MLS-MPM (Hu et al. 2018). Numba has no atomics, so each thread has its own grid."""

import numpy as np
from numba import float32 as f32
from numba import get_num_threads, njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

HALF, BULK_MODULUS, GRAVITY = map(np.float32, (0.5, 200, 9.8))
WALL = 3


@njit(fastmath=True)
def along_axis(coordinate):
    """The nearest node, the offset from it, and the weights of it and its two neighbours."""
    node = int(coordinate + HALF)
    gap = coordinate - f32(node)
    below, above = gap - HALF, gap + HALF
    return node, gap, (HALF * below * below, f32(0.75) - gap * gap, HALF * above * above)


@njit(fastmath=True)
def between_walls(speed, node, cells):
    is_blocked = speed < 0 if node < WALL else node > cells - WALL and speed > 0
    return f32(0) if is_blocked else speed


@njit(parallel=True, fastmath=True, error_model="numpy")
def step(position, velocity, slope, dilation, grids):
    threads, cells = grids.shape[:2]
    n, dt, count = f32(cells), f32(0.025 / cells), len(position)
    for t in prange(threads):
        grids[t] = 0
        for p in range(t * count // threads, (t + 1) * count // threads):
            row, gap_x, wx = along_axis(position[p, 0] * n)
            column, gap_y, wy = along_axis(position[p, 1] * n)
            impulse = f32(4) * dt * n * n * BULK_MODULUS * (dilation[p] - f32(1))
            xx, xy = (slope[p, 0, 0] - impulse) / n, slope[p, 0, 1] / n
            yx, yy = slope[p, 1, 0] / n, (slope[p, 1, 1] - impulse) / n
            vx, vy = velocity[p, 0], velocity[p, 1]
            for i in range(-1, 2):
                for j in range(-1, 2):
                    weight, dx, dy = wx[i + 1] * wy[j + 1], f32(i) - gap_x, f32(j) - gap_y
                    grids[t, row + i, column + j, 0] += weight * (vx + xx * dx + xy * dy)
                    grids[t, row + i, column + j, 1] += weight * (vy + yx * dx + yy * dy)
                    grids[t, row + i, column + j, 2] += weight
    for i in prange(cells):
        for j in range(cells):
            vx, vy, mass = f32(0), f32(0), f32(0)
            for t in range(threads):
                vx += grids[t, i, j, 0]
                vy += grids[t, i, j, 1]
                mass += grids[t, i, j, 2]
            if mass > 0:
                grids[0, i, j, 0] = between_walls(vx / mass, i, cells)
                grids[0, i, j, 1] = between_walls(vy / mass - GRAVITY * dt, j, cells)
    for p in prange(count):
        row, gap_x, wx = along_axis(position[p, 0] * n)
        column, gap_y, wy = along_axis(position[p, 1] * n)
        vx = vy = xx = xy = yx = yy = f32(0)
        for i in range(-1, 2):
            for j in range(-1, 2):
                weight, dx, dy = wx[i + 1] * wy[j + 1], f32(i) - gap_x, f32(j) - gap_y
                gx = weight * grids[0, row + i, column + j, 0]
                gy = weight * grids[0, row + i, column + j, 1]
                vx, vy = vx + gx, vy + gy
                xx, xy, yx, yy = xx + gx * dx, xy + gx * dy, yx + gy * dx, yy + gy * dy
        scale = f32(4) * n
        velocity[p, 0], velocity[p, 1] = vx, vy
        slope[p, 0, 0], slope[p, 0, 1] = scale * xx, scale * xy
        slope[p, 1, 0], slope[p, 1, 1] = scale * yx, scale * yy
        position[p, 0] += dt * vx
        position[p, 1] += dt * vy
        dilation[p] += dt * scale * (xx + yy) * dilation[p]


def mpm_2d(particles: int, cells: int) -> Program:
    places = inputs.uniform((particles, 2), 0.2, 0.8)
    speeds = inputs.uniform((particles, 2), -1, 1, seed=1)
    position, velocity = places.copy(), speeds.copy()
    slope, dilation = np.zeros((particles, 2, 2), np.float32), np.ones(particles, np.float32)
    grids = np.zeros((get_num_threads(), cells, cells, 3), np.float32)

    def reset() -> None:
        position[:], velocity[:], slope[:], dilation[:] = places, speeds, 0, 1

    return Program(lambda: step(position, velocity, slope, dilation, grids), velocity.copy, reset)
