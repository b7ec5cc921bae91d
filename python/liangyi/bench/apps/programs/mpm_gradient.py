"""An elastic block hits a sticky floor: the gradient of where it ends, by its first velocities.

Hu, Liu, Spielberg and others, "ChainQueen: a real-time differentiable physical simulator for soft
robotics", ICRA 2019. Every step's particles are kept. Its grid is not, and the reverse pass
computes that again, as in Hu and others, "DiffTaichi", ICLR 2020.
"""

from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program
from liangyi.bench.apps.programs.material_point import GRAVITY, WALL, Grid, corotated_stress

SHEAR = LAME = 30.0
GOAL = (0.7, 0.3)


def _with_gradient(element: Any, *shape: int) -> Any:
    return element.field(shape=shape, needs_grad=True)


@ti.data_oriented
class Throw:
    """The block's particles at each of `steps + 1` times."""

    def __init__(self, particles: int, cells: int, steps: int) -> None:
        vector, matrix = ti.types.vector(2, float), ti.types.matrix(2, 2, float)
        self.particles, self.steps = particles, steps
        self.position, self.velocity, self.slope, self.deformation = (
            _with_gradient(element, steps + 1, particles)
            for element in (vector, vector, matrix, matrix)
        )
        mass = ti.field(float, (cells, cells), needs_grad=True)
        momentum, velocity = (_with_gradient(vector, cells, cells) for _ in range(2))
        self.grid = Grid(mass, momentum, velocity, dt=0.05 / cells)
        self.launch = _with_gradient(vector, particles)
        self.miss = ti.field(float, (), needs_grad=True)

    def simulate(self) -> None:
        self.release()
        for t in range(self.steps):
            self.step(t)
        self.measure_miss()

    @ti.ad.grad_replaced
    def step(self, t):
        self.fill_grid(t)
        self.follow_grid(t)

    @ti.ad.grad_for(step)
    def step_in_reverse(self, t):
        self.fill_grid(t)
        self.follow_grid.grad(t)
        self.fall_to_floor.grad()
        self.deposit.grad(t)

    def fill_grid(self, t: int) -> None:
        self.erase_grid()
        self.deposit(t)
        self.fall_to_floor()

    @ti.kernel
    def release(self):
        for p in range(self.particles):
            self.velocity[0, p] = self.launch[p]
            self.deformation[0, p] = ti.Matrix.identity(float, 2)

    @ti.kernel
    def erase_grid(self):
        for node in ti.grouped(self.grid.mass):
            self.grid.erase(node)
            self.grid.mass.grad[node] = 0
            self.grid.momentum.grad[node] = ti.Vector.zero(float, 2)

    @ti.kernel
    def deposit(self, t: int):
        for p in range(self.particles):
            shape = self.deformation[t, p]
            rotation = ti.polar_decompose(shape)[0]
            stress = corotated_stress(shape, rotation, shape.determinant(), SHEAR, LAME)
            self.grid.deposit(self.position[t, p], self.velocity[t, p], self.slope[t, p], stress)

    @ti.kernel
    def fall_to_floor(self):
        for node in ti.grouped(self.grid.mass):
            # The small mass keeps the derivative finite at an empty node.
            free = self.grid.momentum[node] / (self.grid.mass[node] + 1e-6)
            free -= ti.Vector([0.0, GRAVITY * self.grid.dt])
            self.grid.velocity[node] = ti.select(node[1] < WALL, 0.0, free)

    @ti.kernel
    def follow_grid(self, t: int):
        for p in range(self.particles):
            velocity, slope = self.grid.fit(self.position[t, p])
            shape = self.deformation[t, p]
            self.position[t + 1, p] = self.position[t, p] + self.grid.dt * velocity
            self.deformation[t + 1, p] = shape + self.grid.dt * slope @ shape
            self.velocity[t + 1, p], self.slope[t + 1, p] = velocity, slope

    @ti.kernel
    def measure_miss(self):
        for p in range(self.particles):
            self.miss[None] += (self.position[self.steps, p] - ti.Vector(GOAL)).norm_sqr()


def mpm_gradient(particles: int, cells: int, steps: int, warm_forward: bool = False) -> Program:
    throw = Throw(particles, cells, steps)
    positions = np.zeros((steps + 1, particles, 2), np.float32)
    positions[0] = inputs.uniform((particles, 2), 0, 0.5) + [0.25, WALL / cells]
    throw.position.from_numpy(positions)
    throw.launch.fill([0.5, -0.5])

    def run() -> None:
        with ti.ad.Tape(throw.miss):
            throw.simulate()

    if warm_forward:  # The first run then compiles only gradients.
        throw.simulate()
    return Program(run, throw.launch.grad.to_numpy)
