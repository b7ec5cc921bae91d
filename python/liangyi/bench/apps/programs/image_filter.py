"""A 5 by 5 filter on an RGB image that NumPy holds."""

from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def image_filter(height: int, width: int) -> Program:
    image: Any = ti.types.ndarray(dtype=ti.u8, ndim=3)
    weights = ti.field(float, (5, 5))

    @ti.kernel
    def convolve(source: image, target: image):
        rows, columns = source.shape[0], source.shape[1]
        for i, j in ti.ndrange(rows, columns):
            total = ti.Vector([0.0, 0.0, 0.0])
            for di, dj in ti.ndrange(5, 5):
                row = ti.math.clamp(i + di - 2, 0, rows - 1)
                column = ti.math.clamp(j + dj - 2, 0, columns - 1)
                for c in ti.static(range(3)):
                    total[c] += weights[di, dj] * source[row, column, c]
            for c in ti.static(range(3)):
                target[i, j, c] = ti.cast(total[c] + 0.5, ti.u8)

    weights.from_numpy(inputs.binomial_weights())
    photo = inputs.random_bytes(height, width, 3)
    filtered = np.zeros_like(photo)
    return Program(lambda: convolve(photo, filtered), filtered.copy)
