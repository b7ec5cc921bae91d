"""A weakly compressible fluid by the material point method."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def mpm_2d(particles: int, cells: int) -> Program:
    dt, stiffness, gravity = 0.025 / cells, 200.0, 9.8
    x, v = (ti.Vector.field(2, float, particles) for _ in range(2))
    affine = ti.Matrix.field(2, 2, float, particles)
    volume = ti.field(float, particles)
    momentum = ti.Vector.field(2, float, (cells, cells))
    mass = ti.field(float, (cells, cells))

    @ti.kernel
    def step():
        for i, j in mass:
            momentum[i, j] = [0, 0]
            mass[i, j] = 0
        for p in x:
            corner = int(x[p] * cells - 0.5)
            f = x[p] * cells - corner
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            push = 4 * dt * cells**2 * stiffness * (1 - volume[p])
            spread = affine[p] + push * ti.Matrix.identity(float, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                offset = ti.Vector([i, j])
                weight = w[i].x * w[j].y
                momentum[corner + offset] += weight * (v[p] + spread @ (offset - f) / cells)
                mass[corner + offset] += weight
        for i, j in mass:
            if mass[i, j] > 0:
                speed = momentum[i, j] / mass[i, j]
                speed.y -= dt * gravity
                if (i < 3 and speed.x < 0) or (i > cells - 3 and speed.x > 0):
                    speed.x = 0
                if (j < 3 and speed.y < 0) or (j > cells - 3 and speed.y > 0):
                    speed.y = 0
                momentum[i, j] = speed
        for p in x:
            corner = int(x[p] * cells - 0.5)
            f = x[p] * cells - corner
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            speed = ti.Vector.zero(float, 2)
            gradient = ti.Matrix.zero(float, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                offset = ti.Vector([i, j])
                share = w[i].x * w[j].y * momentum[corner + offset]
                speed += share
                gradient += 4 * cells * share.outer_product(offset - f)
            v[p] = speed
            affine[p] = gradient
            volume[p] *= 1 + dt * gradient.trace()
            x[p] += dt * speed

    places = inputs.uniform((particles, 2), 0.2, 0.8)
    speeds = inputs.uniform((particles, 2), -1, 1, seed=1)

    def reset() -> None:
        x.from_numpy(places)
        v.from_numpy(speeds)
        affine.fill(0)
        volume.fill(1)

    return Program(step, v.to_numpy, reset)
