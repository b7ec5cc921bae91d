"""Small loops whose few accesses to one array only just meet, or only just miss.

Such near things decide the compiler's proofs and run-time tests, and larger random programs seldom
have them. Every value depends on the order of the accesses that made it.
"""

import random
from dataclasses import replace

from .case import Array, Case
from .scope import Index, Scope
from .statements import indented

HEADERS = {
    "flat": ["for i in range({i}):"],
    "grid": ["for i, j in ti.ndrange(({i}), ({j})):"],
    "nest": ["for i in range({i}):", "for j in range({j}):"],
    "serial": ["ti.loop_config(serialize=True)\nfor i in range({i}):"],
}


def generate(seed):
    return _Generator(random.Random(seed)).case()


def _constant(number, text=None):
    return Index(text or str(number), number, number + 1)


class _Generator:
    def __init__(self, rng):
        self.rng = rng
        self.form = rng.choice(("flat", "flat", "grid", "grid", "nest", "nest", "nest", "serial"))
        is_flat = self.form in ("flat", "serial")
        n = rng.choice((5, 8, 9, 16, 17, 33) * 2 + (600,) if is_flat else (2, 3, 8, 9, 17))
        m = rng.choice((2, 5, 8, 9, 16))
        self.sizes = {"n": n, "m": m, "k": rng.randint(0, 3)}
        # Constants make for proofs, and parameters for tests at launch.
        self.scope = Scope(sizes=rng.choice(({}, self.sizes)))
        self.is_guarded = rng.random() < 0.3
        self.counters = [Index("i", rng.choice((0, 0, 1)), n), Index("j", 0, m)][: 2 - is_flat]
        self.strides = [self.axis(axis) for axis in range(rng.choice((1, 1, 2)))]
        self.accesses = []

    def number(self, value):
        return _constant(value, self.scope.spelling(value, self.rng))

    def axis(self, position):
        """Pairs of a term and its factor."""
        rng, (i, *rest) = self.rng, self.counters
        row = self.counters[-1].high
        entry = Index("entry", 0, i.high)
        odd = [entry, entry, Index("(i // 2)", 0, i.high), Index("(i % 4)", 0, 4)]
        first = rng.choice(odd) if rng.random() < 0.25 else i
        step = rng.choice((1, 1, 1, 1, 2, 2, 3, -1, 0))
        if not rest:
            return [(first, step)] if position == 0 or rng.random() < 0.3 else []
        if rng.random() < 0.5 and position == 0:
            return [
                (first, (row + rng.choice((0, 0, 1, -1, -1))) * (step or 1)),
                (rest[0], step or 1),
            ]
        terms = [[(first, step)], [(rest[0], step)], [(first, 1), (rest[0], step)]]
        return terms[position] if rng.random() < 0.8 else rng.choice(terms)

    def access(self):
        """A name for an element, to be spelled out once the array's shape is known."""
        rng, indices = self.rng, []
        for axis, terms in enumerate(self.strides):
            index = _constant(0)
            for term, factor in terms if rng.random() < 0.93 else self.axis(axis):
                spelling = self.scope.spelling(factor, random.Random(factor))
                index = index.plus_index(term.times(factor, spelling if factor > 3 else None))
            width = index.high - index.low
            near = (0,) * 8 + (1, -1, 1, -1, 2, -2, width, -width, width - 1, 1 - width)
            near = (0, 0, 1, -1, -2, -2) if self.is_guarded else near
            indices.append(index.plus_index(self.number(rng.choice(near))))
        self.accesses.append(indices)
        return f"a[{{{len(self.accesses) - 1}}}]"

    def guard(self):
        rng, names = self.rng, [counter.text for counter in self.counters]
        total = " + ".join(rng.choice((name, name, name, f"2 * {name}")) for name in names)
        return rng.choice(
            (
                f"({' + '.join(names)}) % 2 == 0",
                f"({total}) % 2 == {rng.choice(('0', '1', 'k % 2'))}",
                f"({total}) % {rng.choice((2, 3, 4))} {rng.choice(('==', '!='))} 0",
                f"({total}) & {rng.choice((1, 1, 2, 3))}",
                f"{rng.choice(names)} {rng.choice(('==', '!='))} k",
                f"noise[{', '.join(names)}] > 0",
            )
        )

    def statement(self):
        kinds = ("read", "move", "store", "add", "max", "fetch", "total")
        (kind,) = self.rng.choices(kinds, (3, 5, 4, 2, 0.5, 0.5, 3 if self.form == "nest" else 0.5))
        if kind == "total":
            return f"total += noise[{', '.join(counter.text for counter in self.counters)}]"
        element = self.access()
        if kind == "move":
            return f"{element} = {self.access()} * 3 + x"
        return {
            "read": f"x = x * 5 + {element}",
            "store": f"{element} = x + {len(self.accesses)}",
            "add": f"{element} += x",
            "max": f"ti.atomic_max({element}, x)",
            "fetch": f"x = ti.atomic_add({element}, x)",
        }[kind]

    def body(self):
        rng, names, lines = self.rng, [counter.text for counter in self.counters], []
        for _ in range(rng.choice((1, 1, 2, 2, 3))):
            line = self.statement()
            lines += [f"if {self.guard()}:", "    " + line] if rng.random() < 0.15 else [line]
        if self.is_guarded:
            lines = [f"if {self.guard()}:", *indented(lines)]
        return [f"x = {' * 100 + '.join(names)} + 1", *lines, f"seen[{', '.join(names)}] = x"]

    def loops(self):
        bounds = {c.text: f"{c.low}, {self.number(c.high).text}" for c in self.counters}
        outer, *inner = (header.format(**bounds) for header in HEADERS[self.form])
        lines = [*inner, *indented(self.body())] if inner else self.body()
        total = ", ".join("i" if self.form != "grid" else "ij")
        lines = ["entry = repeating[i]", "total = 0.5", *lines, f"totals[{total}] = total"]
        return [*outer.split("\n"), *indented(lines)]

    def case(self):
        rng, source = self.rng, "\n".join(["@ti.kernel", "def main():", *indented(self.loops())])
        axes = list(zip(*self.accesses, strict=True))
        lows = [min(index.low for index in axis) for axis in axes]
        shape = [
            max(index.high for index in axis) - low for axis, low in zip(axes, lows, strict=True)
        ]
        subscripts = [
            ", ".join(index.plus(-low).text for index, low in zip(indices, lows, strict=True))
            for indices in self.accesses
        ]
        extents = tuple(counter.high for counter in self.counters)
        kind = rng.choice(("numpy", "field", "field", "transposed", "fortran"))
        seen = Array("seen", "i32", extents, kind, values="zero")
        arrays = (
            Array("a", "i32", tuple(shape) or (1,), kind),
            seen,
            replace(seen, name="noise", dtype="f32", values="any"),
            replace(seen, name="totals", dtype="f32", shape=extents[: 1 + (self.form == "grid")]),
            Array("repeating", "i32", extents[:1], values="repeating"),
        )
        scalars = tuple((name, "i32", value) for name, value in self.sizes.items())
        return Case(source.format(*subscripts) + "\n", arrays, scalars)
