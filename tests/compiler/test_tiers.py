"""Which tier a loop gets, and that it gives what running its iterations in order would.

Each kernel is also plain Python, which is the reference.
"""

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
N = 203  # Not a multiple of any width, and short enough to have a defined order.


def numbers(*shape, below=1000, seed=0):
    return np.random.default_rng(seed).integers(0, below, shape, dtype=np.int32)


def check(compiled, function, *arguments, tier, vector=True):
    expected = [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments]
    function(*expected)
    ti.kernel(function)(*arguments)
    for got, wanted in zip(arguments, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert compiled.loop.tier.name == tier, compiled.loop.reason
    assert (compiled.loop.lanes > 1) == vector, compiled.loop.reason


def test_next_time_step_is_independent(compiled):
    def advance(x: Array, t: int):
        for i in range(1, N):
            x[t + 1, i] = x[t, i - 1] + x[t, i]

    check(compiled, advance, numbers(3, N), 1, tier="independent")


def test_interleaved_elements_are_independent(compiled):
    def pairs(x: Array):
        for i in range(N // 2 - 1):
            x[2 * i] = x[2 * i + 3] - x[2 * i]

    check(compiled, pairs, numbers(N), tier="independent")


def test_flattened_rows_are_independent(compiled):
    def double(x: Array, width: int):
        for i in range(7):
            for j in range(width):
                x[i * width + j] *= 2

    check(compiled, double, numbers(N), 29, tier="tested")


def test_other_member_of_a_struct_is_independent(compiled):
    bodies = ti.Struct.field({"x": int, "v": int}, shape=N)
    x = numbers(N)
    bodies.x.from_numpy(x)

    @ti.kernel
    def attract():
        for i in bodies:
            for j in range(N):
                bodies[i].v += bodies[j].x - bodies[i].x

    attract()
    np.testing.assert_array_equal(bodies.v.to_numpy(), x.sum() - N * x)
    assert (compiled.loop.tier.name, compiled.loop.lanes > 1) == ("independent", True)
    assert compiled.remarks("atomic") == set()


@pytest.mark.parametrize("colour", [0, 1])
def test_red_black_smoothing_is_independent(compiled, colour):
    def smooth(x: Array, phase: int):
        for i, j in ti.ndrange((1, 9), (1, 39)):
            if (i + j) % 2 == phase:
                x[i, j] = (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]) // 4

    check(compiled, smooth, numbers(10, 40), colour, tier="independent")


def test_parity_does_not_part_diagonal_neighbours(compiled):
    def smooth(x: Array):
        for i, j in ti.ndrange((1, 9), (2, 39)):
            if (i + j) % 2 == 0:
                x[i, j] = x[i - 1, j - 1] + x[i, j - 2]

    check(compiled, smooth, numbers(10, 40, below=3), tier="independent", vector=False)
    assert compiled.loop.order.name == "all"


@pytest.mark.parametrize("frames", [(0, 1), (1, 0), (1, 1)])
def test_two_frames_are_tested_at_launch(compiled, frames):
    def shift(g: Array, now: int, then: int):
        for i in range(1, N):
            g[then, i] = g[now, i - 1] + 1

    check(compiled, shift, numbers(2, N), *frames, tier="tested")


@pytest.mark.parametrize("distance", [0, 1, 5, 99, 100])
def test_run_time_distance_is_tested_at_launch(compiled, distance):
    def push(a: Array, k: int):
        for i in range(100):
            a[i + k] = a[i] + 1

    check(compiled, push, numbers(N), distance, tier="tested")


@pytest.mark.parametrize("order", [np.random.default_rng(1).permutation(N), numbers(N, below=9)])
def test_loaded_indices_are_tested_for_each_group(compiled, order):
    def update(f: Array, order: Array):
        for i in range(N):
            p = order[i]
            f[p] = (f[p] * 3 + i) % 1000

    check(compiled, update, numbers(N), order.astype(np.int32), tier="tested")


def test_last_of_colliding_stores_wins(compiled):
    def place(a: Array, where: Array):
        for i in range(N):
            a[where[i]] = i

    check(compiled, place, numbers(N), numbers(N, below=20), tier="ordered")


def test_stores_and_adds_are_committed_in_iteration_order(compiled):
    def mixed(a: Array, where: Array):
        for i in range(N):
            j = where[i]
            share = (j * j * 7 + i * i) % 13 + (j + i) % 7 - (j * 5) // 3 + (i * j) % 11
            if j % 3 != 0:
                a[j] += share
            a[i] = share // 2

    check(compiled, mixed, numbers(N), numbers(N, below=N), tier="ordered")


def test_slots_are_taken_in_order(compiled):
    keep, queue, tail = numbers(N, below=2), numbers(N), numbers(1, below=1)

    @ti.kernel
    def compact(keep: Array, queue: Array, tail: Array):
        for i in keep:
            if keep[i]:
                queue[ti.atomic_add(tail[0], 1)] = i

    compact(keep, queue, tail)
    np.testing.assert_array_equal(queue[: tail[0]], np.flatnonzero(keep))
    assert (compiled.loop.tier.name, compiled.loop.lanes > 1) == ("ordered", True)


def test_prints_come_in_iteration_order(compiled, capfd):
    @ti.kernel
    def count():
        for i in range(20):
            print(i)
            if i % 3 == 0:
                print(-i)

    capfd.readouterr()
    count()
    expected = [str(v) for i in range(20) for v in ([i, -i] if i % 3 == 0 else [i])]
    assert capfd.readouterr().out.split() == expected
    assert (compiled.loop.tier.name, compiled.loop.lanes > 1) == ("ordered", True)


def test_relaxation_stays_scalar_and_says_why(compiled):
    def relax(a: Array):
        for i in range(1, N - 1):
            a[i] += a[i - 1] - a[i + 1]

    check(compiled, relax, numbers(N), tier="sequential", vector=False)
    line = relax.__code__.co_firstlineno + 2
    assert f"line {line} may read an element of 'a'" in compiled.loop.reason


def test_spin_lock_stays_scalar(compiled):
    lock, total = ti.field(int, ()), ti.field(int, ())

    @ti.kernel
    def count():
        for _ in range(50_000):
            while ti.atomic_or(lock[None], 1) == 1:
                pass
            total[None] = total[None] + 1
            ti.atomic_and(lock[None], 0)

    count()
    assert total[None] == 50_000
    assert (compiled.loop.tier.name, compiled.loop.lanes) == ("sequential", 1)
