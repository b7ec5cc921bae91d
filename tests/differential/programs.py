"""Random programs of several kernels over shared buffers, for a tape against finite differences.

A library of kernels is compiled once, and serves many programs. Its loops are short enough to run
in order, so even those whose iterations meet have one result.
"""

import linecache
import random
from dataclasses import dataclass

import numpy as np

import liangyi as ti

SIZE = 19
PRELUDE = """
@ti.kernel
def weigh(a: ti.template(), gain: float):
    for i in a:
        loss[None] += gain * ti.sin(a[i] + i)

@ti.kernel
def weigh_array(a: ti.types.ndarray(), gain: float):
    for i in a:
        loss[None] += gain * ti.sin(a[i] + i)

@ti.kernel
def deposit(a: ti.template(), shift: int):
    for i in range(8):
        grid[3 * order[i] + shift] += ti.sin(a[i])

@ti.kernel
def spread():
    for i in grid:
        grid[i] = ti.tanh(grid[i] + 0.1 * (i % 3))
    for i in range(2):
        grid[61 + i] += grid[3 * order[i]]

@ti.kernel
def collect(a: ti.template()):
    for i in grid:
        a[i % 19] += 0.3 * ti.sin(grid[i]) * grid[i]

@ti.kernel
def shuffle():
    for i in order:
        order[i] = (order[i] * 3 + 1) % 19
"""


class _Writer:
    """Writes a kernel of three buffers, an int `k` and a float `s`."""

    def __init__(self, rng):
        self.rng = rng

    def index(self, i="i"):
        forms = [f"({i} + 1) % {SIZE}", f"{SIZE - 1} - {i}", f"order[{i}]", "k", f"{i} // 2"]
        return self.rng.choice([i] * 6 + forms + [f"ti.max({i} - 1, 0)"])

    def element(self, i="i"):
        return f"{self.rng.choice('abc')}[{self.index(i)}]"

    def value(self, i="i", names=(), depth=2):
        if depth == 0 or self.rng.random() < 0.15:
            return self.rng.choice([self.element(i), self.element(i), "s", *names, *names])
        x, y = (self.value(i, names, depth - 1) for _ in range(2))
        return self.rng.choice(
            [
                f"ti.sin({x} + {y})",
                f"ti.tanh({x} * {y})",
                f"(0.6 * {x} - 0.3 * {y})",
                f"({x} / (2 + {y} ** 2))",
                f"(ti.cos({x}) if {y} > 0.123 else 0.5 * {y})",
            ]
        )

    def write(self, i="i", names=()):
        target, value = self.element(i), self.value(i, names)
        return self.rng.choice(
            [
                *[f"{target} = {value}"] * 4,
                *[f"{target} += 0.3 * {value}"] * 2,
                f"{target} *= 0.7 + 0.2 * ti.sin({value})",
                f"{target} /= 1.5 + 0.3 * ti.sin({value})",
                f"ti.atomic_max({target}, {value} + 0.001 * {i})",
                f"ti.atomic_min({target}, {value} - 0.001 * {i})",
                f"{self.element(i)} = ti.sin(ti.atomic_add({target}, 0.2 * {value}))",
            ]
        )

    def part(self):
        write, value, each = self.write, self.value, f"for i in range({SIZE}):"
        name = f"v{self.rng.randrange(10**6)}"
        return self.rng.choice(
            [
                lambda: [each, f"  {write()}"],
                lambda: [each, f"  {write()}", f"  {write()}"],
                lambda: [each, f"  u = {value()}", f"  {write()}", f"  {write(names=['u'])}"],
                lambda: [each, f"  if {self.element()} > 0.0123:", f"    {write()}"],
                lambda: ["ti.loop_config(serialize=True)", each, f"  {write()}"],
                lambda: [write("3"), write("k")],
                lambda: [
                    f"for i in range(1, {SIZE - 1}):",
                    "  a[i] = 0.3 * (b[i - 1] + b[i + 1]) + ti.sin(b[i]) * c[i - 1] * 0.2",
                ],
                lambda: [each, "  for j in range(k % 4):", f"    {write(self.rng.choice('ij'))}"],
                lambda: [
                    each,
                    f"  u, j = {value()}, 0",
                    "  while j < order[i] % 3:",
                    f"    {write(self.rng.choice('ij'), ['u'])}",
                    f"    u, j = {value(names=['u'])}, j + 1",
                ],
                lambda: [
                    f"{name} = 0.0",
                    each,
                    f"  {name} += 0.1 * {value()}",
                    each,
                    f"  {write(names=[name])}",
                ],
                lambda: [
                    "count[None] = 0",
                    each,
                    "  if order[i] % 3 != 0:",
                    f"    a[ti.atomic_add(count[None], 1)] = {value()}",
                ],
                lambda: [
                    each,
                    f"  u = ti.Vector([{value(depth=0)} * (0.05 * q) for q in range(20)])",
                    "  for j in range(k % 5):",
                    "    u[order[j]] = ti.sin(u[(j + i) % 20] + u[order[j]])",
                    "  if i % 2 == 0:",
                    f"    u[k] *= {value()}",
                    f"  {write(names=['u[i]', 'u[k]'])}",
                ],
            ]
        )()

    def kernel(self, name, kinds):
        annotations = {"field": "ti.template()", "array": "ti.types.ndarray()"}
        buffers = ", ".join(
            f"{x}: {annotations[kind]}" for x, kind in zip("abc", kinds, strict=True)
        )
        lines = [line for _ in range(self.rng.randint(1, 3)) for line in self.part()]
        returns = self.rng.random() < 0.25
        lines += [f"return {self.value('2')}"] if returns else []
        header = f"def {name}({buffers}, k: int, s: float){' -> float' if returns else ''}:"
        return "\n".join(["@ti.kernel", header, *(f"  {line}" for line in lines), ""])


