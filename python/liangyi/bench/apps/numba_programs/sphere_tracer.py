"""Marches rays through the signed distance to a ball, a box and a floor."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps.program import Program

ZERO = np.float32(0)


@njit(fastmath=True)
def length(x, y, z):
    return np.sqrt(x * x + y * y + z * z)


@njit(fastmath=True)
def distance(x, y, z):
    ball = length(x + f32(0.7), y, z) - f32(0.6)
    a = abs(x - f32(0.8)) - f32(0.45)
    b = abs(y + f32(0.1)) - f32(0.45)
    c = abs(z - f32(0.2)) - f32(0.45)
    box = length(max(a, ZERO), max(b, ZERO), max(c, ZERO)) + min(max(a, b, c), ZERO) - f32(0.05)
    return min(ball, box, y + f32(0.6))


@njit(parallel=True, fastmath=True)
def render(pixels, height):
    side = pixels.shape[0]
    for i in prange(side):
        for j in range(side):
            u, v = f32(i / side - 0.5), f32(j / side - 0.65)
            w = f32(1) / length(u, v, f32(1))
            u, v = u * w, v * w
            travelled, shade = ZERO, ZERO
            for _ in range(100):
                x, y, z = travelled * u, height + travelled * v, travelled * w - f32(3)
                gap = distance(x, y, z)
                if gap < f32(1e-3):
                    lit = distance(x + f32(0.005), y + f32(0.007), z - f32(0.005)) - gap
                    shade = max(lit * f32(100), f32(0.1))
                    break
                travelled += gap
                if travelled > f32(20):
                    break
            pixels[i, j] = shade


def sphere_tracer(side: int) -> Program:
    pixels = np.zeros((side, side), np.float32)
    return Program(lambda: render(pixels, np.float32(0.5)), pixels.copy)
