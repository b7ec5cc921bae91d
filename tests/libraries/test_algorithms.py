"""Sorting and prefix sums."""

import numpy as np
import pytest

import liangyi as ti
from liangyi._base.primitives import dtype_of_numpy
from liangyi.algorithms import PrefixSumExecutor, parallel_sort


@pytest.fixture(autouse=True)
def _program():
    ti.init()


def holding(values, make=ti.ndarray):
    container = make(dtype_of_numpy(values.dtype), len(values))
    container.from_numpy(values)
    return container


def awkward_keys(dtype, count):
    """Any bits at all, with repeats, and with neighbours that differ in the last bit."""
    rng = np.random.default_rng(count)
    size = np.dtype(dtype).itemsize
    bits = rng.integers(0, 256, count * size, np.uint8).view(f"u{size}")
    bits = rng.choice(bits, count) ^ rng.integers(0, 2, count, np.uint8)
    if np.dtype(dtype).kind != "f":
        return bits.view(dtype)
    keys, tiny = bits.view(dtype), np.finfo(dtype).smallest_subnormal
    keys[np.isnan(keys)] = np.nan  # Copying may quieten a signalling one.
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, tiny, -tiny]
    return np.where(rng.random(count) < 0.1, rng.choice(np.array(special, dtype), count), keys)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_sorting_is_stable(dtype):
    for count in 1, 2, 3, 64, 1001:
        given = awkward_keys(dtype, count)
        order = np.argsort(given, kind="stable")
        keys, values = holding(given), holding(np.arange(count, dtype="i4"))
        parallel_sort(keys, values)
        np.testing.assert_array_equal(values.to_numpy(), order)
        np.testing.assert_array_equal(keys.to_numpy(), given[order])
        keys.from_numpy(given)
        parallel_sort(keys)
        np.testing.assert_array_equal(keys.to_numpy(), given[order])


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_threads_share_a_long_sort(dtype):
    ti.init(cpu_max_num_threads=3)
    given = awkward_keys(dtype, 400_003)
    keys, values = holding(given), holding(np.arange(len(given), dtype="i4"))
    parallel_sort(keys, values)
    np.testing.assert_array_equal(values.to_numpy(), np.argsort(given, kind="stable"))
    keys.from_numpy(given)
    parallel_sort(keys)
    np.testing.assert_array_equal(keys.to_numpy(), np.sort(given))


def test_sorting_structs_by_a_member_in_a_blocked_field_with_an_offset():
    grains = ti.Struct.field({"cell": ti.i32, "at": ti.math.vec2, "spin": ti.math.mat2})
    ti.root.dense(ti.i, 5).place(ti.field(ti.f32)).dense(ti.i, 8).place(grains, offset=-16)
    rng = np.random.default_rng(8)
    given = {
        "cell": rng.integers(-5, 5, 40),
        "at": rng.random((40, 2), "f4"),
        "spin": rng.random((40, 2, 2), "f4"),
    }
    grains.from_numpy(given)
    parallel_sort(grains.cell, grains)
    for name, member in grains.to_numpy().items():
        np.testing.assert_array_equal(member, given[name][np.argsort(given["cell"], kind="stable")])


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4"])
def test_prefix_sums(dtype):
    given = np.random.default_rng(9).integers(0, 200, 40_100).astype(dtype)
    array = holding(given)
    for length in 0, 1, 32, 33, 2000, 2001, 4000, 40_100:
        array.from_numpy(given)
        PrefixSumExecutor(length).run(array)
        expected = np.concatenate([np.cumsum(given[:length], dtype=dtype), given[length:]])
        np.testing.assert_array_equal(array.to_numpy(), expected)


def test_prefix_sum_of_a_field_that_shares_its_cells():
    counts, other = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.dense(ti.i, 100).place(counts, other, offset=-50)
    counts.fill(2**26)
    PrefixSumExecutor(100).run(counts)
    np.testing.assert_array_equal(counts.to_numpy(), np.arange(1, 101, dtype="i4") << 26)
    assert not other.to_numpy().any()


@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_results_reach_the_inactive_cells_of_a_sparse_field(kind):
    keys, counts = ti.field(ti.i32), ti.field(ti.i32)
    for field in keys, counts:
        getattr(ti.root, kind)(ti.i, 3).dense(ti.i, 2).place(field)
    keys[0], keys[3], counts[1] = 2, -5, 1
    parallel_sort(keys)
    PrefixSumExecutor(6).run(counts)
    assert keys.to_numpy().tolist() == [-5, 0, 0, 0, 0, 2]
    assert counts.to_numpy().tolist() == [0, 1, 1, 1, 1, 1]


def test_mistakes_change_nothing():
    keys = holding(np.array([3, 1, 2], "i4"), ti.field)
    for action, message in [
        (lambda: parallel_sort(keys, ti.field(int, 4)), "3 keys to sort, but 4 values"),
        (lambda: parallel_sort(keys, [1, 2, 3]), "values .* not list"),
        (lambda: parallel_sort(ti.field(int, (2, 2))), r"one axis.*\(2, 2\)"),
        (lambda: parallel_sort(ti.Vector.field(2, int, 3)), "of scalars"),
        (lambda: PrefixSumExecutor(4).run(keys), "has only 3"),
        (lambda: PrefixSumExecutor(1).run(ti.field(bool, 3)), "cannot hold a sum"),
    ]:
        with pytest.raises(ti.TaichiRuntimeError, match=message):
            action()
    assert keys.to_numpy().tolist() == [3, 1, 2]
