"""Periodic flow past a ball by the lattice Boltzmann method, with BGK collisions."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@njit(inline="always")
def wrapped(index, size):
    return index + size if index < 0 else index - size if index >= size else index


def lattice_boltzmann(side: int, axes: int) -> Program:
    # A plane is a box of depth 1. Numba takes these arrays as constants.
    directions, shares = inputs.lattice(axes)
    e = np.array([(*direction, 0)[:3] for direction in directions])
    weights, count = np.array(shares, np.float32), len(shares)
    depth = side if axes == 3 else 1

    @njit(parallel=True, fastmath=True, error_model="numpy")
    def stream_and_collide(old, new, solid):
        for i in prange(side):
            f = np.empty(count, np.float32)
            for j in range(side):
                for k in range(depth):
                    if solid[i, j, k]:
                        continue
                    density = ux = uy = uz = f32(0)
                    for q in range(count):
                        a = wrapped(np.int64(i) - e[q, 0], side)
                        b, c = wrapped(j - e[q, 1], side), wrapped(k - e[q, 2], depth)
                        f[q] = old[i, j, k, count - 1 - q] if solid[a, b, c] else old[a, b, c, q]
                        density += f[q]
                        ux += f[q] * f32(e[q, 0])
                        uy += f[q] * f32(e[q, 1])
                        uz += f[q] * f32(e[q, 2])
                    ux, uy, uz = ux / density, uy / density, uz / density
                    rest = f32(1) - f32(1.5) * (ux * ux + uy * uy + uz * uz)
                    for q in range(count):
                        along = ux * f32(e[q, 0]) + uy * f32(e[q, 1]) + uz * f32(e[q, 2])
                        shape = rest + f32(3) * along + f32(4.5) * along * along
                        new[i, j, k, q] = f[q] + f32(1.6) * (weights[q] * density * shape - f[q])

    start, obstacle = inputs.flow_past_a_ball(side, axes)
    even, odd = np.zeros((2, side, side, depth, count), np.float32)
    solid = obstacle.reshape(side, side, depth)
    populations = even.reshape(start.shape)

    def two_steps() -> None:
        stream_and_collide(even, odd, solid)
        stream_and_collide(odd, even, solid)

    return Program(
        two_steps, lambda: inputs.momentum_of(populations), lambda: np.copyto(populations, start)
    )
