"""Small loops with wild indices: just past an edge, far outside, or wrapped round an i32.

Guards and clamps are often wrong by one, so that a proof of bounds that is too bold shows.
"""

import random

from .case import ARGUMENT_KINDS, FIELD_KINDS, Array, Case
from .statements import indented

KINDS = ("numpy",) * 8 + ("field",) * 3 + ARGUMENT_KINDS + FIELD_KINDS + ("sparse", "quantised")
HEADERS = (
    ["for i in range({low}, {n}):"],
    ["for i in range({low}, {n}):"],
    ["ti.loop_config(serialize=True)\nfor i in range({low}, {n}):"],
    ["for i, j in ti.ndrange(({low}, {n}), {m}):"],
    ["for i in range({low}, {n}):", "for j in range({m}):"],
    ["for i in range({low}, {n}):", "for j in range(wild[i] % 3, wild[i] % 19):"],
)


def generate(seed):
    return _Generator(random.Random(seed)).case()


class _Generator:
    def __init__(self, rng):
        self.rng = rng
        self.header = rng.choice(HEADERS)
        self.counters = ["i", "j"] if " j " in " ".join(self.header) else ["i"]
        n = rng.choice((3, 8, 9, 17, 33, 70) if self.counters == ["i"] else (2, 5, 9, 17))
        self.sizes = {"n": n, "m": rng.choice((2, 5, 8, 17)), "k": rng.randint(-1, 2)}
        self.source, self.target = self.array("source", "any"), self.array("target", "small")
        self.is_tame = rng.random() < 0.4  # Then the proofs decide, and seldom the tests.

    def array(self, name, values):
        rng, (n, m, _) = self.rng, self.sizes.values()
        shape = rng.choice(((n,), (n,), (n, m), (n, m), (n * m,), (m,)))
        shape = tuple(max(extent + rng.choice((0, 0, 0, 1, 2, -1)), 1) for extent in shape)
        kind = rng.choice(KINDS)
        element = () if kind == "quantised" else rng.choice(((), (), (), (2,), (3,), (4,)))
        return Array(name, "i32", shape, kind, element, values)

    def size(self, name):
        """Constants make for proofs, and parameters for tests at launch."""
        return self.rng.choice((name, str(self.sizes[name])))

    def extent(self, array, axis):
        rng = self.rng
        exact = rng.choice((str(array.shape[axis]), f"{array.name}.shape[{axis}]"))
        return exact if rng.random() < 0.8 else f"({exact} + {rng.choice((1, -1, 1))})"

    def term(self, axis):
        rng = self.rng
        x = self.counters[min(axis, len(self.counters) - 1)]
        y = rng.choice(self.counters)
        tame = [x] * 6 + [f"({self.size('n')} - 1 - i)", f"({x} // 2)", f"({x} >> 1)"]
        tame += [f"(i * {self.size('m')} + {y})", f"({x} + {self.size('k')})"]
        wild = ["wild[i]"] * 5 + [f"({x} * 2)", f"({x} - {y})", f"ti.abs(wild[i] - {x})"]
        wild += [f"({x} * 1073741824)", f"({x} + 2147483640)", f"({x} * 65536 * 65536 + {y})"]
        wild += [
            "(wild[i] + 2147483647)",
            "ti.cast(ti.cast(wild[i], ti.u8), ti.i32)",
            "(wild[i] // 4)",
        ]
        return rng.choice(tame if self.is_tame else tame + wild + wild)

    def index(self, array, axis):
        rng = self.rng
        x = self.term(axis)
        if shift := rng.choice((0, 0, 0, 1, -1, 2)):
            x = f"({x} + {shift})"
        extent, low = self.extent(array, axis), rng.choice((0, 0, 0, -1))
        return rng.choice(
            (
                *[x] * 8,
                f"({x} % ti.max({extent}, 1))",
                f"ti.min({x}, {extent} - 1)",
                f"ti.max({x}, {low})",
                f"ti.max(ti.min({x}, {extent} - 1), {low})",
                f"({x} if {x} < {extent} else 0)",
                f"({x} + {extent} if {x} < 0 else {x})",
                f"({x} & {rng.choice((3, 7, 15))})",
                f"ti.cast({x}, ti.i64)",
            )
        )

    def guards(self, array, indices):
        rng, tests = self.rng, []
        for axis, x in enumerate(indices):
            extent = self.extent(array, axis)
            lower = (f"{x} >= 0", f"{x} > -1", f"{x} >= -1", f"{x} != -1", f"{x} + 1 > 0")
            upper = (f"{x} < {extent}", f"{x} <= {extent}", f"{x} != {extent}")
            upper += (f"{x} + 1 <= {extent}", f"{x} + 2 < {extent} + 2")
            tests += [rng.choice(side) for side in (lower, upper) if rng.random() < 0.8]
        return tests if rng.random() < 0.4 else []

    def statement(self):
        rng = self.rng
        if rng.random() < 0.1:
            x = self.term(0)
            return [rng.choice((f"total += local[{x}]", f"local[{x}] = i", f"local[{x}] += 2"))]
        writes = rng.random() < 0.45
        array = self.target if writes or rng.random() < 0.15 else self.source
        indices = [self.index(array, axis) for axis in range(len(array.shape))]
        heads = [f"if {' and '.join(tests)}:" for tests in [self.guards(array, indices)] if tests]
        for axis in range(len(indices)):
            if rng.random() < 0.2:
                offsets = rng.choice(("ti.static(range(3))", "ti.static(range(-1, 1))", "range(5)"))
                heads.append(f"for d{axis} in {offsets}:")
                indices[axis] += f" + d{axis}"
        element = f"{array.name}[{', '.join(indices)}]"
        if array.element and (not writes or rng.random() < 0.3):
            element += f"[{self.term(1) if rng.random() < 0.2 else array.element[0] - 1}]"
        if writes:
            lines = [f"{element} {rng.choice(('=', '+=', '+=', '+=', '//='))} total % 5 + 1"]
        else:
            lines = [f"total = total * 3 + {element}"]
        for head in reversed(heads):
            lines = [head, *indented(lines)]
        return lines

    def case(self):
        rng = self.rng
        lines = ["total = i + 1", "local = ti.Vector([i, 5, 7])"]
        lines += [line for _ in range(rng.choice((1, 1, 2, 3))) for line in self.statement()]
        lines.append("out[i] += total + local[0] + local[1] * 3 + local[2] * 5")
        sizes = {"low": rng.choice((0, 0, 1)), "n": self.size("n"), "m": self.size("m")}
        for header in reversed(self.header):
            lines = [*header.format(**sizes).split("\n"), *indented(lines)]
        source = "\n".join(["@ti.kernel", "def main():", *indented(lines)]) + "\n"
        shape = (self.sizes["n"],)
        arrays = [
            Array(name, "i32", shape, rng.choice(("numpy", "field"))) for name in ("wild", "out")
        ]
        scalars = tuple((name, "i32", size) for name, size in self.sizes.items())
        return Case(source, (self.source, self.target, *arrays), scalars, may_stray=True)
