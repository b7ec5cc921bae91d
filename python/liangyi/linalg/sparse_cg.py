"""Iterative solvers for a `SparseMatrix`, by SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from liangyi.linalg import _operands
from liangyi.linalg.sparse_matrix import SparseMatrix, square_matrix


class _IterativeSolver:
    _method: str

    def __init__(
        self, A: SparseMatrix, b: Any, x0: Any = None, max_iter: int = 50, atol: float = 1e-6
    ) -> None:
        """Copies `b` and the first guess `x0`. As in Taichi, `atol` is relative to `b`'s norm."""
        square_matrix(A, type(self).__name__)
        if not (max_iter >= 1 and atol >= 0):
            raise ValueError(f"need max_iter >= 1 and atol >= 0, but got {max_iter} and {atol}")
        self._matrix = A
        self._b = self._vector(b, "b")
        self._x0 = None if x0 is None else self._vector(x0, "x0")
        self._max_iter = max_iter
        self._tolerance = atol

    def solve(self) -> tuple[np.ndarray, bool]:
        """The x of A x = b, and whether it is within the tolerance."""
        matrix, b = self._matrix._matrix, self._b
        # At norm 1, SciPy's absolute tests for a breakdown hold for a problem in any units.
        norm = float(np.linalg.norm(b.astype(np.float64)))
        if norm == 0:
            return np.zeros_like(b), True
        diagonal = matrix.diagonal()
        diagonal[diagonal == 0] = 1
        solvers = _operands.scipy("sparse.linalg")
        jacobi = solvers.LinearOperator(matrix.shape, lambda r: r / diagonal, dtype=b.dtype)
        with np.errstate(all="ignore"):
            x, status = getattr(solvers, self._method)(
                matrix,
                b / norm,
                None if self._x0 is None else self._x0 / norm,
                rtol=max(self._tolerance, np.finfo(b.dtype).eps ** 2),
                maxiter=self._max_iter,
                M=jacobi,
            )
            # SciPy does not test the result of its last iteration.
            has_converged = status == 0 or np.linalg.norm(b / norm - matrix @ x) <= self._tolerance
            return x * norm, bool(has_converged)

    def _vector(self, operand: Any, name: str) -> np.ndarray:
        vector = _operands.read_vectors(operand, self._matrix.n, self._matrix.dtype, name)
        if vector.ndim != 1:
            raise _operands.SizeError(f"{name} must be one vector, not {vector.shape[1]}")
        return vector.copy()


class SparseCG(_IterativeSolver):
    """Conjugate gradients with a diagonal preconditioner, for a positive definite matrix."""

    _method = "cg"


class SparseBICGSTAB(_IterativeSolver):
    """BiCGSTAB with a diagonal preconditioner, for a matrix that need not be symmetric."""

    _method = "bicgstab"
