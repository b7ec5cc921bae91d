"""Giant bodies are cut into functions, so that LLVM's time stays linear."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
STEPS = 300


@pytest.mark.parametrize("lanes", [0, 1])
def test_values_and_variables_cross_the_cuts(compiled, lanes):
    ti.init(arch=ti.cpu, lanes=lanes, unrolling_limit=0, offline_cache=False)
    x, out = np.arange(37, dtype=np.int32), np.zeros(37, np.int32)

    @ti.kernel
    def giant(x: Array, out: Array) -> int:
        total = 0
        for i in x:
            a, odd = x[i], x[i] % 2 == 1
            seen = ti.Vector([0, 0, 0])
            for _ in range(x[i] % 3):
                for k in ti.static(range(STEPS)):
                    a = (a * 5 + k) % 1009
                    if odd:
                        seen[a % 3] += 1
                    total += a
            out[i] = a + seen[i % 3]
        return total

    expected, total = [], 0
    for i in range(37):
        a, seen = i, [0, 0, 0]
        for k in list(range(STEPS)) * (i % 3):
            a = (a * 5 + k) % 1009
            seen[a % 3] += i % 2
            total += a
        expected.append(a + seen[i % 3])
    assert giant(x, out) == total
    assert out.tolist() == expected
    functions = compiled.stages["llvm"].split("\ndefine ")
    assert max(map(len, functions)) < sum(map(len, functions)) / 5


def test_conditional_exits_nest_up_to_a_stated_limit(compiled):
    ti.init(arch=ti.cpu, unrolling_limit=0, offline_cache=False)

    @ti.func
    def root(x, steps: ti.template()):
        for k in ti.static(range(steps)):
            if k * k >= x:
                return k
        return -1

    @ti.kernel
    def roots(x: Array, steps: ti.template()):
        for i in x:
            x[i] = root(x[i], steps)

    x = np.array([0, 10, 900**2, 10**6], np.int32)
    with pytest.raises(ti.TaichiCompilationError, match="more than 1000 conditional exits"):
        roots(x, 1100)
    roots(x, 950)
    assert x.tolist() == [0, 4, 900, -1]