@dataclass(frozen=True)
class Outcome:
    claimed: float
    differences: tuple[float, float]  # With two steps. They disagree near a kink.
    change: float  # The most that the tape leaves any element from where a plain run does.
    calls_run_again: int


class Library:
    def __init__(self, seed, kernels=4):
        rng = random.Random(seed)
        ti.init(arch=ti.cpu, default_fp=ti.f64, offline_cache=False)
        self.loss = ti.field(float, (), needs_grad=True)
        self.order = ti.field(int, SIZE)
        self.grid = ti.field(float)
        self.blocks = ti.root.pointer(ti.i, 8)
        self.blocks.dense(ti.i, 8).place(self.grid, *[self.grid.grad] * (seed % 3 == 0))
        if seed % 3 == 1:
            ti.root.dense(ti.i, 64).place(self.grid.grad)
        self.buffers = {
            "field": [ti.field(float, SIZE, needs_grad=k < 2) for k in range(3)],
            "array": [ti.ndarray(float, SIZE, needs_grad=k < 1) for k in range(2)]
            + [np.zeros(SIZE)],
        }
        self.kinds = [rng.choices(("field", "array"), (3, 1), k=3) for _ in range(kernels)]
        writer = _Writer(rng)
        sources = (writer.kernel(f"kernel{k}", kinds) for k, kinds in enumerate(self.kinds))
        self.source = "\n".join([PRELUDE, *sources])
        self.names = {"ti": ti, "loss": self.loss, "order": self.order, "grid": self.grid}
        self.names["count"] = ti.field(int, ())
        self.is_sparse = seed % 2 == 0
        # A kernel is compiled for each way in which its buffers are one, so programs share a few.
        self.picks = [[rng.choices(range(3), k=3) for _ in range(2)] for _ in range(kernels)]
        file = f"<programs {seed}>"
        linecache.cache[file] = len(self.source), None, self.source.splitlines(keepends=True), file
        exec(compile(self.source, file, "exec"), self.names)

    def program(self, seed):
        """Its lines, in which `f` are the fields, `a` the arrays, and `s` a float."""
        rng = random.Random(seed)

        def call():
            k = rng.randrange(len(self.kinds))
            picked = zip(self.kinds[k], rng.choice(self.picks[k]), strict=True)
            buffers = ", ".join(f"{kind[0]}[{n}]" for kind, n in picked)
            return f"s = kernel{k}({buffers}, {rng.randrange(SIZE)}, s) or s"

        def other():
            x, y = (f"f[{n}]" for n in rng.sample(range(3), 2))
            i, j, own = rng.randrange(SIZE), rng.randrange(SIZE), f"a[{rng.randrange(2)}]"
            sparse = [
                f"deposit({x}, {i % 3})",
                "spread()",
                f"collect({x})",
                "blocks.deactivate_all()",
            ]
            return rng.choice(
                [
                    *["f[0], f[1] = f[1], f[0]", f"{x}.copy_from({y})"] * 2,
                    f"{x}, {y} = {y}, {x}" if rng.random() < 0.2 else "shuffle()",
                    rng.choice(["a[0].copy_from(a[1])", "a[1].copy_from(a[0])"]),
                    f"{rng.choice([x, own])}.fill({rng.choice(['0.25', 's'])})",
                    f"{rng.choice([x, own])}.from_numpy(np.linspace(-1, 0.9, {SIZE}))",
                    f"{x}.from_numpy(np.sin({rng.choice([y, own])}.to_numpy()[::-1]) * s)",
                    f"{x}.from_numpy(a[2])",
                    "a[2][:] = 0",
                    f"{rng.choice([x, own])}[{i}] = {rng.choice(['0.4', f'{y}[{j}] * s'])}",
                    f"s = ti.cos({rng.choice([x, own])}[{i}] + s)",
                    f"ti.algorithms.PrefixSumExecutor({i % 4 + 2}).run({rng.choice([x, own])})",
                    f"ti.algorithms.parallel_sort({x}{rng.choice(['', f', {y}'])})",
                    f"weigh({x}, 0.5)",
                    "loss[None] *= 0.75",
                    *sparse * (2 * self.is_sparse),
                ]
            )

        def weigh_all(gain):
            return [
                f"{call}[{n}], {gain})" for call in ("weigh(f", "weigh_array(a") for n in range(3)
            ]

        body = [call() if rng.random() < 0.5 else other() for _ in range(rng.randint(2, 9))]
        # An element that is set before its buffer is first used counts as an input.
        return weigh_all(0.1) + body * rng.choice([1, 1, 2, 4]) + weigh_all(1)

    def outcome(self, lines, seed):
        rng = np.random.default_rng(seed)
        code = compile("\n".join(lines), "<program>", "exec")
        fields, arrays = self.buffers["field"], self.buffers["array"]
        everything = [*fields, *arrays]
        starts, directions = rng.uniform(-1, 1, (2, len(everything), SIZE))
        directions[[2, 4, 5]] = 0  # These have no gradient.
        order = rng.permutation(SIZE).astype(np.int32)

        def start(distance):
            for buffer, values in zip(everything, starts + distance * directions, strict=True):
                if isinstance(buffer, np.ndarray):
                    buffer[:] = values
                else:
                    buffer.from_numpy(values)
            self.order.from_numpy(order)
            self.blocks.deactivate_all()
            self.loss[None] = 0
            return self.names | {
                "f": fields[:],
                "a": arrays,
                "s": 0.3,
                "np": np,
                "blocks": self.blocks,
            }

        def value_at(distance):
            exec(code, start(distance))
            return self.loss[None]

        def state():
            own = (*everything[:-1], self.grid, self.order)
            return np.concatenate([arrays[-1], *(each.to_numpy() for each in own)])

        differences = tuple((value_at(h) - value_at(-h)) / (2 * h) for h in (1e-6, 1e-7))
        value_at(0)
        plain = state()
        names = start(0)
        with ti.ad.Tape(self.loss, memory_budget=[None, None, 1, 3000][seed % 4]) as tape:
            exec(code, names)
        pairs = zip(everything, directions, strict=True)
        claimed = sum(float(x.grad.to_numpy() @ along) for x, along in pairs if along.any())
        change = float(np.abs(state() - plain).max())
        return Outcome(claimed, differences, change, tape.usage.calls_run_again)
