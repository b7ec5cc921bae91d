"""Red-black smoothing of Poisson's equation on a square with a zero boundary."""

import warp as wp

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})


@wp.kernel
def smooth(u: wp.array2d(dtype=float), rhs: wp.array2d(dtype=float), colour: int):
    row, column = wp.tid()
    i, j = row + 1, column + 1
    if (i + j) % 2 == colour:
        u[i, j] = 0.25 * (rhs[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def red_black(side: int) -> Program:
    u, rhs = wp.zeros((side, side), dtype=float), wp.array(inputs.bordered_noise(side))

    def sweep() -> None:
        for colour in range(2):
            wp.launch(smooth, (side - 2, side - 2), [u, rhs, colour])

    return Program(sweep, u.numpy, u.zero_)
