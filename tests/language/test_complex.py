"""Complex numbers, against NumPy's."""

import pickle

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("ignore:.*is plain Python")
Array = ti.types.ndarray()
close, equal = np.testing.assert_allclose, np.testing.assert_array_equal


def numbers(seed, dtype=np.complex64, count=40):
    parts = np.random.default_rng(seed).uniform(-2, 2, (2, count))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def applied(functions, z, w):
    out = np.zeros((len(functions), len(z)), z.dtype)

    @ti.kernel
    def apply(z: Array, w: Array, out: Array):
        for i in z:
            for k, function in ti.static(enumerate(functions)):
                out[k, i] = function(z[i], w[i])

    apply(z, w, out)
    return out


OPERATORS = [
    lambda z, w: z + w - 1j,
    lambda z, w: 2 - z * w,
    lambda z, w: z / w,
    lambda z, w: w.real / z + z / w.imag,
    lambda z, w: w.real * 2j + (1 + 1j) * w.imag,
    lambda z, w: -z.conjugate() * abs(w),
    lambda z, w: z**5 + z**-2 + z**0,
    lambda z, w: z**w,
    lambda z, w: z**w.real + 2**z,
    lambda z, w: (z == z) * 1.0 + (z != w) * 2.0 + (z == z.real) * 4.0,
]
FUNCTIONS = ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 3e-6), (np.complex128, 1e-14)])
def test_arithmetic_and_functions(dtype, tolerance):
    z, w = numbers(0, dtype), numbers(1, dtype)
    functions = [lambda z, w, name=name: getattr(ti, name)(z) for name in FUNCTIONS]
    wide = z.astype(np.clongdouble), w.astype(np.clongdouble)
    expected = [f(*wide) for f in OPERATORS] + [getattr(np, name)(wide[0]) for name in FUNCTIONS]
    close(applied(OPERATORS + functions, z, w), np.array(expected), rtol=tolerance, atol=tolerance)


def test_zeros_cuts_and_extremes():
    z = np.array([0, complex(-4, 0.0), complex(-4, -0.0), 3e30 + 4e30j, 3e-30j], np.complex64)
    functions = [
        lambda z, w: ti.sqrt(z),
        lambda z, w: abs(z),
        lambda z, w: z / w,
        lambda z, w: z**0.5,
        lambda z, w: ti.tanh(z.real + 0j),
    ]
    w = np.where(z == 0, 1, z)
    expected = [np.sqrt(z), abs(z), z != 0, np.sqrt(z), np.tanh(z.real)]
    close(applied(functions, z, w), np.array(expected), rtol=1e-6)


def test_variables_arguments_and_results():
    @ti.func
    def folded(z: complex, limit) -> complex:
        if abs(z) > limit:
            return 0
        return z.conjugate() if z.imag < 0 else z

    @ti.real_func
    def turned(z: ti.complex64) -> ti.complex64:
        return z * 1j

    @ti.kernel
    def compute(c: complex, x: float) -> tuple[complex, ti.complex64, float]:
        z = 0j
        for _ in range(1):
            for _ in range(3):
                z = z * z + c
        w: complex = x
        w.imag = 2
        w *= complex(0, x)
        return folded(z, 100), turned(w) + folded(9, 1), ti.select(x > 0, c, 0).norm_sqr()

    for c in 1 - 1j, np.complex64(0.5j), 2:
        z = (c * c + c) ** 2 + c
        expected = [complex(z.real, abs(z.imag)), -9 - 6j, abs(c) ** 2]
        assert compute(c, 3) == pytest.approx(expected)
    assert type(compute(1, 1)[0]) is complex
    with pytest.raises(ti.TaichiRuntimeTypeError, match="complex64"):
        compute("1j", 1)


def test_a_captured_number_that_changes_becomes_an_argument():
    @ti.kernel
    def scaled(x: float) -> complex:
        z = c
        return z + x * (2 * c)

    for c in numbers(2, np.complex128, 5).tolist():
        assert scaled(2) == pytest.approx(5 * c)
    assert scaled._specializations == 2


