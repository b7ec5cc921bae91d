"""svd, polar_decompose, eig, sym_eig and solve."""

import itertools

import numpy as np
import pytest

import liangyi as ti

NUMPY = {ti.f16: np.float16, ti.f32: np.float32, ti.f64: np.float64}
SLACK = 16  # Errors may be this many times the type's epsilon, relative to the largest entry.

each_size = pytest.mark.parametrize("n", [2, 3])
each_type = pytest.mark.parametrize("dtype", [ti.f32, ti.f64], ids=str)
each_mode = pytest.mark.parametrize("fast_math", [False, True], ids=["strict", "fast"])
each_count = pytest.mark.parametrize("count", [60, pytest.param(5000, marks=pytest.mark.long)])


def decompose(function, dtype, *operands, shapes):
    """Applies `function` to each matrix, and gives the results as f64."""
    inputs = [np.ascontiguousarray(operand, NUMPY[dtype]) for operand in operands]
    outputs = [np.zeros((len(inputs[0]), *shape), NUMPY[dtype]) for shape in shapes]
    fields = [
        ti.Vector.field(*array.shape[1:], dtype, len(array))
        if array.ndim == 2
        else ti.Matrix.field(*array.shape[1:], dtype, len(array))
        for array in inputs + outputs
    ]
    for field, array in zip(fields, inputs, strict=False):
        field.from_numpy(array)

    @ti.kernel
    def each():
        for i in fields[0]:
            if ti.static(len(inputs) == 2):
                fields[2][i] = function(fields[0][i], fields[1][i], dtype)
            else:
                results = function(fields[0][i], dtype)
                for k in ti.static(range(len(outputs))):
                    fields[1 + k][i] = results[k]

    each()
    return [field.to_numpy().astype(np.float64) for field in fields[len(inputs) :]]


def transposed(a):
    return a.swapaxes(-1, -2)


