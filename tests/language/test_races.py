"""A dependence between iterations that the compiler can prove does not change a loop's answer."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import liangyi as ti

Array = ti.types.ndarray()
N = 20_011


@pytest.fixture(autouse=True)
def _threads(_program):
    ti.init(arch=ti.cpu, cpu_max_num_threads=5, always_share=True)


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(0).integers(-50, 1000, shape).astype(dtype)


def check_against_python(function, *arguments):
    expected = [np.copy(a) if isinstance(a, np.ndarray) else a for a in arguments]
    with np.errstate(over="ignore"):
        function(*expected)
    ti.kernel(function)(*arguments)
    for got, wanted in zip(arguments, expected, strict=True):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_reductions_on_variables(dtype):
    def reduce(x: Array, out: Array):
        total, top, low, best, least, odd = out[0], out[1], out[2], out[3], out[4], out[5]
        for i in range(x.shape[0]):
            total = total + x[i] - 500
            if x[i] < 0:
                total = 2 + total
            top = max(top, x[i])
            if x[i] < low:
                low = x[i]
            best = x[i] if x[i] > best else best
            least = least if least < x[i] + 1 else x[i] + 1
            if i % 2 == 1 and x[i] - i >= odd:
                odd = x[i] - i
        out[0], out[1], out[2], out[3], out[4], out[5] = total, top, low, best, least, odd

    check_against_python(reduce, numbers(N, dtype=dtype), np.zeros(6, dtype))


def test_reductions_on_elements():
    def reduce(x: Array, one: Array, rows: Array, bins: Array, peaks: Array):
        for i, j in ti.ndrange(x.shape[0], x.shape[1]):
            one[0] = one[0] ^ x[i, j]
            rows[j] = rows[j] + x[i, j]
            bins[x[i, j] % 7] = bins[x[i, j] % 7] + 1
            if x[i, j] > peaks[i % 3]:
                peaks[i % 3] = x[i, j]

    check_against_python(reduce, numbers(211, 90), *(np.zeros(n, np.int32) for n in (1, 90, 7, 3)))


def test_a_reduction_of_vectors():
    x, total = ti.Vector.field(3, int, N), ti.Vector.field(3, int, ())
    x.from_numpy(numbers(N, 3))

    @ti.kernel
    def add():
        for i in x:
            total[None] = total[None] + x[i]

    add()
    assert_array_equal(total.to_numpy(), numbers(N, 3).sum(0))


def count_up(x: Array):
    for i in range(1, x.shape[0]):
        x[i] = x[i - 1] + 1


def prefix_sum(x: Array):
    for i in range(1, x.shape[0]):
        x[i] += x[i - 1]


def shift_down(x: Array):
    for i in range(x.shape[0] - 3):
        x[i] = x[i + 3]


def clamped(x: Array):
    for i in range(x.shape[0]):
        x[i] = x[max(i - 1, 0)] // 2 + x[i]


def rotate(x: Array):
    for i in range(x.shape[0]):
        x[i] = x[(i + 1) % x.shape[0]]


def depths(x: Array):
    for i in range(x.shape[0]):
        x[i] = x[i // 2] + 1


def under_a_condition(x: Array):
    for i in range(1, x.shape[0]):
        if x[i] > 0:
            x[i] = x[i - 1] + 1


def overlapping_stores(x: Array):
    for i in range(x.shape[0] - 1):
        x[i] = i
        x[i + 1] = -i


def running_total(x: Array):
    total = 0
    for i in range(x.shape[0]):
        total = total + x[i]
        x[i] = total


def running_total_by_update(x: Array):
    total = 0
    for i in range(x.shape[0]):
        total += x[i]
        x[i] = total


def no_reduction(x: Array):
    state = 1
    for i in range(x.shape[0]):
        state = (state * 3 + x[i]) % 10_007
    x[0] = state


def place_of_the_greatest(x: Array):
    top, place = 0, 0
    for i in range(x.shape[0]):
        if x[i] + i % 977 > top:
            top = x[i] + i % 977
            place = i
    x[0], x[1] = top, place


def last_value(x: Array):
    last = 0
    for i in range(x.shape[0]):
        last = x[i] + i
    x[0] = last


@pytest.mark.parametrize(
    "function",
    [
        *(count_up, prefix_sum, shift_down, clamped, rotate, depths, under_a_condition),
        *(overlapping_stores, running_total, running_total_by_update, no_reduction),
        *(place_of_the_greatest, last_value),
    ],
)
def test_a_recurrence_runs_in_order(function):
    check_against_python(function, numbers(N))


def down_columns(x: Array):
    for i, j in ti.ndrange((1, x.shape[0]), x.shape[1]):
        x[i, j] += x[i - 1, j]


def along_rows(x: Array):
    for i, j in ti.ndrange(x.shape[0], (1, x.shape[1])):
        x[i, j] += x[i, j - 1]


def wavefront(x: Array):
    for i, j in ti.ndrange((1, x.shape[0]), (1, x.shape[1])):
        x[i, j] += max(x[i - 1, j], x[i, j - 1])


def diagonal(x: Array):
    for i, j in ti.ndrange((1, x.shape[0]), x.shape[1] - 1):
        x[i, j] += x[i - 1, j + 1]


@pytest.mark.parametrize("function", [down_columns, along_rows, wavefront, diagonal])
def test_a_recurrence_on_a_grid(function):
    check_against_python(function, numbers(131, 150))


def test_a_recurrence_over_active_cells_runs_in_the_order_of_their_indices():
    x = ti.field(int)
    ti.root.pointer(ti.i, 64).dense(ti.i, 32).place(x)
    for block in [*range(60, 30, -1), 3, 2]:
        x[32 * block] = 0

    @ti.kernel
    def count():
        for i in x:
            x[i] = x[i - 1] + 1

    count()
    assert (x[127], x[128], x[61 * 32 - 1]) == (64, 0, 30 * 32)


def test_a_loop_cannot_be_both_serial_and_unordered():
    @ti.kernel
    def both():
        ti.loop_config(serialize=True, unordered=True)
        for _ in range(3):
            pass

    with pytest.raises(ti.TaichiCompilationError, match="both serialised and unordered"):
        both()
