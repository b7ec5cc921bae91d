"""ti.random and ti.randn. Each statistic must lie within 5 standard deviations of its mean."""

import math

import numpy as np
import pytest

import liangyi as ti

LIMIT = 5
INTEGERS = {ti.i8: np.int8, ti.u16: np.uint16, ti.i32: np.int32, ti.u32: np.uint32}
INTEGERS |= {ti.i64: np.int64, ti.u64: np.uint64}


@ti.kernel
def fill(out: ti.types.ndarray(), dtype: ti.template()):
    for I in ti.grouped(out):
        out[I] = ti.random(dtype)


@ti.kernel
def fill_by_draws(out: ti.types.ndarray()):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = ti.random(ti.u32)


@ti.kernel
def fill_serially(out: ti.types.ndarray()):
    ti.loop_config(serialize=True)
    for i, j in ti.ndrange(out.shape[0], out.shape[1]):
        out[i, j] = ti.random(ti.u32)


def fill_by_launches(out):
    for row in out:
        fill(row, ti.u32)


def fill_by_seeds(out):
    for seed, row in enumerate(out.reshape(16, -1)):
        ti.init(random_seed=seed)
        fill(row, ti.u32)


SOURCES = {
    "iterations": lambda out: fill(out, ti.u32),
    "draws": fill_by_draws,
    "serial": fill_serially,
    "launches": fill_by_launches,
    "seeds": fill_by_seeds,
}


def drawn(dtype, numpy_dtype, shape):
    out = np.zeros(shape, numpy_dtype)
    fill(out, dtype)
    return out


def assert_even(cells, count):
    """Pearson's test, which also fails counts that are too even."""
    counts = np.bincount(cells.ravel().astype(np.int64), minlength=count)
    statistic = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    assert abs(statistic - (count - 1)) < LIMIT * math.sqrt(2 * (count - 1))


def count_repeats(values):
    return np.count_nonzero(np.diff(np.sort(values, axis=None)) == 0)


def assert_repeats_as_chance_has_it(words):
    expected = words.size + 2**32 * math.expm1(-words.size / 2**32)
    assert abs(count_repeats(words) - expected) < LIMIT * math.sqrt(expected)


def check_source(source, side):
    ti.init()
    words = np.zeros((side, side), np.uint32)
    SOURCES[source](words)
    assert_repeats_as_chance_has_it(words)
    for shift in (0, 8, 16):
        assert_even((words >> shift) & 0xFFFF, 2**16)
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (0, 16), (side // 16, 0)):
        others = np.roll(words, (down, right), (0, 1))
        assert_even((words >> 24 << 8) | (others >> 24), 2**16)
        assert_even(((words & 255) << 8) | (others & 255), 2**16)
        assert_repeats_as_chance_has_it(words ^ others)
        assert_repeats_as_chance_has_it(words - others)


@pytest.mark.parametrize("source", SOURCES)
def test_neighbours_are_independent(source):
    check_source(source, 768)


@pytest.mark.long
@pytest.mark.parametrize("source", SOURCES)
def test_neighbours_are_independent_in_a_large_sample(source):
    check_source(source, 6144)


def test_streams_have_more_than_32_bits_of_state():
    """With only 32, some pairs of these would be equal."""
    ti.init()
    words = drawn(ti.u64, np.uint64, (80, 90, 100))
    assert count_repeats(words) == 0


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_use_every_bit(dtype):
    ti.init()
    values = drawn(dtype, INTEGERS[dtype], 40_000)
    bits = np.unpackbits(values.view(np.uint8)).reshape(len(values), -1)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < LIMIT * 0.5 / math.sqrt(len(values))


@pytest.mark.parametrize(
    ("dtype", "numpy_dtype", "bits"),
    [(ti.f16, np.float16, 11), (ti.f32, np.float32, 24), (ti.f64, np.float64, 53)],
)
def test_floats_are_even_multiples_below_one(dtype, numpy_dtype, bits):
    ti.init()
    scaled = np.ldexp(drawn(dtype, numpy_dtype, 200_000).astype(np.float64), bits)
    whole = scaled.astype(np.int64)
    assert (whole == scaled).all() and whole.min() >= 0 and whole.max() < 2**bits
    for shift in (0, (bits - 10) // 2, bits - 10):
        assert_even((whole >> shift) % 1024, 1024)


@pytest.mark.parametrize(("dtype", "numpy_dtype"), [(ti.f32, np.float32), (ti.f64, np.float64)])
def test_randn_is_normal(dtype, numpy_dtype):
    ti.init()

    @ti.kernel
    def normal(out: ti.types.ndarray()):
        for i in out:
            out[i] = ti.randn(dtype)

    x = np.zeros(300_000, numpy_dtype)
    normal(x)
    shares = np.vectorize(math.erfc)(-x.astype(np.float64) / math.sqrt(2)) / 2
    assert_even(shares * 500, 500)
    assert 4 < np.abs(x).max() < 6.5
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < LIMIT / math.sqrt(len(x))


@ti.real_func
def nested_draws(depth: ti.i32) -> ti.f32:
    if depth == 0:
        return 0.0
    return nested_draws(depth - 1) + ti.random()


@ti.kernel
def tangle(out: ti.types.ndarray(), count: ti.i32):
    before = ti.random()
    if count == 0:
        return
    for i in range(count):
        x = ti.random()
        while x < 0.7:
            x = ti.random()
        out[i, 0] = x
        out[i, 1] = nested_draws(1 + i % 3)
        out[i, 2] = ti.random()
    for i in range(count):
        out[i, 3] = ti.random()
    out[0, 0] = before
    out[1, 0] = nested_draws(1)
    out[2, 0] = ti.random()


def tangled(**options):
    ti.init(always_share=True, **options)
    out = np.zeros((1501, 4), np.float32)
    tangle(out, len(out))
    return out


def test_width_and_threads_do_not_change_the_numbers():
    expected = tangled(lanes=1, cpu_max_num_threads=1)
    for lanes, threads in ((0, 2), (4, 5), (16, 3)):
        np.testing.assert_array_equal(tangled(lanes=lanes, cpu_max_num_threads=threads), expected)


def test_loops_calls_and_serial_code_do_not_repeat_each_other():
    out = tangled()
    assert count_repeats(out) < 10  # Chance repeats about 2 of these 24-bit numbers.
    assert count_repeats([*out[:3, 0], *out[0, 1:]]) == 0
    assert abs(out[2::3, 1].mean() - 1.5) < LIMIT * 0.5 / math.sqrt(500)


def test_the_seed_decides_the_numbers():
    assert (tangled(random_seed=7) == tangled(random_seed=7)).all()
    assert (tangled(random_seed=7) != tangled(random_seed=8)).mean() > 0.99
