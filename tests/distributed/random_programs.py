"""Seeded programs of stencil, boundary and reduction kernels, written as for one process.

Fields hold arbitrary floats, which must come out bit for bit. Totals that flow back into them are
extrema or whole numbers; other sums are only returned, and may differ by rounding.
"""

import random
import runpy
import sys
from pathlib import Path

import numpy as np
from flows import OneProcess

import liangyi as ti
from liangyi import distributed
from liangyi._base import programs

FIELDS = "abc"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.shape = self.pick([(29,), (13, 12), (12, 14), (9, 8, 10)])
        self.periodic = [self.chance(0.3) for _ in self.shape]
        self.reach = self.pick([1, 1, 2])
        self.index = "ijk"[: len(self.shape)]
        self.lines = ["import liangyi as ti", "F = ti.template()", "A = ti.types.ndarray()"]
        self.known = ["0.25"]  # Numbers that every rank has at this point of a kernel.

    def chance(self, probability):
        return self.random.random() < probability

    def add(self, depth, line):
        self.lines.append("    " * depth + line)

    def neighbour(self, is_inside):
        """`is_inside` says that the loop keeps away from the ends."""
        indices = []
        for index, n, wraps in zip(self.index, self.shape, self.periodic, strict=True):
            step = self.pick([0, self.random.randint(-self.reach, self.reach)])
            near = f"{index} + {step}"
            if step and not is_inside:
                near = f"({near}) % {n}" if wraps else f"max(min({near}, {n - 1}), 0)"
            indices.append(near)
        return ", ".join(indices)

    def value(self, sources, is_inside):
        terms = [
            f"{self.random.uniform(-0.4, 0.4):.3f} * "
            f"{self.pick(sources)}[{self.neighbour(is_inside)}]"
            for _ in range(self.pick([1, 2, 3]))
        ]
        return " + ".join([*terms, f"0.1 * {self.pick(self.known)}"])

    def header(self, field):
        """Begins a loop, and gives the depth of its body and whether it keeps inside."""
        names, r = ", ".join(self.index), self.reach
        kind = self.pick(["field", "field", "box", "inside", "inside", "nest"])
        if kind == "nest":
            for depth, (index, n) in enumerate(zip(self.index, self.shape, strict=True), 1):
                self.add(depth, f"for {index} in range({r}, {n - r}):")
            return len(self.shape) + 1, True
        spans = ", ".join(f"({r}, {n - r} - t % 2)" for n in self.shape)
        over = {"field": field, "box": f"ti.ndrange(*{self.shape})"}.get(
            kind, f"ti.ndrange({spans})"
        )
        self.add(1, f"for {names} in {over}:")
        return 2, kind == "inside"

    def stencil(self):
        target, *sources = self.random.sample(FIELDS, 3)
        depth, is_inside = self.header(target)
        cell = ", ".join(self.index)
        if self.chance(0.2):
            self.add(depth, f"if {self.value(sources, is_inside)} > 0.2:")
            self.add(depth + 1, "continue")
        if is_inside and self.chance(0.25):
            cell = self.neighbour(True)
        noise = " + 0.01 * ti.random()" if depth == 2 and self.chance(0.1) else ""
        operator = self.pick(["=", "=", "+=", "*="])
        self.add(depth, f"{target}[{cell}] {operator} {self.value(sources, is_inside)}{noise}")

    def boundary(self):
        target, axis = self.pick(FIELDS), self.random.randrange(len(self.shape))
        others = [k for k in range(len(self.shape)) if k != axis]
        if others:
            names = ", ".join(self.index[k] for k in others)
            self.add(1, f"for {names} in ti.ndrange(*{[self.shape[k] for k in others]}):")
        n = self.shape[axis]
        for outer, inner in self.random.sample([(0, 1), (n - 1, n - 2), (n // 2, n // 2 - 1)], 2):
            to, source = (
                ", ".join(str(at) if k == axis else index for k, index in enumerate(self.index))
                for at in (outer, inner)
            )
            value = f"{self.pick(['', '-'])}{self.pick(FIELDS)}[{source}]"
            self.add(1 + bool(others), f"{target}[{to}] = {value} + {self.pick(self.known)}")

    def reduction(self):
        name = f"x{len(self.lines)}"
        kind = self.pick(["sum", "most", "count", "cell", "histogram"])
        if kind in ("most", "count"):
            self.add(1, f"{name} = {'-1.0' if kind == 'most' else self.pick(['0', 't'])}")
        depth, is_inside = self.header(self.pick(FIELDS))
        value = self.value(FIELDS, is_inside)
        if kind == "sum":
            self.add(depth, self.pick(["total += {}", "total -= {}"]).format(value))
        elif kind == "most":
            self.add(depth, f"ti.atomic_max({name}, {value})")
            self.known.append(f"ti.tanh({name})")
        elif kind == "count":
            self.add(depth, f"if {value} > 0:")
            self.add(depth + 1, f"{name} += 1")
            self.known.append(f"({name} % 5)")
        elif kind == "cell":
            self.add(depth, f"ti.atomic_min(plain[t % 3], {value})")
            self.known.append("ti.tanh(plain[t % 3])")
        else:
            self.add(depth, f"bins[int(abs({value}) * 10) % 6] += 1")
            self.known.append("(bins[1] % 3)")

    def kernel(self, number):
        self.known = ["0.25", "0.01 * t"]
        self.add(0, "@ti.kernel")
        self.add(0, f"def k{number}(a: F, b: F, c: F, plain: F, bins: A, t: int) -> float:")
        self.add(1, "total = 1.5")
        for _ in range(self.pick([1, 2, 3, 4])):
            self.pick([self.stencil, self.stencil, self.boundary, self.reduction])()
            if self.chance(0.1):
                self.add(1, f"if {self.pick(self.known)} > 0.5:")
                self.add(2, "return total")
        self.add(1, "return total")

    def source(self):
        count = self.pick([2, 3])
        for number in range(count):
            self.kernel(number)
        self.add(0, "def run(a, b, c, plain, bins):")
        self.add(1, "totals = []")
        self.add(1, "for t in range(3):")
        for number in self.random.sample(range(count), count):
            fields = ", ".join(self.random.sample(FIELDS, 3))
            self.add(2, f"totals.append(k{number}({fields}, plain, bins, t))")
            cell = tuple(n // 2 - self.pick([0, 1]) for n in self.shape)
            x, y = self.random.sample(FIELDS, 2)
            edits = [f"{x}[{cell}] = t", f"{x}.fill(0.5)", f"{x}.copy_from({y})"]
            self.add(2, self.pick(edits + ["pass"] * 6))
        self.add(1, "return totals")
        return "\n".join(self.lines) + "\n"


def load(seed, path):
    """The program, as a function of a grid's class and the number of ranks, and its text."""
    writer = Writer(seed)
    path.write_text(source := writer.source())
    run = runpy.run_path(path)["run"]

    def program(Grid, size=1):
        ranks = [1] * len(writer.shape)
        for k, factor in enumerate([2, 2] if size == 4 else [size]):
            ranks[(seed + k) % len(ranks)] *= factor
        grid = Grid(writer.shape, periodic=writer.periodic, ranks=ranks)
        fields = [grid.field(float) for _ in FIELDS]
        for number, field in enumerate(fields):
            field.from_numpy(np.random.default_rng(number).uniform(-1, 1, writer.shape))
        plain, bins = ti.field(float, 3), np.zeros(6, np.int32)
        totals = run(*fields, plain, bins)
        return [each.to_numpy() for each in (*fields, plain)] + [bins], totals

    return program, source


def assert_same(found, expected, source):
    for ours, theirs in zip(found[0], expected[0], strict=True):
        assert ours.tobytes() == theirs.tobytes(), source
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-10, atol=1e-10, err_msg=source)


def start(seed, folder, rank=0):
    """The program and its text, and what one process makes of it with the next random numbers."""
    program, source = load(seed, folder / f"program_{seed}_{rank}.py")
    ti.init(fast_math=False, default_fp=ti.f64, debug=seed % 7 == 6)
    state = programs.current().random_state
    expected = program(OneProcess)
    programs.current().random_state = state
    return program, source, expected


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        program, source, expected = start(seed, Path(sys.argv[3]), distributed.rank)
        assert_same(program(distributed.Grid, distributed.size), expected, source)
