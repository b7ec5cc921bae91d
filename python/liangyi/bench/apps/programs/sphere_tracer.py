"""Marches rays through the signed distance to a ball, a box and a floor."""

import liangyi as ti
from liangyi.bench.apps.program import Program


def sphere_tracer(side: int) -> Program:
    pixels = ti.field(float, (side, side))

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
            ray = ti.Vector([i / side - 0.5, j / side - 0.65, 1.0]).normalized()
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
    return Program(lambda: render(0.5), pixels.to_numpy)
