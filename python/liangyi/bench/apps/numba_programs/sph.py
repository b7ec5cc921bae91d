"""Smoothed-particle hydrodynamics. One thread fills the lists of cells, for want of atomics."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

RADIUS = np.float32(2)
CAPACITY = 32
SMOOTH = np.float32(315 / (64 * np.pi * 2**9))
SPIKY = np.float32(45 / (np.pi * 2**6))


@njit(fastmath=True)
def cell_of(x, p, cells):
    i, j, k = int(x[p, 0] / RADIUS), int(x[p, 1] / RADIUS), int(x[p, 2] / RADIUS)
    return min(max(i, 1), cells - 2), min(max(j, 1), cells - 2), min(max(k, 1), cells - 2)


@njit(parallel=True, fastmath=True, error_model="numpy")
def step(x, v, acceleration, density, pressure, count, members):
    dt, stiffness, viscosity, gravity = f32(0.01), f32(50), f32(0.5), f32(1)
    cells = len(count)
    count[:] = 0
    for p in range(len(x)):
        a, b, c = cell_of(x, p, cells)
        if count[a, b, c] < CAPACITY:
            members[a, b, c, count[a, b, c]] = p
            count[a, b, c] += 1
    for p in prange(len(x)):
        a, b, c = cell_of(x, p, cells)
        total = f32(0)
        for i in range(a - 1, a + 2):
            for j in range(b - 1, b + 2):
                for k in range(c - 1, c + 2):
                    for slot in range(count[i, j, k]):
                        q = members[i, j, k, slot]
                        dx, dy, dz = x[p, 0] - x[q, 0], x[p, 1] - x[q, 1], x[p, 2] - x[q, 2]
                        gap = RADIUS * RADIUS - (dx * dx + dy * dy + dz * dz)
                        if gap > 0:
                            total += SMOOTH * gap * gap * gap
        density[p] = total
        pressure[p] = stiffness * max(total - f32(0.9), f32(0))
    for p in prange(len(x)):
        a, b, c = cell_of(x, p, cells)
        fx = fy = fz = f32(0)
        for i in range(a - 1, a + 2):
            for j in range(b - 1, b + 2):
                for k in range(c - 1, c + 2):
                    for slot in range(count[i, j, k]):
                        q = members[i, j, k, slot]
                        dx, dy, dz = x[p, 0] - x[q, 0], x[p, 1] - x[q, 1], x[p, 2] - x[q, 2]
                        squared = dx * dx + dy * dy + dz * dz
                        if q != p and squared < RADIUS * RADIUS:
                            gap = RADIUS - np.sqrt(squared)
                            push = f32(0.5) * (pressure[p] + pressure[q]) * gap / np.sqrt(squared)
                            weight = SPIKY * gap / density[q]
                            fx += weight * (push * dx + viscosity * (v[q, 0] - v[p, 0]))
                            fy += weight * (push * dy + viscosity * (v[q, 1] - v[p, 1]))
                            fz += weight * (push * dz + viscosity * (v[q, 2] - v[p, 2]))
        acceleration[p, 0] = fx / density[p]
        acceleration[p, 1] = fy / density[p] - gravity
        acceleration[p, 2] = fz / density[p]
    for p in prange(len(x)):
        for axis in range(3):
            v[p, axis] += dt * acceleration[p, axis]
            x[p, axis] += dt * v[p, axis]


def sph(particles: int) -> Program:
    start, cells = inputs.jittered_block(particles)
    x, v, acceleration = np.zeros((3, particles, 3), np.float32)
    density, pressure = np.zeros((2, particles), np.float32)
    count = np.zeros((cells,) * 3, np.int32)
    members = np.zeros((cells, cells, cells, CAPACITY), np.uint32)

    def reset() -> None:
        x[:], v[:] = start, 0

    return Program(
        lambda: step(x, v, acceleration, density, pressure, count, members), v.copy, reset
    )
