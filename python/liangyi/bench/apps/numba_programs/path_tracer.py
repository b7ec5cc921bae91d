"""Diffuse, mirror and glass spheres under a sky. Vectors are tuples, which need no allocation."""

import numpy as np
from numba import float32 as f32
from numba import njit, prange

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

ZERO, ONE = np.float32(0), np.float32(1)
DIFFUSE, GLASS = inputs.DIFFUSE, inputs.GLASS


@njit(fastmath=True)
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(fastmath=True)
def scaled(a, k):
    return a[0] * k, a[1] * k, a[2] * k


@njit(fastmath=True)
def plus(a, k, b):
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@njit(fastmath=True)
def unit(a):
    return scaled(a, ONE / np.sqrt(dot(a, a)))


@njit(fastmath=True)
def random():
    return f32(np.random.random())


@njit(fastmath=True)
def nearest(balls, origin, ray):
    best, which = f32(1e9), -1
    for k in range(len(balls)):
        to_origin = plus(origin, -ONE, (balls[k, 0], balls[k, 1], balls[k, 2]))
        along = dot(to_origin, ray)
        inside = along * along - dot(to_origin, to_origin) + balls[k, 3] * balls[k, 3]
        if inside > ZERO:
            t = -along - np.sqrt(inside)
            if t < f32(1e-3):
                t = -along + np.sqrt(inside)
            if f32(1e-3) < t < best:
                best, which = t, k
    return best, which


@njit(fastmath=True)
def bounce(ray, normal, material):
    if material == DIFFUSE:
        z, angle = f32(2) * random() - ONE, f32(2 * np.pi) * random()
        ring = np.sqrt(ONE - z * z)
        return unit(plus(normal, f32(0.999), (ring * np.cos(angle), ring * np.sin(angle), z)))
    if material == GLASS:
        entering = dot(ray, normal) < ZERO
        facing = normal if entering else scaled(normal, -ONE)
        ratio = f32(1 / 1.5) if entering else f32(1.5)
        cosine = dot(ray, facing)
        root = ONE - ratio * ratio * (ONE - cosine * cosine)
        if root >= ZERO and random() > f32(0.04) + f32(0.96) * (ONE + cosine) ** 5:
            return unit(plus(scaled(ray, ratio), -ratio * cosine - np.sqrt(root), facing))
    return plus(ray, f32(-2) * dot(ray, normal), normal)


@njit(fastmath=True)
def trace(balls, colours, materials, ray):
    origin, carried = (ZERO, f32(0.3), f32(-3)), (ONE, ONE, ONE)
    for _ in range(10):
        t, k = nearest(balls, origin, ray)
        if k < 0:
            up = ray[1] * f32(0.5) + f32(0.5)
            return (
                carried[0] * (ONE - f32(0.5) * up),
                carried[1] * (ONE - f32(0.3) * up),
                carried[2],
            )
        origin = plus(origin, t, ray)
        normal = unit(plus(origin, -ONE, (balls[k, 0], balls[k, 1], balls[k, 2])))
        ray = bounce(ray, normal, materials[k])
        carried = carried[0] * colours[k, 0], carried[1] * colours[k, 1], carried[2] * colours[k, 2]
    return ZERO, ZERO, ZERO


@njit(parallel=True, fastmath=True)
def render(image, samples, balls, colours, materials):
    side = image.shape[0]
    for i in prange(side):
        for j in range(side):
            total = (ZERO, ZERO, ZERO)
            for _ in range(samples):
                u = (f32(i) + random()) / f32(side) - f32(0.5)
                v = (f32(j) + random()) / f32(side) - f32(0.6)
                light = trace(balls, colours, materials, unit((u, v, ONE)))
                total = plus(total, ONE / f32(samples), light)
            image[i, j, 0], image[i, j, 1], image[i, j, 2] = total


def path_tracer(side: int, samples: int) -> Program:
    image = np.zeros((side, side, 3), np.float32)
    balls = np.array([(*centre, radius) for centre, radius, _, _ in inputs.SPHERES], np.float32)
    colours = np.array([sphere[2] for sphere in inputs.SPHERES], np.float32)
    materials = np.array([sphere[3] for sphere in inputs.SPHERES], np.int32)
    return Program(
        lambda: render(image, samples, balls, colours, materials), lambda: inputs.tile_means(image)
    )
