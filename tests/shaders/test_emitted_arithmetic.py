"""Each operation of each type gives, in C and in GLSL, what it gives through LLVM."""

import functools
import itertools

import numpy as np
import pytest

import liangyi as ti
from liangyi.runtime.arch import is_extension_supported

BACKENDS = ["cc", "vulkan", "opengl", "metal"]
INTEGERS = {f"{k}{bits}": np.dtype(f"{k}{bits // 8}") for k in "iu" for bits in (8, 16, 32, 64)}
REALS = {f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)}
TYPES = INTEGERS | REALS


@ti.func
def nonzero(y):
    return ti.select(y == 0, y + ti.u8(3), y)


INTEGER_OPERATIONS = {
    "+": lambda x, y: x + y,
    "-": lambda x, y: x - y,
    "*": lambda x, y: x * y,
    "//": lambda x, y: x // nonzero(y),
    "%": lambda x, y: x % nonzero(y),
    "raw_div": lambda x, y: ti.raw_div(x, nonzero(y)),
    "raw_mod": lambda x, y: ti.raw_mod(x, nonzero(y)),
    "// 7": lambda x, y: x // ti.u8(7),
    "// 8": lambda x, y: x // ti.u8(8),
    "% 8": lambda x, y: x % ti.u8(8),
    "<<": lambda x, y: x << y,
    ">>": lambda x, y: x >> y,
    "~": lambda x, y: ~x ^ y,
    "neg": lambda x, y: -x,
    "abs": lambda x, y: abs(x),
    "min": lambda x, y: ti.min(x, y),
    "max": lambda x, y: ti.max(x, y),
    "<": lambda x, y: x < y,
    "popcnt": lambda x, y: ti.math.popcnt(x),
    "clz": lambda x, y: ti.math.clz(x),
}
REAL_OPERATIONS = {
    "+": lambda x, y: x + y,
    "*": lambda x, y: x * y,
    "x * y + x": lambda x, y: x * y + x,
    "x + y - y": lambda x, y: x + y - y,
    "/": lambda x, y: x / y,
    "sqrt": lambda x, y: ti.sqrt(x),
    "min": lambda x, y: ti.min(x, y),
    "max": lambda x, y: ti.max(x, y),
    "floor": lambda x, y: ti.floor(x),
    "ceil": lambda x, y: ti.ceil(x),
    "round": lambda x, y: ti.round(x),
    "abs": lambda x, y: abs(x),
    "<": lambda x, y: x < y,
    "not <=": lambda x, y: ti.select(x <= y, 0, 1),
    "!=": lambda x, y: x != y,
    "x != x": lambda x, y: x != x,
}


def awkward_values(dtype):
    if dtype.kind == "f":
        values = [0, 0.5, 1, 2.5, 3.14159, 1e-3, 6e-6, 1001, 60000, np.inf]
        return np.array([*values, *np.negative(values), np.nan], dtype)
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 7, 33, 100, limits.max // 3, limits.max - 1, limits.max]
    values += np.random.default_rng(0).integers(limits.min, limits.max, 6, dtype).tolist()
    values += [value >> 4 * dtype.itemsize - 1 for value in values[-3:]]
    return np.array(values + ([-1, -2, -7, -100, limits.min] if limits.min else []), dtype)


