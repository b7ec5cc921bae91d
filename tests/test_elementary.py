"""Compiled sin, exp and the rest, against NumPy in a wider type."""

import ctypes
import ctypes.util
import itertools
import math

import numpy as np
import pytest

import liangyi as ti


def round_half_away(x):
    return np.copysign(np.floor(np.abs(x)) + (np.abs(x) % 1 >= 0.5), x)


class LongDouble(ctypes.c_longdouble):
    """As a subclass, a result keeps its bits."""


def from_c(name):
    """One of the functions that NumPy lacks."""
    wide = getattr(ctypes.CDLL(ctypes.util.find_library("m")), f"{name}l")
    wide.argtypes, wide.restype = [ctypes.c_longdouble], LongDouble

    def reference(x):
        if x.dtype == np.float64:
            return np.vectorize(getattr(math, name))(x)
        return np.frombuffer(b"".join(map(wide, x.astype(float).tolist())), np.longdouble)

    return reference


UNARY = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "expm1": np.expm1,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "cbrt": np.cbrt,
    "erf": from_c("erf"),
    "erfc": from_c("erfc"),
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": round_half_away,
    "floor": np.floor,
    "ceil": np.ceil,
}
REFERENCES = UNARY | {"atan2": np.arctan2, "hypot": np.hypot, "pow": np.power}
ALLOWED = dict.fromkeys(REFERENCES, 4) | {
    "round": 0,
    "floor": 0,
    "ceil": 0,
    "sqrt": 0.501,
    "pow": 1,
    "log10": 1,
    "cbrt": 1,
}
DTYPES = [np.float16, np.float32, np.float64]


def compile_function(name):
    function = getattr(ti, name)

    @ti.kernel
    def apply(x: ti.types.ndarray(), y: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in x:
            if ti.static(name in UNARY):
                out[i] = function(x[i])
            else:
                out[i] = function(x[i], y[i])

    def call(x, y):
        out = np.empty_like(x)
        apply(x, y, out)
        return out

    return call


def errors_of(name, x, y, found, flushes=False):
    """In units of the last place; infinite where the kind or the sign of a result is wrong."""
    limits = np.finfo(x.dtype)
    wide = np.longdouble if x.dtype == np.float64 else np.float64
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](*(a.astype(wide) for a in ((x,) if name in UNARY else (x, y))))
        overflow = np.ldexp(wide(1), limits.maxexp)
        size, found_size = (np.minimum(np.abs(a.astype(wide)), overflow) for a in (exact, found))
        exponent = np.clip(np.frexp(size)[1] - 1, limits.minexp, limits.maxexp - 1)
        errors = np.ldexp(np.abs(found_size - size), limits.nmant - exponent)
        errors[np.signbit(exact) != np.signbit(found)] = np.inf
        errors[((exact == 0) | np.isinf(exact)) & (exact != found)] = np.inf
        errors[np.isnan(exact) | np.isnan(found)] = np.inf
        errors[np.isnan(exact) & np.isnan(found)] = 0
        if flushes:
            errors[(found == 0) & (size < 1.001 * limits.tiny)] = 0
            for operand in (x,) if name in UNARY else (x, y):
                errors[(operand != 0) & (np.abs(operand) < limits.tiny)] = 0
    return errors


def special_operands(dtype):
    limits = np.finfo(dtype)
    values = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 2.5, 3, limits.max]
    values += [np.nextafter(dtype(edge), dtype(way)) for edge in (0.5, 1) for way in (0, 2)]
    values = np.array([*values, 2**limits.nmant + 1, np.inf, np.nan], dtype)
    pairs = np.array(list(itertools.product(np.concatenate([values, -values]), repeat=2)))
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def random_operands(dtype, count, seed):
    rng = np.random.default_rng(seed)
    reach = 1.2 * np.finfo(dtype).maxexp

    def uniform(limit):
        return rng.uniform(-limit, limit, count)

    def any_bits():
        return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype) * 1

    with np.errstate(all="ignore"):
        base = np.exp2(uniform(1))
        pairs = [
            (any_bits(), any_bits()),
            (uniform(1), uniform(1)),
            (uniform(10), np.round(uniform(10))),
            (uniform(reach), uniform(10)),
            (np.exp2(10 + uniform(34)), uniform(5)),
            (np.round(np.exp2(21 + uniform(21))) * (np.pi / 4), uniform(1)),
            (base, uniform(reach) / np.log2(base)),
        ]
        x, y = (np.concatenate(column).astype(dtype) for column in zip(*pairs, strict=True))
    order = rng.permutation(len(x))  # Puts huge and ordinary arguments in one vector.
    return x[order], y[order]


