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


def cavity(make_grid):
    """A lid-driven flow by vorticity and stream function, whose kernels never name the grid."""
    n = 13
    grid = make_grid((n, n))
    stream, spin, fresh = (grid.field(ti.f32) for _ in range(3))
    spin[6, 7] = 0.5

    @ti.kernel
    def relax(colour: int) -> float:
        most = 0.0
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                if (i + j) % 2 == colour:
                    near = stream[i - 1, j] + stream[i + 1, j] + stream[i, j - 1] + stream[i, j + 1]
                    ti.atomic_max(most, abs((near + spin[i, j]) / 4 - stream[i, j]))
                    stream[i, j] = (near + spin[i, j]) / 4
        return most

    @ti.kernel
    def walls(lid: float):
        for k in range(1, n - 1):
            spin[0, k] = -2 * stream[1, k]
            spin[n - 1, k] = -2 * stream[n - 2, k]
            spin[k, 0] = -2 * stream[k, 1]
            spin[k, n - 1] = -2 * stream[k, n - 2] - 2 * lid

    @ti.kernel
    def carry():
        for I in ti.grouped(ti.ndrange((1, n - 1), (1, n - 1))):
            change = 0.0
            for a in ti.static(range(2)):
                e, across = ti.Vector.unit(2, a, int), ti.Vector.unit(2, 1 - a, int)
                speed = (stream[I + across] - stream[I - across]) * (0.5 - a)
                change += 0.1 * (spin[I + e] + spin[I - e] - 2 * spin[I])
                change -= speed * (spin[I + e] - spin[I - e]) / 2
            fresh[I] = spin[I] + change
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            spin[i, j] = fresh[i, j]
        spin[7, 6] += 0.01

    for _ in range(8):
        for colour in range(2):
            residual = grid.all_reduce(relax(colour), "max")
            grid.exchange(stream)
        walls(0.1)
        grid.exchange(spin)
        carry()
    return np.append(stream.to_numpy(), residual)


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
