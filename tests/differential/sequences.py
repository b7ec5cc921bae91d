"""Random sequences of kernels, with swaps, views and accesses from Python between them.

Each runs with every loop in a kernel of its own, and again with loops joined and launches fused
in a tiny cache. The two must agree bit for bit.

cd tests && python -m differential.sequences FIRST END
"""

import random
import runpy
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import liangyi as ti
from liangyi._base import programs

NAMES = "abcd"
AXES = "ijk"
SHAPES = ((5003,), (4096,), (131, 37), (64, 64), (96, 50), (41, 9, 13), (32, 8, 16))
LAYOUTS = ("field", "field", "ndarray", "ndarray", "columns", "together", "vector", "planes")


@dataclass
class Sequence:
    shape: tuple
    layout: str
    kernels: list  # Each is a list of stretches of source, which could be kernels of their own.
    steps: list
    options: dict


class Writer:
    def __init__(self, rng, shape, layout):
        self.rng, self.shape, self.layout = rng, shape, layout
        self.axes = AXES[: len(shape)]

    def extent(self, axis):
        return f"a.shape[{axis}]"

    def index(self, axis):
        """Mostly near the loop's own, in one of the ways that programs keep it in range."""
        rng, i, n = self.rng, self.axes[axis], self.extent(axis)
        d = rng.choice((1, 1, 2, 3))
        near = [
            i,
            i,
            f"{i} + {d}",
            f"{i} - {d}",
            f"ti.min({i} + {d}, {n} - 1)",
            f"ti.max({i} - {d}, 0)",
            f"ti.max(0, ti.min({n} - 1, {i} + shift))",
            f"({i} + {d}) % {n}",
            f"({i} - {d} + {n}) % {n}",
            f"({i} + shift) % {n}",
            f"({n} - 1 if {i} == 0 else {i} - 1)",
            f"({i} + {d} if {i} + {d} < {n} else {i} + {d} - {n})",
            f"({i} - {d} if {i} >= {d} else {d} - {i})",
        ]
        far = [
            f"{n} - 1 - {i}",
            f"2 * {i}",
            f"{i} // 2",
            f"({i} * 3) % {n}",
            f"({i} + 2147483640) % {n}",
            f"({i} * 1103515245 + 12345) % {n}",
            f"({i} + 5) & 31",
            f"ti.min({i}, 7)",
            f"ti.max({i}, {n} - 7)",
            "3",
            self.axes[-1 - axis],
            f"({i} if {i} * 100000007 > 0 else 0)",
            f"{i} + int(ti.min(ti.max({self.element('a', self.axes)}, -1), 1) * 2)",
        ]
        return rng.choice(far if rng.random() < 0.04 else near)

    def element(self, name, indices):
        has_components = self.layout in ("vector", "planes")
        return f"{name}[{', '.join(indices)}]" + has_components * f"[{self.rng.randrange(2)}]"

    def value(self, target):
        """Reads the target only where the iteration writes it."""
        rng, terms = self.rng, []
        is_pointwise = rng.random() < 0.4
        for _ in range(rng.randint(1, 3)):
            name = rng.choice(NAMES)
            indices = self.axes
            if name != target and not is_pointwise:
                indices = [self.index(axis) for axis in range(len(self.axes))]
                if target == "a" and any("a[" in each for each in indices):
                    indices = self.axes
            terms.append(f"{rng.choice((0.25, 0.5, -0.375))} * {self.element(name, indices)}")
        return " + ".join([*terms, rng.choice(("0.125", "weight", "scale[None]"))])

    def header(self):
        rng = self.rng
        if rng.random() < 0.6:
            return f"for {', '.join(self.axes)} in a:"
        ranges = [
            f"({rng.randint(0, 2)}, {self.extent(axis)} - {rng.randint(0, 2)})"
            for axis in range(len(self.axes))
        ]
        return f"for {', '.join(self.axes)} in ti.ndrange({', '.join(ranges)}):"

    def sweep(self):
        rng, target = self.rng, self.rng.choice(NAMES)
        update = f"{self.element(target, self.axes)} {rng.choice(('=', '=', '+='))} "
        lines = [update + self.value(target)]
        if rng.random() < 0.25:
            test = rng.choice(("i == 0", "i > 4", "i < shift + 9", "i % 2 == 0", "shift > 0"))
            lines = [f"if {test}:", f"    {lines[0]}"]
            if rng.random() < 0.5:
                lines += ["else:", f"    {update}{self.value(target)}"]
        if rng.random() < 0.1:
            lines.append(f"ti.atomic_max(scale[None], 0.01 * {self.element(target, self.axes)})")
            lines = [line.replace("+ scale[None]", "") for line in lines]
        return [self.header(), *(f"    {line}" for line in lines)]

    def edges(self):
        """A boundary condition on both ends of one axis."""
        axis, name = self.rng.randrange(len(self.axes)), self.rng.choice(NAMES)
        others = [k for k in range(len(self.axes)) if k != axis]

        def at(index):
            return self.element(name, [*self.axes[:axis], index, *self.axes[axis + 1 :]])

        n = self.extent(axis)
        lines = [f"{at('0')} = {at('1')}", f"{at(f'{n} - 1')} = {at(f'{n} - 2')}"]
        if not others:
            return lines
        indices = ", ".join(self.axes[k] for k in others)
        ranges = ", ".join(self.extent(k) for k in others)
        return [f"for {indices} in ti.ndrange({ranges}):", *(f"    {line}" for line in lines)]

    def source(self):
        at = [str(self.rng.randrange(n)) for n in self.shape]
        return [f"{self.element(self.rng.choice(NAMES), at)} += weight"]

    def stretch(self):
        kinds = [self.sweep, self.edges, self.source, lambda: ["scale[None] = weight"]]
        return self.rng.choices(kinds, (12, 2, 1, 0.3))[0]()


