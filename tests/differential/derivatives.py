"""Random differentiable kernels, and three ways to find the slope of one along a direction."""

import linecache
import random
from dataclasses import dataclass, replace

import numpy as np

import liangyi as ti

from .statements import indented

SIZE = 19  # Two whole vectors and a part of one.
# `{0}` and `{1}` are operands. Each is smooth near almost every point, and grows slowly.
UNARY = (
    "ti.sin({0})", "ti.cos({0})", "ti.tanh({0})", "-{0}", "ti.abs({0})", "ti.exp(-({0}) ** 2)",
    "ti.sqrt(1 + ({0}) ** 2)", "ti.log(2 + ti.sin({0}))", "ti.rsqrt(2 + ti.cos({0}))",
    "ti.asin(0.5 * ti.sin({0}))", "ti.acos(0.5 * ti.cos({0}))", "ti.tan(0.5 * ti.sin({0}))",
    "({0} + 0.37) % 1.7", "fold({0})", "(ti.sqrt({0}) if {0} > 0.2 else 0.1)",
)  # fmt: skip
BINARY = (
    "({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} * {1})", "({0} / (2 + ti.sin({1})))",
    "ti.min({0}, {1} + 0.013)", "ti.max({0}, {1} - 0.013)", "ti.atan2({0}, 2 + ti.cos({1}))",
    "(1.5 + ti.sin({0})) ** ti.cos({1})",
)  # fmt: skip
PRELUDE = """
@ti.func
def fold(z):
    ti.loop_config(serialize=True)
    for _ in range(3):
        if ti.abs(z) < 0.41:
            return z * z
        z *= 0.6
    return z
"""


@dataclass(frozen=True)
class Scope:
    variables: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()  # Variables that a parallel loop may only read.
    counters: tuple[str, ...] = ("given",)
    readable: tuple[str, ...] = ("x",)
    totals: tuple[str, ...] = ()  # What may only be added to; `{}` stands for an index.
    has_vector: bool = False
    exits: tuple[str, ...] = ()
    passes: int = 1
    depth: int = 0


