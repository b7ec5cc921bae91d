"""`ti.block_local` on sparse fields changes the traffic to memory, and never a result."""

import re

import numpy as np
import pytest

import liangyi as ti
from liangyi import _core
from liangyi._base import programs
from liangyi.cli import explain
from liangyi.runtime import inspection

RNG = np.random.default_rng(11)


@pytest.fixture
def report(gpu, monkeypatch):
    """Gives what `liangyi explain` says of the kernels that were compiled since the last call."""
    lines = []
    watcher = inspection.Watcher(
        [], show_loops=lambda _, x: lines.extend(explain.describe_loops(x))
    )
    monkeypatch.setattr(inspection, "_override", watcher)
    ti.init(offline_cache=False, device_memory_GB=0.01)

    def take():
        text = "\n".join(lines)
        lines.clear()
        return text

    return take


def grown(cells, leaf):
    """The cells of each block that holds one of these."""
    for axis, size in enumerate(leaf):
        blocks = np.add.reduceat(cells, range(0, cells.shape[axis], size), axis) > 0
        cells = blocks.repeat(size, axis)
    return cells


@pytest.mark.parametrize(
    ("leaf", "kind", "offset", "tile"),
    [
        ((8, 8), "dense", 0, "10 x 10"),
        ((6, 5), "dense", -1, "8 x 7"),
        ((4, 4), "bitmasked", 0, "6 x 6"),
        ((4, 4, 4), "dense", -2, "6 x 6 x 6"),
        ((600,), "dense", 0, "514"),
    ],
)
def test_stencils(report, leaf, kind, offset, tile):
    rank, shape = len(leaf), tuple(4 * size for size in leaf)
    axes, first = ti.axes(*range(rank)), tuple(offset * size for size in leaf)
    x, gathered, scattered = ti.field(ti.f32), ti.field(ti.f32), ti.Vector.field(2, ti.i32)
    getattr(ti.root.pointer(axes, 4), kind)(axes, leaf).place(x, gathered, offset=first)
    blocks = ti.root.pointer(axes, 2).pointer(axes, 2)
    blocks.dense(axes, leaf).place(scattered, offset=first)

    @ti.kernel
    def load(values: ti.types.ndarray()):
        for cell in ti.grouped(values):
            if values[cell] != 0:
                x[cell + ti.Vector(first)] = values[cell]

    @ti.kernel
    def stencil():
        ti.block_local(x, scattered)
        for cell in ti.grouped(x):
            if x[cell] != 0:
                gathered[cell] = x[cell - 1] + 3 * x[cell + 1]
                scattered[cell - 1] += ti.Vector([int(x[cell]), 1])
                scattered[cell + 1] += ti.Vector([0, 0])  # It activates all the same.

    values = np.zeros(shape, np.float32)
    middle = tuple(slice(size, 2 * size + 2) for size in leaf)
    values[middle] = RNG.integers(0, 9, values[middle].shape)
    values[tuple(3 * size - 1 for size in leaf)] = values[leaf] = 5
    load(values)
    stencil()

    def moved(array, step):
        return np.roll(array, step, range(rank))

    is_set = values != 0
    assert np.array_equal(gathered.to_numpy(), (moved(values, 1) + 3 * moved(values, -1)) * is_set)
    assert np.array_equal(
        scattered.to_numpy(), np.stack([moved(v, -1) for v in (values, is_set)], -1)
    )

    @ti.kernel
    def mark(active: ti.types.ndarray()):
        for cell in ti.grouped(scattered):
            active[cell - ti.Vector(first)] = 1

    active = np.zeros(shape, np.int32)
    mark(active)
    assert np.array_equal(active, grown(moved(is_set, -1) | moved(is_set, 1), leaf))
    said = report()
    assert f"x is read from a tile of {tile} in shared memory" in said
    assert f"scattered is added to through a tile of {tile} in shared memory" in said


