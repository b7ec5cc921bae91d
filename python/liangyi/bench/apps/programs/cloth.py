"""A sheet of masses and springs that falls on a ball."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def cloth(side: int) -> Program:
    spacing, dt, stiffness, damping, radius = 1 / side, 0.02 / side, 3e4, 1e4, 0.3
    x, v, force = (ti.Vector.field(3, float, (side, side)) for _ in range(3))
    springs = [(i, j) for i in range(-2, 3) for j in range(-2, 3) if 0 < abs(i) + abs(j) <= 2]

    @ti.kernel
    def step():
        for i, j in x:
            total = ti.Vector([0.0, -9.8, 0.0])
            for di, dj in ti.static(springs):
                if 0 <= i + di < side and 0 <= j + dj < side:
                    span = x[i + di, j + dj] - x[i, j]
                    along = span.normalized()
                    rest = spacing * (di * di + dj * dj) ** 0.5
                    closing = (v[i + di, j + dj] - v[i, j]).dot(along)
                    tension = stiffness * spacing * 16 * (span.norm() / rest - 1)
                    total += (tension + damping * spacing * closing) * along
            force[i, j] = total
        for i, j in x:
            v[i, j] = (v[i, j] + dt * force[i, j]) * ti.exp(-dt)
            if x[i, j].norm() < radius:
                normal = x[i, j].normalized()
                v[i, j] -= ti.min(v[i, j].dot(normal), 0.0) * normal
            x[i, j] += dt * v[i, j]

    across, along = np.indices((side, side), np.float32) * spacing - 0.5
    sheet = np.stack([across, np.full_like(across, 0.97 * radius), along], axis=-1)
    sheet += inputs.uniform(sheet.shape, -0.1 * spacing, 0.1 * spacing)

    def reset() -> None:
        x.from_numpy(sheet)
        v.fill(0)

    return Program(step, v.to_numpy, reset)
