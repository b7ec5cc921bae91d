"""`cg`, `bicgstab` and `gmres`.

Each works in rounds. A round computes the true residual, scales it to length 1, and has the method
find a correction from zero. So no answer rests on a residual that has drifted, and no square
overflows or vanishes, whatever the units of `b`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import operator
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.errors import TaichiRuntimeError, TaichiTypeError
from liangyi.ad._nodes import living
from liangyi.ad._recording import paused
from liangyi.data.container import Container
from liangyi.linalg import _adjoint, _krylov, _vectors
from liangyi.linalg._block_matrix import BlockMatrix
from liangyi.linalg._krylov import Matvec
from liangyi.linalg._report import ConvergenceError, SolveReport
from liangyi.linalg.sparse_matrix import SparseMatrix

_USUAL_RTOL = {ti.f32: 1e-5, ti.f64: 1e-8}


def cg(
    A: Any,
    b: Any,
    x: Any,
    preconditioner: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iterations: int = 10_000,
    must_converge: bool = True,
) -> SolveReport:
    """Solves A x = b by conjugate gradients, for a symmetric and definite A.

    Args:
        A: A `BlockMatrix`, a sparse matrix, a `LinearOperator`, or a kernel `A(u, result)`.
        b: A field, an ndarray or a NumPy array, of scalars, vectors or matrices.
        x: One like `b`, with the first guess. It receives the solution.
        preconditioner: "jacobi" or "block_jacobi" for a matrix, a `Jacobi`, or a function
            `M(r, z)` that writes an estimate of A⁻¹ r into `z`.
        rtol: The residual to reach, relative to `b`. By default 1e-5 in f32 and 1e-8 in f64, or
            the least that rounding allows.
        atol: A residual that is small enough in any case.
        max_iterations: When to give up.
        must_converge: Whether a failure raises `ConvergenceError`, or only shows in the report.
    """
    goal = _Goal(rtol, atol, max_iterations, must_converge)
    return _Solve(_krylov.conjugate_gradients, 4, A, b, x, preconditioner, goal).run()


def bicgstab(
    A: Any,
    b: Any,
    x: Any,
    preconditioner: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iterations: int = 10_000,
    must_converge: bool = True,
) -> SolveReport:
    """As `cg`, for an A that need not be symmetric. An iteration takes two products."""
    goal = _Goal(rtol, atol, max_iterations, must_converge)
    return _Solve(_krylov.bicgstab, 5, A, b, x, preconditioner, goal).run()


def gmres(
    A: Any,
    b: Any,
    x: Any,
    preconditioner: Any = None,
    *,
    restart: int = 30,
    rtol: float | None = None,
    atol: float = 0.0,
    max_iterations: int = 10_000,
    must_converge: bool = True,
) -> SolveReport:
    """As `cg`, for any A. It keeps `restart` directions, and its residual never grows."""
    if operator.index(restart) < 1:
        raise ValueError(f"restart must be at least 1, not {restart}")
    goal = _Goal(rtol, atol, max_iterations, must_converge)
    return _Solve(_krylov.gmres, restart + 2, A, b, x, preconditioner, goal).run()


@dataclasses.dataclass(frozen=True)
class _Goal:
    rtol: float | None
    atol: float
    max_iterations: int
    must_converge: bool

    def __post_init__(self) -> None:
        for name in "rtol", "atol", "max_iterations":
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} cannot be {getattr(self, name)}")


class _Solve:
    def __init__(
        self, method: Any, spares: int, A: Any, b: Any, x: Any, preconditioner: Any, goal: _Goal
    ) -> None:
        _vectors.check_system(b, x)
        if b is x or (isinstance(x, np.ndarray) and np.shares_memory(np.asarray(b), x)):
            raise ValueError("b and x must not share their memory")
        if isinstance(x, Container) and (x._is_distributed or not x._storage.is_plain):
            raise TaichiTypeError("x cannot be a sparse, quantised or distributed field")
        self._method, self._spares, self._b, self._x, self._goal = method, spares, b, x, goal
        self._steps, dtype = _vectors.steps_for(x), _vectors.dtype_of(x)
        self._rtol = _USUAL_RTOL[dtype] if goal.rtol is None else goal.rtol
        self._epsilon = float(np.finfo(dtype.numpy).eps)
        self._negligible = float(np.finfo(dtype.numpy).tiny) / self._epsilon
        A = _as_block_matrix(A, x)
        self._multiply = _function_of(A, "A")
        if isinstance(preconditioner, str):
            if not isinstance(A, BlockMatrix):
                raise TaichiTypeError(
                    f"{preconditioner!r} needs a matrix; for an operator, pass "
                    "ti.linalg.Jacobi(diagonal)"
                )
            with paused():
                preconditioner = A._preconditioner(preconditioner)
        self._precondition: Any = None
        if preconditioner is not None:
            self._precondition = _function_of(preconditioner, "a preconditioner")

    def run(self) -> SolveReport:
        is_symmetric = self._method is _krylov.conjugate_gradients
        method = self._method if is_symmetric else _krylov.bicgstab
        return _adjoint.solve_with_gradient(
            self._multiply, self._b, self._x, self._improve, method, self._goal.max_iterations
        )

    def _improve(self, x: Any) -> SolveReport:
        goal, steps = self._goal, self._steps
        product, r, correction, z = _vectors.spare_vectors(self._x, "rounds", 4)

        def true_residual() -> float:
            self._multiply(x, product)
            steps.subtract(self._b, product, r)
            return _vectors.norm(r)

        residual, iterations = true_residual(), 0
        scale = _vectors.norm(self._b)
        bound = self._rtol * scale if scale else max(self._rtol * residual, self._negligible)
        bound = max(bound, goal.atol)
        problem = None
        while not residual <= bound and problem is None:
            if not math.isfinite(residual):
                problem = "b, the first guess or their product with A is not finite"
            elif iterations >= goal.max_iterations:
                problem = "raise max_iterations, or use a better preconditioner"
            else:
                steps.scale(1 / max(residual, self._negligible), r, r)
                tolerance = min(max(0.9 * bound / residual, self._epsilon), 0.25)
                found = self._round(r, correction, z, tolerance, goal.max_iterations - iterations)
                iterations += found.iterations
                size = _vectors.norm(correction)
                if not math.isfinite(found.residual + size):
                    problem = "A or the preconditioner gave numbers that are not finite"
                    break
                steps.add(max(residual, self._negligible), correction, x)
                last, residual = residual, true_residual()
                if found.converged and residual > max(last / 2, bound):
                    is_settled = size * last <= 4 * math.sqrt(self._epsilon) * _vectors.norm(x)
                    if is_settled and goal.rtol is None:
                        return SolveReport(True, iterations, residual)
                    problem = _ROUNDING if is_settled else _STALL
                elif residual > max(last * 0.9999, bound) and iterations < goal.max_iterations:
                    problem = _STALL
        report = SolveReport(problem is None, iterations, residual)
        if problem is not None and goal.must_converge:
            error = ConvergenceError(
                f"the solve did not converge: after {iterations:,} iterations the residual is "
                f"{residual:.3g}, and should be {bound:.3g}; {problem}"
            )
            error.report = report
            raise error
        return report

    def _round(self, r: Any, correction: Any, z: Any, tolerance: float, budget: int) -> SolveReport:
        """Solves A correction = r."""
        spare = _vectors.spare_vectors(self._x, "method", self._spares)
        correction.fill(0)
        multiply, precondition = self._multiply, self._precondition

        def multiply_preconditioned(u: Any, result: Any) -> None:
            precondition(u, z)
            multiply(z, result)

        is_on_the_right = precondition and self._method is not _krylov.conjugate_gradients
        if is_on_the_right:  # Which leaves the residual as it is.
            method = self._method(multiply_preconditioned, r, correction, spare)
        else:
            method = self._method(multiply, r, correction, spare, *filter(None, [precondition]))
        with contextlib.closing(method):
            report = _krylov.iterate(method, tolerance, budget)
        if is_on_the_right:
            precondition(correction, z)
            self._steps.scale(1, z, correction)
        return report


_ROUNDING = "rounding allows no less, so raise rtol, leave it out, or use f64"
_STALL = (
    "it has stopped falling, as it does if A is singular, if cg has an A or a preconditioner that "
    "is not symmetric and definite, or if gmres restarts too soon"
)


def _as_block_matrix(A: Any, x: Any) -> Any:
    """Any sparse matrix as one whose blocks fit the elements of `x`. An operator stays."""
    if isinstance(A, SparseMatrix):
        if living(A._node) is not None:
            raise TaichiRuntimeError(
                "a gradient reaches a SparseMatrix only through SparseSolver, SparseCG and "
                "SparseBICGSTAB; use one of those, or assemble a BlockMatrix"
            )
        A = A._matrix
    if not hasattr(A, "tobsr"):
        return A
    shape = x._full_shape() if isinstance(x, Container) else x.shape
    with paused():
        return BlockMatrix.from_scipy(A, math.prod(shape[1:]), _vectors.dtype_of(x))


def _function_of(operand: Any, what: str) -> Matvec:
    function = getattr(operand, "matvec", operand)
    if not callable(function):
        raise TaichiTypeError(
            f"{what} must be a BlockMatrix, a LinearOperator, or a function of a vector and its "
            f"result, not {type(operand).__name__}"
        )
    return function
