"""The benchmark's awkward loops get the treatment that makes them fast."""

import time

import numpy as np
import pytest

import liangyi as ti
from liangyi.bench.apps.programs import awkward_loops

Array = ti.types.ndarray()


def test_red_black_smoothing_with_clamps_is_independent(compiled):
    awkward_loops.clamped_red_black(64).run()
    assert compiled.loop.lanes > 1 and compiled.loop.tier.name == "independent"


def test_only_the_long_rows_of_a_sparse_product_take_lanes(compiled):
    awkward_loops.ragged_rows(100).run()
    assert compiled.loop.lanes > 1 and compiled.remarks("gather") == {"x"}
    assert "f32" in [line.split()[3] for line in compiled.lines() if " = mul.fast" in line]


def test_a_loop_over_environments_takes_the_lanes_from_a_short_loop_within_it(compiled):
    @ti.kernel
    def step(work: Array, state: Array):
        ti.loop_config(serialize=True)
        for e in range(state.shape[1]):
            for k in range(work.shape[1]):
                work[e, k] = 0
            for k in range(1, state.shape[0]):
                state[k, e] = ti.sqrt(state[k - 1, e])

    work, state = np.ones((40, 9), np.float32), np.full((3, 40), 16, np.float32)
    step(work, state)
    assert not work.any() and (state.T == [16, 4, 2]).all()
    assert any(" = sqrt" in line and "f32x" in line for line in compiled.lines())


def test_an_upwind_choice_reads_whole_rows(compiled):
    awkward_loops.upwind(64).run()
    assert compiled.loop.lanes > 1 and "q" not in compiled.remarks("gather")


def test_a_small_table_is_read_from_registers(compiled):
    if "avx2" not in ti._core.instruction_sets():
        pytest.skip("this processor cannot permute eight words")
    awkward_loops.small_tables(64).run()
    assert "avx2.permd" in compiled.stages["llvm"]


def test_a_search_of_uneven_rows_takes_no_lanes_across_them(compiled):
    awkward_loops.power_law_rows(1000).run()
    assert not compiled.remarks("gather")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limit", [0.04, 0.1, 1, 3, 1e-7, 12345.678])
def test_a_root_is_compared_by_its_square_with_the_same_outcome(compiled, dtype, limit):
    ti.init(arch=ti.cpu, default_fp=ti.f32 if dtype == np.float32 else ti.f64, offline_cache=False)

    @ti.kernel
    def compare(x: Array, out: Array):
        for i in x:
            root = ti.sqrt(x[i])
            out[i] = (root < limit) + 2 * (root <= limit) + 4 * (root > limit) + 8 * (root >= limit)

    square = dtype(limit) ** 2
    x = np.r_[square + np.spacing(square) / 2 * np.arange(-16, 17), 0, -0.0, -1, np.inf, np.nan]
    x, out = x.astype(dtype), np.zeros(len(x), np.int32)
    compare(x, out)
    with np.errstate(invalid="ignore"):
        root, edge = np.sqrt(x), dtype(limit)
    assert np.array_equal(
        out, (root < edge) + 2 * (root <= edge) + 4 * (root > edge) + 8 * (root >= edge)
    )
    assert not any(op.startswith("sqrt") for op in compiled.ops())


@pytest.mark.parametrize(
    ("outer", "inner", "expected"), [(4, None, 4), (None, 2, 2), (1, 1, 1), (64, 2, 64)]
)
def test_a_loop_takes_the_lanes_that_it_is_given(compiled, outer, inner, expected):
    @ti.kernel
    def sums(x: Array, out: Array):
        ti.loop_config(lanes=outer)
        for i in out:
            total = 0
            ti.loop_config(lanes=inner)
            for j in range(x.shape[1]):
                total += x[i, j]
            out[i] = total

    x, out = np.arange(700, dtype=np.int32).reshape(70, 10), np.zeros(70, np.int32)
    sums(x, out)
    assert np.array_equal(out, x.sum(1)) and compiled.loop.lanes == expected


def test_lanes_are_a_power_of_two(compiled):
    @ti.kernel
    def odd():
        ti.loop_config(lanes=3)
        for _ in range(9):
            pass

    with pytest.raises(ti.TaichiCompilationError, match="power of two up to 64, not 3"):
        odd()


TREES = {
    "pointers": lambda: ti.root.pointer(ti.ij, (3, 2)).pointer(ti.ij, (2, 5)).dense(ti.ij, (3, 2)),
    "flags": lambda: ti.root.bitmasked(ti.j, 4).pointer(ti.ij, (9, 1)).bitmasked(ti.ij, (2, 5)),
    "rows": lambda: ti.root.dense(ti.i, 2).pointer(ti.i, 9).dense(ti.j, 20),
    "lists": lambda: ti.root.pointer(ti.i, 6).dense(ti.i, 3).dynamic(ti.j, 20, chunk_size=8),
}


@pytest.mark.parametrize("tree", TREES)
def test_a_serial_sparse_loop_keeps_its_order_and_sees_what_it_activates(compiled, tree):
    x = ti.field(ti.i32)
    TREES[tree]().place(x, offset=(-4, 0))

    @ti.kernel
    def visit(out: Array) -> ti.i32:
        count = 0
        ti.loop_config(serialize=True)
        for i, j in x:
            if x[i, j] == 7:
                x[12, 17] = 1
            out[count, 0], out[count, 1] = i, j
            count += 1
        return count

    @ti.kernel
    def mark(active: Array):
        for i, j in x:
            active[i + 4, j] = 1

    x[-3, 11], x[0, 2], x[5, 19] = 7, 1, 1
    out, active = np.zeros((360, 2), np.int32), np.zeros((18, 20), np.int32)
    count = visit(out)
    mark(active)
    assert active[16, 17] and np.array_equal(out[:count] + [4, 0], np.argwhere(active))


def test_a_serial_sparse_loop_passes_over_empty_blocks(compiled):
    x = ti.field(ti.i32)  # A test of each cell would take days.
    ti.root.pointer(ti.ijk, 32).pointer(ti.ijk, 32).pointer(ti.ijk, 16).dense(ti.ijk, 2).place(x)
    x[20_000, 6, 30_000] = 3

    @ti.kernel
    def total() -> ti.i32:
        result = 0
        ti.loop_config(parallelize=1)
        for cell in ti.grouped(x):
            result += x[cell]
        return result

    assert total() == 3


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_loop_that_runs_long_tries_scalar_code_and_keeps_its_bits(compiled, deterministic):
    ti.init(arch=ti.cpu, offline_cache=False, deterministic=deterministic)
    program = awkward_loops.random_paths(60_000)
    program.run()
    first, start = program.result(), time.perf_counter()
    while time.perf_counter() - start < (0.6 if deterministic else 60):
        program.run()
        if compiled.loop.lanes == 1:
            break
    assert (compiled.loop.lanes > 1) == deterministic
    assert np.array_equal(program.result(), first)
