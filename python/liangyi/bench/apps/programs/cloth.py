"""A sheet of masses and springs that falls on a ball.

Provot, "Deformation constraints in a mass-spring model to describe rigid cloth behavior", 1995.
"""

import math

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

STRUCTURAL, SHEAR, FLEXION = [(1, 0), (0, 1)], [(1, 1), (1, -1)], [(2, 0), (0, 2)]
SPRINGS = sorted((s * i, s * j) for i, j in STRUCTURAL + SHEAR + FLEXION for s in (1, -1))
BALL_RADIUS = 0.3


@ti.func
def off_the_ball(position, velocity):
    """The velocity without any part that leads further into the ball."""
    inward = ti.min(velocity.dot(position), 0.0) / position.norm_sqr()
    return velocity - ti.select(position.norm() < BALL_RADIUS, inward, 0.0) * position


def cloth(side: int) -> Program:
    spacing, dt = 1 / side, 0.02 / side
    stiffness, viscosity, left_by_air = 4.8e5 * spacing, 1e4 * spacing, math.exp(-dt)
    position, velocity, force = (ti.Vector.field(3, float, (side, side)) for _ in range(3))

    @ti.func
    def pull_of_spring(here, there, natural_length):
        span = position[there] - position[here]
        direction = span.normalized()
        strain = span.norm() / natural_length - 1
        parting = (velocity[there] - velocity[here]).dot(direction)
        return (stiffness * strain + viscosity * parting) * direction

    @ti.kernel
    def step():
        for i, j in position:
            total = ti.Vector([0.0, -9.8, 0.0])
            for di, dj in ti.static(SPRINGS):
                if 0 <= i + di < side and 0 <= j + dj < side:
                    length = ti.static(spacing * math.hypot(di, dj))
                    total += pull_of_spring(ti.Vector([i, j]), ti.Vector([i + di, j + dj]), length)
            force[i, j] = total
        for mass in ti.grouped(position):
            free = left_by_air * (velocity[mass] + dt * force[mass])
            velocity[mass] = off_the_ball(position[mass], free)
            position[mass] += dt * velocity[mass]

    across, along = np.indices((side, side), np.float32) * spacing - 0.5
    sheet = np.stack([across, np.full_like(across, 0.97 * BALL_RADIUS), along], axis=-1)
    sheet += inputs.uniform(sheet.shape, -0.1 * spacing, 0.1 * spacing)

    def reset() -> None:
        position.from_numpy(sheet)
        velocity.fill(0)

    return Program(step, velocity.to_numpy, reset)
