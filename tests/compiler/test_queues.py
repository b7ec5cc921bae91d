"""Lanes that would fall idle are kept busy through queues, and the answers stay."""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


@ti.kernel
def near(x: Array, starts: Array, radius: ti.f32, total: Array, count: Array):
    for i in total:
        for cell in range(starts.shape[1] - 1):
            for j in range(starts[i, cell], starts[i, cell + 1]):
                gap = ti.abs(x[j] - x[i])
                if j != i and gap < radius:
                    total[i] += ti.floor(ti.sqrt(gap)) * x[j]
                    count[j] += 1


# The largest radius fills the queue many times over, and the second list is tested in parts.
@pytest.mark.parametrize("radius", [0, 3, 100])
def test_a_search_for_neighbours_queues_those_that_it_finds(compiled, radius):
    x = np.random.default_rng(0).integers(0, 50, 3000).astype(np.float32)
    starts = np.array([[0, i, 2200, 2200, 2209, 3000] for i in range(40)], np.int32)
    total, count = np.zeros(40, np.float32), np.zeros(3000, np.int32)
    near(x, starts, radius, total, count)
    gaps = abs(x - x[:40, None])
    found = (gaps < radius) & ~np.eye(40, 3000, dtype=bool)
    assert np.array_equal(total, (found * np.floor(np.sqrt(gaps)) * x).sum(1))
    assert np.array_equal(count, found.sum(0))
    assert compiled.remarks("filtered") and "enqueue" in compiled.ops()


def test_a_list_of_neighbours_keeps_its_order(compiled):
    @ti.kernel
    def list_near(x: Array, ends: Array, lists: Array):
        for i in ends:
            length = 0
            for j in range(ends[i]):
                if ti.abs(x[j] - x[i]) < 0.1:
                    lists[i, length] = j
                    length += 1

    x = np.random.default_rng(0).random(300, np.float32)
    ends, lists = np.arange(300, dtype=np.int32), np.full((300, 300), -1, np.int32)
    list_near(x, ends, lists)
    for i, row in enumerate(lists):
        assert np.array_equal(row[row >= 0], np.flatnonzero(abs(x[:i] - x[i]) < np.float32(0.1)))
    assert compiled.remarks("filtered")


@ti.func
def scramble(value):
    result = value
    for _ in ti.static(range(4)):
        result = ti.sin(result * 3) + ti.exp(-result * result)
    return result


@ti.kernel
def wander(lengths: Array, out: Array, stride: ti.i32):
    for i, j in lengths:
        value = 0.01 * j
        for step in range(lengths[i, j]):
            value = scramble(value + 0.1 * step)
        out[i * stride + j] = out[i * stride + j] * 0.5 + value


@pytest.mark.parametrize("stride", [2500, 0])  # The second fails the test at launch.
def test_paths_of_uneven_length_refill_their_lanes_and_keep_their_bits(compiled, stride):
    lengths = np.random.default_rng(0).geometric(0.2, (3, 2500)).astype(np.int32) - 1
    refilled, scalar = np.zeros((2, 7500), np.float32)
    wander(lengths, refilled, stride)
    assert any(r.kind.name == "refilled" for r in compiled.loops[0].remarks)
    ti.init(arch=ti.cpu, lanes=1)
    wander(lengths, scalar, stride)
    assert np.array_equal(refilled, scalar)


def test_a_light_loop_is_not_worth_a_queue(compiled):
    @ti.kernel
    def escape(out: Array):
        for i in out:
            z, count = 0.0, 0
            while z < 4 and count < 50:
                z = z * z + i * 1e-3
                count += 1
            out[i] = count

    escape(np.zeros(1000, np.int32))
    assert compiled.loop.lanes > 1 and "enqueue" not in compiled.ops()
