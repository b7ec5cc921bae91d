"""A Julia set by escape time."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps.inputs import JULIA_C
from liangyi.bench.apps.program import Program

BUDGET, ESCAPE_RADIUS, VIEW = 100, 20, 3


@njit(parallel=True, fastmath=True)
def draw(image, c_re, c_im):
    side = image.shape[0]
    for i in prange(side):
        for j in range(side):
            re, im = f32(VIEW * (i / side - 0.5)), f32(VIEW * (j / side - 0.5))
            left = BUDGET
            while re * re + im * im < f32(ESCAPE_RADIUS**2) and left > 0:
                re, im = re * re - im * im + c_re, f32(2) * re * im + c_im
                left -= 1
            image[i, j] = f32(left) / f32(BUDGET)


def julia(side: int) -> Program:
    image, c = np.zeros((side, side), np.float32), [np.float32(part) for part in JULIA_C]
    return Program(lambda: draw(image, *c), image.copy)