def all_results(name):
    dtype = TYPES[name]
    operations = REAL_OPERATIONS if name in REALS else INTEGER_OPERATIONS
    functions = list(operations.values())
    element = getattr(ti, name)

    @ti.kernel
    def apply(pairs: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in range(pairs.shape[0]):
            for k in ti.static(range(len(functions))):
                out[k, i] = ti.cast(functions[k](pairs[i, 0], pairs[i, 1]), element)

    pairs = np.array(list(itertools.product(awkward_values(dtype), repeat=2)), dtype)
    out = np.zeros((len(functions), len(pairs)), dtype)
    apply(pairs, out)
    return dict(zip(operations, out, strict=True))


def all_casts(names):
    """Every source type has its own array, and all results are gathered as their bits. Each is
    also cast back, which a driver is tempted to take for no cast at all."""
    sources = [awkward_values(TYPES[name]) for name in names]
    if "f64" in names:  # Rounded only once.
        sources[-1] = np.append(sources[-1], [1 + 2**-11 + 2**-40, 65519.999])
    sources[names.index("f32")][[2, 7, 12]] = 3.3e18, 2**32, -7.7e12
    sources[names.index("u64")][[3, 4]] = 2**60 + 2**36, 2**60 + 2**36 + 1  # A tie, and none.
    sources[names.index("u32")][3] = 0xE9AA5979  # Just short of a tie.
    fields = [ti.field(getattr(ti, name), 24) for name in names]
    for field, values in zip(fields, sources, strict=True):
        field.from_numpy(np.resize(values, 24))

    @ti.func
    def cast(x, source: ti.template(), target: ti.template()):
        safe = x
        if ti.static(source in REALS and target in INTEGERS):  # Out of range it is undefined.
            limits = ti.static(np.iinfo(TYPES[target]))
            is_inside = ti.static(float(limits.min)) <= ti.f32(x) < ti.static(float(limits.max))
            safe = ti.select(is_inside, x, ti.cast(0, ti.static(getattr(ti, source))))
        return ti.cast(safe, ti.static(getattr(ti, target)))

    @ti.func
    def bits(x, name: ti.template()):
        return ti.select(x != x, ti.u8(1), ti.bit_cast(x, ti.static(getattr(ti, "u" + name[1:]))))

    @ti.kernel
    def convert(out: ti.types.ndarray(), a: ti.template()):
        for i in range(24):
            for b in ti.static(range(len(names))):
                y = cast(fields[a][i], names[a], names[b])
                out[a, b, i, 0] = bits(y, names[b])
                out[a, b, i, 1] = bits(cast(y, names[b], names[a]), names[a])

    out = np.zeros((len(names), len(names), 24, 2), np.uint64)
    for a in range(len(names)):  # SwiftShader takes minutes over all of them in one shader.
        convert(out, a)
    return out


@functools.cache
def through_llvm(compute, *arguments):
    ti.init(arch=ti.cpu, fast_math=False, lanes=1)
    return compute(*arguments)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", TYPES)
def test_operations(start, backend, name):
    expected = through_llvm(all_results, name)
    start(backend, [name], fast_math=False)
    for operation, found in all_results(name).items():
        np.testing.assert_array_equal(found, expected[operation], err_msg=operation)


@pytest.mark.parametrize("backend", BACKENDS)
def test_casts(start, backend):
    start(backend)
    has_f64 = is_extension_supported(ti.cfg.arch, ti.extension.data64)
    names = tuple(name for name in TYPES if has_f64 or name != "f64")
    expected = through_llvm(all_casts, names)
    start(backend, fast_math=False)
    wrong = np.argwhere(all_casts(names) != expected)
    assert {(names[a], names[b]) for a, b, *_ in wrong} == set()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("f64", "f32"),
        ("i32", "f32"),
        ("u32", "f32"),
        ("i64", "f32"),
        ("i64", "f64"),
        ("f32", "i32"),
    ],
)
def test_a_cast_and_its_inverse_do_not_cancel(start, backend, outer, inner):
    start(backend, [outer, inner])
    there, back = getattr(ti, inner), getattr(ti, outer)

    @ti.kernel
    def round_trip(a: ti.types.ndarray()):
        for i in a:
            a[i] = ti.cast(ti.cast(a[i], there), back)

    values = [1.1, -0.5] if outer in REALS else [2**24 + 3, 2 ** (int(outer[1:]) - 2) + 1]
    a = np.array(values, TYPES[outer])
    expected = a.astype(TYPES[inner]).astype(a.dtype)
    round_trip(a)
    assert a.tobytes() == expected.tobytes()


@pytest.mark.parametrize("backend", BACKENDS)
def test_halves_round_to_even(start, backend):
    start(backend)

    @ti.kernel
    def convert(wide: ti.types.ndarray(), half: ti.types.ndarray(), back: ti.types.ndarray()):
        for i in wide:
            half[i] = ti.cast(wide[i], ti.f16)
        for i in wide:
            back[i] = half[i]

    exact = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (exact[:-2] + exact[1:-1]) / 2
    wide = np.concatenate([exact, -ties, np.nextafter(ties, np.float32(np.inf))])
    half, back = np.zeros(len(wide), np.float16), np.zeros_like(wide)
    convert(wide, half, back)
    np.testing.assert_array_equal(half.view(np.uint16), wide.astype(np.float16).view(np.uint16))
    np.testing.assert_array_equal(back, half)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "fast"), [("f32", True), ("f32", False), ("f64", True)])
def test_elementary_functions(start, backend, name, fast):
    start(backend, [name], fast_math=fast)
    functions = {
        ti.sin: np.sin,
        ti.cos: np.cos,
        ti.tan: np.tan,
        ti.exp: np.exp,
        ti.log: np.log,
        ti.tanh: np.tanh,
        lambda x: ti.atan2(x, 2): lambda x: np.arctan2(x, 2),
        lambda x: x**x: lambda x: x**x,
    }
    ours = list(functions)

    @ti.kernel
    def apply(x: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in x:
            for k in ti.static(range(len(ours))):
                out[k, i] = ours[k](x[i])

    x = np.linspace(0.01, 3, 200, dtype=REALS[name])
    out = np.zeros((len(ours), len(x)), x.dtype)
    apply(x, out)
    expected = [reference(x.astype(np.float64)) for reference in functions.values()]
    if name == "f32" and fast:  # `exp` and `log` are the driver's, and Vulkan promises no more.
        np.testing.assert_allclose(out, expected, rtol=2**-20, atol=2**-21)
    else:
        np.testing.assert_allclose(out, expected, rtol=8 * np.finfo(x.dtype).eps)
