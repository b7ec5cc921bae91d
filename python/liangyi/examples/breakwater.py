"""A dam breaks round a ring, by smoothed particles that a mesh keeps out."""

import numpy as np

import liangyi as ti
import liangyi.math as tm

GAP = 0.02
RADIUS = 2 * GAP
STEP, STIFFNESS, VISCOSITY = 6e-4, 150.0, 1500.0
TANK = tm.vec3(1.6, 1.5, 0.4)

ti.init(arch=ti.cpu)
column = (np.mgrid[:22, :36, :20].reshape(3, -1).T + 0.5) * GAP
x, v = ti.Vector.field(3, float, len(column)), ti.Vector.field(3, float, len(column))
push, density = ti.Vector.field(3, float, len(column)), ti.field(float, len(column))
x.from_numpy(column)
grid = ti.geometry.PointGrid(x, RADIUS)

i, j, k = np.mgrid[-20:21, -20:21, -20:21] / 80
ring = np.hypot(np.hypot(j, k) - 0.14, i) - 0.06
obstacle = ti.geometry.TriangleMesh(
    *ti.geometry.marching_cubes(ring.astype("f4"), 0, 1 / 80, (0.7, -0.07, -0.05))
)


@ti.kernel
def advance():
    for p in x:
        total = 0.0
        for q in grid.neighbours(x[p]):
            total += (1 - (x[p] - x[q]).norm_sqr() / RADIUS**2) ** 3
        density[p] = total / 5.16  # What the first lattice gives.
    for p in x:
        force = tm.vec3(0, -9.8, 0)
        for q in grid.neighbours(x[p]):
            away = x[p] - x[q]
            nearness = 1 - away.norm() / RADIUS
            pressure = STIFFNESS * (max(density[p] - 1, 0) + max(density[q] - 1, 0))
            force += pressure / RADIUS * nearness**2 * away.normalized(1e-6)
            force += VISCOSITY * GAP * nearness * (v[q] - v[p])
        push[p] = force
    for p in x:
        moved = tm.clamp(x[p] + STEP * (v[p] + STEP * push[p]), 1e-4 * ti.random(), TANK)
        nearest = obstacle.closest(moved, GAP / 2)
        if nearest.face >= 0:
            moved = nearest.point + GAP / 2 * (moved - nearest.point).normalized()
        v[p], x[p] = (moved - x[p]) / STEP, moved


def seen(points: np.ndarray) -> np.ndarray:
    return (points[:, :2] + points[:, 2:] * [0.45, 0.35] + 0.04) / [1.9, 0.95]


def main() -> None:
    gui = ti.GUI("Breakwater", (900, 450), background_color=0x101820)
    corners = obstacle.vertices.to_numpy()
    while gui.running and not gui.get_event(gui.ESCAPE):
        grid.reorder(v)
        for _ in range(15):
            advance()
            grid.build(x)
        foam = np.linalg.norm(v.to_numpy(), axis=1).clip(0, 4) / 4
        colours = ti.rgb_to_hex([0.1 + 0.8 * foam, 0.4 + 0.55 * foam, 0.9 + 0.1 * foam])
        points = np.concatenate([x.to_numpy(), corners])
        colours = np.concatenate([colours, np.full(len(corners), 0xE0A040)])
        from_behind = np.argsort(-points[:, 2])
        gui.circles(seen(points)[from_behind], 2.5, colours[from_behind])
        gui.show()


if __name__ == "__main__":
    main()
