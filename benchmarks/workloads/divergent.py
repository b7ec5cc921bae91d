"""Loops whose length differs from pixel to pixel."""

import liangyi as ti

from . import Workload

SIZE = 1024


def julia():
    pixels = ti.field(float, (SIZE, SIZE))

    @ti.kernel
    def paint(t: float):
        for i, j in pixels:
            c = ti.Vector([-0.8, ti.cos(t) * 0.2])
            z = ti.Vector([i / SIZE - 0.5, j / SIZE - 0.5]) * 3
            steps = 0
            while z.norm_sqr() < 400 and steps < 100:
                z = ti.Vector([z.x * z.x - z.y * z.y, 2 * z.x * z.y]) + c
                steps += 1
            pixels[i, j] = 1 - steps * 0.01

    pixels.fill(0)
    return Workload(lambda: paint(0.7), pixels.to_numpy, outliers=0.005)


def sphere_tracing():
    pixels = ti.field(float, (SIZE, SIZE))

    @ti.func
    def distance(p):
        ball = (p - ti.Vector([-0.7, 0.0, 0.0])).norm() - 0.6
        q = ti.abs(p - ti.Vector([0.8, -0.1, 0.2])) - 0.45
        box = ti.max(q, 0.0).norm() + ti.min(q.max(), 0.0) - 0.05
        return ti.min(ball, box, p.y + 0.6)

    @ti.kernel
    def render(height: float):
        for i, j in pixels:
            eye = ti.Vector([0.0, height, -3.0])
            ray = ti.Vector([i / SIZE - 0.5, j / SIZE - 0.65, 1.0]).normalized()
            travelled = 0.0
            shade = 0.0
            for _ in range(100):
                p = eye + travelled * ray
                gap = distance(p)
                if gap < 1e-3:
                    lit = distance(p + 0.01 * ti.Vector([0.5, 0.7, -0.5])) - gap
                    shade = ti.max(lit * 100, 0.1)
                    break
                travelled += gap
                if travelled > 20:
                    break
            pixels[i, j] = shade

    pixels.fill(0)
    return Workload(lambda: render(0.5), pixels.to_numpy, tolerance=1e-3, outliers=0.005)
