"""A dam breaks: a weakly compressible fluid, by the material point method.

Particles carry the water. Each step lends their momentum to a grid, where gravity and the solids
act, and then fits each particle's motion to the nodes around it. The method is MLS-MPM: Hu, Fang,
Ge, Qu, Zhu, Pradhana and Jiang, ACM Transactions on Graphics 37(4), 2018.
"""

import numpy as np

import liangyi as ti
import liangyi.math as tm

GRAVITY = 9.8
BULK_MODULUS = 200.0  # The density at rest is 1, and so is a particle's mass.
WALL = 2.5  # The tank's thickness, in cells.
PILLAR_X, PILLAR_Y, PILLAR_RADIUS = 0.66, 0.1, 0.09
NEIGHBOURS = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]


@ti.func
def influence(offset):
    """How strongly a particle is tied to a node `offset` cells away: a quadratic B-spline."""
    r = abs(offset)
    along = ti.select(r < 0.5, 0.75 - r * r, (1.5 - r) ** 2 / 2)
    return along.x * along.y


@ti.func
def slide(velocity, depth, normal):
    """What a solid leaves of a velocity at `depth` within it: all but the part that leads in."""
    return velocity - (min(velocity.dot(normal), 0.0) if depth > 0 else 0.0) * normal


@ti.data_oriented
class Fluid:
    """`particles` points of water in the unit square, over a grid of `cells` by `cells`."""

    def __init__(self, particles: int = 32768, cells: int = 128, seed: int = 0) -> None:
        self.cells = cells
        self.dt = 0.025 / cells

        self.position = tm.vec2.field(shape=particles)
        self.velocity = tm.vec2.field(shape=particles)
        self.slope = tm.mat2.field(shape=particles)  # How the velocity changes over one cell.
        self.compression = ti.field(float, particles)  # The share of its volume that it has lost.
        reservoir = np.random.default_rng(seed).uniform(0.03, (0.38, 0.78), (particles, 2))
        self.position.from_numpy(reservoir.astype(np.float32))

        self.grid_mass = ti.field(float, (cells, cells))
        self.grid_flow = tm.vec2.field(shape=(cells, cells))  # Momentum, and then velocity.

    @ti.kernel
    def step(self):
        """Advances time by `dt`."""
        self.grid_mass.fill(0)
        self.grid_flow.fill(0)
        for p in self.position:
            self.lend_momentum(p)
        for node in ti.grouped(self.grid_mass):
            if self.grid_mass[node] > 0:
                falling = self.grid_flow[node] / self.grid_mass[node] - [0, GRAVITY * self.dt]
                self.grid_flow[node] = self.around_solids(node, falling)
        for p in self.position:
            self.follow_flow(p)

    @ti.func
    def lend_momentum(self, p):
        place = self.position[p] * self.cells
        # Pressure pushes each node away from the particle. The spline's variance is 1/4.
        push = 4 * self.cells * self.dt * BULK_MODULUS * self.compression[p]
        for neighbour in ti.static(NEIGHBOURS):
            node = int(place + 0.5) + ti.Vector(neighbour)
            offset = node - place
            share = influence(offset)
            velocity_there = self.velocity[p] + self.slope[p] @ offset
            self.grid_mass[node] += share
            self.grid_flow[node] += share * (velocity_there + push * offset)

    @ti.func
    def around_solids(self, node, velocity):
        from_pillar = node / self.cells - [PILLAR_X, PILLAR_Y]
        v = slide(velocity, PILLAR_RADIUS - from_pillar.norm(), from_pillar.normalized(1e-9))
        for axis in ti.static(range(2)):
            inward = ti.Vector.unit(2, axis, float)
            v = slide(v, WALL - node[axis], inward)
            v = slide(v, WALL - (self.cells - node[axis]), -inward)
        return v

    @ti.func
    def follow_flow(self, p):
        """Fits a linear velocity field to the nodes, by weighted least squares, and moves in it."""
        place = self.position[p] * self.cells
        mean, covariance = tm.vec2(0), tm.mat2(0)
        for neighbour in ti.static(NEIGHBOURS):
            node = int(place + 0.5) + ti.Vector(neighbour)
            weighted = influence(node - place) * self.grid_flow[node]
            mean += weighted
            covariance += weighted.outer_product(node - place)
        self.velocity[p], self.slope[p] = mean, 4 * covariance
        divergence = self.cells * self.slope[p].trace()
        self.compression[p] -= self.dt * divergence * (1 - self.compression[p])
        moved = place + self.dt * self.cells * mean
        self.position[p] = tm.clamp(moved, 1, self.cells - 2) / self.cells


def main() -> None:
    ti.init(arch=ti.cpu)
    fluid = Fluid()
    gui = ti.GUI("Fluid", 512, background_color=0x0C1422)
    while gui.running and not gui.get_event(gui.ESCAPE):
        for _ in range(20):
            fluid.step()
        foam = np.minimum(np.linalg.norm(fluid.velocity.to_numpy(), axis=1) / 4, 1)
        colours = np.outer((0.1, 0.4, 0.8), 1 - foam) + foam
        gui.circles(fluid.position.to_numpy(), 2.2, ti.rgb_to_hex(colours))
        gui.circle((PILLAR_X, PILLAR_Y), 0xDEA054, PILLAR_RADIUS * 512)
        gui.show()


if __name__ == "__main__":
    main()
