"""Loops, branches and exits."""

import numpy as np
import pytest

import liangyi as ti


def test_range_with_any_step():
    @ti.kernel
    def run(begin: int, end: int, step: int) -> tuple[int, ti.u32]:
        count = 0
        for _ in range(begin, end, step):
            count += 1
        digest = ti.u32(0)
        ti.loop_config(serialize=True)
        for i in range(begin, end, step):
            digest = digest * ti.u32(31) + ti.u32(i)
        return count, digest

    top = 2**31 - 1
    cases = [(0, 10, 3), (10, 0, -3), (0, 9, 3), (5, 5, 2), (0, 5, -1), (5, 0, 1), (-4, 3, 1)]
    for bounds in [*cases, (top - 5, top, 4), (-top, top, 2**30), (top, -top, -(2**31))]:
        digest = 0
        for i in range(*bounds):
            digest = (digest * 31 + i) % 2**32
        assert run(*bounds) == [len(range(*bounds)), digest]


def test_an_unsigned_bound_is_never_taken_for_a_negative_one():
    @ti.kernel
    def count(begin: ti.u32, end: ti.u32) -> int:
        n = 0
        for _ in range(begin, end):
            n += 1
        return n

    @ti.kernel
    def last() -> ti.i64:
        found = ti.i64(0)
        for i in range(ti.u32(2**31 - 2), ti.u32(2**31 + 2)):
            ti.atomic_max(found, i)
        return found

    assert (count(2**31 - 4, 2**31 - 1), last()) == (3, 2**31 + 1)
    with pytest.raises(ti.TaichiAssertionError, match="bound 2147483650 does not fit"):
        count(2**31 - 4, 2**31 + 2)


def test_range_past_32_bits():
    @ti.kernel
    def run(begin: ti.i64) -> tuple[ti.i64, ti.i64]:
        given, literal = ti.i64(0), ti.i64(0)
        for i in range(begin, begin + 100):
            given += i
        for i in range(2**40, 2**40 + 100, 7):
            literal += i
        return given, literal

    start = 2**31 - 50
    assert run(start) == [sum(range(start, start + 100)), sum(range(2**40, 2**40 + 100, 7))]


def test_a_64_bit_index_keeps_iterations_independent(python):
    source = """
        import liangyi as ti
        ti.init(default_ip=ti.i64)
        x, y = ti.field(float, 4096), ti.field(float, 4096)

        @ti.kernel
        def smooth(n: int):
            for i in range(n):
                y[i] = x[i] + x[i + 1]

        smooth(100)
    """
    report = python(source, "-m", "liangyi", "explain", "program.py").stdout
    assert "iterations are independent" in report
    assert "gather" not in report


def test_ndrange_with_more_iterations_than_i32_holds():
    rows, cols = 50_000, 43_000
    reached = ti.field(ti.i32, shape=rows)

    @ti.kernel
    def sweep(height: ti.i32, width: ti.i32):
        for i, j in ti.ndrange(height, width):
            if j == width - 1:
                reached[i] += i + 1

    sweep(rows, cols)
    np.testing.assert_array_equal(reached.to_numpy(), np.arange(1, rows + 1))


def test_loops_over_boxes_and_fields():
    grid = ti.field(int, (3, 4), offset=(-1, 2), order="ji")
    point = ti.field(int, ())

    @ti.kernel
    def run(last: int, array: ti.types.ndarray()):
        for i, j in grid:
            grid[i, j] = 10 * i + j
        for index in ti.grouped(ti.ndrange((0, 2), (3, last))):
            grid[index] += 100
        for _, _ in ti.ndrange((2, 0), 4):
            point[None] = -1000
        for index in ti.grouped(point):
            point[index] += 1
        for index in ti.grouped(array):
            array[index] = grid[index + ti.Vector([-1, 2])]
        for _ in range(2):
            for i, j in grid:
                point[None] += grid[i, j]

    array = np.zeros((3, 4), np.int32)
    run(5, array)
    expected = 10 * np.arange(-1, 2)[:, None] + np.arange(2, 6)
    expected[1:, 1:3] += 100
    np.testing.assert_array_equal(array, expected)
    assert point[None] == 1 + 2 * expected.sum()


def test_bounds_are_read_once_and_indices_are_copies():
    @ti.kernel
    def run(n: int) -> int:
        end = n
        total = 0
        ti.loop_config(serialize=True)
        for i in range(end):
            end = 0
            i *= 10
            total += i
        return total

    assert run(4) == 60


def test_break_leaves_a_whole_ndrange_and_continue_one_point():
    @ti.kernel
    def run(stop: int) -> int:
        digits = 0
        ti.loop_config(serialize=True)
        for i, j in ti.ndrange(3, 3):
            if j == 1:
                continue
            if 3 * i + j == stop:
                break
            digits = digits * 10 + 3 * i + j + 1
        return digits

    assert (run(5), run(99)) == (134, 134679)


