"""A Julia set."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps.program import Program


@njit(parallel=True, fastmath=True)
def paint(pixels, t):
    side = pixels.shape[0]
    c_real, c_imaginary = f32(-0.8), f32(np.cos(t) * 0.2)
    for i in prange(side):
        for j in range(side):
            x, y = f32(3 * (i / side - 0.5)), f32(3 * (j / side - 0.5))
            steps = 0
            while x * x + y * y < f32(400) and steps < 100:
                x, y = x * x - y * y + c_real, f32(2) * x * y + c_imaginary
                steps += 1
            pixels[i, j] = f32(1) - f32(steps) * f32(0.01)


def julia(side: int) -> Program:
    pixels = np.zeros((side, side), np.float32)
    return Program(lambda: paint(pixels, 0.7), pixels.copy)
