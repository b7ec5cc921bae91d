"""A Julia set by escape time: a loop whose length differs from pixel to pixel.

Peitgen and Richter, "The Beauty of Fractals", 1986.
"""

import liangyi as ti
from liangyi.bench.apps.inputs import JULIA_C
from liangyi.bench.apps.program import Program

BUDGET, ESCAPE_RADIUS, VIEW = 100, 20, 3


@ti.func
def iterations_to_spare(re, im, c_re, c_im):
    """How much of the budget is left when the orbit of a point under z² + c escapes."""
    left = BUDGET
    while re * re + im * im < ESCAPE_RADIUS**2 and left > 0:
        re, im = re * re - im * im + c_re, 2 * re * im + c_im
        left -= 1
    return left


def julia(side: int) -> Program:
    image = ti.field(float, (side, side))

    @ti.kernel
    def draw(c_re: float, c_im: float):
        for pixel in ti.grouped(image):
            re, im = VIEW * (pixel / side - 0.5)
            image[pixel] = iterations_to_spare(re, im, c_re, c_im) / BUDGET

    image.fill(0)
    return Program(lambda: draw(*JULIA_C), image.to_numpy)
