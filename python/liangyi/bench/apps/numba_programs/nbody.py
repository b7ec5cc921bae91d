"""Gravity between all pairs of bodies."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@njit(parallel=True, fastmath=True, error_model="numpy")
def step(position, velocity):
    dt, softening = f32(1e-3), f32(1e-3)
    bodies = position.shape[1]
    for i in prange(bodies):
        ax, ay, az = f32(0), f32(0), f32(0)
        for j in range(bodies):
            x = position[0, j] - position[0, i]
            y = position[1, j] - position[1, i]
            z = position[2, j] - position[2, i]
            squared = x * x + y * y + z * z + softening
            weight = f32(1) / (squared * np.sqrt(squared))
            ax += x * weight
            ay += y * weight
            az += z * weight
        velocity[0, i] += dt * ax / f32(bodies)
        velocity[1, i] += dt * ay / f32(bodies)
        velocity[2, i] += dt * az / f32(bodies)
    for axis in range(3):
        for i in range(bodies):
            position[axis, i] += dt * velocity[axis, i]


def nbody(bodies: int) -> Program:
    # A row for each axis lets Numba vectorise the inner loop.
    start = inputs.uniform((bodies, 3), -1, 1).T
    position, velocity = np.zeros((2, 3, bodies), np.float32)

    def reset() -> None:
        position[:] = start
        velocity[:] = 0

    return Program(lambda: step(position, velocity), velocity.T.copy, reset)
