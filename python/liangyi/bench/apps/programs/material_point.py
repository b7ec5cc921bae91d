"""The background grid of the moving least squares material point method (MLS-MPM), in 2-D or 3-D.

Hu, Fang, Ge, Qu, Zhu, Pradhana and Jiang, "A moving least squares material point method with
displacement discontinuity and two-way rigid body coupling", ACM Transactions on Graphics, 2018.

The domain is the unit box, and a particle has unit mass and unit density. Around its position it
carries an affine velocity field: a velocity, and a matrix that the paper calls C.
"""

import itertools
import math
from typing import Any

import liangyi as ti

GRAVITY = 9.8
WALL = 3  # The thickness of the box, in cells.


@ti.func
def _spline(side: ti.template(), gap):
    """The quadratic B-spline of the node `side` steps from the nearest one, `gap` cells away."""
    weight = 0.75 - gap * gap
    if ti.static(side != 0):
        weight = (gap + 0.5 * side) ** 2 / 2
    return weight


@ti.func
def _weight(step: ti.template(), gap):
    product = 1.0
    for axis in ti.static(range(len(step))):
        product *= _spline(step[axis], gap[axis])
    return product


@ti.func
def corotated_stress(deformation, rotation, volume, shear: ti.template(), lame: ti.template()):
    """The Kirchhoff stress of the fixed corotated material. `volume` is the determinant."""
    stress = 2 * shear * (deformation - rotation) @ deformation.transpose()
    for axis in ti.static(range(stress.n)):
        stress[axis, axis] += lame * volume * (volume - 1)
    return stress


@ti.data_oriented
class Grid:
    """The transfers between particles and nodes, for fields that the caller has laid out.

    `velocity` may be `momentum` itself, unless gradients are wanted.
    """

    def __init__(self, mass: Any, momentum: Any, velocity: Any, dt: float) -> None:
        self.mass, self.momentum, self.velocity = mass, momentum, velocity
        self.dt = dt
        self.cells, self.axes = mass.shape[0], len(mass.shape)
        self.stencil = list(itertools.product((-1, 0, 1), repeat=self.axes))
        self.inverse_moment = 4 * self.cells**2  # Of the spline's weights about a particle.

    @ti.func
    def nearest_node(self, position):
        """Its index, and the particle's offset from it in cells."""
        node = ti.cast(position * self.cells + 0.5, int)
        return node, position * self.cells - node

    @ti.func
    def erase(self, node):
        self.mass[node] = 0
        self.momentum[node] = ti.Vector.zero(float, self.axes)

    @ti.func
    def deposit(self, position, velocity, slope, stress):
        """Adds a particle's mass, and its momentum with the impulse of its Kirchhoff stress."""
        centre, gap = self.nearest_node(position)
        per_cell = (slope - self.dt * self.inverse_moment * stress) / self.cells
        for step in ti.static(self.stencil):
            weight, node = _weight(step, gap), centre + ti.Vector(step)
            self.mass[node] += weight
            self.momentum[node] += weight * (velocity + per_cell @ (ti.Vector(step) - gap))

    @ti.func
    def fall_in_box(self, node):
        """Gives a node its velocity, under gravity and between walls that it may slide along."""
        if self.mass[node] > 0:
            velocity = self.momentum[node] / self.mass[node]
            velocity[1] -= GRAVITY * self.dt
            least = ti.select(node < WALL, 0.0, -math.inf)
            most = ti.select(node > self.cells - WALL, 0.0, math.inf)
            self.velocity[node] = ti.min(ti.max(velocity, least), most)

    @ti.func
    def fit(self, position):
        """The affine velocity field that best fits the nodes around a position."""
        centre, gap = self.nearest_node(position)
        mean = ti.Vector.zero(float, self.axes)
        moment = ti.Matrix.zero(float, self.axes, self.axes)
        for step in ti.static(self.stencil):
            weighted = _weight(step, gap) * self.velocity[centre + ti.Vector(step)]
            mean += weighted
            moment += weighted.outer_product(ti.Vector(step) - gap)
        return mean, moment * (self.inverse_moment / self.cells)
