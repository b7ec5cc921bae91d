"""`solve`, `inverse`, `determinant` and Cholesky beyond the closed forms, against NumPy."""

from fractions import Fraction

import numpy as np
import pytest

import liangyi as ti

close = np.testing.assert_allclose


def applied(function, matrices, element_shape, dtype=None):
    """A function of each matrix, in a parallel loop."""
    out = np.zeros((len(matrices), *element_shape), dtype or matrices.dtype)
    matrix = ti.types.matrix(*matrices.shape[1:])
    result = [None, ti.types.vector(), ti.types.matrix()][len(element_shape)]

    @ti.kernel
    def apply(a: ti.types.ndarray(matrix), out: ti.types.ndarray(result)):
        for i in a:
            out[i] = ti.static(function)(a[i])

    apply(matrices, out)
    return out


def well_conditioned(n, dtype=np.float32):
    """Their rows are shuffled, and some have zeros, so that they need pivoting."""
    rng = np.random.default_rng(n)
    a = rng.uniform(-1, 1, (20, n, n)) * (rng.random((20, n, n)) < 0.6) + n * np.eye(n)
    return np.array([each[rng.permutation(n)] for each in a], dtype)


pytestmark = pytest.mark.filterwarnings("ignore:.*is plain Python")


@pytest.mark.parametrize("n", [1, 4, 5, 6, 9])
def test_solve_inverse_and_determinant(n):
    a = well_conditioned(n)
    b = np.arange(1.0, 2 * n + 1).reshape(n, 2)
    column = applied(lambda m: ti.solve(m, b[:, 0].tolist()), a, (n,))
    close(column, np.linalg.inv(a) @ b[:, 0], atol=1e-5)
    close(applied(lambda m: ti.solve(m, b.tolist()), a, (n, 2)), np.linalg.inv(a) @ b, atol=1e-5)
    close(applied(lambda m: m.inverse(), a, (n, n)), np.linalg.inv(a), atol=1e-6)
    close(applied(lambda m: m.determinant(), a, ()), np.linalg.det(a), rtol=1e-5)


@pytest.mark.parametrize("n", [1, 3, 7])
def test_cholesky_reads_the_lower_triangle(n):
    a = well_conditioned(n)
    a = a @ a.transpose(0, 2, 1)
    lower = applied(ti.cholesky, np.tril(a), (n, n))
    close(lower, np.linalg.cholesky(a), atol=1e-5)
    solved = applied(lambda m: ti.cholesky_solve(m, [1] * n), lower, (n,))
    close(solved, np.linalg.inv(a).sum(2), atol=1e-6)


def test_an_f64_matrix_keeps_its_digits():
    a = well_conditioned(6, np.float64)
    close(applied(lambda m: m.inverse(), a, (6, 6)), np.linalg.inv(a), atol=1e-15)
    a = a @ a.transpose(0, 2, 1)
    close(applied(ti.cholesky, a, (6, 6)), np.linalg.cholesky(a), atol=1e-13)


def test_a_singular_matrix_has_the_determinant_zero():
    a = well_conditioned(5)
    a[:5, :, 0], a[5:10, 2], a[10:15, :, 1:3], a[15:] = 0, 0, 0, 1
    assert not applied(lambda m: m.determinant(), a, ()).any()


def exact_determinant(matrix):
    rows, product = [[Fraction(int(x)) for x in row] for row in matrix], 1
    while rows:
        k = next((k for k, row in enumerate(rows) if row[0]), None)
        if k is None:
            return 0
        pivot = rows.pop(k)
        product *= (-1) ** k * pivot[0]
        ratios = [row[0] / pivot[0] for row in rows]
        rows = [list(np.subtract(x, np.multiply(pivot, r))[1:]) for x, r in zip(rows, ratios)]  # noqa: B905
    return product


@pytest.mark.parametrize("n", [5, 6])
def test_the_determinant_of_integers_is_exact_whenever_it_fits(n):
    a = np.random.default_rng(n).integers(-9, 10, (20, n, n), np.int32)
    a[:, 1] += 100_000 * a[:, 0]  # This changes no determinant, and overflows the steps.
    a[:, :, 2] += 100 * a[:, :, 3]
    assert applied(lambda m: m.determinant(), a, ()).tolist() == list(map(exact_determinant, a))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (ti.cholesky, "not positive definite"),
        (lambda m: ti.solve(m, m), "singular matrix"),
    ],
    ids=["cholesky", "solve"],
)
def test_debug_mode_reports_a_matrix_that_will_not_do(function, message):
    ti.init(debug=True)
    with pytest.raises(ti.TaichiAssertionError, match=message):
        applied(function, np.ones((1, 5, 5), np.float32), (5, 5))


def test_the_size_has_a_limit():
    with pytest.raises(ti.TaichiCompilationError, match="limit of 32x32"):
        applied(lambda m: m.determinant(), np.ones((1, 33, 33), np.float32), ())
