"""A 5 by 5 filter on an RGB image."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@njit(parallel=True, fastmath=True)
def convolve(source, target, weights):
    rows, columns = source.shape[:2]
    for i in prange(rows):
        for j in range(columns):
            red = green = blue = f32(0)
            for di in range(5):
                row = min(max(np.int64(i) + di - 2, 0), rows - 1)
                for dj in range(5):
                    column = min(max(j + dj - 2, 0), columns - 1)
                    red += weights[di, dj] * f32(source[row, column, 0])
                    green += weights[di, dj] * f32(source[row, column, 1])
                    blue += weights[di, dj] * f32(source[row, column, 2])
            target[i, j, 0] = np.uint8(red + f32(0.5))
            target[i, j, 1] = np.uint8(green + f32(0.5))
            target[i, j, 2] = np.uint8(blue + f32(0.5))


def image_filter(height: int, width: int) -> Program:
    photo, weights = inputs.random_bytes(height, width, 3), inputs.binomial_weights()
    filtered = np.zeros_like(photo)
    return Program(lambda: convolve(photo, filtered, weights), filtered.copy)