def test_while_in_a_parallel_loop():
    steps = ti.field(int, 100)

    @ti.kernel
    def collatz():
        for i in steps:
            if i == 0:
                continue
            n = i
            while (rest := n % 2) or n > 1:
                if n == 1:
                    break
                steps[i] += 1
                if rest:
                    n = 3 * n + 1
                    continue
                n //= 2

    def model(n):
        return 0 if n <= 1 else 1 + model(3 * n + 1 if n % 2 else n // 2)

    collatz()
    assert steps.to_numpy().tolist() == [model(n) for n in range(100)]


def test_a_variable_is_read_afresh_wherever_it_may_have_changed():
    @ti.kernel
    def run(n: int) -> int:
        x = 1
        seen = 0
        k = 0
        while k < n:
            seen = seen * 10 + x
            if k == 1:
                x = 5
            else:
                seen += x
            k += 1
        return seen * 10 + x

    assert (run(0), run(3)) == (1, 2205)


def test_locals_are_shared_by_parallel_loops():
    heights = ti.field(float, 1000)
    heights.from_numpy(np.arange(1000, dtype=np.float32) % 77)

    @ti.kernel
    def run() -> tuple[float, int, ti.math.ivec2]:
        top = 0.0
        for i in heights:
            ti.atomic_max(top, heights[i])
        half = top / 2
        high = 0
        parity = ti.Vector([0, 0])
        for i in heights:
            high += heights[i] > half
            parity[i % 2] += 1
        return top, high, parity

    top, high, parity = run()
    assert (top, high, parity.to_list()) == (76, (heights.to_numpy() > 38).sum(), [500, 500])


def test_old_value_of_an_atomic_is_a_slot():
    queue, tail = ti.field(int, 500), ti.field(int, ())

    @ti.kernel
    def gather():
        for i in range(1000):
            if i % 3 == 0:
                queue[ti.atomic_add(tail[None], 1)] = i

    gather()
    assert sorted(queue.to_numpy()[: tail[None]]) == list(range(0, 1000, 3))


def test_a_kernel_can_return_early():
    cells = ti.field(int, 8)

    @ti.kernel
    def mark(skip: int):
        if skip:
            return
        for i in cells:
            cells[i] += i * i

    @ti.kernel
    def find(wanted: int) -> int:
        ti.loop_config(serialize=True)
        for i in range(8):
            if cells[i] == wanted:
                return i
        if wanted < 0:
            return -2
        else:
            return -1

    mark(1)
    mark(0)
    assert [find(25), find(26), find(-1)] == [5, -1, -2]


def test_which_loops_are_parallel(capsys):
    ti.init(print_ir=True)
    x = ti.field(int, 8)
    yes = True

    @ti.func
    def sweep(skip):
        if skip:
            return
        for i in x:
            x[i] += 1

    @ti.kernel
    def parallel(n: int):
        sweep(n)
        x.fill(1)
        for _ in ti.static(range(2)):
            if ti.static(yes):
                sweep(n)
        if yes:
            sweep(n)

    @ti.kernel
    def serial(n: int):
        if n:
            sweep(n - 1)
        ti.loop_config(serialize=True)
        for _ in range(n):
            sweep(n)
        if yes:
            for i in range(8):
                if i == n:
                    break
                x[i] += 1

    def parallel_loops(kernel):
        kernel(2)
        frontend = capsys.readouterr().out.partition("frontend ===")[2].partition("===")[0]
        return [line.split()[0] for line in frontend.splitlines() if line].count("parallel")

    assert (parallel_loops(parallel), parallel_loops(serial)) == (5, 0)
    assert x.to_numpy().tolist() == [2, 2, 1, 1, 1, 1, 1, 1]


def test_thread_index_can_choose_a_private_cell():
    ti.init(always_share=True)
    partial = ti.field(int, 64)

    @ti.kernel
    def count():
        for _ in range(10_000):
            thread = ti.global_thread_idx()
            partial[thread] = partial[thread] + ti.assume_in_range(1, 0, 0, 2)

    count()
    assert partial.to_numpy().sum() == 10_000


def test_a_bound_that_may_change_draws_a_warning():
    @ti.kernel
    def run(n: float) -> int:
        count = 0
        for _ in range(n):
            count += 1
        return count

    with pytest.warns(Warning, match="cast from f32 to i32"):
        assert run(3.7) == 3


def test_clamped_array():
    @ti.kernel
    def read(a: ti.types.ndarray(ti.math.ivec2, boundary="clamp"), i: ti.i64, k: int) -> int:
        return a[i, -1][k]

    a = np.arange(12, dtype=np.int32).reshape(3, 2, 2)
    assert [read(a, -5, -1), read(a, 1, 1), read(a, 2**40, 9)] == [0, 5, 9]


def test_address_of_an_element():
    x = ti.field(ti.f64)
    ti.root.dense(ti.ij, 2).dense(ti.ij, 3).place(x)

    @ti.kernel
    def address(i: int, j: int) -> ti.u64:
        return ti.get_addr(x, [i, j]) - ti.get_addr(x.snode, [0, 0])

    assert [address(*at) for at in [(0, 1), (1, 0), (4, 5)]] == [8, 24, 8 * 32]
