"""Iterative solvers that know a matrix only by a kernel that multiplies with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from liangyi.data import Field
from liangyi.linalg import _adjoint, _krylov, _vectors
from liangyi.linalg._operands import SizeError
from liangyi.linalg._report import SolveReport


class LinearOperator:
    """Wraps `matvec_kernel(x, Ax)`, which writes the product of a matrix and `x` into `Ax`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], Any]) -> None:
        self._matvec = matvec_kernel

    def matvec(self, x: Any, Ax: Any) -> None:
        """Writes the product with `x` into `Ax`, which has the same shape."""
        if x.shape != Ax.shape:
            raise SizeError(f"x and Ax must have one shape, but have {x.shape} and {Ax.shape}")
        self._matvec(x, Ax)


def MatrixFreeCG(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """Solves A x = b by conjugate gradients, for a positive definite A, starting from `x`.

    Returns whether the 2-norm of the residual has fallen to `tol`.
    """
    return _solve(_krylov.conjugate_gradients, 3, A, b, x, tol, maxiter, quiet)


def MatrixFreeBICGSTAB(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """As `MatrixFreeCG`, for an A that need not be symmetric."""
    return _solve(_krylov.bicgstab, 5, A, b, x, tol, maxiter, quiet)


def _solve(
    method: Any, count: int, A: Any, b: Any, x: Any, tol: float, maxiter: int, quiet: bool
) -> bool:
    """`count` is how many spare vectors the method takes."""

    def solve(guess: Any) -> SolveReport:
        steps = method(A.matvec, b, guess, _vectors.spare_vectors(x, "method", count))
        return _krylov.iterate(steps, tol, maxiter, quiet)

    _vectors.check_system(b, x)
    report = _adjoint.solve_with_gradient(A.matvec, b, x, solve, method, maxiter)
    _krylov.warn_unless_converged(report, "a matrix-free solver", callers=2)
    return report.converged
