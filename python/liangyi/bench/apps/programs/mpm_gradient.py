"""An elastic block hits the floor: the gradient of where it ends, by its first velocities."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def mpm_gradient(particles: int, cells: int, steps: int, warm_forward: bool = False) -> Program:
    dt, gravity, stiffness, wall = 0.05 / cells, 9.8, 30.0, 3
    x, v = (ti.Vector.field(2, float, (steps + 1, particles), needs_grad=True) for _ in range(2))
    affine, strain = (
        ti.Matrix.field(2, 2, float, (steps + 1, particles), needs_grad=True) for _ in range(2)
    )
    momentum, flow = (ti.Vector.field(2, float, (cells, cells), needs_grad=True) for _ in range(2))
    mass = ti.field(float, (cells, cells), needs_grad=True)
    push = ti.Vector.field(2, float, particles, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def start():
        for p in push:
            v[0, p] = push[p]
            strain[0, p] = ti.Matrix.identity(float, 2)

    @ti.kernel
    def clear_grid():
        for node in ti.grouped(mass):
            momentum[node] = [0, 0]
            mass[node] = 0
            momentum.grad[node] = [0, 0]
            mass.grad[node] = 0

    @ti.kernel
    def to_grid(t: int):
        for p in range(particles):
            corner = int(x[t, p] * cells - 0.5)
            f = x[t, p] * cells - corner
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            stretched = (ti.Matrix.identity(float, 2) + dt * affine[t, p]) @ strain[t, p]
            strain[t + 1, p] = stretched
            volume = stretched.determinant()
            rotation, _ = ti.polar_decompose(stretched)
            stress = 2 * (stretched - rotation) @ stretched.transpose()
            stress += ti.Matrix.identity(float, 2) * (volume - 1) * volume
            spread = affine[t, p] - 4 * dt * cells**2 * stiffness * stress
            for i, j in ti.static(ti.ndrange(3, 3)):
                offset = ti.Vector([i, j])
                weight = w[i].x * w[j].y
                momentum[corner + offset] += weight * (v[t, p] + spread @ (offset - f) / cells)
                mass[corner + offset] += weight

    @ti.kernel
    def on_grid():
        for i, j in mass:
            velocity = momentum[i, j] / (mass[i, j] + 1e-6)
            velocity.y -= dt * gravity
            if j < wall:
                velocity = ti.Vector([0.0, 0.0])
            flow[i, j] = velocity

    @ti.kernel
    def to_particles(t: int):
        for p in range(particles):
            corner = int(x[t, p] * cells - 0.5)
            f = x[t, p] * cells - corner
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            velocity = ti.Vector.zero(float, 2)
            slope = ti.Matrix.zero(float, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                offset = ti.Vector([i, j])
                share = w[i].x * w[j].y * flow[corner + offset]
                velocity += share
                slope += 4 * cells * share.outer_product(offset - f)
            v[t + 1, p] = velocity
            affine[t + 1, p] = slope
            x[t + 1, p] = x[t, p] + dt * velocity

    @ti.kernel
    def measure():
        for p in range(particles):
            loss[None] += (x[steps, p] - ti.Vector([0.7, 0.3])).norm_sqr()

    # The grid has no axis for time, so the reverse pass fills it again.
    @ti.ad.grad_replaced
    def advance(t):
        clear_grid()
        to_grid(t)
        on_grid()
        to_particles(t)

    @ti.ad.grad_for(advance)
    def advance_backward(t):
        clear_grid()
        to_grid(t)
        on_grid()
        to_particles.grad(t)
        on_grid.grad()
        to_grid.grad(t)

    positions = np.zeros((steps + 1, particles, 2), np.float32)
    positions[0] = inputs.uniform((particles, 2), 0, 0.5) + [0.25, wall / cells]
    x.from_numpy(positions)
    push.fill([0.5, -0.5])

    def simulate() -> None:
        start()
        for t in range(steps):
            advance(t)
        measure()

    def run() -> None:
        with ti.ad.Tape(loss):
            simulate()

    if warm_forward:  # The first run then compiles only gradients.
        simulate()
    return Program(run, push.grad.to_numpy)
