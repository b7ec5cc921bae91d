"""Each operation of each type gives, in C and in GLSL, what it gives through LLVM."""

import functools
import itertools

import numpy as np
import pytest

import liangyi as ti

BACKENDS = ["cc", "vulkan", "opengl"]
INTEGERS = {f"{k}{bits}": np.dtype(f"{k}{bits // 8}") for k in "iu" for bits in (8, 16, 32, 64)}
REALS = {f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)}
TYPES = INTEGERS | REALS

INTEGER_OPERATIONS = {
    "+": lambda x, y: x + y,
    "-": lambda x, y: x - y,
    "*": lambda x, y: x * y,
    "//": lambda x, y: x // y,
    "%": lambda x, y: x % y,
    "raw_div": lambda x, y: ti.raw_div(x, y),
    "raw_mod": lambda x, y: ti.raw_mod(x, y),
    "// 7": lambda x, y: x // ti.u8(7),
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


def all_casts():
    """Every source type has its own array, and all results are gathered as their bits."""
    sources = [awkward_values(dtype) for dtype in TYPES.values()]
    sources[-1] = np.append(sources[-1], [1 + 2**-11 + 2**-40, 65519.999])  # Rounded only once.
    sources = [np.resize(values, 24) for values in sources]
    fields = [ti.field(getattr(ti, name), 24) for name in TYPES]
    bits = [getattr(ti, f"u{8 * dtype.itemsize}") for dtype in TYPES.values()]
    for field, values in zip(fields, sources, strict=True):
        field.from_numpy(values)

    @ti.kernel
    def convert(out: ti.types.ndarray()):
        for i in range(24):
            for a, b in ti.static(ti.ndrange(len(fields), len(fields))):
                x = fields[a][i]
                if ti.static(a >= len(INTEGERS) > b):  # Out of range, the result is undefined.
                    x = ti.select(0 <= x < 128, x, 0)
                y = ti.cast(x, fields[b].dtype)
                out[a, b, i] = ti.select(y != y, 1, ti.bit_cast(y, bits[b]))

    out = np.zeros((len(TYPES), len(TYPES), 24), np.uint64)
    convert(out)
    return out


@functools.cache
def through_llvm(compute, *arguments):
    ti.init(arch=ti.cpu, fast_math=False, lanes=1)
    return compute(*arguments)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", TYPES)
def test_operations(start, backend, name):
    expected = through_llvm(all_results, name)
    start(backend, fast_math=False)
    for operation, found in all_results(name).items():
        if operation in ("/", "sqrt") and backend != "cc":  # The standards allow 2.5 to 5 ulp.
            tolerance = 5 * np.finfo(np.float16 if name == "f16" else np.float32).eps
            np.testing.assert_allclose(found, expected[operation], tolerance, err_msg=operation)
        else:
            np.testing.assert_array_equal(found, expected[operation], err_msg=operation)


@pytest.mark.parametrize("backend", BACKENDS)
def test_casts(start, backend):
    expected = through_llvm(all_casts)
    start(backend, fast_math=False)
    names = list(TYPES)
    assert {(names[a], names[b]) for a, b, _ in np.argwhere(all_casts() != expected)} == set()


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
    start(backend, fast_math=fast)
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
    if name == "f32" and fast:  # These are the driver's, and Vulkan promises no more.
        np.testing.assert_allclose(out, expected, rtol=2**-11, atol=2**-11)
    else:
        np.testing.assert_allclose(out, expected, rtol=8 * np.finfo(x.dtype).eps)
