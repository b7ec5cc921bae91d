"""Whatever a kernel does, its ranks either agree with one process or raise an error."""

import random
import runpy

import numpy as np
import pytest
from one_kernel import M, N, as_one_process, as_ranks

import liangyi as ti


class Writer:
    """Writes a kernel whose loops have no races. Its numbers stay small and whole."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.periodic = self.chance(0.3)
        self.lines = []
        self.names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def add(self, depth, line):
        self.lines.append("    " * depth + line)

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def cell(self, centre):
        indices = []
        for index, extent in zip(centre, (N, M), strict=True):
            near = f"{index} + {self.pick([0, 0, 0, 0, 0, 1, -1])}"
            wrapped = f"({near}) % {extent}" if self.periodic else f"min({near}, {extent - 2})"
            indices.append(wrapped if self.chance(0.15) else near)
        return ", ".join(indices)

    def value(self, centre, variables):
        terms = [
            f"{self.pick(self.read)}[{self.cell(centre)}]" for _ in range(self.pick([0, 1, 2]))
        ]
        terms += [self.pick(["1", centre[0], *variables])]
        return f"(({' - '.join(terms)}) % 7)"

    def statements(self, depth, centre, variables, exits):
        variables = list(variables)
        for _ in range(self.pick([1, 2, 3])):
            value = self.value(centre, variables)
            kind = self.pick(["write"] * 4 + ["sum", "sum", "new", "change", "if", "move"])
            if kind == "sum" and not self.is_serial:
                self.add(depth, f"total += {value}")
            elif kind == "new":
                variables.append(self.name("x"))
                self.add(depth, f"{variables[-1]} = float({value})")
            elif kind == "change" and variables:
                self.add(depth, f"{self.pick(variables)} += {value}")
            elif kind == "if" and depth < 5:
                self.add(depth, f"if {value} > 2:")
                self.statements(depth + 1, centre, variables, exits)
                if exits and self.chance(0.4):
                    self.add(depth + 1, self.pick(exits))
            elif kind == "move" and depth < 5:
                self.statements(depth, (self.fixed(N), centre[1]), variables, exits)
            else:
                operator = self.pick(["=", "+="]) if self.is_serial else "+="
                self.add(depth, f"{self.written}[{self.cell(centre)}] {operator} {value}")

    def fixed(self, extent):
        return self.pick(["k", "k + 2", str(self.random.randrange(1, extent - 1))])

    def span(self, extent):
        return self.pick([f"1, {extent - 1}"] * 3 + [f"k, {extent - 1}", "4, 7", "5, 5"])

    def loop(self):
        shape = self.pick(["box", "box", "nest", "nest", "row", "none"])
        self.is_serial = shape == "none" or self.chance(0.2)
        self.written, other = self.random.sample("uv", 2)
        self.read = "uv" if self.is_serial and self.chance(0.5) else other
        i, j = self.name("i"), self.name("j")
        if shape == "none":
            return self.statements(1, (self.fixed(N), self.fixed(M)), [], [])
        self.add(1, f"ti.loop_config(serialize={self.is_serial})")
        if shape == "box":
            self.add(1, f"for {i}, {j} in ti.ndrange(({self.span(N)}), ({self.span(M)})):")
            return self.statements(2, (i, j), [], ["continue"])
        self.add(1, f"for {j} in range({self.span(M)}, {self.pick([1, 1, 2])}):")
        if shape == "row":
            return self.statements(2, (self.fixed(N), j), [], ["continue"])
        self.add(2, f"carried = float({j})")
        self.add(2, f"for {i} in range({self.span(N)}):")
        index = self.pick([i, i, f"{N - 1} - {i}"])
        return self.statements(3, (f"({index})", j), ["carried"], ["continue", "break"])

    def source(self):
        self.add(0, "import liangyi as ti\n@ti.kernel")
        self.add(0, "def kernel(u: ti.template(), v: ti.template(), k: int) -> float:")
        self.add(1, "total = 0.0")
        for _ in range(self.pick([1, 1, 2])):
            self.loop()
        self.add(1, "return total")
        return "\n".join(self.lines) + "\n"


def agrees(seed, folder):
    writer = Writer(seed)
    path = folder / f"stencil_{seed}.py"
    path.write_text(source := writer.source())
    ti.init(fast_math=False, debug=seed % 5 == 0)
    kernel = runpy.run_path(path)["kernel"]
    expected, total = as_one_process(kernel, 3)
    try:
        ranks = writer.pick([(2, 2), (3, 1), (1, 2)])
        found, totals = as_ranks(kernel, 3, ranks=ranks, periodic=writer.periodic)
    except (ti.TaichiAssertionError, ti.TaichiCompilationError):
        return False
    np.testing.assert_array_equal(found, expected, source)
    assert set(totals) == {total}, source
    return True


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 300), marks=pytest.mark.long)])
def test_random_stencils(seeds, tmp_path):
    assert sum(agrees(seed, tmp_path) for seed in seeds) > len(seeds) // 3
