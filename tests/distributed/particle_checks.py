"""Distributed particles. Each check takes the class of grids."""

import numpy as np
import pytest
from flows import on_both

import liangyi as ti


def check_particles_go_to_the_owners_of_their_cells(Grid):
    count, shape = 300, (12, 10)
    Particle = ti.types.struct(at=ti.math.vec2, charge=ti.i16)
    start = np.random.default_rng(0).uniform(-2, 4, (count, 2)).astype(np.float32)

    def program(kind):
        grid = kind(shape, periodic=True)
        density, most = grid.field(int), grid.field(ti.f32)
        particles = grid.particles(count, cell_size=0.5, origin=(-1, 0))
        p = particles.field(Particle, position="at")
        felt = particles.field(ti.math.ivec2, layout=ti.Layout.SOA)
        p.at.from_numpy(start)
        p[7] = Particle([0.25, 0.25], 0)

        @ti.func
        def cell_of(k):
            return int(ti.floor(2 * (p[k].at - [-1, 0]))) % shape

        @ti.kernel
        def charge(first: int):
            for i, j in ti.ndrange(20, 10):
                p[first + 10 * i + j].charge += ti.i16(1 + ti.random() * 5)

        @ti.kernel
        def step(first: int) -> int:
            for k in p:
                for d in ti.static(range(-1, 2)):
                    density[(cell_of(k) + d) % shape] += p[k].charge
                ti.atomic_max(most[(cell_of(k) + 1) % shape], p[k].at.x)
                p[k].at += [0.75, -0.125 * (k % 20)]
            total = 0
            for k in range(first, count):
                felt[k] += [density[(cell_of(k) - 1) % shape], k]
                total += felt[k].x
            return total

        charge(0), charge(100)
        totals = [step(first) for first in (0, 50, 0)]
        if kind is Grid:
            cells = np.floor(2 * (p.at.local() - [-1, 0])).astype(int) % shape
            assert all(cell in grid.cells for cell in set(map(tuple, cells.tolist())))
            np.testing.assert_array_equal(felt.local(), felt.to_numpy()[particles.ids])
            assert all(felt[k][1] == k * (2 + (k >= 50)) for k in particles.ids.tolist())
            for k in sorted(set(range(count)) - set(particles.ids.tolist()))[:1]:
                with pytest.raises(IndexError, match=f"the particle {k} is not on rank"):
                    felt[k]
        return totals, p.to_numpy(), felt.to_numpy(), density.to_numpy(), most.to_numpy()

    np.testing.assert_equal(*on_both(program, Grid))


def check_mistakes_with_particles(Grid):
    grid = Grid(16)
    if grid.size == 1:
        return
    density = grid.field(int)
    particles = grid.particles(48, cell_size=1, capacity=30)
    charge = particles.field(int)

    @ti.kernel
    def deposit(count: int, offset: int):
        for p in range(count):
            density[(int(charge[p]) + offset) % 16] += 1

    @ti.kernel
    def pairs():
        for p in range(47):
            charge[p] += charge[p + 1]

    @ti.kernel
    def first() -> int:
        return charge[0]

    with pytest.raises(ti.TaichiRuntimeError, match="position=True"):
        deposit(48, 0)
    x = particles.field(float, position=True)
    with pytest.raises(ti.TaichiRuntimeError, match=r"48 particles .* rank 0, .* room for 30"):
        deposit(48, 0)
    for each in (x, charge):
        each.from_numpy(np.arange(48) % 16)
    with pytest.raises(ti.TaichiAssertionError, match="the particle 48, but there are 48"):
        deposit(49, 0)
    with pytest.raises(ti.TaichiAssertionError, match="reaches only cells near its own"):
        deposit(48, 8)
    with pytest.raises(ti.TaichiCompilationError, match="only one distributed particle"):
        pairs()
    with pytest.raises(ti.TaichiCompilationError, match="from an outermost loop"):
        first()


CHECKS = [check_particles_go_to_the_owners_of_their_cells, check_mistakes_with_particles]
