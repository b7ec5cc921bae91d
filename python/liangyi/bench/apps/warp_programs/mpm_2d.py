"""A weakly compressible fluid by the material point method."""

import warp as wp

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})

STIFFNESS, GRAVITY = 200.0, 9.8


@wp.func
def spline(f: float):
    return wp.vec3(
        0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5)
    )


@wp.kernel
def to_grid(
    x: wp.array(dtype=wp.vec2),
    v: wp.array(dtype=wp.vec2),
    affine: wp.array(dtype=wp.mat22),
    volume: wp.array(dtype=float),
    momentum: wp.array2d(dtype=wp.vec2),
    mass: wp.array2d(dtype=float),
    dt: float,
):
    p = wp.tid()
    n = float(mass.shape[0])
    row, column = int(x[p][0] * n - 0.5), int(x[p][1] * n - 0.5)
    f = x[p] * n - wp.vec2(float(row), float(column))
    wx, wy = spline(f[0]), spline(f[1])
    push = 4.0 * dt * n * n * STIFFNESS * (1.0 - volume[p])
    spread = affine[p] + wp.mat22(push, 0.0, 0.0, push)
    for i in range(3):
        for j in range(3):
            weight = wx[i] * wy[j]
            arm = (wp.vec2(float(i), float(j)) - f) / n
            wp.atomic_add(momentum, row + i, column + j, weight * (v[p] + spread @ arm))
            wp.atomic_add(mass, row + i, column + j, weight)


@wp.kernel
def on_grid(momentum: wp.array2d(dtype=wp.vec2), mass: wp.array2d(dtype=float), dt: float):
    i, j = wp.tid()
    cells = mass.shape[0]
    if mass[i, j] > 0.0:
        speed = momentum[i, j] / mass[i, j] - wp.vec2(0.0, dt * GRAVITY)
        if (i < 3 and speed[0] < 0.0) or (i > cells - 3 and speed[0] > 0.0):
            speed[0] = 0.0
        if (j < 3 and speed[1] < 0.0) or (j > cells - 3 and speed[1] > 0.0):
            speed[1] = 0.0
        momentum[i, j] = speed


@wp.kernel
def from_grid(
    x: wp.array(dtype=wp.vec2),
    v: wp.array(dtype=wp.vec2),
    affine: wp.array(dtype=wp.mat22),
    volume: wp.array(dtype=float),
    momentum: wp.array2d(dtype=wp.vec2),
    dt: float,
):
    p = wp.tid()
    n = float(momentum.shape[0])
    row, column = int(x[p][0] * n - 0.5), int(x[p][1] * n - 0.5)
    f = x[p] * n - wp.vec2(float(row), float(column))
    wx, wy = spline(f[0]), spline(f[1])
    speed = wp.vec2(0.0)
    gradient = wp.mat22(0.0)
    for i in range(3):
        for j in range(3):
            share = wx[i] * wy[j] * momentum[row + i, column + j]
            speed += share
            gradient += 4.0 * n * wp.outer(share, wp.vec2(float(i), float(j)) - f)
    v[p] = speed
    affine[p] = gradient
    volume[p] = volume[p] * (1.0 + dt * wp.trace(gradient))
    x[p] = x[p] + dt * speed


def mpm_2d(particles: int, cells: int) -> Program:
    dt = 0.025 / cells
    x, v = (wp.zeros(particles, dtype=wp.vec2) for _ in range(2))
    affine, volume = wp.zeros(particles, dtype=wp.mat22), wp.zeros(particles, dtype=float)
    momentum, mass = wp.zeros((cells, cells), dtype=wp.vec2), wp.zeros((cells, cells), dtype=float)

    def step() -> None:
        momentum.zero_()
        mass.zero_()
        wp.launch(to_grid, particles, [x, v, affine, volume, momentum, mass, dt])
        wp.launch(on_grid, mass.shape, [momentum, mass, dt])
        wp.launch(from_grid, particles, [x, v, affine, volume, momentum, dt])

    places = inputs.uniform((particles, 2), 0.2, 0.8)
    speeds = inputs.uniform((particles, 2), -1, 1, seed=1)

    def reset() -> None:
        x.assign(places)
        v.assign(speeds)
        affine.zero_()
        volume.fill_(1.0)

    return Program(step, v.numpy, reset)
