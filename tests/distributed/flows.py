"""Programs whose kernels are the same on a distributed grid and on ordinary fields."""

import runpy
from pathlib import Path

import numpy as np

import liangyi as ti
from liangyi._base import programs

BENCHMARKS = runpy.run_path(Path(__file__).parents[2] / "benchmarks/distributed_programs.py")
State = ti.types.struct(mass=ti.f64, velocity=ti.types.vector(2, ti.f32))


def numbered(*shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape)


class OneProcess(BENCHMARKS["OneProcess"]):
    """Also stands in for what programs call by hand."""

    def __init__(self, shape, **_):
        super().__init__(shape)
        self.cells = ti.ndrange(*np.ravel(shape).tolist())
        self.ndrange = ti.ndrange

    def exchange(self, *fields):
        pass

    def overlapped(self, *fields):
        return [self.cells]

    def all_reduce(self, value, op="sum"):
        return value


def on_both(program, Grid):
    """The results on one process and on a grid, from the same random numbers."""
    state = programs.current().random_state
    expected = program(OneProcess)
    programs.current().random_state = state
    return program(Grid), expected


def heat_by_hand(Grid):
    """Three axes, a noisy source, a stencil that reaches two cells, and every message asked for."""
    shape = nx, ny, nz = 11, 9, 21
    grid = Grid(shape, ghosts=(2, 1, 1), corners=False)
    u, v = grid.field(ti.f64), grid.field(ti.f64)
    u.from_numpy(np.random.default_rng(1).random(shape))
    u[5, 4, 10] = 50
    v.copy_from(u)

    @ti.kernel
    def step(old: ti.template(), new: ti.template(), cells: ti.template()) -> int:
        count = 0
        for i, j, k in grid.ndrange((2, nx - 2), (1, ny - 1), (1, nz - 1)):
            near = old[i - 2, j, k] + old[i + 2, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
            near += old[i, j, k - 1] + old[i, j, k + 1]
            new[i, j, k] = old[i, j, k] + 0.1 * (near - 6 * old[i, j, k]) + 0.01 * ti.random()
        for i, j, k in cells:
            count += new[i, j, k] > 0.5
        return count

    counts = []
    for _ in range(10):
        grid.exchange(u)
        counts.append(grid.all_reduce(step(u, v, grid.cells)))
        counts.append(grid.all_reduce(sum(step(v, u, cells) for cells in grid.overlapped(v))))
    return np.append(u.to_numpy(), counts)


def cavity(Grid):
    """A lid-driven flow by vorticity and stream function."""
    n = 13
    grid = Grid((n, n))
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
    def carry(lid: float):
        for k in range(1, n - 1):
            spin[0, k] = -2 * stream[1, k]
            spin[n - 1, k] = -2 * stream[n - 2, k]
            spin[k, 0] = -2 * stream[k, 1]
            spin[k, n - 1] = -2 * stream[k, n - 2] - 2 * lid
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
        residual = max(relax(0), relax(1))
        carry(0.1)
    return np.append(stream.to_numpy(), residual)
