"""Loops with one awkward statement each, of kinds that published programs have."""

from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


@ti.func
def _law(x):
    """Stands for a material law."""
    y = x
    for _ in ti.static(range(4)):
        y = ti.sqrt(y * y + 0.3) * ti.exp(-y)
    return y


def _reals(*shape: int, seed: int = 0) -> Any:
    field = ti.field(float, shape)
    field.from_numpy(inputs.uniform(shape, 0, 1, seed))
    return field


def _integers(values: np.ndarray) -> Any:
    field = ti.field(int, values.shape)
    field.from_numpy(values.astype(np.int32))
    return field


def _rows(lengths: np.ndarray) -> tuple[Any, Any]:
    """The start of each row, and a random row for each entry."""
    columns = np.random.default_rng(1).integers(0, len(lengths), lengths.sum())
    return _integers(np.r_[0, lengths.cumsum()]), _integers(columns)


def listed_particles(count: int) -> Program:
    x = ti.Vector.field(2, float, count)
    x.from_numpy(inputs.uniform((count, 2), 20, 220))
    mass, listed = ti.field(float), ti.field(int)
    blocks = ti.root.pointer(ti.ij, 16)
    blocks.dense(ti.ij, 16).place(mass)
    blocks.dynamic(ti.k, max(count // 32, 256), chunk_size=256).place(listed)

    @ti.kernel
    def list_particles():
        for p in x:
            ti.append(listed.parent(), int(x[p]) // 16, p)

    @ti.kernel
    def deposit():
        for entry in ti.grouped(listed):
            p = listed[entry]
            share = _law(x[p].x / 200)
            for corner in ti.static(ti.grouped(ti.ndrange(2, 2))):
                mass[int(x[p]) + corner] += share

    list_particles()
    return Program(deposit, mass.to_numpy)


def rare_update(count: int) -> Program:
    x, force = _reals(count), ti.field(float, count + 8)
    body = _integers(count + np.arange(count) % 8)

    @ti.kernel
    def push():
        for i in x:
            f = _law(x[i])
            if x[i] < 1e-3:
                force[body[i]] += f
            force[i] = f + 0.5 * force[i]

    return Program(push, force.to_numpy)


def own_runs(count: int) -> Program:
    width = 16
    x, table = _reals(count), ti.field(float, count * width)

    @ti.kernel
    def fill():
        for i in x:
            cursor = 0
            for k in range(width):
                value = _law(x[i] + k * 0.05)
                if x[i] * k < 6:
                    table[i * width + cursor] = value + 0.5 * table[i * width]
                    cursor += 1

    return Program(fill, table.to_numpy)


def clamped_red_black(side: int) -> Program:
    p, source = _reals(side, side), _reals(side, side)

    @ti.func
    def at(i, j):
        return p[ti.math.clamp(i, 0, side - 1), ti.math.clamp(j, 0, side - 1)]

    @ti.kernel
    def sweep():
        for colour in ti.static(range(2)):
            for i, j in p:
                if (i + j) % 2 == colour:
                    around = at(i - 1, j) + at(i + 1, j) + at(i, j - 1) + at(i, j + 1)
                    p[i, j] = (around - source[i, j]) / 4

    return Program(sweep, p.to_numpy, lambda: p.fill(0))


def rare_flag(count: int) -> Program:
    x, y, failed = _reals(count), ti.field(float, count), ti.field(int, ())

    @ti.kernel
    def evaluate():
        for i in x:
            if failed[None] == 0:
                y[i] = _law(x[i])
                if y[i] > 100:
                    failed[None] = 1

    return Program(evaluate, y.to_numpy)


def robots(environments: int) -> Program:
    links = np.arange(32)
    first, parent = _integers(np.array([0, 32])), _integers(links // 2)
    angle = _reals(len(links), environments)

    @ti.kernel
    def propagate():
        for robot, e in ti.ndrange(1, environments):
            for link in range(first[robot], first[robot + 1]):
                angle[link, e] = _law(angle[parent[link], e] + angle[link, e])

    return Program(propagate, angle.to_numpy)


def silent_print(count: int) -> Program:
    x, y = _reals(count), ti.field(float, count)

    @ti.kernel
    def iterate():
        for i in x:
            value = x[i]
            for k in range(12):
                value = _law(value)
                if value > 100:
                    print("diverged", i, k)
            y[i] = value

    return Program(iterate, y.to_numpy)


def scatter_and_store(count: int) -> Program:
    x, grid = _reals(count), ti.field(float, 1030)

    @ti.kernel
    def deposit():
        for i in x:
            cell = int(x[i] * 1024)
            for k in ti.static(range(3)):
                grid[cell + k] += x[i]
            if x[i] > 2:
                grid[cell] = 0

    return Program(deposit, grid.to_numpy, lambda: grid.fill(0))


def ragged_rows(count: int) -> Program:
    starts, columns = _rows(np.random.default_rng(0).integers(1, 160, count))
    values, x, y = _reals(columns.shape[0]), _reals(count), ti.field(float, count)

    @ti.kernel
    def multiply():
        for i in y:
            total = 0.0
            for k in range(starts[i], starts[i + 1]):
                total += values[k] * x[columns[k]]
            y[i] = total

    return Program(multiply, y.to_numpy)


def power_law_rows(count: int) -> Program:
    starts, columns = _rows(np.minimum(np.random.default_rng(0).zipf(1.8, count), count))
    has_loop = ti.field(int, count)

    @ti.kernel
    def search():
        for i in has_loop:
            for k in range(starts[i], starts[i + 1]):
                if columns[k] == i:
                    has_loop[i] = 1
                    break

    return Program(search, has_loop.to_numpy)


def random_paths(count: int) -> Program:
    length, y = _integers(np.random.default_rng(0).geometric(0.12, count)), ti.field(float, count)

    @ti.kernel
    def follow():
        for i in y:
            value = i / count
            for _ in range(length[i]):
                value = _law(value)
            y[i] = value

    return Program(follow, y.to_numpy)


def small_tables(count: int) -> Program:
    kind = _integers(np.random.default_rng(0).integers(0, 6, count))
    stiffness, damping, x, y = _reals(6), _reals(6), _reals(count), ti.field(float, count)

    @ti.kernel
    def respond():
        for i in x:
            y[i] = stiffness[kind[i]] * x[i] - damping[kind[i]] * y[i]

    return Program(respond, y.to_numpy)


def upwind(side: int) -> Program:
    u, v, q, new = (_reals(side, side, seed=seed) for seed in range(4))

    @ti.kernel
    def advect():
        for i, j in ti.ndrange((1, side - 1), (1, side - 1)):
            a, b = u[i, j] - 0.5, v[i, j] - 0.5
            behind = q[i - 1 if a > 0 else i + 1, j]
            beside = q[i, j + (-1 if b > 0 else 1)]
            new[i, j] = q[i, j] + abs(a) * (behind - q[i, j]) + abs(b) * (beside - q[i, j])

    return Program(advect, new.to_numpy)


def small_blocks(side: int) -> Program:
    mass, velocity = ti.field(float), ti.Vector.field(3, float)
    blocks = ti.root.pointer(ti.ijk, side // 4)
    for field in (mass, velocity):
        blocks.dense(ti.ijk, 4).place(field)

    @ti.kernel
    def fill():
        for i, j, k in ti.ndrange(side, side, side):
            mass[i, j, k] = 1 + (i + j + k) / side

    @ti.kernel
    def accelerate():
        for cell in ti.grouped(mass):
            if mass[cell] > 0:
                velocity[cell] = velocity[cell] / mass[cell] + mass[cell] * ti.Vector([1, -9, 2])

    fill()
    return Program(accelerate, velocity.to_numpy)


def sparse_on_one_thread(side: int) -> Program:
    x, total = ti.field(int), ti.field(int, ())
    ti.root.pointer(ti.ijk, side // 32).pointer(ti.ijk, 8).dense(ti.ijk, 4).place(x)
    for k in range(0, side, 4):
        x[k, k, k] = k

    @ti.kernel
    def add_up():
        ti.loop_config(parallelize=1)
        for cell in ti.grouped(x):
            total[None] += x[cell]

    return Program(add_up, total.to_numpy, lambda: total.fill(0))


def powers_of_two(count: int) -> Program:
    x, level = _reals(count), _integers(np.arange(count) % 16)
    y = ti.field(float, count)

    @ti.kernel
    def scale():
        for i in x:
            y[i] = x[i] * ti.pow(2.0, level[i])

    return Program(scale, y.to_numpy)
