"""What people rely on in plain arithmetic holds under the default options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import liangyi as ti

Array = ti.types.ndarray()
FLOATS = [np.float32, np.float64]


def numbers(dtype, seed, spread=None, count=300):
    """Of either sign and any digits. No quotient of two is denormal."""
    rng = np.random.default_rng(seed)
    spread = spread or np.finfo(dtype).maxexp // 2 - 14
    sizes = np.ldexp(rng.uniform(1, 2, count), rng.integers(-spread, spread, count))
    return (sizes * rng.choice([-1, 1], count)).astype(dtype)


def with_odd_pairs(x, y):
    odd = np.array([0, -0.0, 1, -3, np.inf, -np.inf, np.nan], x.dtype)
    return np.r_[x, odd.repeat(len(odd))], np.r_[y, np.tile(odd, len(odd))]


def mapped(function, *arrays):
    @ti.kernel
    def run(x: Array, y: Array, out: Array):
        for i in out:
            out[i] = function(x[i], y[i])

    out = np.zeros_like(arrays[0])
    run(arrays[0], arrays[-1], out)
    return out


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS])
def test_quotients_and_roots_are_correctly_rounded(dtype):
    x, y = with_odd_pairs(*(numbers(dtype, k, 6 if dtype == np.float16 else None) for k in (1, 2)))
    with np.errstate(all="ignore"):
        assert_array_equal(mapped(ti.func(quotient), x, y), x / y)
        assert_array_equal(mapped(ti.func(root), x), np.sqrt(x))


def quotient(x, y):
    return x / y


def root(x, _):
    return ti.sqrt(x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("divisor", [41, 7, 0.1, -3e20, 1e-25, 0, np.inf])
def test_a_divisor_that_is_constant_or_shared_is_not_inverted(dtype, divisor):
    real = ti.f32 if dtype == np.float32 else ti.f64
    ti.init(default_fp=real)

    @ti.kernel
    def divide(x: Array, shared: real, out: Array):
        for i in x:
            out[0, i] = x[i] / divisor
            out[1, i] = x[i] / shared

    limits = np.finfo(dtype)
    ends = [0, -0.0, np.inf, np.nan, limits.max, limits.tiny * 2**22 * 1.37, limits.tiny * 71.3]
    x = np.r_[np.arange(200) * 41, numbers(dtype, 3, 30), ends].astype(dtype)
    out = np.zeros((2, len(x)), dtype)
    divide(x, divisor, out)
    with np.errstate(all="ignore"):
        expected = x / dtype(divisor)
    is_normal = (expected == 0) | ~(abs(expected) < limits.tiny)
    assert_array_equal(out[:, is_normal], [expected[is_normal]] * 2)


def test_a_vector_over_its_largest_entry_reaches_one():
    @ti.kernel
    def scale(v: ti.types.ndarray(ti.math.vec3)):
        for i in v:
            v[i] /= v[i].max()

    v = abs(numbers(np.float32, 4, 20)).reshape(-1, 3)
    expected = v / v.max(1, keepdims=True)
    scale(v)
    assert_array_equal(v, expected)


def test_exact_quotients_round_up_to_themselves():
    @ti.kernel
    def tiles(width: int, height: int, side: int) -> int:
        return int(ti.ceil(width / side)) * int(ti.ceil(height / side))

    assert tiles(21, 21, 7) == 9


def test_equal_products_cancel_and_swapped_ones_change_sign():
    @ti.kernel
    def differences(a: Array, b: Array, c: Array, d: Array, out: Array):
        for i in a:
            out[0, i] = a[i] * b[i] - c[i] * d[i]
            out[1, i] = ti.Vector([a[i], -c[i]]).dot(ti.Vector([b[i], d[i]]))
            total = a[i] * b[i]
            total -= c[i] * d[i]
            out[2, i] = total
            out[3, i] = ti.Matrix([[a[i], c[i]], [d[i], b[i]]]).determinant()

    a, b, c, d = (numbers(np.float32, seed, 2) for seed in range(4))
    out = np.zeros((4, len(a)), np.float32)
    for p, q, r, s in ((a, b, b.copy(), a.copy()), (a, b, c, d), (c, d, a, b)):
        differences(p, q, r, s, out)
        assert_array_equal(out, [p * q - r * s] * 4)


def test_a_product_cancels_against_one_that_was_rounded_earlier():
    @ti.kernel
    def rests(r: Array, squares: Array, out: Array):
        for i in r:
            known = 1000.1
            out[0, i] = squares[i] - r[i] * r[i]
            out[1, i] = -r[i] * r[i] + squares[i]
            out[2, i] = known * known - r[0] * r[0]
            out[3, i] = r[i] * 0.3 - ti.floor(r[i] * 0.3) < 0

    r = np.float32([1000.1, *range(10, 2000, 10)]) / np.float32([1, *[3] * 199])
    out = np.ones((4, len(r)), np.float32)
    rests(r, r * r, out)
    assert not out.any()


def test_two_triangles_leave_no_gap():
    @ti.kernel
    def paint(corners: ti.types.ndarray(ti.math.vec2, 2), covered: Array):
        for i, j in covered:
            point = ti.Vector([i + 0.5, j + 0.5]) * 0.025
            for t in range(corners.shape[0]):
                is_inside = True
                for k in ti.static(range(3)):
                    is_inside &= (corners[t, k] - point).cross(corners[t, (k + 1) % 3] - point) >= 0
                covered[i, j] |= is_inside

    square = np.float32([[-0.3, -0.3], [1.7, -0.3], [1.7, 1.7], [-0.3, 1.7]])
    covered = np.zeros((40, 40), np.int32)
    paint(square[[[0, 1, 2], [0, 2, 3]]], covered)
    assert covered.all()


def remainder(x, y):
    return x % y


def floored(x, y):
    return x // y


def truncated_remainder(x, y):
    return ti.raw_mod(x, y)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("spread", [4, 14, None])
def test_remainders_are_those_of_numpy(dtype, spread):
    x, y = with_odd_pairs(numbers(dtype, 5, spread, 150), numbers(dtype, 6, spread, 150))
    x, y = np.r_[x, np.arange(1, 100, dtype=dtype) / 10], np.r_[y, np.full(99, 0.1, dtype)]
    with np.errstate(all="ignore"):
        wrapped = np.where((x % y == y) & np.isfinite(y), np.nextafter(y, dtype(0)), x % y)
        assert_array_equal(mapped(ti.func(remainder), x, y), wrapped)
        assert_array_equal(mapped(ti.func(truncated_remainder), x, y), np.fmod(x, y))
        # NumPy's own quotient is a guess where floats are spaced further than a quarter.
        fine = ~(abs(x / y) > 0.25 / np.finfo(dtype).eps) | (y == 0)
        assert_array_equal(mapped(ti.func(floored), x, y)[fine], (x // y)[fine])


@pytest.mark.parametrize("period", [1.0, 0.3, -2.0])
def test_a_remainder_stays_short_of_its_divisor(period):
    @ti.func
    def wrap(x, _):
        return x % period

    x = np.float32([-1e-30, -1e-9, 1e-9, 0, period, -period, 1e30, -2.75])
    shares = mapped(wrap, x).astype(float) / np.float32(period)
    assert ((shares >= 0) & (shares < 1)).all()
    assert_allclose(mapped(wrap, x), x % np.float32(period), rtol=2e-7)


@pytest.mark.parametrize("how", ["serialised", "under a condition", "in one iteration", "inner"])
def test_a_serial_sum_keeps_its_order(how):
    @ti.func
    def add_up(x: ti.template(), out: ti.template(), k):
        total = 0.0
        ti.loop_config(serialize=how in ("serialised", "inner"))
        for i in range(x.shape[0]):
            total += x[i]
            out[1, k] += x[i]
        out[0, k] = total

    @ti.kernel
    def run(x: Array, out: Array):
        if ti.static(how == "serialised"):
            add_up(x, out, 0)
        elif ti.static(how == "under a condition"):
            if x[0] > 0:
                add_up(x, out, 0)
        else:
            for k in range(out.shape[1] if ti.static(how == "inner") else 1):
                add_up(x, out, k)

    x, out = np.tile(np.float32([2**20 + 0.25, -(2**20)]), 500), np.zeros((2, 2), np.float32)
    run(x, out)
    assert out[:, 0].tolist() == [125, 125]


def test_a_compensated_sum_keeps_its_compensation():
    @ti.kernel
    def kahan(x: Array, out: Array):
        for row in out:
            total, lost = 0.0, 0.0
            for k in range(x.shape[1]):
                term = x[row, k] * 0.1 - lost
                grown = total + term
                lost = (grown - total) - term
                total = grown
            out[row] = total

    x, out = np.ones((3, 2000), np.float32), np.zeros(3, np.float32)
    kahan(x, out)
    assert_array_equal(out, np.float32(2000 * float(np.float32(0.1))))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("position", [0, 333, 699, None])
def test_an_atomic_extremum_over_a_nan_is_nan(dtype, position):
    ti.init(always_share=True)

    @ti.kernel
    def extremes(x: Array, bins: Array, out: Array) -> ti.f32:
        top = ti.cast(-9, x.dtype)
        for i in x:
            ti.atomic_max(top, x[i])
            ti.atomic_min(out[0], x[i])
            ti.atomic_max(bins[i * i % 3], x[i])
        for k in range(1, 3):
            for i in range(x.shape[0]):
                ti.atomic_max(out[k], x[i])
        return top

    x = np.sin(np.arange(700)).astype(dtype)
    if position is not None:
        x[position] = np.nan
    bins, out = np.zeros(2, dtype), np.zeros(3, dtype)
    assert_array_equal(extremes(x, bins, out), x.max())
    assert_array_equal(out, [x.min(), x.max(), x.max()])
    assert_array_equal(bins, [x[np.arange(700) ** 2 % 3 == k].max() for k in (0, 1)])


def test_min_and_max_of_two_ignore_a_nan():
    @ti.kernel
    def clamp(x: float) -> float:
        return ti.min(ti.max(x, 1.0), 2.0)

    assert clamp(np.nan) == 1


@pytest.mark.parametrize("layout", ["dense", "sparse", "variable"])
def test_augmented_assignments_to_a_shared_element_lose_no_update(layout):
    ti.init(always_share=True, cpu_max_num_threads=4)
    # All threads may scale one way before any scales back, so a GPU gets few.
    count = 40_000 if ti.cfg.arch in (ti.cpu, ti.cc) else 48
    real, whole = ti.field(ti.f32), ti.field(ti.u32)
    node = ti.root.pointer(ti.i, 1) if layout == "sparse" else ti.root
    node.dense(ti.i, 2).place(real, whole)

    @ti.func
    def update(i, x: ti.template(), n: ti.template()):
        x /= 2.0 if i % 2 else 0.5
        x *= 4.0 if i % 4 < 2 else 0.25
        n *= ti.u32(2 * i + 1)
        n **= 1 if i >= 0 else 3

    @ti.kernel
    def run():
        if ti.static(layout == "variable"):
            x, n = real[0], whole[0]
            for i in range(count):
                update(i, x, n)
            real[0], whole[0] = x, n
        else:
            for i in range(count):
                update(i, real[i // count], whole[i // count])

    real[0], whole[0] = 3, 1
    run()
    assert (real[0], whole[0]) == (3, np.prod(2 * np.arange(count, dtype="u4") + 1, dtype="u4"))


@pytest.mark.parametrize("dtype", ["u8", "i16", "u32", "quantised"])
def test_shifts_of_shared_elements_lose_no_update(dtype):
    ti.init(always_share=True, cpu_max_num_threads=4)
    if dtype == "quantised":
        x, word = ti.field(ti.types.quant.int(9, False)), ti.BitpackedFields(32)
        word.place(x)
        ti.root.dense(ti.i, 100).place(word)
    else:
        x = ti.field(getattr(ti, dtype), 100)

    @ti.kernel
    def double():
        for i in range(700):
            x[i * 7 % 100] <<= 1

    x.fill(1)
    double()
    assert x.to_numpy().tolist() == [128] * 100


def test_augmented_assignments_compute_in_the_promoted_type(capfd):
    x = ti.field(ti.i32, 2)

    @ti.kernel
    def halve():
        for i in range(4):
            x[i % 2] *= 0.5

    x.fill(100)
    halve()
    assert "may lose precision" in capfd.readouterr().err
    assert x.to_numpy().tolist() == [25, 25]


def test_a_shared_matrix_product_loses_no_update_or_is_refused():
    ti.init(always_share=True, cpu_max_num_threads=4)
    own, shared = ti.Matrix.field(2, 2, ti.i32, 8), ti.Matrix.field(2, 2, ti.i32, ())

    @ti.kernel
    def shear(target: ti.template(), count: int):
        for i in range(count):
            target[None if ti.static(target is shared) else i] @= ti.Matrix([[1, 1], [0, 1]])

    own.fill([[1, 0], [0, 1]]), shared.fill([[1, 0], [0, 1]])
    shear(own, 8)
    assert own[7][0, 1] == 1
    if ti.cfg.arch in (ti.cpu, ti.cc):
        shear(shared, 50_000)
        assert shared[None][0, 1] == 50_000
    else:
        with pytest.raises(ti.TaichiCompilationError, match="no atomic form"):
            shear(shared, 5)


@pytest.mark.parametrize("operation", [remainder, floored, truncated_remainder])
def test_integer_division_by_zero_is_an_error(operation):
    x, y = np.arange(100, dtype=np.int32), np.ones(100, np.int32)
    y[57] = 0
    with pytest.raises(ti.TaichiAssertionError, match="integer division by zero in 57") as caught:
        mapped(ti.func(operation), x, y)
    assert f"line {operation.__code__.co_firstlineno + 1}" in str(caught.value)
    assert mapped(ti.func(floored), x, x + 1).tolist() == [0] * 100


def test_a_division_that_does_not_run_is_no_error():
    @ti.kernel
    def careful(x: Array, zero: int):
        for i in x:
            a = 60 // x[i] if x[i] != 0 else -1
            b = x[i] != 0 and 60 % x[i] == 0
            for _ in range(x[i]):
                a += 1 // x[i] * 0
            if x[i] > 100:
                a //= zero
            x[i] = a + 100 * b

    x = np.int32([0, 7, 0, 5, 1] * 9)
    careful(x, 0)
    assert x.tolist() == [-1, 8, -1, 112, 160] * 9


def test_a_search_reports_only_the_divisions_that_it_reaches():
    @ti.kernel
    def first_divisor(n: int, first: int) -> int:
        found = 0
        ti.loop_config(serialize=True)
        for d in range(first, 99):
            if n % d == 0 and d < -1:
                found = d
                break
        return found

    assert first_divisor(35, -9) == -7
    with pytest.raises(ti.TaichiAssertionError, match="division by zero"):
        first_divisor(37, -9)


def test_a_step_of_zero_and_a_negative_integer_power_are_errors():
    @ti.kernel
    def total(step: int, exponent: int) -> int:
        result = 2**exponent
        for i in range(0, 6, step):
            result += i
        return result

    assert total(2, 3) == 14
    for arguments, words in (((0, 1), "step of a range"), ((1, -1), "no power -1")):
        with pytest.raises(ti.TaichiAssertionError, match=words):
            total(*arguments)


def test_the_sine_of_a_small_or_a_large_angle_has_all_its_digits():
    @ti.func
    def sine(x, _):
        return ti.sin(x)

    x = np.float32([1e-12, 1e-7, 3e-4, 3.1415927, 1000.5, 7e4, 3e9])
    assert_allclose(mapped(sine, x), np.sin(x.astype(float)), rtol=4e-7)
