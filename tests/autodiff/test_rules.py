"""The derivative of each operation, and the conventions where there is none."""

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*is plain Python")


def slopes_of(function, points, field, dtype=float):
    """The derivative of a `ti.func` at each point, on which the two modes must agree."""
    x, y = field(points, dtype), field(len(points), dtype)

    @ti.kernel
    def apply():
        for i in x:
            y[i] = function(x[i])

    with ti.ad.FwdMode(y, x, seed=[1] * len(points)):
        apply()
    y.grad.fill(1)
    apply.grad()
    np.testing.assert_allclose(x.grad.to_numpy(), y.dual.to_numpy(), rtol=1e-6)
    return x.grad.to_numpy().tolist()


def test_smooth_operations(field, agree):
    x, y = field([0.3, 0.7]), field(19)

    @ti.kernel
    def apply():
        a, b = x[0], x[1]
        results = ti.Vector([
            a + b, a - b, a * b, a / b, -a, ti.sqrt(a), ti.rsqrt(a), ti.sin(a), ti.cos(a),
            ti.tan(a), ti.tanh(a), ti.asin(a), ti.acos(a), ti.exp(a), ti.log(a), ti.atan2(a, b),
            a**b, a**-3, (9 * a) % b,
        ])  # fmt: skip
        for k in range(19):
            y[k] = results[k]

    agree(apply, x, y)


@pytest.mark.parametrize(
    "name", "atan sinh cosh asinh acosh atanh expm1 log1p log2 log10 cbrt erf erfc".split()
)
def test_further_functions(name, field):
    function = getattr(ti, name)
    points = np.array([1.1, 3, 1e200] if name == "acosh" else [0.3, 0.9])
    expected = (function(points * (1 + 1e-6)) - function(points * (1 - 1e-6))) / (2e-6 * points)
    assert slopes_of(function, points, field) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: ti.max(x, 0), [0, 0, 1]),
        (lambda x: ti.max(0, x), [0, 1, 1]),
        (lambda x: ti.min(x, 0), [1, 0, 0]),
        (lambda x: ti.min(0, x), [1, 1, 0]),
        (lambda x: ti.max(x, 0) + 2 * ti.max(0, x), [0, 2, 3]),
        (lambda x: ti.min(x, 3 * x) - ti.min(3 * x, x), [0, 2, 0]),
        (lambda x: ti.Vector([x, 2 * x, 3 * x]).max(), [1, 3, 3]),
        (lambda x: ti.math.clamp(x, 0, 2), [0, 1, 1]),
        (lambda x: ti.abs(x), [-1, 0, 1]),
        (lambda x: ti.hypot(3 * x, 4 * x), [-5, 0, 5]),
        (lambda x: ti.floor(x) + ti.ceil(x) + ti.round(x) + x // 3 + ti.cast(x, int), [0, 0, 0]),
        (lambda x: ti.cast(ti.cast(x, ti.f32) * 3, ti.f64), [3, 3, 3]),
        (lambda x: ti.frexp(x)[0], [0.25, 1, 0.25]),
        (lambda x: ti.select(x > 0, 3 * ti.log(x) / x, 1) * ti.select(x > 0, x, 0), [0, 0, 1.5]),
        (lambda x: ti.max(ti.sqrt(x * x), 1), [-1, 0, 1]),
    ],
)
def test_conventions(function, expected, field):
    assert slopes_of(function, [-2.0, 0.0, 2.0], field) == pytest.approx(expected)


def test_a_branch_that_is_not_taken_gives_no_nan(field):
    @ti.func
    def guarded(x):
        length = ti.sqrt(x * x)
        result = (1 / x) * x * x if x != 0 else 0.0
        if length > 0:
            result += x / length
        return result

    assert slopes_of(guarded, [-2.0, 0.0, 4.0], field) == pytest.approx([1, 0, 1])


@pytest.mark.parametrize("dtype", [ti.f16, ti.f32], ids=str)
def test_narrow_floats(dtype, field):
    assert slopes_of(lambda x: x * x * x, [1.0, 2.0], field, dtype) == [3, 12]


def decomposing(decompose, n, field):
    x = field(np.random.default_rng(n).normal(size=(n, n)))
    y = field((3, n, n))

    @ti.kernel
    def apply():
        parts = decompose(ti.Matrix([[x[i, j] for j in range(n)] for i in range(n)]))
        for k, i, j in ti.static(ti.ndrange(len(parts), n, n)):
            y[k, i, j] = parts[k][i, j]

    return apply, x, y


def symmetric_eigen(a):
    values, vectors = ti.sym_eig(a + a.transpose())
    return values.outer_product(values), vectors


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("decompose", [ti.svd, ti.polar_decompose, symmetric_eigen])
def test_decompositions(decompose, n, field, agree):
    apply, x, y = decomposing(decompose, n, field)
    agree(apply, x, y)
    for repeated in (np.eye(n), np.zeros((n, n)), np.diag([2.0, 2.0, 1.0][-n:]), np.ones((n, n))):
        x.from_numpy(repeated)
        with ti.ad.FwdMode(y, x, seed=np.arange(n * n)):
            apply()
        y.grad.from_numpy(np.arange(3.0 * n * n).reshape(3, n, n))
        x.grad.fill(0)
        apply.grad()
        assert np.abs(x.grad.to_numpy()).max() < 1e3 and np.abs(y.dual.to_numpy()).max() < 1e3


@pytest.mark.parametrize("n", [2, 3])
def test_the_polar_decomposition_has_its_true_derivative_at_equal_values(n, field, agree):
    apply, x, y = decomposing(ti.polar_decompose, n, field)
    x.from_numpy(1.5 * np.eye(n))
    agree(apply, x, y)


def test_a_rotation_in_f32_is_not_spoilt_by_nearly_equal_values():
    rng = np.random.default_rng(1)
    sizes = np.logspace(-8, -3, 64)[:, None, None]
    a = ti.Matrix.field(3, 3, ti.f32, 64, needs_grad=True)
    rotation = ti.Matrix.field(3, 3, ti.f32, 64, needs_grad=True)

    @ti.kernel
    def rotate():
        for i in a:
            rotation[i] = ti.polar_decompose(a[i], ti.f32)[0]

    a.from_numpy(np.eye(3) + sizes * rng.normal(size=(64, 3, 3)))
    seed = rng.normal(size=(64, 3, 3))
    rotation.grad.from_numpy(seed)
    rotate.grad()
    skew = (seed - seed.transpose(0, 2, 1)) / 2
    assert (np.abs(a.grad.to_numpy() - skew) < 1e-5 + 20 * sizes).all()


def test_solve_inverse_and_eig(field, agree):
    x, y = field([[2.0, 0.3], [0.5, 1.0]]), field(3)

    @ti.kernel
    def apply():
        a = ti.Matrix([[x[0, 0], x[0, 1]], [x[1, 0], x[1, 1]]])
        y[0] = ti.solve(a, ti.Vector([1.0, x[0, 0]])).sum()
        y[1] = a.inverse()[0, 1]
        y[2] = ti.eig(a)[0][0, 0]

    agree(apply, x, y)
