"""Marches rays through the signed distance to a ball, a box and a floor."""

import warp as wp

from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})


@wp.func
def distance(p: wp.vec3):
    ball = wp.length(p - wp.vec3(-0.7, 0.0, 0.0)) - 0.6
    q = wp.abs(p - wp.vec3(0.8, -0.1, 0.2)) - wp.vec3(0.45)
    box = wp.length(wp.max(q, wp.vec3(0.0))) + wp.min(wp.max(q), 0.0) - 0.05
    return wp.min(wp.min(ball, box), p[1] + 0.6)


@wp.kernel
def render(pixels: wp.array2d(dtype=float), height: float):
    i, j = wp.tid()
    side = float(pixels.shape[0])
    eye = wp.vec3(0.0, height, -3.0)
    ray = wp.normalize(wp.vec3(float(i) / side - 0.5, float(j) / side - 0.65, 1.0))
    travelled = float(0.0)
    shade = float(0.0)
    for _step in range(100):
        p = eye + travelled * ray
        gap = distance(p)
        if gap < 1e-3:
            lit = distance(p + 0.01 * wp.vec3(0.5, 0.7, -0.5)) - gap
            shade = wp.max(lit * 100.0, 0.1)
            break
        travelled += gap
        if travelled > 20.0:
            break
    pixels[i, j] = shade


def sphere_tracer(side: int) -> Program:
    pixels = wp.zeros((side, side), dtype=float)
    return Program(lambda: wp.launch(render, pixels.shape, [pixels, 0.5]), pixels.numpy)
