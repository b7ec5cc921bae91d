"""Iterative solvers for a `SparseMatrix`, which run as kernels."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi.ad._followed import plain
from liangyi.ad._nodes import users_line
from liangyi.ad._recording import paused
from liangyi.linalg import _adjoint, _krylov, _operands, _vectors
from liangyi.linalg._operands import uploaded
from liangyi.linalg._report import SolveReport
from liangyi.linalg.sparse_matrix import SparseMatrix, solution_of, square_matrix


class _IterativeSolver:
    report: SolveReport | None = None
    """How the latest solve went."""

    def __init__(
        self, A: SparseMatrix, b: Any, x0: Any = None, max_iter: int = 50, atol: float = 1e-6
    ) -> None:
        """Copies `b` and the first guess `x0`. As in Taichi, `atol` is relative to `b`'s norm."""
        square_matrix(A, type(self).__name__)
        if not (max_iter >= 1 and atol >= 0):
            raise ValueError(f"need max_iter >= 1 and atol >= 0, but got {max_iter} and {atol}")
        self._matrix = A
        self._b = self._vector(b, "b")
        self._x0 = np.zeros_like(self._b) if x0 is None else self._vector(x0, "x0")
        self._max_iter = max_iter
        self._tolerance = atol

    def solve(self) -> tuple[np.ndarray, bool]:
        """The x of A x = b, and whether it is within the tolerance."""
        own, dtype, line = self._matrix._matrix, self._matrix.dtype, users_line()
        with paused():
            x, report = self._solve(
                own, plain(self._b), plain(self._x0), self._tolerance, self._max_iter
            )
        self.report = report
        _krylov.warn_unless_converged(report, type(self).__name__, callers=1)

        def solve_transposed(gradient: np.ndarray) -> np.ndarray:
            right = np.array(gradient, dtype.numpy)
            iterations = max(self._max_iter, _adjoint.LEAST_ITERATIONS)
            tolerance = _adjoint.tolerance_for(dtype)
            y, outcome = self._solve(own.T, right, np.zeros_like(right), tolerance, iterations)
            if not outcome.converged:
                raise _adjoint.failure_at(line)
            return y

        return solution_of(self._matrix._node, self._b, x, solve_transposed), report.converged

    def _solve(
        self, matrix: Any, given: np.ndarray, x0: np.ndarray, tolerance: float, max_iter: int
    ) -> tuple[np.ndarray, SolveReport]:
        # At norm 1, no square overflows or vanishes, whatever the problem's units.
        norm = float(np.sqrt(np.square(given, dtype=np.float64).sum()))
        if norm == 0:
            return np.zeros_like(given), SolveReport(True, 0, 0.0)

        # The preconditioner is folded into the system: L A R y = L b, where x = R y.
        matrix = matrix.tocsr()
        diagonal = np.abs(matrix.diagonal())
        left, right = self._scales(np.where(diagonal == 0, 1, diagonal))
        entries = matrix.data * np.repeat(left, np.diff(matrix.indptr)) * right[matrix.indices]
        parts = map(uploaded, (matrix.indptr, matrix.indices, entries))
        b, y = uploaded(given / norm * left), uploaded(x0 / norm / right)

        method = self._method(functools.partial(_multiply, *parts), b, y, left)
        report = _krylov.iterate(method, tolerance, max_iter)
        return y.to_numpy() * right * norm, report._replace(residual=report.residual * norm)

    def _scales(self, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The diagonals of L and R."""
        raise NotImplementedError

    def _method(self, matvec: _krylov.Matvec, b: Any, y: Any, left: np.ndarray) -> Iterator[float]:
        """One of `_krylov`'s, which yields for the system as it was given."""
        raise NotImplementedError

    def _vector(self, operand: Any, name: str) -> np.ndarray:
        vector = _operands.read_vectors(operand, self._matrix.n, self._matrix.dtype, name)
        if vector.ndim != 1:
            raise _operands.SizeError(f"{name} must be one vector, not {vector.shape[1]}")
        return vector.copy()


class SparseCG(_IterativeSolver):
    """Conjugate gradients with a diagonal preconditioner, for a positive definite matrix."""

    def _scales(self, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (diagonal**-0.5,) * 2  # Which keeps the matrix symmetric.

    def _method(self, matvec: _krylov.Matvec, b: Any, y: Any, left: np.ndarray) -> Iterator[float]:
        spare, unscale = _spare_arrays(y, 3), uploaded(1 / left)
        for _ in _krylov.conjugate_gradients(matvec, b, y, spare):
            yield _vectors.steps_for(y).scaled_norm_sqr(spare[0], unscale)


class SparseBICGSTAB(_IterativeSolver):
    """BiCGSTAB with a diagonal preconditioner, for a matrix that need not be symmetric."""

    def _scales(self, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(diagonal), 1 / diagonal

    def _method(self, matvec: _krylov.Matvec, b: Any, y: Any, left: np.ndarray) -> Iterator[float]:
        return _krylov.bicgstab(matvec, b, y, _spare_arrays(y, 5))


def _spare_arrays(like: Any, count: int) -> list[Any]:
    return [ti.ndarray(like.dtype, like.shape) for _ in range(count)]


@ti.kernel
def _multiply(
    starts: ti.types.ndarray(),
    columns: ti.types.ndarray(),
    entries: ti.types.ndarray(),
    u: ti.types.ndarray(),
    result: ti.types.ndarray(),
):
    for row in result:
        total = ti.cast(0, result.dtype)
        for k in range(starts[row], starts[row + 1]):
            total += entries[k] * u[columns[k]]
        result[row] = total
