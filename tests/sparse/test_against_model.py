"""Seeded random trees and operations, compared with a model made of dictionaries."""

import itertools
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


@dataclass
class Level:
    kind: str
    node: ti.SNode
    extents: dict  # By axis number.
    active: dict = field(default_factory=dict)  # A cell to True, or a list's parent to its length.

    def cell_of(self, index, below):
        """The cell that holds `index`, which is one of the level `below`."""
        at = dict(zip(below.extents, index, strict=False))
        axes = list(self.extents)[: -1 if self.kind == "dynamic" else None]
        return tuple(at[axis] // (below.extents[axis] // self.extents[axis]) for axis in axes)

    def cells(self):
        return itertools.product(*map(range, self.extents.values()))


class Model:
    def __init__(self, rng):
        self.levels, self.values = [], {}
        node, extents = ti.root, {}
        kinds = rng.choices(["dense", "pointer", "pointer", "bitmasked"], k=rng.randint(1, 3))
        kinds += rng.choice([[], ["dense"], ["dense"], ["dynamic"]])
        usable = rng.sample(range(3), rng.randint(1, 2))
        for kind in kinds:
            axes = [3] if kind == "dynamic" else rng.sample(usable, rng.randint(1, len(usable)))
            room = max(2, int((3000 / np.prod([1, *extents.values()])) ** (1 / len(axes))))
            choices = [21, 40] if kind == "dynamic" else [1, 2, 3, 4, 5, 8, 8, 16]
            sizes = [min(rng.choice(choices), room) for _ in axes]
            chunk = [rng.choice([1, 16])] if kind == "dynamic" else []
            node = getattr(node, kind)(ti.axes(*axes), sizes, *chunk)
            grown = {a: extents.get(a, 1) * s for a, s in zip(axes, sizes, strict=True)}
            extents = dict(sorted((extents | grown).items()))
            self.levels.append(Level(kind, node, extents))
        self.leaf = self.levels[-1]
        self.shape = tuple(extents.values())

    def write(self, index, value):
        self.values[index] = value
        for level in self.levels:
            cell = level.cell_of(index, self.leaf)
            length = max(level.active.get(cell, 0), index[-1] + 1)
            level.active[cell] = length if level.kind == "dynamic" else True

    def deactivate(self, level, cell):
        if level.kind == "dense":
            return
        level.active.pop(cell, None)
        if level.kind == "bitmasked":
            return
        self.values = {i: v for i, v in self.values.items() if level.cell_of(i, self.leaf) != cell}
        for below in self.levels[self.levels.index(level) + 1 :]:
            below.active = {
                c: v for c, v in below.active.items() if level.cell_of(c, below) != cell
            }

    def deactivate_all(self, top):
        for level in self.levels[self.levels.index(top) :]:
            for cell in list(level.active):
                self.deactivate(level, cell)

    def present(self, last):
        def holds(level, index):
            state = level.active.get(level.cell_of(index, last), 0)
            return level.kind == "dense" or (
                index[-1] < state if level.kind == "dynamic" else state
            )

        above = self.levels[: self.levels.index(last) + 1]
        return [index for index in last.cells() if all(holds(each, index) for each in above)]


def check_tree(seed, steps, threads=2):
    rng = random.Random(seed)
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, offline_cache=False)
    model = Model(rng)
    shape, rank = model.shape, len(model.shape)
    first = ti.Vector([rng.choice([0, 0, -7, 3]) for _ in shape])
    x = ti.field(ti.i32)
    model.leaf.node.place(x, offset=list(first))
    step = ti.Vector([rng.choice([0, 1, -1, 2, -9]) for _ in shape])
    extent = ti.Vector(shape)
    inner = rng.choice(model.levels)
    sparse = rng.choice([each for each in model.levels if each.kind != "dense"] or [inner])
    sparse_rank = len(sparse.extents) - (sparse.kind == "dynamic")

    @ti.func
    def row(rows, k, n: ti.template()):
        return ti.Vector([rows[k, axis] for axis in ti.static(range(n))])

    @ti.kernel
    def add(rows: Array):
        for k in range(rows.shape[0]):
            x[row(rows, k, rank) + first] += rows[k, rank]

    @ti.kernel
    def read_all(out: Array):
        for index in ti.grouped(out):
            out[index] = x[index + first]

    @ti.kernel
    def gather(out: Array):
        for index in ti.grouped(x):
            out[index - first] += 1
            near = index - first + step
            if (near >= 0).all() and (near < extent).all():
                out[index - first] += 2 * x[index + step]

    @ti.kernel
    def spread():
        for index in ti.grouped(x):
            near = index - first + step
            if (near >= 0).all() and (near < extent).all():
                x[index + step] += 3

    @ti.kernel
    def visit_inner(out: Array):
        for index in ti.grouped(inner.node):
            out[index] += 1

    @ti.kernel
    def deactivate(rows: Array):
        for k in range(rows.shape[0]):
            ti.deactivate(sparse.node, [rows[k, axis] for axis in ti.static(range(sparse_rank))])

    def inside(index):
        near = tuple(a + b for a, b in zip(index, step, strict=True))
        return near if all(0 <= a < n for a, n in zip(near, shape, strict=True)) else None

    def compare():
        stored, visited, listed = (np.zeros(shape, np.int32) for _ in range(3))
        for index, value in model.values.items():
            stored[index] = value
        for index in model.present(model.leaf):
            listed[index] = stored[index]
            visited[index] = 1 + 2 * (stored[inside(index)] if inside(index) is not None else 0)
        blocks = np.zeros(tuple(inner.extents.values()), np.int32)
        for index in model.present(inner):
            blocks[index] = 1
        for kernel, expected in ((read_all, stored), (gather, visited), (visit_inner, blocks)):
            found = np.zeros_like(expected)
            kernel(found)
            np.testing.assert_array_equal(found, expected, err_msg=kernel.__name__)
        np.testing.assert_array_equal(x.to_numpy(), listed)

    for _ in range(steps):
        action = rng.choice(["add", "add", "add", "spread", "deactivate", "deactivate", "clear"])
        if action == "add":
            rows = [
                [*map(rng.randrange, shape), rng.randrange(9)] for _ in range(rng.choice([3, 40]))
            ]
            add(np.array(rows, np.int32))
            for *index, amount in rows:
                model.write(tuple(index), model.values.get(tuple(index), 0) + amount)
        elif action == "spread" and model.leaf.kind != "bitmasked":  # Whose bits are tested late.
            spread()
            for near in map(inside, model.present(model.leaf)):
                if near is not None:
                    model.write(near, model.values.get(near, 0) + 3)
        elif action == "deactivate":
            sizes = list(sparse.extents.values())[:sparse_rank]
            rows = [[*map(rng.randrange, sizes), 0] for _ in range(rng.choice([2, 20]))]
            deactivate(np.array(rows, np.int32))
            for *cell, _ in rows:
                model.deactivate(sparse, tuple(cell))
        elif action == "clear":
            top = rng.choice(model.levels)
            top.node.deactivate_all()
            model.deactivate_all(top)
        compare()


@pytest.mark.parametrize("seed", range(24))
def test_random_tree(seed):
    check_tree(seed, steps=8)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(24, 600))
def test_many_random_trees_on_crowded_threads(seed, monkeypatch):
    monkeypatch.setenv("LIANGYI_ALWAYS_SHARE", "1")
    check_tree(seed, steps=20, threads=5)