def matrices(n, dtype, count, symmetric=False):
    """Awkward matrices with entries near 1, and a power of two to multiply each by."""
    rng = np.random.default_rng(n)
    limits = np.finfo(NUMPY[dtype])
    levels = (1, -1, 1 + 4 * limits.eps, 1.001, 0.3, limits.eps**0.5, limits.eps, 0)
    spectra = np.array(list(itertools.combinations_with_replacement(levels, n)), np.float64)
    spectra = rng.permuted(np.tile(spectra, (count // 10, 1)), axis=1)
    left, right = np.linalg.qr(rng.normal(size=(2, len(spectra), n, n)))[0]
    a = np.concatenate(
        [
            spectra[:, None, :] * np.eye(n),
            spectra[:, None, :] * left @ transposed(left if symmetric else right),
            rng.normal(size=(20 * count, n, n)),
            rng.integers(-1, 2, (20 * count, n, n)),
            np.eye(n) + rng.normal(size=(count, n, n)) * 10.0 ** rng.uniform(-9, 0, (count, 1, 1)),
            rng.normal(size=(5 * count, n, n)) * 10.0 ** rng.uniform(-12, 0, (5 * count, n, n)),
        ]
    )
    a = (a + transposed(a)) / 2 if symmetric else a
    a = a / np.exp2(np.frexp(np.abs(a).max(axis=(1, 2), keepdims=True))[1])
    exponents = (0, 0, 3, limits.maxexp - 4, limits.minexp + limits.nmant + 2)
    return a.astype(NUMPY[dtype]).astype(np.float64), np.exp2(rng.choice(exponents, (len(a), 1, 1)))


def assert_close(found, expected, dtype):
    np.testing.assert_allclose(found, expected, rtol=0, atol=SLACK * np.finfo(NUMPY[dtype]).eps)


def assert_orthogonal(q, dtype):
    assert_close(transposed(q) @ q - np.eye(q.shape[-1]), 0, dtype)


def assert_reflects_as(q, a):
    clear = np.abs(np.linalg.det(a)) > 1e-5
    assert (np.sign(np.linalg.det(q)) == np.sign(np.linalg.det(a)))[clear].all()


@each_size
@each_type
@each_mode
@each_count
def test_svd(n, dtype, fast_math, count):
    ti.init(fast_math=fast_math)
    a, scale = matrices(n, dtype, count)
    u, s, v = decompose(ti.svd, dtype, a * scale, shapes=[(n, n)] * 3)
    s /= scale
    values = np.diagonal(s, axis1=1, axis2=2)
    assert_close(u @ s @ transposed(v), a, dtype)
    assert_orthogonal(u, dtype)
    assert_orthogonal(v, dtype)
    assert (s == values[:, None, :] * np.eye(n)).all()
    assert (np.diff(np.abs(values)) <= 0).all() and (values[:, :2] >= 0).all()
    assert (np.linalg.det(v) > 0).all()
    assert_reflects_as(u if n == 2 else np.sign(s), a)
    assert n == 2 or (np.linalg.det(u) > 0).all()


@each_size
@each_type
@each_mode
def test_polar_decompose(n, dtype, fast_math):
    ti.init(fast_math=fast_math)
    a, scale = matrices(n, dtype, 60)
    r, s = decompose(ti.polar_decompose, dtype, a * scale, shapes=[(n, n)] * 2)
    s /= scale
    assert_close(r @ s, a, dtype)
    assert_orthogonal(r, dtype)
    assert (s == transposed(s)).all()
    # For 3x3, only the eigenvalue nearest to zero may be negative.
    values = np.linalg.eigvalsh(s)
    assert_close(np.minimum(values[:, 0] + (n == 3) * values[:, 1], 0), 0, dtype)
    assert_reflects_as(r, a if n == 2 else np.ones_like(a) * np.eye(n))


@each_size
@each_type
@each_mode
@each_count
def test_sym_eig(n, dtype, fast_math, count):
    ti.init(fast_math=fast_math)
    a, scale = matrices(n, dtype, count, symmetric=True)
    values, vectors = decompose(ti.sym_eig, dtype, a * scale, shapes=[(n,), (n, n)])
    values /= scale[:, 0]
    assert_close(a @ vectors, vectors * values[:, None, :], dtype)
    assert_orthogonal(vectors, dtype)
    assert (np.diff(values) * (1 if n == 3 else -1) >= 0).all()


@each_type
@each_mode
def test_eig(dtype, fast_math):
    ti.init(fast_math=fast_math)
    a, scale = matrices(2, dtype, 60)
    values, vectors = decompose(ti.eig, dtype, a * scale, shapes=[(2, 2), (4, 2)])
    values = (values / scale) @ np.array([1, 1j])
    vectors = vectors[:, 0::2] + 1j * vectors[:, 1::2]
    assert_close(a @ vectors, vectors * values[:, None, :], dtype)
    assert_close(np.linalg.norm(vectors, axis=1), 1, dtype)
    assert_close(values.sum(axis=1), np.trace(a, axis1=1, axis2=2), dtype)
    assert (values[:, 0].real >= values[:, 1].real).all() and (values[:, 0].imag >= 0).all()


@each_size
@each_type
def test_solve(n, dtype):
    ti.init()
    a, scale = matrices(n, dtype, 60)
    regular = np.linalg.svd(a)[1][:, -1] > 1e-2
    a, scale = a[regular], np.clip(scale[regular], 2.0**-60, 2.0**60)
    b = np.random.default_rng(0).uniform(-1, 1, (len(a), n))
    (x,) = decompose(ti.solve, dtype, a * scale, b * scale[:, 0], shapes=[(n,)])
    residual = (a @ x[..., None])[..., 0] - b
    assert_close(residual / np.abs(x).max(axis=1, keepdims=True), 0, dtype)


# Where the mathematics leaves signs open, these are the ones that Taichi 1.7.4 gives.
CONVENTIONS = [
    (ti.svd, [[1, 0], [0, 2]], [[0, 1], [-1, 0]], [[2, 0], [0, 1]], [[0, 1], [-1, 0]]),
    (ti.svd, [[1, 0], [0, -1]], [[1, 0], [0, -1]], [[1, 0], [0, 1]], [[1, 0], [0, 1]]),
    (
        ti.svd,
        [[1, 2], [3, 4]],
        [[-0.405, -0.915], [-0.915, 0.405]],
        [[5.465, 0], [0, 0.366]],
        [[-0.576, 0.817], [-0.817, -0.576]],
    ),
    (
        ti.svd,
        [[2, -1], [-1, 2]],
        [[0.707, 0.707], [-0.707, 0.707]],
        [[3, 0], [0, 1]],
        [[0.707, 0.707], [-0.707, 0.707]],
    ),
    (ti.svd, np.zeros((3, 3)), np.eye(3), np.zeros((3, 3)), np.eye(3)),
    (ti.svd, np.diag([1, -1, 1]), np.diag([1, -1, -1]), np.diag([1, 1, -1]), np.eye(3)),
    (ti.polar_decompose, [[0, 0], [0, 0]], [[1, 0], [0, 1]], [[0, 0], [0, 0]]),
    (ti.polar_decompose, [[0, 1], [1, 0]], [[0, 1], [1, 0]], [[1, 0], [0, 1]]),
    (ti.sym_eig, [[2, 0], [0, 2]], [2, 2], [[0, 1], [1, 0]]),
    (ti.sym_eig, [[2, 5], [5, 8]], [10.831, -0.831], [[0.493, -0.87], [0.87, 0.493]]),
    (ti.sym_eig, [[8, -3], [-3, 6]], [10.162, 3.838], [[0.811, -0.585], [-0.585, -0.811]]),
    (ti.sym_eig, 2 * np.eye(3), [2, 2, 2], np.eye(3)),
    (
        ti.eig,
        [[4, -1], [-2, 3]],
        [[5, 0], [2, 0]],
        [[0.707, -0.447], [0, 0], [-0.707, -0.894], [0, 0]],
    ),
    (
        ti.eig,
        [[1, -2], [3, 4]],
        [[2.5, 1.936], [2.5, -1.936]],
        [[-0.387, -0.387], [0.5, -0.5], [0.775, 0.775], [0, 0]],
    ),
]


@pytest.mark.parametrize("example", CONVENTIONS, ids=lambda example: example[0].__name__)
@pytest.mark.parametrize("dtype", [ti.f16, ti.f32], ids=str)
def test_conventions(example, dtype):
    ti.init()
    function, a, *expected = example
    results = decompose(function, dtype, [a], shapes=[np.shape(part) for part in expected])
    for (found,), wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)


@each_size
def test_the_identity_decomposes_exactly(n):
    """A material at rest then feels no force."""
    ti.init()
    for function, count in ((ti.svd, 3), (ti.polar_decompose, 2)):
        for factor in decompose(function, ti.f32, [np.eye(n)], shapes=[(n, n)] * count):
            assert (factor == np.eye(n)).all()


@each_size
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_shows_in_the_result(n, bad):
    ti.init()
    a = np.where(np.eye(n * n), bad, np.eye(n).ravel()).reshape(-1, n, n)
    singular_values = decompose(ti.svd, ti.f32, a, shapes=[(n, n)] * 3)[1]
    eigenvalues = decompose(ti.sym_eig, ti.f32, a, shapes=[(n,), (n, n)])[0]
    assert not np.isfinite(singular_values).all(axis=(1, 2)).any()
    assert not np.isfinite(eigenvalues).all(axis=1).any()


def test_results_have_the_default_type_whatever_the_operand():
    ti.init()

    @ti.kernel
    def largest() -> tuple[ti.f64, ti.f64]:
        a = ti.Matrix([[1, 1], [0, 1]])
        return ti.svd(ti.cast(a, ti.f64))[1][0, 0], ti.svd(a, ti.f64)[1][0, 0]

    narrow, wide = largest()
    assert narrow == np.float32(narrow) and wide == pytest.approx((1 + 5**0.5) / 2, rel=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ti.svd(ti.Matrix(np.eye(4))), "2x2 or 3x3 matrix, not a 4x4 matrix"),
        (lambda: ti.sym_eig(ti.Vector([1.0, 2.0])), "not a vector of 2"),
        (lambda: ti.polar_decompose(1.0), "not a scalar"),
        (lambda: ti.eig(ti.Matrix(np.eye(3))), "takes a 2x2 matrix"),
        (lambda: ti.solve(ti.Matrix(np.eye(3)), ti.Vector([1, 2])), "takes a vector of 3"),
        (lambda: ti.svd(ti.Matrix(np.eye(2)), ti.i32), "needs a float type"),
    ],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_mistakes(call, message):
    ti.init()

    @ti.kernel
    def mistaken():
        call()

    with pytest.raises(ti.TaichiCompilationError, match=message):
        mistaken()
    with pytest.raises(ti.TaichiSyntaxError, match="only inside a kernel"):
        call()


@each_size
def test_debug_mode_checks_the_operand(n):
    ti.init(debug=True)
    with pytest.raises(ti.TaichiAssertionError, match="needs a symmetric matrix"):
        decompose(ti.sym_eig, ti.f32, [np.eye(n, k=n - 1)], shapes=[(n,), (n, n)])
    with pytest.raises(ti.TaichiAssertionError, match="singular matrix"):
        decompose(ti.solve, ti.f32, [np.ones((n, n))], [np.ones(n)], shapes=[(n,)])