def generate(seed):
    rng = random.Random(seed)
    shape, layout = rng.choice(SHAPES), rng.choice(LAYOUTS)
    writer = Writer(rng, shape, layout)
    kernels = [
        [writer.stretch() for _ in range(rng.choice((1, 1, 2, 3)))]
        for _ in range(rng.randint(1, 3))
    ]
    kinds = ("call", "swap", "read", "write", "view", "drop", "fill", "copy", "sum")
    steps = [
        (
            rng.choices(kinds, (50, 15, 1, 1, 0.3, 1, 2, 3, 0.5))[0],
            rng.randrange(len(kernels)),
            rng.sample(range(len(NAMES)), 2),
            tuple(rng.randrange(n) for n in shape),
            rng.choice((-2, -1, 1, 1, 3)),
        )
        for _ in range(rng.randint(30, 200))
    ]
    options = {
        "cpu_cache_bytes": rng.choice((8192, 16384, 32768)),
        "cpu_max_num_threads": rng.choice((1, 2, 3)),
        "always_share": True,
        "schedule_seed": rng.choice((0, 0, seed + 1)),
    }
    return Sequence(shape, layout, kernels, steps, options)


def module_source(sequence, is_joined):
    annotation = "ti.types.ndarray()" if sequence.layout == "ndarray" else "ti.template()"
    parameters = ", ".join(f"{name}: {annotation}" for name in NAMES)
    lines, calls = ["import liangyi as ti"], []
    for number, stretches in enumerate(sequence.kernels):
        bodies = [[line for each in stretches for line in each]] if is_joined else stretches
        names = [f"kernel{number}_{k}" for k in range(len(bodies))]
        for name, body in zip(names, bodies, strict=True):
            lines += ["@ti.kernel", f"def {name}({parameters}, shift: int, weight: float):"]
            lines += [f"    {line}" for line in body]
        calls.append(f"[{', '.join(names)}]")
    return "\n".join([*lines, f"kernels = [{', '.join(calls)}]", ""])


def make_arrays(shape, layout):
    axes = AXES[: len(shape)]
    if layout == "together":
        fields = [ti.field(float) for _ in NAMES]
        ti.root.dense(getattr(ti, axes), shape).place(*fields)
        return fields
    make = {
        "field": lambda: ti.field(float, shape),
        "ndarray": lambda: ti.ndarray(float, shape),
        "columns": lambda: ti.field(float, shape, order=axes[::-1]),
        "vector": lambda: ti.Vector.field(2, float, shape),
        "planes": lambda: ti.Vector.field(2, float, shape, layout=ti.Layout.SOA),
    }
    return [make[layout]() for _ in NAMES]


def run(sequence, path, is_fused):
    """All that the program sees, and how many tasks ran in bands."""
    options = sequence.options | {"fuse_launches": True} if is_fused else {"cpu_cache_bytes": 2**40}
    ti.init(fast_math=False, offline_cache=False, cpu_tier="compiled", **options)
    arrays, scale = make_arrays(sequence.shape, sequence.layout), ti.field(float, ())
    for number, array in enumerate(arrays):
        array.from_numpy(np.random.default_rng(number).random(array.to_numpy().shape, np.float32))
    path.write_text(module_source(sequence, is_fused))
    kernels = runpy.run_path(str(path), {"scale": scale})["kernels"]

    seen, views = [], []
    for kind, kernel, (x, y), index, shift in sequence.steps:
        if kind == "call":
            for part in kernels[kernel]:
                part(*arrays, shift, shift / 8)
        elif kind == "swap":
            arrays[x], arrays[y] = arrays[y], arrays[x]
        elif kind == "read":
            seen.append(np.array(arrays[x][index]))
        elif kind == "write":
            arrays[x][index] = arrays[y][index]
        elif kind == "view":
            views.append(arrays[x].to_numpy(copy=False))
        elif kind == "drop":
            views.clear()
        elif kind == "fill":
            arrays[x].fill(shift)
        elif kind == "copy":
            arrays[x].copy_from(arrays[y])
        else:
            seen.append(arrays[x].to_numpy())
        for view in views:
            seen.append(view[index].copy())
            view[index] += 1
        view = None
    seen += [array.to_numpy() for array in (*arrays, scale)]
    return seen, programs.current().fusion_counts[1]


def check(seed, folder):
    """Returns how many tasks ran in bands."""
    sequence = generate(seed)
    expected, _ = run(sequence, Path(folder, f"apart{seed}.py"), False)
    found, banded = run(sequence, Path(folder, f"fused{seed}.py"), True)
    for wanted, got in zip(expected, found, strict=True):
        assert np.array_equal(wanted, got, equal_nan=True), (
            f"seed {seed}, {sequence.layout} {sequence.shape}:\n{module_source(sequence, True)}"
        )
    return banded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        counts = [check(seed, folder) for seed in range(int(sys.argv[1]), int(sys.argv[2]))]
    print(
        f"{len(counts)} sequences agree; {np.count_nonzero(counts)} had {sum(counts)} banded tasks"
    )
