"""A weakly compressible fluid by MLS-MPM (Hu et al. 2018; see `material_point`)."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program
from liangyi.bench.apps.programs.material_point import Grid

BULK_MODULUS = 200.0


def mpm_2d(particles: int, cells: int) -> Program:
    motion = ti.Vector.field(2, float, (cells, cells))
    grid = Grid(ti.field(float, (cells, cells)), motion, motion, dt=0.025 / cells)
    position, velocity = (ti.Vector.field(2, float, particles) for _ in range(2))
    slope = ti.Matrix.field(2, 2, float, particles)
    dilation = ti.field(float, particles)  # The volume, as a share of that at rest.

    @ti.kernel
    def step():
        for node in ti.grouped(grid.mass):
            grid.erase(node)
        for p in position:
            tension = ti.Matrix.diag(2, BULK_MODULUS * (dilation[p] - 1))
            grid.deposit(position[p], velocity[p], slope[p], tension)
        for node in ti.grouped(grid.mass):
            grid.fall_in_box(node)
        for p in position:
            velocity[p], slope[p] = grid.fit(position[p])
            position[p] += grid.dt * velocity[p]
            dilation[p] += grid.dt * slope[p].trace() * dilation[p]

    places = inputs.uniform((particles, 2), 0.2, 0.8)
    speeds = inputs.uniform((particles, 2), -1, 1, seed=1)

    def reset() -> None:
        position.from_numpy(places)
        velocity.from_numpy(speeds)
        slope.fill(0)
        dilation.fill(1)

    return Program(step, velocity.to_numpy, reset)
