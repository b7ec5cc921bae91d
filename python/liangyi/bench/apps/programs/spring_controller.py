"""A small network drives a robot of masses and springs: the gradient of its progress."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def spring_controller(steps: int, warm_forward: bool = False) -> Program:
    dt, stiffness, gravity, waves, hidden = 2e-3, 300.0, 4.0, 8, 16
    points = np.array([(0.1 * i, 0.1 * j) for i in range(6) for j in range(2)], np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    pairs = np.argwhere(np.triu(distances < 0.15, 1)).astype(np.int32)
    masses, springs = len(points), len(pairs)

    ends = ti.Vector.field(2, int, springs)
    rest = ti.field(float, springs)
    x, v, force = (
        ti.Vector.field(2, float, (steps + 1, masses), needs_grad=True) for _ in range(3)
    )
    first = ti.field(float, (hidden, waves + 2 * masses), needs_grad=True)
    second = ti.field(float, (springs, hidden), needs_grad=True)
    thought = ti.field(float, (steps, hidden), needs_grad=True)
    action = ti.field(float, (steps, springs), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def sense(t: int):
        for h in range(hidden):
            total = 0.0
            for k in ti.static(range(waves)):
                total += first[h, k] * ti.sin(20 * t * dt + 2 * np.pi * k / waves)
            for m in ti.static(range(masses)):
                total += first[h, waves + 2 * m] * v[t, m].x
                total += first[h, waves + 2 * m + 1] * v[t, m].y
            thought[t, h] = ti.tanh(total)

    @ti.kernel
    def act(t: int):
        for s in range(springs):
            total = 0.0
            for h in ti.static(range(hidden)):
                total += second[s, h] * thought[t, h]
            action[t, s] = ti.tanh(total)

    @ti.kernel
    def pull(t: int):
        for s in range(springs):
            a, b = ends[s]
            gap = x[t, a] - x[t, b]
            length = gap.norm(1e-8)
            tension = stiffness * (length - rest[s] * (1 + 0.1 * action[t, s])) * gap / length
            force[t, a] -= tension
            force[t, b] += tension

    @ti.kernel
    def move(t: int):
        for m in range(masses):
            depth = ti.max(-x[t, m].y, 0)
            outside = ti.Vector([-500 * depth * v[t, m].x, 2000 * depth - gravity])
            velocity = 0.99 * v[t, m] + dt * (force[t, m] + outside)
            v[t + 1, m] = velocity
            x[t + 1, m] = x[t, m] + dt * velocity

    @ti.kernel
    def measure():
        for m in range(masses):
            loss[None] -= x[steps, m].x

    ends.from_numpy(pairs)
    rest.from_numpy(distances[tuple(pairs.T)])
    x.from_numpy(np.tile(points, (steps + 1, 1, 1)))
    first.from_numpy(inputs.uniform(first.shape, -0.3, 0.3, seed=1))
    second.from_numpy(inputs.uniform(second.shape, -0.3, 0.3, seed=2))

    def simulate() -> None:
        for t in range(steps):
            sense(t)
            act(t)
            pull(t)
            move(t)
        measure()

    def run() -> None:
        force.fill(0)
        with ti.ad.Tape(loss):
            simulate()

    def gradients() -> np.ndarray:
        return np.concatenate([each.grad.to_numpy().ravel() for each in (first, second)])

    if warm_forward:  # The first run then compiles only gradients.
        simulate()
    return Program(run, gradients)
