"""Checks of bounds leave the usual path as it was, and only a proved race takes away threads."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.cli.explain import describe_loops

Array = ti.types.ndarray()
N = 100


def checks(compiled):
    return compiled.remarks("bounds_check"), compiled.remarks("bounds_at_launch")


def test_loops_guards_and_clamps_prove_indices(compiled):
    def reach(x, out):
        for i in x:
            n = x.shape[0]
            total = x[n - 1 - i] + x[i // 2] + x[(i + 7) % n]
            total += x[max(i - 1, 0)] + x[min(i + 1, n - 1)]
            total += x[i + 1 if i + 1 < n else 0]
            if i != 0:
                total += x[i - 1]
            if i < n - 2:
                total += x[i + 2]
            j = int(x[i])
            if 0 <= j < n:
                total += x[j]
            for k in range(i):
                total += x[k]
            out[None] += total

    total = ti.field(float, ())
    for kind, x in ((ti.template(), ti.field(float, N)), (Array, np.zeros(N, np.float32))):
        reach.__annotations__ = {"x": kind, "out": ti.template()}
        ti.kernel(reach)(x, total)
        assert checks(compiled) == (set(), set())
        assert "out of bounds" not in compiled.stages["deep"]


def test_a_byte_indexes_a_table_of_256(compiled):
    table, pixels = ti.field(float, 256), ti.field(ti.u8, N)

    @ti.kernel
    def count():
        for i in pixels:
            table[int(pixels[i])] += 1

    count()
    assert checks(compiled) == (set(), set())


def test_affine_indices_of_arguments_are_tested_at_launch(compiled):
    @ti.kernel
    def blur(x: Array, flat: Array, n: int, m: int):
        for i, j in ti.ndrange((1, n - 1), (1, m - 1)):
            flat[i * m + j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]

    x, flat = np.ones((9, 40), np.float32), np.zeros(360, np.float32)
    blur(x, flat, 9, 40)
    assert checks(compiled) == (set(), {"x", "flat"})
    assert "out of bounds" not in compiled.stages["deep"]
    blur(x[:0], flat[:0], 0, 0)
    assert len(compiled.loops) == 1

    blur(x[:8], flat, 9, 40)
    assert checks(compiled) == ({"x", "flat"}, set())
    assert flat.reshape(9, 40)[6:8, 5].tolist() == [4, 3]


def test_the_interior_of_a_stencil_has_no_test(compiled):
    x, y = ti.field(float, (N, 1000)), ti.field(float, (N, 1000))

    @ti.kernel
    def blur():
        for i, j in y:
            y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]

    blur()
    assert checks(compiled) == ({"x"}, set())
    interior = compiled.stages["deep"].rpartition(" for ")[2]
    assert interior.count("vread") == 4
    assert "unlikely" not in interior


def test_a_particle_has_one_test_for_all_its_nodes(compiled):
    at, speed, grid = ti.Vector.field(3, int, N), ti.field(float, N), ti.field(float, (9, 9, 9))

    @ti.kernel
    def gather():
        for p in at:
            total = 0.0
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                total += grid[at[p] + offset]
            speed[p] = total

    gather()
    usual = compiled.ops()
    copies = usual.count("vwrite")
    assert [usual.count(op) / copies for op in ("if.unlikely", "any", "le")] == [1, 1, 3]
    assert "gather" in usual and "each_lane" not in usual
    assert "index into grid is tested at each access" in "".join(describe_loops(compiled.loops))


def test_a_list_is_tested_once_before_its_loop(compiled):
    starts, x, out = ti.field(int, N + 1), ti.field(int, 8 * N), ti.field(int, N)

    @ti.kernel
    def fold():
        for i in out:
            total = 0
            for k in range(starts[i], starts[i + 1]):
                total = total * 3 + x[k]
            out[i] = total

    fold()
    usual = compiled.ops()
    assert usual.count("if.unlikely") == 1
    assert usual.index("if.unlikely") < max(
        k for k, op in enumerate(usual) if op in ("for", "while")
    )


def test_trusted_indices_are_not_tested(compiled):
    ti.init(trust_indices=True, offline_cache=False)

    @ti.kernel
    def gather(x: Array, order: Array):
        for i in x:
            x[i] = order[order[i]]

    gather(np.zeros(N, np.int32), np.zeros(N, np.int32))
    assert checks(compiled) == (set(), set())


def test_reductions_keep_their_lanes_and_threads(compiled):
    @ti.kernel
    def reduce(x: Array) -> float:
        total, top, low = 0.0, 0.0, 0.0
        for i in x:
            total = total + x[i]
            top = max(top, x[i])
            if x[i] < low:
                low = x[i]
        return total + top + low

    assert reduce(np.float32([3, -4, 5] * N)) == 4 * N + 1
    assert (compiled.loop.order.name, compiled.loop.tier.name) == ("none", "independent")
    assert compiled.loop.lanes > 1
    kinds = [remark.kind.name for remark in compiled.loop.remarks]
    assert [kind for kind in kinds if "band" not in kind] == ["reduction"] * 3


def test_other_axes_of_a_recurrence_stay_parallel(compiled):
    @ti.kernel
    def down(x: Array):
        for i, j in ti.ndrange((1, x.shape[0]), x.shape[1]):
            x[i, j] += x[i - 1, j]

    down(np.ones((N, N), np.float32))
    assert (compiled.loop.order.name, compiled.remarks("recurrence")) == ("along_some_axes", {"x"})
    assert compiled.loop.lanes > 1
    assert compiled.loop.schedule.startswith("threads balanced")


def relaxation(x: Array):
    for i in range(1, N - 1):
        x[i] = (x[i - 1] + x[i + 1]) // 2


def periodic_relaxation(x: Array):
    for i in range(N):
        x[i] = x[(i - 1) % N] + x[min(i + 1, N - 1)]


def flag(x: Array):
    for i in range(1, N):
        if x[0] == 0 and x[i] > 3:
            x[0] = 1


def one_value(x: Array):
    for _ in range(N):
        x[0] = 7


def declared(x: Array):
    ti.loop_config(unordered=True)
    for i in range(1, N):
        x[i] = x[i - 1] + 1


def edges(x: Array):
    for i in range(N):
        if i == 0:
            x[i] = x[i + 1]
        if i == N - 1:
            x[i] = 0


def halves(x: Array):
    for i in range(N):
        if i < N // 2:
            x[i] += x[i + N // 2]


def level_of_a_tree(x: Array):
    for i in range(x[0] + 8, x[0] + 16):
        x[i] = x[i // 2]


def slots(x: Array):
    for i in range(N):
        if x[0] < 50:
            x[1 + ti.atomic_add(x[0], 1)] = i


def scratch_variable(x: Array):
    twice = 0
    for i in range(N):
        twice = 2 * x[i]
        x[i] = twice


@pytest.mark.parametrize(
    "function",
    [
        *(relaxation, periodic_relaxation, flag, one_value, declared),
        *(edges, halves, level_of_a_tree, slots, scratch_variable),
    ],
)
def test_a_loop_that_needs_no_order_keeps_its_threads(compiled, function):
    ti.kernel(function)(np.zeros(N, np.int32))
    assert compiled.loop.order.name == "none"
    assert "in order" not in "".join(describe_loops(compiled.loops))