@pytest.mark.parametrize("make", [ti.field, ti.ndarray], ids=["field", "ndarray"])
def test_containers_exchange_numpys_arrays(make):
    x, data = make(complex, (4, 10)), numbers(3).reshape(4, 10)
    assert x.dtype is ti.complex64
    x.from_numpy(data.astype(np.complex128).T.copy().T)
    assert x.to_numpy().dtype == np.complex64 and x[1, 2] == data[1, 2]
    equal(np.asarray(x), data)
    equal(pickle.loads(pickle.dumps(x)).to_numpy(), data)
    other = make(x.dtype, x.shape)
    other.copy_from(x)
    equal(other.to_numpy(np.complex128), data)
    x.fill(1 - 2j)
    x[0, 0], x[0, 1] = 3j, 4
    assert x.to_numpy()[0, :3].tolist() == [3j, 4, 1 - 2j]
    x.from_numpy(data.real)
    equal(x.to_numpy(), data.real)


def test_a_view_of_complex_numbers_shares_their_memory():
    x, apart = ti.field(ti.complex128, 3), ti.field(complex, 3, layout=ti.Layout.SOA)
    x.to_numpy(copy=False)[1] = 0.1j
    assert x[1] == 0.1j
    with pytest.raises(ValueError, match="cannot be viewed"):
        apart.to_numpy(copy=False)


def test_a_member_of_a_struct():
    @ti.dataclass
    class Mode:
        n: ti.i32
        amplitude: complex = 1j

    modes = Mode.field(shape=2)

    @ti.kernel
    def excite(given: Mode, more: Array) -> Mode:
        modes.amplitude.fill(2 + 1j)
        modes[1].amplitude *= given.amplitude
        more[0].amplitude = modes[1].amplitude
        return Mode(3)

    more = np.zeros(1, np.dtype([("n", "i4"), ("amplitude", "c8")], align=True))
    assert excite(Mode(1, 2j), more).amplitude == 1j
    modes[0].amplitude = 5
    assert modes.to_numpy()["amplitude"].tolist() == [5, -2 + 4j] and more[0][1] == -2 + 4j


def test_sums_in_a_parallel_loop():
    ti.init(always_share=True, cpu_max_num_threads=2)
    bins = ti.field(complex, 2)

    @ti.kernel
    def add_up(z: ti.types.ndarray(complex, 1)) -> complex:
        total = 0j
        for i in z:
            total += z[i]
            bins[i % 2] -= z[i]
            ti.atomic_add(bins[0], 1j)
            z[i] *= 1j
        return total

    z = np.round(numbers(4, count=6000) * 3)[::2]
    before = z.copy()
    assert add_up(z) == before.sum()
    assert bins.to_numpy().tolist() == [3000j - before[::2].sum(), -before[1::2].sum()]
    equal(z, before * 1j)


def test_printing(capfd):
    @ti.kernel
    def show(z: complex):
        print(f"{z:.1f} {z.conjugate():.0f}")

    show(1 + 2j)
    ti.sync()
    assert capfd.readouterr().out.endswith("(1.0+2.0j) (1-2j)\n")


def test_an_imaginary_part_is_never_dropped():
    x = ti.field(float, 2)

    @ti.kernel
    def store(z: complex):
        x[0] = z

    @ti.kernel
    def order(z: complex) -> bool:
        return z < 1

    with pytest.raises(ti.TaichiTypeError, match=r"complex number; take its \.real"):
        store(1j)
    with pytest.raises(ti.TaichiTypeError, match="a complex number"):
        order(1j)
    with pytest.raises(TypeError, match="expected real numbers"):
        x.from_numpy(np.array([1j, 2]))


@pytest.mark.interop
def test_pytorchs_complex_tensors():
    import torch

    @ti.kernel
    def square(z: Array):
        for i in z:
            z[i] = z[i] ** 2

    z, x = torch.tensor([1 + 1j, 2j]), ti.field(complex, 2)
    square(z)
    x.from_torch(z.conj())
    assert x.to_torch().tolist() == [-2j, -4]
    with pytest.raises(ValueError, match="resolve_conj"):
        square(z.conj())
