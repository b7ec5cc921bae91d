"""A dam breaks: a weakly compressible fluid, by the material point method.

Particles carry the fluid. Each step spreads their momentum on a grid, applies gravity and the walls
there, and reads the new velocity back.
"""

import numpy as np

import liangyi as ti

GRAVITY = 9.8
STIFFNESS = 200.0  # The bulk modulus; the density is 1.
WALL = 3  # In cells.
PILLAR_X, PILLAR_Y, PILLAR_RADIUS = 0.66, 0.1, 0.09


@ti.data_oriented
class Fluid:
    """`particles` points of fluid in the unit square, over a grid of `cells` by `cells`."""

    def __init__(self, particles: int = 32768, cells: int = 128, seed: int = 0) -> None:
        self.cells = cells
        self.dt = 0.025 / cells

        self.position = ti.Vector.field(2, float, particles)
        self.velocity = ti.Vector.field(2, float, particles)
        self.velocity_gradient = ti.Matrix.field(2, 2, float, particles)
        self.volume_ratio = ti.field(float, particles)

        # Momentum after the scatter, and velocity after the update. A particle's mass is 1.
        self.grid_motion = ti.Vector.field(2, float, (cells, cells))
        self.grid_mass = ti.field(float, (cells, cells))

        column = np.random.default_rng(seed).uniform((0.03, 0.03), (0.38, 0.78), (particles, 2))
        self.position.from_numpy(column.astype(np.float32))
        self.volume_ratio.fill(1)

    @ti.kernel
    def step(self):
        """Advances time by `dt`."""
        for node in ti.grouped(self.grid_mass):
            self.grid_motion[node] = [0, 0]
            self.grid_mass[node] = 0

        for p in self.position:
            place = self.position[p] * self.cells
            corner = int(place - 0.5)
            f = place - corner
            weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            pressure = STIFFNESS * (1 - self.volume_ratio[p])
            push = 4 * self.dt * self.cells**2 * pressure * ti.Matrix.identity(float, 2)
            affine = self.velocity_gradient[p] + push
            for i, j in ti.static(ti.ndrange(3, 3)):
                weight = weights[i].x * weights[j].y
                arm = (ti.Vector([i, j]) - f) / self.cells
                self.grid_motion[corner + [i, j]] += weight * (self.velocity[p] + affine @ arm)
                self.grid_mass[corner + [i, j]] += weight

        for node in ti.grouped(self.grid_mass):
            if self.grid_mass[node] > 0:
                v = self.grid_motion[node] / self.grid_mass[node]
                v.y -= self.dt * GRAVITY
                outward = node / self.cells - ti.Vector([PILLAR_X, PILLAR_Y])
                if outward.norm() < PILLAR_RADIUS and v.dot(outward) < 0:
                    v -= v.dot(outward) / outward.norm_sqr() * outward
                for axis in ti.static(range(2)):
                    if node[axis] < WALL:
                        v[axis] = max(v[axis], 0)
                    if node[axis] > self.cells - WALL:
                        v[axis] = min(v[axis], 0)
                self.grid_motion[node] = v

        for p in self.position:
            place = self.position[p] * self.cells
            corner = int(place - 0.5)
            f = place - corner
            weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            v = ti.Vector.zero(float, 2)
            gradient = ti.Matrix.zero(float, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i].x * weights[j].y * self.grid_motion[corner + [i, j]]
                v += share
                gradient += 4 * self.cells * share.outer_product(ti.Vector([i, j]) - f)
            self.velocity[p] = v
            self.velocity_gradient[p] = gradient
            self.volume_ratio[p] *= 1 + self.dt * gradient.trace()
            moved = self.position[p] + self.dt * v
            self.position[p] = ti.math.clamp(moved, 1 / self.cells, 1 - 2 / self.cells)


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
