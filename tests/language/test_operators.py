"""Every operator on every type, against Python's own integers and NumPy's floats."""

import math
import operator

import numpy as np
import pytest

import liangyi as ti

INTEGERS = {
    ti.i8: np.int8,
    ti.i16: np.int16,
    ti.i32: np.int32,
    ti.i64: np.int64,
    ti.u8: np.uint8,
    ti.u16: np.uint16,
    ti.u32: np.uint32,
    ti.u64: np.uint64,
}
FLOATS = {ti.f16: np.float16, ti.f32: np.float32, ti.f64: np.float64}
NUMPY = INTEGERS | FLOATS

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@ti.kernel
def apply_each(
    functions: ti.template(), a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()
):
    for i in a:
        for k in ti.static(range(len(functions))):
            out[k, i] = functions[k](a[i], b[i])


def results(functions, pairs, dtype):
    a, b = (np.array(column, dtype) for column in zip(*pairs, strict=True))
    out = np.zeros((len(functions), len(pairs)), dtype)
    apply_each(tuple(functions), a, b, out)
    return out


def wrapped(number, dtype):
    info = np.iinfo(dtype)
    return (number - info.min) % 2**info.bits + info.min


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", INTEGERS.values())
def test_integer_operators(dtype):
    info = np.iinfo(dtype)
    numbers = {wrapped(n, dtype) for n in (-100, -7, -2, 1, 3, 7, 100, info.max, info.min + 1)}
    pairs = [(a, b) for a in sorted(numbers | {0}) for b in sorted(numbers)]
    same = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
    same += [operator.and_, operator.or_, operator.xor, *COMPARISONS, lambda a, _: -a]
    same += [lambda a, _: ~a, lambda a, _: abs(a), lambda a, _: a**5]
    cases = {function: function for function in same} | {
        ti.min: min,
        ti.max: max,
        ti.raw_div: truncated,
        ti.raw_mod: lambda a, b: a - b * truncated(a, b),
        (lambda a, b: a << (b & 7)): lambda a, b: a << (b & 7),
        (lambda a, b: a >> (b & 7)): lambda a, b: a >> (b & 7),
        (lambda a, b: ti.bit_shr(a, b & 7)): lambda a, b: a % 2**info.bits >> (b & 7),
        (lambda a, b: a ** (b & 7)): lambda a, b: a ** (b & 7),
        (lambda a, b: ti.select(a > b, a, b)): max,
        (lambda a, _: ti.math.popcnt(a)): lambda a, _: (a % 2**info.bits).bit_count(),
        (lambda a, _: ti.math.clz(a)): lambda a, _: info.bits - (a % 2**info.bits).bit_length(),
    }
    expected = [[wrapped(model(*pair), dtype) for pair in pairs] for model in cases.values()]
    assert results(cases, pairs, dtype).tolist() == expected


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_float_operators(dtype):
    numbers = [-7.5, -2.5, -0.75, 0.5, 2.0, 3.0, 49.0]
    pairs = [(a, b) for a in numbers for b in numbers]
    same = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv]
    same += [operator.mod, *COMPARISONS, lambda a, _: -a, lambda a, _: a**2, lambda a, _: a**-3]
    same += [lambda a, _: abs(a) ** 0.5, lambda a, b: abs(a) ** (b / 32)]
    cases = {function: function for function in same} | {
        ti.min: min,
        ti.max: max,
        ti.atan2: math.atan2,
        (lambda a, b: a ** ti.cast(b / 4 % 3 - 1, int)): lambda a, b: a ** int(b / 4 % 3 - 1),
        (lambda a, _: ti.floor(a)): lambda a, _: math.floor(a),
        (lambda a, _: ti.ceil(a)): lambda a, _: math.ceil(a),
        (lambda a, _: ti.round(a)): lambda a, _: math.copysign(math.floor(abs(a) + 0.5), a),
        (lambda a, _: ti.rsqrt(abs(a))): lambda a, _: abs(a) ** -0.5,
        (lambda a, _: ti.log(abs(a))): lambda a, _: math.log(abs(a)),
    }
    for name in ("sin", "cos", "tan", "tanh", "asin", "acos", "exp"):
        cases[lambda a, _, name=name: getattr(ti, name)(a / 64)] = lambda a, _, name=name: getattr(
            math, name
        )(a / 64)
    expected = [[model(*pair) for pair in pairs] for model in cases.values()]
    info = np.finfo(dtype)
    np.testing.assert_allclose(results(cases, pairs, dtype), expected, 8 * info.eps, info.tiny)


