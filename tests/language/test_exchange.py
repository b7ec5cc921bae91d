"""`ti.atomic_exchange` and `ti.atomic_cas`."""

import math

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
COUNT = 3000


@pytest.fixture(autouse=True)
def _threads():
    ti.init(always_share=True, cpu_max_num_threads=2, offline_cache=False)


@pytest.mark.parametrize("dtype", [ti.u1, ti.i8, ti.u16, ti.i32, ti.f16, ti.f32], ids=str)
def test_one_iteration_wins_each_element(dtype):
    flags, winners = ti.field(dtype, 7), ti.field(int, 7)

    @ti.kernel
    def race():
        for i in range(COUNT):
            if ti.atomic_cas(flags[i % 7], 0, 1) == 0:
                winners[i % 7] += 1

    race()
    assert winners.to_numpy().tolist() == flags.to_numpy().tolist() == [1] * 7


def test_exchanges_link_every_item_into_a_list():
    heads, links = ti.field(int, 5), ti.field(int, COUNT)
    heads.fill(-1)

    @ti.kernel
    def link():
        for i in links:
            links[i] = ti.atomic_exchange(heads[i % 5], i)

    link()
    assert sorted([*links.to_numpy(), *heads.to_numpy()]) == [-1] * 5 + list(range(COUNT))


def test_a_shared_variable():
    @ti.kernel
    def pass_on(seen: Array) -> ti.math.ivec2:
        baton, first, wins = -1, -1, 0
        for i in seen:
            seen[i] = ti.atomic_exchange(baton, i)
            wins += ti.atomic_cas(first, -1, i) == -1
        return [baton, wins]

    seen = np.zeros(COUNT, np.int32)
    last, wins = pass_on(seen)
    assert sorted([*seen, last]) == list(range(-1, COUNT)) and wins == 1


def test_a_loop_of_swaps_makes_any_update_atomic():
    cells = ti.field(ti.u32, 3)
    cells.fill(1)

    @ti.kernel
    def scramble():
        for i in range(600):
            seen = ti.u32(1)
            while True:
                before = ti.atomic_cas(cells[i % 3], seen, seen * 5 + 3)
                if before == seen:
                    break
                seen = before

    scramble()
    expected = 1
    for _ in range(200):
        expected = (expected * 5 + 3) % 2**32
    assert cells.to_numpy().tolist() == [expected] * 3


def test_a_lock_guards_other_memory():
    locks, pairs = ti.field(int, 2), ti.Vector.field(2, ti.u32, 2)
    pairs.fill(1)

    @ti.kernel
    def advance(bins: Array):
        for i in bins:
            k = bins[i]
            while ti.atomic_cas(locks[k], 0, 1) != 0:
                pass
            pairs[k] = [pairs[k].y, pairs[k].x + pairs[k].y]
            ti.atomic_exchange(locks[k], 0)

    advance(np.arange(40_000, dtype=np.int32) % 2)
    a, b = 1, 1
    for _ in range(20_000):
        a, b = b, (a + b) % 2**32
    assert pairs.to_numpy().tolist() == [[a, b]] * 2 and not locks.to_numpy().any()


def test_floats_are_compared_by_their_bits_and_vectors_entry_by_entry():
    ti.init(fast_math=False)
    x = ti.Vector.field(3, ti.f32, 1)
    x[0] = [math.nan, -0.0, 2]

    @ti.kernel
    def swap(expected: ti.math.vec3, k: int) -> ti.math.vec2:
        for _ in range(2):
            ti.atomic_cas(x[0], expected, 7)
        own = 3.0
        return [ti.atomic_exchange(x[0][k], 9), ti.atomic_cas(own, 3, 4) + own]

    assert swap([math.nan, 0.0, 2], 2).to_list() == [7, 7]
    assert x[0].to_list() == [7, 0, 9]


def test_a_sparse_and_a_quantised_field():
    sparse, packed = ti.field(int), ti.field(ti.types.quant.int(4))
    ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(sparse)
    ti.root.quant_array(ti.i, 8, max_num_bits=32).place(packed)

    @ti.kernel
    def race() -> int:
        wins = 0
        for i in range(800):
            wins += ti.atomic_cas(sparse[i % 8], 0, 1) == 0
            wins += ti.atomic_exchange(packed[i % 8], 3) == 0
        return wins

    assert race() == 16


def test_it_needs_a_place():
    @ti.kernel
    def swap(n: int):
        ti.atomic_cas(n + 1, 0, 1)

    with pytest.raises(ti.TaichiSyntaxError, match="cannot be assigned"):
        swap(1)
