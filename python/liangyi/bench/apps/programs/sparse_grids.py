"""Loops over the active cells of grids whose blocks are allocated on demand."""

import math

import liangyi as ti
from liangyi.bench.apps.program import Program

BLOCK = 8


def sparse_stencil(side: int) -> Program:
    """Diffusion in a ring that covers a tenth of the grid."""
    u, new = ti.field(float), ti.field(float)
    blocks = side // BLOCK
    ti.root.pointer(ti.ij, blocks).dense(ti.ij, BLOCK).place(u, new)

    @ti.kernel
    def draw_ring():
        for i, j in ti.ndrange(side, side):
            radius_squared = (2 * (ti.Vector([i, j]) // BLOCK) + 1 - blocks).norm_sqr()
            if 0.4 * blocks**2 < radius_squared < (0.4 + 0.4 / math.pi) * blocks**2:
                u[i, j] = (7 * i + 13 * j) % 31

    @ti.kernel
    def diffuse():
        for i, j in u:
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            new[i, j] = u[i, j] + 0.2 * (around - 4 * u[i, j])

    draw_ring()
    return Program(diffuse, new.to_numpy)


def sparse_fill(values: int) -> Program:
    x = ti.field(float)
    ti.root.pointer(ti.i, values // BLOCK).dense(ti.i, BLOCK).place(x)

    @ti.kernel
    def activate():
        for i in range(values):
            x[i] = 1

    @ti.kernel
    def fill(value: float):
        for i in x:
            x[i] = value

    activate()
    return Program(lambda: fill(7), x.to_numpy)


def four_points(side: int, scatter: bool) -> Program:
    """All blocks but those at the edge are active."""
    x, y = ti.field(float), ti.field(float)
    for field in (x, y):
        ti.root.pointer(ti.ij, side // BLOCK).dense(ti.ij, BLOCK).place(field)
    neighbours = [(-1, 0), (1, 0), (0, -1), (0, 1)]

    @ti.kernel
    def activate():
        for i, j in ti.ndrange((BLOCK, side - BLOCK), (BLOCK, side - BLOCK)):
            x[i, j] = (7 * i + 13 * j) % 31
            y[i, j] = 0

    @ti.kernel
    def gather_four():
        for i, j in x:
            total = 0.0
            for di, dj in ti.static(neighbours):
                total += x[i + di, j + dj]
            y[i, j] = total

    @ti.kernel
    def scatter_four():
        for i, j in x:
            for di, dj in ti.static(neighbours):
                y[i + di, j + dj] += x[i, j]

    activate()
    return Program(scatter_four if scatter else gather_four, y.to_numpy)
