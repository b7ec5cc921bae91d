"""Smoothed-particle hydrodynamics, with neighbours found through lists of each cell's particles."""

import math

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

RADIUS = 2.0
CAPACITY = 32


def sph(particles: int) -> Program:
    dt, stiffness, viscosity, gravity = 0.01, 50.0, 0.5, 1.0
    start, cells = inputs.jittered_block(particles)
    x, v, acceleration = (ti.Vector.field(3, float, particles) for _ in range(3))
    density, pressure = (ti.field(float, particles) for _ in range(2))
    count = ti.field(int, (cells,) * 3)
    members = ti.field(int, (cells, cells, cells, CAPACITY))
    smooth = 315 / (64 * math.pi * RADIUS**9)
    spiky = 45 / (math.pi * RADIUS**6)

    @ti.func
    def cell_of(p):
        return ti.math.clamp(int(x[p] / RADIUS), 1, cells - 2)

    @ti.kernel
    def sort_into_cells():
        for cell in ti.grouped(count):
            count[cell] = 0
        for p in x:
            cell = cell_of(p)
            slot = ti.atomic_add(count[cell], 1)
            if slot < CAPACITY:
                members[cell, slot] = p

    @ti.kernel
    def advance():
        for p in x:
            home = cell_of(p)
            total = 0.0
            for offset in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = home + offset
                for slot in range(ti.min(count[cell], CAPACITY)):
                    squared = (x[p] - x[members[cell, slot]]).norm_sqr()
                    if squared < RADIUS**2:
                        total += smooth * (RADIUS**2 - squared) ** 3
            density[p] = total
            pressure[p] = stiffness * ti.max(total - 0.9, 0.0)
        for p in x:
            home = cell_of(p)
            force = ti.Vector([0.0, 0.0, 0.0])
            for offset in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = home + offset
                for slot in range(ti.min(count[cell], CAPACITY)):
                    q = members[cell, slot]
                    r = x[p] - x[q]
                    if q != p and r.norm_sqr() < RADIUS**2:
                        gap = RADIUS - r.norm()
                        push = 0.5 * (pressure[p] + pressure[q]) * gap / r.norm()
                        force += spiky * gap / density[q] * (push * r + viscosity * (v[q] - v[p]))
            acceleration[p] = force / density[p] - ti.Vector([0.0, gravity, 0.0])
        for p in x:
            v[p] += dt * acceleration[p]
            x[p] += dt * v[p]

    def step() -> None:
        sort_into_cells()
        advance()

    def reset() -> None:
        x.from_numpy(start)
        v.fill(0)

    return Program(step, v.to_numpy, reset)
