"""Solvers that know a matrix by a kernel."""

import gc
import weakref

import numpy as np
import pytest

import liangyi as ti
from liangyi.linalg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG
from liangyi.runtime import inspection

N = 12


def diffusion(drift):
    """On the interior of a grid whose indices start at -1. The border is never written."""

    @ti.kernel
    def multiply(u: ti.template(), result: ti.template()):
        for i, j in ti.ndrange(N, N):
            around = (1 + drift) * u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            result[i, j] = 5 * u[i, j] - around

    return LinearOperator(multiply)


@pytest.mark.parametrize(("solve", "drift"), [(MatrixFreeCG, 0), (MatrixFreeBICGSTAB, 0.5)])
@pytest.mark.parametrize(("dtype", "error"), [(ti.f32, 1e-5), (ti.f64, 1e-12)])
def test_solving(solve, drift, dtype, error, capsys):
    ti.init()
    b, x = (ti.field(dtype, (N + 2, N + 2), offset=(-1, -1)) for _ in range(2))
    truth = np.pad(np.random.default_rng(7).normal(size=(N, N)), 1)
    A = diffusion(drift)
    x.from_numpy(truth)
    A.matvec(x, b)
    x.fill(0)
    with pytest.warns(RuntimeWarning, match="did not converge") as caught:
        assert solve(A, b, x, maxiter=2, quiet=False) is False
    assert caught[0].filename == __file__
    assert len(capsys.readouterr().out.splitlines()) == 3

    compiled = dict(inspection.compile_times)
    assert solve(A, b, x, tol=error) is True
    np.testing.assert_allclose(x.to_numpy(), truth, atol=error)
    assert solve(A, b, x, tol=100 * error, maxiter=0) is True
    assert inspection.compile_times == compiled

    kept = weakref.ref(x)
    del x
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("solve", [MatrixFreeCG, MatrixFreeBICGSTAB])
@pytest.mark.parametrize("element", [ti.math.vec3, ti.math.mat2])
def test_fields_of_vectors_and_matrices(solve, element):
    ti.init()
    b, x = ti.field(element, 4), ti.field(element, 4)
    given = np.random.default_rng(1).normal(size=b.to_numpy().shape)
    b.from_numpy(given)

    @ti.kernel
    def scale(u: ti.template(), result: ti.template()):
        for i in u:
            result[i] = (i + 2) * u[i]

    assert solve(LinearOperator(scale), b, x) is True
    np.testing.assert_allclose(x.to_numpy().T * [2, 3, 4, 5], given.T, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("solve", [MatrixFreeCG, MatrixFreeBICGSTAB])
def test_exact_solutions_and_breakdowns(solve):
    ti.init()
    b, x, gain = ti.field(ti.f32, 4), ti.field(ti.f32, 4), ti.field(ti.f32, ())

    @ti.kernel
    def scale(u: ti.template(), result: ti.template()):
        for i in u:
            result[i] = gain[None] * u[i]

    b.fill(1)
    for gain[None], succeeds, expected in (np.nan, False, 0), (0, False, 0), (2, True, 0.5):
        assert solve(LinearOperator(scale), b, x, tol=0) is succeeds
        assert x.to_numpy().tolist() == [expected] * 4


def test_mistakes():
    ti.init()
    A, x = diffusion(0), ti.field(ti.f32, 4)
    for b in ti.field(ti.f64, 4), ti.field(ti.i32, 4), np.ones(4):
        with pytest.raises(ti.TaichiTypeError, match=r"^b "):
            MatrixFreeCG(A, b, x)
    for b in ti.field(ti.f32, 5), ti.field(ti.f32, 4, offset=1):
        with pytest.raises(ti.TaichiRuntimeError, match="same axes"):
            MatrixFreeCG(A, b, x)
    with pytest.raises(ti.TaichiRuntimeError, match="one shape"):
        A.matvec(x, ti.field(ti.f32, 5))
