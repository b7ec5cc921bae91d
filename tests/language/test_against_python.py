"""Random serial programs mean in a kernel what they mean in CPython.

They mix what the front end reasons about: variables changed through references, operands that are
skipped, constant conditions, and exits from loops and inlined functions.
"""

import linecache
import random
from types import SimpleNamespace

import pytest

import liangyi as ti

# In CPython, a vector is a list and everything else is as it is written.
PLAIN = SimpleNamespace(
    Vector=list, func=lambda f: f, kernel=lambda f: f, template=lambda: None, static=lambda x: x
)


class Writer:
    """Each function has the scalars a and b, and the vector v, which it receives by reference."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = 0
        self.names = 0

    def pick(self, *makers):
        return self.random.choice(makers)()

    def number(self):
        return str(self.random.randrange(4))

    def place(self):
        return self.random.choice(["a", "b", f"v[{self.random.randrange(3)}]", "v[a % 3]"])

    def pure(self, depth=2):
        if depth == 0:
            return self.pick(self.number, self.place, self.place)
        x, y = self.pure(depth - 1), self.pure(self.random.randrange(depth))
        return f"({x} {self.random.choice('+-*')} {y}) % 7"

    def effectful(self, depth=2):
        """Calls change v, so they stand only where the order of evaluation is beyond doubt."""
        if depth == 0 or not self.functions:
            return f"({self.pure(self.random.randrange(2))} + 0)"
        x, y, z = (self.effectful(depth - 1) for _ in range(3))
        return self.pick(
            lambda: f"f{self.random.randrange(self.functions)}({self.pure(1)}, v)",
            lambda: f"({x} and {y})",
            lambda: f"({x} or {y})",
            lambda: f"({x} if {y} else {z})",
        )

    def condition(self):
        return self.pick(
            lambda: f"{self.pure(1)} < {self.pure(0)}",
            lambda: f"0 < {self.pure(1)} <= {self.pure(1)}",
            lambda: self.effectful(1),
            self.place,
        )

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, in_loop)
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        self.names += 1
        k = f"k{self.names}"
        exits = [f"return {self.pure(1)}"] + ["break", "continue"] * in_loop
        simple = [
            lambda: [f"{self.place()} = {self.pure()}"],
            lambda: [f"{self.place()} = {self.number()}"],
            lambda: [f"{self.place()} += {self.pure(1)}"],
            lambda: [f"b = {self.effectful()}"],
            lambda: [f"b, v[1] = {self.pure(0)}, {self.pure(0)}"],
            lambda: [f"if {self.condition()}:", f"    {self.random.choice(exits)}"],
        ]

        def body(in_loop):
            return self.block(depth - 1, in_loop)

        compound = [
            lambda: [f"if {self.condition()}:", *body(in_loop), "else:", *body(in_loop)],
            lambda: [f"for {k} in range({self.pure(1)}, -1, -2):", f"    a += {k}", *body(True)],
            lambda: [f"for {k} in ti.static(range(2)):", f"    v[{k}] += 1", *body(False)],
            lambda: [
                f"{k} = 0",
                f"while {k} < 3 and {self.condition()}:",
                f"    {k} += 1",
                *body(True),
            ],
        ]
        return self.pick(*simple, *(compound if depth else []))

    def program(self):
        lines = []
        for number in range(3):
            lines += ["@ti.func", f"def f{number}(a, v: ti.template()):", "    b = 1"]
            lines += [*self.block(2, False), f"    return {self.pure()}"]
            self.functions += 1
        lines += ["@ti.kernel", "def run(x: int) -> int:", "    v = ti.Vector([x, 1, 2])"]
        lines += ["    r = 0", "    while r < 100:", "        r += 50 + f2(x, v)"]
        lines += ["    return ((r * 37 + v[0]) * 37 + v[1]) * 37 + v[2]"]
        return [line + "\n" for line in lines]


def check(seed, monkeypatch):
    lines = Writer(seed).program()
    monkeypatch.setitem(linecache.cache, "random.py", (0, None, lines, "random.py"))
    code = compile("".join(lines), "random.py", "exec")
    plain, compiled = {"ti": PLAIN}, {"ti": ti}
    exec(code, plain)
    exec(code, compiled)
    for x in range(5):
        assert compiled["run"](x) == plain["run"](x), f"seed {seed}, x = {x}\n{''.join(lines)}"


def test_random_programs(monkeypatch):
    for seed in range(60):
        check(seed, monkeypatch)


@pytest.mark.long
def test_many_random_programs(monkeypatch):
    for seed in range(60, 1500):
        check(seed, monkeypatch)
