"""A Julia set."""

import warp as wp

from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})


@wp.kernel
def paint(pixels: wp.array2d(dtype=float), t: float):
    i, j = wp.tid()
    side = float(pixels.shape[0])
    c = wp.vec2(-0.8, wp.cos(t) * 0.2)
    z = wp.vec2(float(i) / side - 0.5, float(j) / side - 0.5) * 3.0
    steps = int(0)
    while wp.length_sq(z) < 400.0 and steps < 100:
        z = wp.vec2(z[0] * z[0] - z[1] * z[1], 2.0 * z[0] * z[1]) + c
        steps += 1
    pixels[i, j] = 1.0 - float(steps) * 0.01


def julia(side: int) -> Program:
    pixels = wp.zeros((side, side), dtype=float)
    return Program(lambda: wp.launch(paint, pixels.shape, [pixels, 0.7]), pixels.numpy)
