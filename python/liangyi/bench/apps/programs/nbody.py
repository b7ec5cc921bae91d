"""Gravity between all pairs of bodies."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def nbody(bodies: int) -> Program:
    dt, softening = 1e-3, 1e-3
    position, velocity = (ti.Vector.field(3, float, bodies) for _ in range(2))

    @ti.kernel
    def step():
        for i in position:
            pull = ti.Vector([0.0, 0.0, 0.0])
            for j in range(bodies):
                r = position[j] - position[i]
                pull += r / r.norm(softening) ** 3
            velocity[i] += dt * pull / bodies
        for i in position:
            position[i] += dt * velocity[i]

    start = inputs.uniform((bodies, 3), -1, 1)

    def reset() -> None:
        position.from_numpy(start)
        velocity.fill(0)

    return Program(step, velocity.to_numpy, reset)