def worst_error(name, function, x, y, flushes=False):
    found = function(x, y)
    errors = errors_of(name, x, y, found, flushes)
    k = errors.argmax()
    assert errors[k] <= ALLOWED[name], f"{name}({x[k]!r}, {y[k]!r}) gave {found[k]!r}"
    return float(errors[k])


@pytest.mark.parametrize("fast_math", [False, True], ids=["strict", "fast"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", REFERENCES)
def test_accuracy(name, dtype, fast_math):
    ti.init(fast_math=fast_math)
    function = compile_function(name)
    worst_error(name, function, *special_operands(dtype), fast_math)
    worst_error(name, function, *random_operands(dtype, 3000, seed=0), fast_math)


@pytest.mark.parametrize("name", ["sin", "tan", "exp", "log", "atan2", "pow"])
def test_every_width_gives_the_same_bits(name):
    x, y = random_operands(np.float32, 500, seed=1)
    results = []
    for lanes in (1, 4, 16):
        ti.init(lanes=lanes)
        results.append(compile_function(name)(x, y))
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_stay_in_range(dtype):
    ti.init()
    peaks = np.arange(-20, 20) * np.pi / 2
    x = (peaks[:, None] + np.linspace(-1e-3, 1e-3, 201)).ravel().astype(dtype)
    for name in ("sin", "cos", "tanh"):
        assert np.abs(compile_function(name)(x, x)).max() == 1


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_whole_results_are_exact(dtype):
    ti.init()
    n = np.arange(-200, 200).astype(dtype)
    powers = np.array([float(f"1e{k}") for k in range(-30, 30)], dtype)
    assert (compile_function("cbrt")(n * n * n, n) == n).all()
    assert (compile_function("hypot")(3 * n, 4 * n) == abs(5 * n)).all()
    assert compile_function("log10")(powers, powers).tolist() == list(range(-30, 30))
    twos = np.ldexp(dtype(1), np.arange(-100, 100))
    assert compile_function("log2")(twos, twos).tolist() == list(range(-100, 100))


@pytest.mark.long
@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("name", REFERENCES)
def test_large_sweep(name, dtype):
    """With -s, prints the figures that docs/maths.md gives."""
    ti.init(fast_math=False)
    function = compile_function(name)
    samples = (random_operands(dtype, 100_000, seed) for seed in range(10))
    print(f"{name} {dtype.__name__} {max(worst_error(name, function, *s) for s in samples):.2f}")


@pytest.mark.long
@pytest.mark.parametrize("name", [x for x in UNARY if ALLOWED[x] >= 1 and x != "rsqrt"])
def test_every_f32(name):
    """Against the f64 function, which the tests above check. Huge angles are left to those too."""
    ti.init(fast_math=False)
    function = getattr(ti, name)
    end = int(np.float32(2**22 if name in ("sin", "cos", "tan") else np.inf).view(np.int32))

    @ti.kernel
    def worst_of(sign: ti.f32) -> ti.f64:
        worst = ti.f64(0.0)
        for bits in range(end):
            x = sign * ti.bit_cast(bits, ti.f32)
            exact = function(ti.cast(x, ti.f64))
            found = ti.cast(function(x), ti.f64)
            binade = ti.bit_cast(ti.bit_cast(ti.abs(exact), ti.i64) >> 52 << 52, ti.f64)
            error = ti.abs(found - exact) / ti.max(binade, 2.0**-126) * 2.0**23
            if found != ti.cast(exact, ti.f32) and (found == found or exact == exact):
                ti.atomic_max(worst, error if error == error else np.inf)
        return worst

    worst = max(worst_of(1), worst_of(-1))
    print(f"{name} {worst:.2f}")
    assert 0.49 < worst <= 4


@pytest.mark.parametrize("count", [1, 48])
def test_dividing_by_a_root_is_right_at_zero_and_infinity(count):
    ti.init(arch=ti.cpu)

    @ti.kernel
    def divide(a: ti.types.ndarray()):
        for i in a:
            a[i] = 2.5 / ti.sqrt(a[i])

    a = np.tile(np.float32([0, np.inf, 1, 4]), count)
    divide(a)
    assert a.tolist() == [np.inf, 0, 2.5, 1.25] * count
