"""Gravity between all pairs of bodies."""

import warp as wp

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})

DT, SOFTENING = 1e-3, 1e-3


@wp.kernel
def accelerate(position: wp.array(dtype=wp.vec3), velocity: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    here = position[i]
    pull = wp.vec3(0.0)
    for j in range(position.shape[0]):
        r = position[j] - here
        squared = wp.length_sq(r) + SOFTENING
        pull += r * (1.0 / (squared * wp.sqrt(squared)))
    velocity[i] = velocity[i] + DT * pull / float(position.shape[0])


@wp.kernel
def move(position: wp.array(dtype=wp.vec3), velocity: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    position[i] = position[i] + DT * velocity[i]


def nbody(bodies: int) -> Program:
    start = inputs.uniform((bodies, 3), -1, 1)
    position, velocity = (wp.zeros(bodies, dtype=wp.vec3) for _ in range(2))

    def step() -> None:
        wp.launch(accelerate, bodies, [position, velocity])
        wp.launch(move, bodies, [position, velocity])

    def reset() -> None:
        position.assign(start)
        velocity.zero_()

    return Program(step, velocity.numpy, reset)
