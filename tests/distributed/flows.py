"""Stencil programs whose kernels are the same on a distributed grid and on ordinary fields."""

import numpy as np

import liangyi as ti


class OneProcess:
    """Stands in for a grid with nothing of liangyi.distributed, to give the expected results."""

    def __init__(self, shape, **_):
        self.shape = shape
        self.cells = ti.ndrange(*shape)
        self.ndrange = ti.ndrange

    def field(self, dtype, **options):
        return ti.field(dtype, self.shape, **options)

    def exchange(self, *fields):
        pass

    def overlapped(self, *fields):
        return [self.cells]

    def all_reduce(self, value, op):
        return value


def heat(make_grid):
    """Three axes, fixed walls, a noisy source, and a stencil that reaches two cells."""
    shape = nx, ny, nz = 11, 9, 21
    grid = make_grid(shape, ghosts=(2, 1, 1), corners=False)
    u, v = grid.field(ti.f64), grid.field(ti.f64)
    u.from_numpy(np.random.default_rng(1).random(shape))
    u[5, 4, 10] = 50
    v.copy_from(u)

    @ti.kernel
    def step(old: ti.template(), new: ti.template()) -> ti.f64:
        change = ti.f64(0)
        for i, j, k in grid.ndrange((2, nx - 2), (1, ny - 1), (1, nz - 1)):
            near = old[i - 2, j, k] + old[i + 2, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
            near += old[i, j, k - 1] + old[i, j, k + 1]
            new[i, j, k] = old[i, j, k] + 0.1 * (near - 6 * old[i, j, k]) + 0.01 * ti.random()
            ti.atomic_max(change, abs(new[i, j, k] - old[i, j, k]))
        return change

    for _ in range(20):
        grid.exchange(u)
        change = grid.all_reduce(step(u, v), "max")
        u, v = v, u
    return np.append(u.to_numpy(), change)


VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
OPPOSITE = [VELOCITIES.index((-x, -y)) for x, y in VELOCITIES]


def lattice_boltzmann(make_grid):
    """D2Q9 flow round a disc in a periodic box, written with `%` as one process would."""
    shape = nx, ny = 37, 35
    grid = make_grid(shape, periodic=True)
    cell = ti.types.vector(9, ti.f32)
    f, g = grid.field(cell, layout=ti.Layout.SOA), grid.field(cell)
    solid = grid.field(ti.u8)

    @ti.kernel
    def start():
        for i, j in f:
            solid[i, j] = ti.u8((i - 17) ** 2 + (j - 16) ** 2 < 30)
            f[i, j] = WEIGHTS

    @ti.kernel
    def step(old: ti.template(), new: ti.template(), cells: ti.template()):
        for i, j in cells:
            came = cell(0)
            density, flow = 0.0, ti.math.vec2(2e-3, 5e-4)
            for q in ti.static(range(9)):
                e = ti.Vector(VELOCITIES[q])
                p, r = (i - e.x) % nx, (j - e.y + ny) % ny
                came[q] = old[i, j][OPPOSITE[q]] if solid[p, r] else old[p, r][q]
                density += came[q]
                flow += came[q] * e
            flow /= density
            for q in ti.static(range(9)):
                along = flow.dot(ti.Vector(VELOCITIES[q]))
                rest = (
                    WEIGHTS[q] * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * flow.dot(flow))
                )
                new[i, j][q] = came[q] + 1.4 * (rest - came[q])

    start()
    grid.exchange(solid)
    for _ in range(30):
        grid.exchange(f)
        step(f, g, grid.cells)
        for cells in grid.overlapped(g):
            step(g, f, cells)
    return f.to_numpy()
