"""`ti.linalg.SparseSolver`: direct solution, by SciPy's SuperLU."""

from __future__ import annotations

from typing import Any

import numpy as np

from liangyi._base.errors import TaichiRuntimeError
from liangyi._base.primitives import PrimitiveLike, f32, f64
from liangyi.ad._followed import plain
from liangyi.linalg import _operands
from liangyi.linalg.sparse_matrix import SparseMatrix, solution_of, square_matrix

_SOLVER_TYPES = ("LLT", "LDLT", "LU")
_ORDERINGS = ("AMD", "COLAMD")
_ROUNDING = 1e-5  # Relative to the diagonal. It chooses only the pivots, and every entry counts.


class _TriangleError(TaichiRuntimeError, ValueError):
    """A matrix may be half of a symmetric one, as Taichi would take it, or may be all there is."""


class SparseSolver:
    """Factorises a matrix once, and then solves for any number of right sides.

    "LLT" is for a positive definite matrix, "LDLT" for a symmetric one, and "LU" for any. The first
    two turn to "LU" for a matrix that is not symmetric. The work is done in `dtype` or in the type
    of the matrix, whichever is wider.
    """

    def __init__(
        self, dtype: PrimitiveLike = f32, solver_type: str = "LLT", ordering: str = "AMD"
    ) -> None:
        for given, choices in (solver_type, _SOLVER_TYPES), (ordering, _ORDERINGS):
            if given not in choices:
                raise TaichiRuntimeError(f"{given!r} is none of {', '.join(choices)}")
        self.dtype = _operands.real_type(dtype)
        self._solver_type = self._method = solver_type
        self._precision = self.dtype
        self._ordering = ordering
        self._factors: Any = None
        self._problem = "there is no matrix yet; call compute(A) or factorize(A) first"

    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Checks that the matrix suits this solver. `factorize` finds the ordering."""
        square_matrix(sparse_matrix, "a solver")

    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        """Does not raise for a singular matrix; `info` tells."""
        matrix = square_matrix(sparse_matrix, "a solver")
        self._precision = f64 if f64 in (self.dtype, sparse_matrix.dtype) else f32
        matrix = matrix.astype(self._precision.numpy, copy=False)
        self._factors = None
        self._node = sparse_matrix._node
        if not np.isfinite(matrix.data).all():
            self._problem = "the matrix holds an infinity or a NaN"
            return
        self._problem = "the matrix was refused"
        self._method = self._method_for(matrix)
        # SuperLU's own blocks are larger, and a third slower on the matrices of 2-D grids.
        options: dict[str, Any] = {"permc_spec": "COLAMD", "panel_size": 4, "relax": 4}
        if self._method != "LU":
            # With pivots from the diagonal, L and U are the factors of L D Lᵀ. An indefinite
            # matrix needs the freedom to pass over a tiny one.
            threshold = 0.0 if self._method == "LLT" else 0.001
            options |= {"diag_pivot_thresh": threshold, "options": {"SymmetricMode": True}}
        if self._ordering == "AMD" and (self._method != "LU" or _keeps_diagonal(matrix)):
            options["permc_spec"] = "MMD_AT_PLUS_A"

        self._problem = "the matrix is singular"
        factorise = _operands.scipy("sparse.linalg").splu
        try:
            self._factors = factorise(matrix.tocsc(), **options)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise

    def compute(self, sparse_matrix: SparseMatrix) -> None:
        """The same as `factorize`."""
        self.factorize(sparse_matrix)

    def info(self) -> bool:
        """Whether the matrix could be factorised, and for "LLT", is positive definite."""
        factors = self._factors
        if factors is None or self._method != "LLT":
            return factors is not None
        is_symmetric = np.array_equal(factors.perm_r, factors.perm_c)
        return is_symmetric and bool((factors.U.diagonal() > 0).all())

    def solve(self, b: Any) -> Any:
        """The x of A x = b: an ndarray if `b` is one, and otherwise a NumPy array."""
        if self._factors is None:
            raise TaichiRuntimeError(f"cannot solve, because {self._problem}")
        vectors = _operands.read_vectors(b, self._factors.shape[0], self._precision, "b")
        factors, dtype = self._factors, self._precision.numpy
        x = factors.solve(plain(vectors))
        x = solution_of(self._node, vectors, x, lambda g: factors.solve(np.array(g, dtype), "T"))
        return _operands.in_kind(x, b)

    def _method_for(self, matrix: Any) -> str:
        if self._solver_type == "LU" or _is_nearly_symmetric(matrix):
            return self._solver_type
        entries = matrix.tocoo()
        sides = np.sign(entries.row - entries.col)[entries.data != 0]
        if sides.min() >= 0 or sides.max() <= 0:
            raise _TriangleError(
                f"{self._solver_type!r} is for a symmetric matrix, but this one is a triangle; if "
                "that stands for a symmetric matrix, add the other triangle, and otherwise pass "
                "solver_type='LU'"
            )
        return "LU"


def _is_nearly_symmetric(matrix: Any) -> bool:
    """Whether each entry equals its mirror image, but for the rounding of their assembly."""
    gaps = (matrix - matrix.T).tocoo()
    scales = np.sqrt(abs(matrix.diagonal()))
    return bool((abs(gaps.data) <= _ROUNDING * scales[gaps.row] * scales[gaps.col]).all())


def _keeps_diagonal(matrix: Any) -> bool:
    """Whether pivoting will swap no rows. Swaps can make a symmetric ordering fill in badly."""
    return bool((2.001 * abs(matrix.diagonal()) >= abs(matrix).sum(axis=0)).all())