class _Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def integer(self, scope, limit):
        a, b = self.rng.choices(scope.counters, k=2)
        return f"({a} * {self.rng.randint(1, 3)} + {b}) % {limit}"

    def index(self, scope):
        return (
            "i" if "i" in scope.counters and self.rng.random() < 0.5 else self.integer(scope, SIZE)
        )

    def value(self, scope, depth=2):
        rng = self.rng
        if depth and rng.random() < 0.8:
            pattern = rng.choice(rng.choice((UNARY, BINARY, BINARY)))
            return pattern.format(self.value(scope, depth - 1), self.value(scope, depth - 1))
        leaves = [f"{rng.choice(scope.readable)}[{self.index(scope)}]"] * 2
        leaves += [*scope.variables[-3:], *scope.constants]
        leaves += [f"v[{self.integer(scope, 3)}]"] * scope.has_vector
        return "ti.random()" if rng.random() < 0.03 else rng.choice(leaves)

    def condition(self, scope):
        if self.rng.random() < 0.5:
            return f"{self.integer(scope, self.rng.randint(2, 5))} == 0"
        return f"{self.value(scope, 1)} > {self.rng.uniform(-0.3, 0.8):.4f}"

    def loop(self, scope):
        rng, counter = self.rng, self.name("k")
        # The longest need more checkpoints than there are.
        most = rng.choice([n for n in (2, 3, 6, 6, 11, 90) if n * scope.passes < 1100] or [1])
        end = rng.choice((most, f"{self.integer(scope, most + 1)}", f"{most} + given - 3"))
        inner = replace(
            scope,
            counters=(*scope.counters, counter),
            exits=("break", "continue"),
            passes=scope.passes * most,
        )
        body = self.block(inner)
        serial = [] if "i" in scope.counters or scope.exits else ["ti.loop_config(serialize=True)"]
        if rng.random() < 0.3:
            head = [f"{counter} = 0", f"while {counter} < {end}:"]
            return [*head, *indented([f"{counter} += 1", *body])]
        bounds = rng.choice((f"{end}", f"{end}", f"1, {end}", f"{end}, 0, -2"))
        return [*serial, f"for {counter} in range({bounds}):", *indented(body)]

    def statement(self, scope):
        rng = self.rng
        kinds = ["assign"] * 4 + ["sum", "add"] + ["vector"] * scope.has_vector
        kinds += ["if", "if", "loop", "loop", "loop"] * (scope.depth < 3)
        kinds += ["exit"] * any(scope.exits)
        variable, value = rng.choice(scope.variables), self.value(scope)
        match rng.choice(kinds):
            case "assign":
                return [f"{variable} = 0.6 * {variable} + 0.3 * ti.sin({value})"]
            case "sum":
                return [f"{variable} += {0.3 / scope.passes:.5f} * ti.cos({value})"]
            case "add":
                target = rng.choice(scope.totals).format(self.index(scope))
                return [f"{target} += {0.3 / scope.passes:.5f} * ti.sin({value})"]
            case "vector":
                return [f"v[{self.integer(scope, 3)}] = 0.5 * ti.sin({value})"]
            case "exit":
                return [f"if {self.condition(scope)}:", f"    {rng.choice(scope.exits)}"]
            case "if":
                lines = [f"if {self.condition(scope)}:", *indented(self.block(scope))]
                return lines + (["else:", *indented(self.block(scope))] * rng.randint(0, 1))
        return self.loop(scope)

    def block(self, scope):
        inner = replace(scope, depth=scope.depth + 1)
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(inner)]

    def declare(self, scope):
        name = self.name("a")
        return [f"{name} = {self.value(scope, 1)}"], replace(
            scope, variables=(*scope.variables, name)
        )

    def parallel_loop(self, outer, target):
        rng = self.rng
        shared = outer.variables[-1]
        scope = Scope(
            constants=outer.variables[:-1],
            counters=("given", "i"),
            readable=outer.readable,
            totals=("sums[{}]", shared),
        )
        lines = []
        for _ in range(rng.randint(1, 2)):
            more, scope = self.declare(scope)
            lines += more
        if rng.random() < 0.3:
            lines.append(f"v = ti.Vector([{self.value(scope, 0)}, 0.5, {self.value(scope, 0)}])")
            scope = replace(scope, has_vector=True)
        lines += self.block(scope)
        result = " + ".join([*scope.variables, *["v.norm_sqr()"] * scope.has_vector])
        loop = [f"for i in {rng.choice((target, f'range({SIZE})'))}:"]
        loop += indented([*lines, f"{target}[i] = {result}"])
        return ["if given > 0:", *indented(loop)] if rng.random() < 0.15 else loop

    def kernel(self):
        scope, lines = Scope(totals=("sums[{}]",), depth=1), []
        for target in ("middle", "y")[self.rng.random() < 0.6 :]:
            more, scope = self.declare(scope)
            lines += more + (self.statement(scope) if self.rng.random() < 0.4 else [])
            lines += self.parallel_loop(scope, target)
            scope = replace(scope, readable=(*scope.readable, target))
        lines.append(f"sums[0] += {self.value(scope)} * {scope.variables[-1]}")
        return "\n".join([PRELUDE, "@ti.kernel", "def main(given: int):", *indented(lines), ""])


def generate(seed):
    return _Writer(seed).kernel()


@dataclass(frozen=True)
class Slopes:
    reverse: float
    forward: float
    differences: tuple[float, ...]  # With two steps. They disagree near a kink.


def slopes(source, seed, lanes=0):
    """Of a random sum of the outputs, along a random direction in `x`."""
    rng = np.random.default_rng(seed)
    start, direction, *weights = rng.uniform(-1, 1, (4, SIZE))
    ti.init(arch=ti.cpu, default_fp=ti.f64, offline_cache=False, lanes=lanes)
    fields = {
        name: ti.field(float, SIZE, needs_grad=True, needs_dual=True)
        for name in ("x", "middle", "y", "sums")
    }
    x, outputs = fields["x"], (fields["y"], fields["sums"])
    names = {"ti": ti, **fields}
    file = f"<derivatives {seed}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)

    def weighed(arrays):
        return sum(float(w @ a.to_numpy()) for w, a in zip(weights, arrays, strict=True))

    x.from_numpy(start)
    with ti.ad.FwdMode(list(outputs), x, seed=direction):
        names["main"](3)
    forward = weighed([each.dual for each in outputs])
    for each, weight in zip(outputs, weights, strict=True):
        each.grad.from_numpy(weight)
    names["main"].grad(3)
    reverse = float(x.grad.to_numpy() @ direction)

    def value_at(distance):
        x.from_numpy(start + distance * direction)
        fields["sums"].fill(0)
        names["main"](3)
        return weighed(outputs)

    # Each call draws other random numbers.
    steps = () if "ti.random" in source else (1e-6, 1e-5)
    return Slopes(reverse, forward, tuple((value_at(h) - value_at(-h)) / (2 * h) for h in steps))
