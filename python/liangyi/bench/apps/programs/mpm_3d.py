"""A plastic solid by MLS-MPM (Hu et al. 2018): one SVD and 27 nodes for each particle."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program
from liangyi.bench.apps.programs.material_point import Grid, corotated_stress

SHEAR, LAME = 400.0, 300.0
YIELD_STRAIN = 0.02


@ti.func
def after_yielding(trial):
    """The elastic part of a deformation, whose principal stretches are limited, and its stress."""
    left, stretches, right = ti.svd(trial)
    for axis in ti.static(range(3)):
        limited = ti.math.clamp(stretches[axis, axis], 1 - YIELD_STRAIN, 1 + YIELD_STRAIN)
        stretches[axis, axis] = limited
    elastic, rotation = left @ stretches @ right.transpose(), left @ right.transpose()
    return elastic, corotated_stress(elastic, rotation, stretches.determinant(), SHEAR, LAME)


def mpm_3d(particles: int, cells: int, sparse: bool = False) -> Program:
    position, velocity = (ti.Vector.field(3, float, particles) for _ in range(2))
    slope, deformation = (ti.Matrix.field(3, 3, float, particles) for _ in range(2))
    if sparse:
        motion, mass = ti.Vector.field(3, float), ti.field(float)
        blocks = ti.root.pointer(ti.ijk, cells // 4)
        blocks.dense(ti.ijk, 4).place(motion, mass)
    else:
        motion, mass = ti.Vector.field(3, float, (cells,) * 3), ti.field(float, (cells,) * 3)
    grid = Grid(mass, motion, motion, dt=0.0064 / cells)

    @ti.kernel
    def erase():
        for node in ti.grouped(mass):
            grid.erase(node)

    @ti.kernel
    def advance():
        for p in position:
            elastic, stress = after_yielding(deformation[p] + grid.dt * slope[p] @ deformation[p])
            deformation[p] = elastic
            grid.deposit(position[p], velocity[p], slope[p], stress)
        for node in ti.grouped(mass):
            grid.fall_in_box(node)
        for p in position:
            velocity[p], slope[p] = grid.fit(position[p])
            position[p] += grid.dt * velocity[p]

    def step() -> None:
        if sparse:
            blocks.deactivate_all()
        else:
            erase()
        advance()

    reach = 0.125 if sparse else 0.25
    places = inputs.uniform((particles, 3), 0.5 - reach, 0.5 + reach)
    speeds = inputs.uniform((particles, 3), -1, 1, seed=1)
    strains = np.eye(3, dtype=np.float32) + inputs.uniform((particles, 3, 3), -0.02, 0.02, seed=2)

    def reset() -> None:
        position.from_numpy(places)
        velocity.from_numpy(speeds)
        deformation.from_numpy(strains)
        slope.fill(0)

    return Program(step, velocity.to_numpy, reset)
