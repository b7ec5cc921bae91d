"""A Julia set by escape time."""

import warp as wp

from liangyi.bench.apps.inputs import JULIA_C
from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})

BUDGET, ESCAPE_RADIUS, VIEW = 100, 20.0, 3.0


@wp.kernel
def draw(image: wp.array2d(dtype=float), c_re: float, c_im: float):
    i, j = wp.tid()
    side = float(image.shape[0])
    re = VIEW * (float(i) / side - 0.5)
    im = VIEW * (float(j) / side - 0.5)
    left = int(BUDGET)
    while re * re + im * im < ESCAPE_RADIUS * ESCAPE_RADIUS and left > 0:
        next_re = re * re - im * im + c_re
        im = 2.0 * re * im + c_im
        re = next_re
        left -= 1
    image[i, j] = float(left) / float(BUDGET)


def julia(side: int) -> Program:
    image = wp.zeros((side, side), dtype=float)
    return Program(lambda: wp.launch(draw, image.shape, [image, *JULIA_C]), image.numpy)