class Particles:
    """The transfers of the material point method, with particles listed by block of the grid."""

    SIDE, LEAF, COUNT = 32, 4, 1500

    def __init__(self):
        self.mass, self.momentum = ti.field(ti.f32), ti.Vector.field(2, ti.f32)
        self.listed = ti.field(ti.i32)
        self.block = ti.root.pointer(ti.ij, self.SIDE // self.LEAF)
        for part in (self.mass, *map(self.momentum.get_scalar_field, range(2))):
            self.block.dense(ti.ij, self.LEAF).place(part)
        self.block.dynamic(ti.k, 2**14, chunk_size=128).place(self.listed)
        self.cells, self.felt = ti.Vector.field(2, ti.i32, self.COUNT), ti.field(ti.f32, self.COUNT)
        self.start = RNG.integers(8, 20, (self.COUNT, 2))
        self.cells.from_numpy(self.start)
        sort_into_blocks(self.cells, self.listed)

    def mass_of(self, cells):
        mass = np.zeros((self.SIDE, self.SIDE))
        for i, j in np.ndindex(3, 3):
            np.add.at(mass, (cells[:, 0] + i, cells[:, 1] + j), i + 2 * j)
        return mass

    def transfers(self, is_local):
        mass, momentum, listed, cells = self.mass, self.momentum, self.listed, self.cells

        @ti.func
        def base_of(place):
            base, corner = cells[listed[place]], ti.rescale_index(listed, mass, place)
            for axis in ti.static(range(2)):
                base[axis] = ti.assume_in_range(base[axis], corner[axis], 0, 1)
            return base

        @ti.kernel
        def to_grid():
            if ti.static(is_local):
                ti.block_local(mass, momentum.get_scalar_field(0), momentum.get_scalar_field(1))
            for place in ti.grouped(listed):
                base = base_of(place)
                for step in ti.static(ti.grouped(ti.ndrange(3, 3))):
                    mass[base + step] += step[0] + 2 * step[1]
                    momentum[base + step] += (step[0] + 2 * step[1]) * ti.Vector([2, -1])

        @ti.kernel
        def to_particles(felt: ti.template()):
            if ti.static(is_local):
                ti.block_local(mass)
            for place in ti.grouped(listed):
                base, total = base_of(place), 0.0
                for i in range(3):
                    for j in range(3):
                        total += mass[base + ti.Vector([i, j])]
                felt[listed[place]] = total

        return to_grid, lambda: to_particles(self.felt)


@ti.kernel
def sort_into_blocks(cells: ti.template(), listed: ti.template()):
    for p in cells:
        ti.append(listed.parent(), cells[p] // Particles.LEAF, p)


@pytest.mark.parametrize("strays", [0, 200], ids=["true hints", "false hints"])
def test_particles_and_a_grid(report, strays):
    scene = Particles()
    cells = scene.start.copy()
    cells[:strays] += RNG.integers(-8, 9, (strays, 2))
    scene.cells.from_numpy(cells)
    to_grid, to_particles = scene.transfers(is_local=True)
    to_grid(), to_particles()

    mass = scene.mass_of(cells)
    assert np.array_equal(scene.mass.to_numpy(), mass)
    assert np.array_equal(scene.momentum.to_numpy(), mass[..., None] * [2, -1])
    felt = sum(mass[cells[:, 0] + i, cells[:, 1] + j] for i, j in np.ndindex(3, 3))
    assert np.array_equal(scene.felt.to_numpy(), felt)
    said = report()
    assert said.count("is added to through a tile of 6 x 6") >= 2
    assert "mass is read from a tile of 6 x 6" in said


@pytest.mark.only_on("cuda")
def test_particles_make_far_fewer_global_atomics(report, cuda_stand_in):
    scene = Particles()

    def atomics(is_local):
        to_grid, _ = scene.transfers(is_local)
        to_grid(), ti.sync()  # The first call also activates.
        before = cuda_stand_in["atomics"]
        to_grid(), ti.sync()
        return cuda_stand_in["atomics"] - before

    lists = 9 * 2  # The loop lists its chunks again, with an atomic for each.
    # A few lanes of a warp meet in one cell, and share an atomic.
    assert 24 * scene.COUNT < atomics(False) <= 27 * scene.COUNT + lists
    # Each of nine blocks has two chunks of particles, and each chunk sends a tile of three fields.
    assert 9 * 36 * 3 <= atomics(True) - lists <= 9 * 2 * 36 * 3


@pytest.mark.parametrize("default_ip", [ti.i32, ti.i64])
def test_a_hint_on_a_dense_field(report, default_ip):
    ti.init(default_ip=default_ip, offline_cache=False)
    x, y, step = (ti.field(ti.i32, (2, 400)) for _ in range(3))

    @ti.kernel
    def follow(row: ti.i32):
        ti.block_local(x)
        for i in range(ti.i32(20), ti.i32(380)):
            y[row, i] = x[row, ti.assume_in_range(i + step[row, i], i, -2, 3)] + x[0, 399 - i]

    values, steps = RNG.integers(0, 99, (2, 400)), RNG.integers(-20, 21, (2, 400))
    x.from_numpy(values), step.from_numpy(steps)
    follow(1)
    i = np.arange(20, 380)
    assert np.array_equal(y.to_numpy()[1, i], values[1, i + steps[1, i]] + values[0, 399 - i])
    assert "x is read from a tile of 1 x 132" in report()


def test_a_hint_that_cannot_be_taken_is_explained(report):
    x, changed, far, asked = (ti.field(ti.i32) for _ in range(4))
    ti.root.pointer(ti.i, 4).dense(ti.i, 16).place(x, changed, far)
    blocks = ti.root.pointer(ti.i, 4)
    blocks.dense(ti.i, 16).place(asked)

    @ti.kernel
    def step():
        ti.block_local(changed, far, asked)
        for i in x:
            changed[i] = changed[i] * 2 + far[x[i]]
            asked[i] += 1
            x[i] = ti.is_active(blocks, i // 16)

    x[20], far[20], changed[20] = 20, 3, 4
    step()
    assert (x[20], changed[20], asked[20]) == (1, 11, 1)
    said = report()
    assert "nothing for changed: the loop must only read it, or only add to it" in said
    assert "nothing for far: its indices are not known to be near" in said
    assert "nothing for asked: the loop asks or changes which of its cells are active" in said
    assert "shared memory" not in said


def test_explain_describes_a_grid(report, gpu):
    x, total = ti.field(ti.f32, 8192), ti.field(ti.f32, ())
    bins = ti.field(ti.i32, 9000)  # Too many for a copy in each block.

    @ti.kernel
    def work():
        ti.loop_config(block_dim=64)
        for i in x:
            bins[int(x[i])] += 1
        for i in x:
            total[None] += x[i]
        for i in range(1, 8):
            bins[i] = bins[i - 1] + bins[i + 1]
        for i in range(1, 9):
            bins[i] = bins[i - 1]

    work()
    said = report()
    assert "a grid as long as the loop, in blocks of 64 threads" in said
    assert "atomic update of bins" in said
    assert "reduction into total, with an accumulator for each thread" in said
    assert ("one atomic for each block" in said) == (gpu == "cuda")
    is_narrow = gpu == "opengl" or "SwiftShader" in _core.device_of(programs.current()).name
    assert ("a thread takes 4 neighbouring iterations" in said) != is_narrow
    assert re.search(r"no order, although line \d+ may read an element of 'bins'", said)
    assert said.count("iterations run in order, on one thread") == 1
    assert "scalar" not in said