def type_of(expression, *dtypes):
    """The type of `expression` on arguments of these types."""
    found = []

    @ti.kernel
    def probe(x: int):
        ti.static(found.append(expression(*[ti.cast(x, dtype) for dtype in dtypes])._scalar.name))

    probe(1)
    return found[0]


@pytest.mark.parametrize(
    ("expression", "dtypes", "expected"),
    [
        (operator.add, (ti.i8, ti.i8), "i8"),
        (operator.add, (ti.i8, ti.u8), "u8"),
        (operator.add, (ti.u8, ti.i16), "i16"),
        (operator.add, (ti.u32, ti.i32), "u32"),
        (operator.add, (ti.u32, ti.i64), "i64"),
        (operator.add, (ti.i64, ti.f16), "f16"),
        (operator.add, (ti.f64, ti.f32), "f64"),
        (operator.add, (ti.u1, ti.u8), "u8"),
        (lambda a: a + 1, (ti.i8,), "i32"),
        (lambda a: a * 0.5, (ti.f16,), "f32"),
        (lambda a: np.float64(0.5) * a, (ti.i32,), "f32"),
        (operator.truediv, (ti.i64, ti.i64), "f32"),
        (operator.truediv, (ti.i32, ti.f16), "f32"),
        (operator.floordiv, (ti.f32, ti.i32), "f32"),
        (operator.pow, (ti.i8, ti.i64), "i8"),
        (operator.pow, (ti.i32, ti.f64), "f64"),
        (operator.lshift, (ti.u8, ti.i64), "u8"),
        (operator.lt, (ti.f64, ti.i8), "u1"),
        (ti.sqrt, (ti.i64,), "f32"),
        (ti.zero, (ti.u8,), "i32"),
        (lambda a: ti.floor(a, int), (ti.f64,), "i32"),
        (lambda a, b: ti.Vector([a, b]), (ti.u8, ti.f16), "f16"),
    ],
)
def test_result_type(expression, dtypes, expected):
    assert type_of(expression, *dtypes) == expected


