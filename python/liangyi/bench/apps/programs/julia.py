"""A Julia set: a loop whose length differs from pixel to pixel."""

import liangyi as ti
from liangyi.bench.apps.program import Program


def julia(side: int) -> Program:
    pixels = ti.field(float, (side, side))

    @ti.kernel
    def paint(t: float):
        for i, j in pixels:
            c = ti.Vector([-0.8, ti.cos(t) * 0.2])
            z = ti.Vector([i / side - 0.5, j / side - 0.5]) * 3
            steps = 0
            while z.norm_sqr() < 400 and steps < 100:
                z = ti.Vector([z.x * z.x - z.y * z.y, 2 * z.x * z.y]) + c
                steps += 1
            pixels[i, j] = 1 - steps * 0.01

    pixels.fill(0)
    return Program(lambda: paint(0.7), pixels.to_numpy)