@pytest.mark.parametrize("source", NUMPY)
def test_casts_between_all_types(source):
    targets = tuple(NUMPY)
    values = np.array([0, 1, 5.75, 100] + [-3] * (source in (ti.i8, ti.i32))).astype(NUMPY[source])

    @ti.kernel
    def convert(a: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            for k, target in ti.static(enumerate(targets)):
                out[k, i] = ti.cast(a[i], target)
            out[len(targets), i] = bool(a[i])

    out = np.zeros((len(targets) + 1, len(values)))
    convert(values, out)
    expected = [values.astype(dtype).astype(np.float64) for dtype in (*NUMPY.values(), bool)]
    np.testing.assert_array_equal(out, expected)


def test_literals_take_the_default_types_unless_given_one():
    @ti.kernel
    def literals() -> tuple[ti.f64, ti.f64, ti.u32, ti.u64, ti.u32]:
        return 0.1, ti.f64(0.1), ti.u32(0xFFFFFFFF), ti.u64(2**64 - 1), ti.bit_cast(1.0, ti.u32)

    assert literals() == [float(np.float32(0.1)), 0.1, 2**32 - 1, 2**64 - 1, 0x3F800000]


def test_defaults_follow_init():
    ti.init(default_fp=ti.f64, default_ip=ti.i64)

    @ti.kernel
    def wide(n: int) -> tuple[float, int, float]:
        return 1 / n, n * 2**40, ti.math.vec2(0.1).x

    assert wide(3) == [1 / 3, 3 * 2**40, 0.1]


def test_a_variable_keeps_its_first_type(capsys):
    @ti.kernel
    def run() -> tuple[int, int, int, ti.f64]:
        added = 3
        added -= 0.9
        scaled = 3
        scaled *= 0.5
        stored = 0
        stored = 2.75
        declared: ti.f64 = 1
        declared /= 3
        return added, scaled, stored, declared

    assert run() == [3, 1, 2, pytest.approx(1 / 3, rel=1e-15)]
    assert capsys.readouterr().err.count("storing f32 into i32 may lose precision") == 3


def test_logical_operators_give_the_deciding_operand():
    @ti.kernel
    def run(a: int, b: int) -> tuple[int, int, int, ti.math.ivec2, int]:
        return a and b, a or b, not a, ti.Vector([a, 0]) or ti.Vector([b, 0]), 0 < a < b <= 5

    for a, b in [(0, 0), (0, 3), (2, 0), (2, 5), (2, 6)]:
        *scalars, vector, chain = run(a, b)
        assert scalars == [a and b, a or b, not a]
        assert vector.to_list() == [bool(a or b), 0]
        assert chain == (0 < a < b <= 5)


def test_logical_operators_are_bitwise_on_request():
    ti.init(short_circuit_operators=False)

    @ti.kernel
    def run(a: int, b: int) -> tuple[int, int]:
        return a and b, a or b

    assert run(6, 3) == [2, 7]


def test_an_operand_that_is_not_needed_is_not_evaluated():
    calls = ti.field(int, ())

    @ti.func
    def counted():
        calls[None] += 1
        return 1

    @ti.kernel
    def run(yes: int, no: int) -> int:
        total = (no and counted()) + (yes or counted()) + (counted() if no else 5)
        return total + (1 < no < counted()) + (yes and counted())

    assert (run(1, 0), calls[None]) == (7, 1)


def test_both_sides_of_a_conditional_decide_its_type():
    flag = True

    @ti.kernel
    def run(half: float) -> float:
        x = 1 if flag else half
        x += 0.25
        return x

    assert run(0.5) == 1.25


def test_nan_is_unequal_to_itself_and_ignored_by_min():
    @ti.kernel
    def run(x: float) -> tuple[int, int, int, int, float]:
        return x != x, x == x, ti.math.isnan(x), ti.math.isinf(1 / (x * 0 + 1)), min(x, 2, 3)

    assert run(math.nan) == [1, 0, 1, 0, 2.0]


def test_the_one_quotient_that_overflows_wraps():
    @ti.kernel
    def run(a: int, b: int) -> tuple[int, int]:
        return a // b, ti.raw_div(a, b)

    assert run(-(2**31), -1) == [-(2**31), -(2**31)]


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_frexp(dtype):
    @ti.kernel
    def split(x: dtype) -> tuple[dtype, int]:
        mantissa, exponent = ti.frexp(x)
        return mantissa, exponent

    for x in (0.0, 1.0, -10.0, 0.375, 2.0**100, -(2.0**-100), math.inf):
        assert tuple(split(x)) == math.frexp(x)


@pytest.mark.parametrize(
    ("atomic", "model"),
    [
        (ti.atomic_add, operator.add),
        (ti.atomic_sub, operator.sub),
        (ti.atomic_mul, operator.mul),
        (ti.atomic_min, min),
        (ti.atomic_max, max),
        (ti.atomic_and, operator.and_),
        (ti.atomic_or, operator.or_),
        (ti.atomic_xor, operator.xor),
    ],
)
def test_atomics_give_the_old_value(atomic, model):
    cell = ti.Vector.field(2, int, ())

    @ti.kernel
    def run(a: int, b: int) -> tuple[int, int, ti.math.ivec2]:
        local = a
        cell[None] = [a, b]
        old = atomic(local, b)
        return old, local, atomic(cell[None], b)

    old, new, old_cell = run(12, 10)
    assert (old, new, old_cell.to_list()) == (12, model(12, 10), [12, 10])
    assert cell[None].to_list() == [model(12, 10), model(10, 10)]


def test_random_numbers_have_their_distributions():
    n = 20_000
    samples = ti.Vector.field(3, float, n)

    @ti.kernel
    def draw():
        for i in samples:
            samples[i] = [ti.random(), ti.randn(), ti.random(ti.i32) < 0]

    draw()
    values = samples.to_numpy()
    np.testing.assert_allclose(values.mean(axis=0), [0.5, 0, 0.5], atol=0.03)
    np.testing.assert_allclose(values.var(axis=0), [1 / 12, 1, 0.25], rtol=0.05)


def test_functions_of_python_values_run_at_once():
    assert (ti.sqrt(4), ti.round(2.5), ti.max(1, 5, 2), ti.floor(2.5, int)) == (2.0, 2.0, 5, 2)
    assert (ti.raw_div(-7, 2), ti.raw_mod(-7, 2), ti.select(0, 1, 2)) == (-3, -1, 2)
    assert ti.abs(ti.Vector([-1, 2])).to_list() == [1, 2]
