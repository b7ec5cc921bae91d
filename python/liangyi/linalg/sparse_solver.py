"""`ti.linalg.SparseSolver`: direct solution, by SciPy's SuperLU."""

from __future__ import annotations

from typing import Any

import numpy as np

from liangyi.lang.exception import TaichiRuntimeError, TaichiRuntimeTypeError
from liangyi.linalg import _operands
from liangyi.linalg.sparse_matrix import SparseMatrix, square_matrix
from liangyi.types.primitives import f32

_SOLVER_TYPES = ("LLT", "LDLT", "LU")
_ORDERINGS = ("AMD", "COLAMD")


class SparseSolver:
    """Factorises a matrix once, and then solves for any number of right sides.

    "LLT" is for a positive definite matrix and "LDLT" for a symmetric one; both read only the
    lower triangle. "LU" is for any.
    """

    def __init__(self, dtype: Any = f32, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        for given, choices in (solver_type, _SOLVER_TYPES), (ordering, _ORDERINGS):
            if given not in choices:
                raise TaichiRuntimeError(f"{given!r} is none of {', '.join(choices)}")
        self.dtype = _operands.real_type(dtype)
        self._solver_type = solver_type
        self._ordering = ordering
        self._factors: Any = None
        self._problem = "there is no matrix yet; call compute(A) or factorize(A) first"

    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Checks that the matrix suits this solver. `factorize` finds the ordering."""
        square_matrix(sparse_matrix, "a solver")
        if sparse_matrix.dtype is not self.dtype:
            raise TaichiRuntimeTypeError(
                f"the solver is for {self.dtype}, but the matrix holds {sparse_matrix.dtype}"
            )

    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        """Does not raise for a singular matrix; `info` tells."""
        matrix = square_matrix(sparse_matrix, "a solver").astype(self.dtype.numpy, copy=False)
        # SuperLU's own blocks are larger, and a third slower on the matrices of 2-D grids.
        options: dict[str, Any] = {"permc_spec": "COLAMD", "panel_size": 4, "relax": 4}
        if self._solver_type != "LU":
            sparse = _operands.scipy("sparse")
            matrix = sparse.tril(matrix, format="csc") + sparse.tril(matrix, -1, format="csr").T
            # With pivots from the diagonal, L and U are the factors of L D Lᵀ. An indefinite
            # matrix needs the freedom to pass over a tiny one.
            threshold = 0.0 if self._solver_type == "LLT" else 0.001
            options |= {"diag_pivot_thresh": threshold, "options": {"SymmetricMode": True}}
        if self._ordering == "AMD" and (self._solver_type != "LU" or _keeps_diagonal(matrix)):
            options["permc_spec"] = "MMD_AT_PLUS_A"

        self._factors = None
        if not np.isfinite(matrix.data).all():
            self._problem = "the matrix holds an infinity or a NaN"
            return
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
        if factors is None or self._solver_type != "LLT":
            return factors is not None
        is_symmetric = np.array_equal(factors.perm_r, factors.perm_c)
        return is_symmetric and bool((factors.U.diagonal() > 0).all())

    def solve(self, b: Any) -> Any:
        """The x of A x = b: an ndarray if `b` is one, and otherwise a NumPy array."""
        if self._factors is None:
            raise TaichiRuntimeError(f"cannot solve, because {self._problem}")
        vectors = _operands.read_vectors(b, self._factors.shape[0], self.dtype, "b")
        return _operands.in_kind(self._factors.solve(vectors), b)


def _keeps_diagonal(matrix: Any) -> bool:
    """Whether pivoting will swap no rows. Swaps can make a symmetric ordering fill in badly."""
    return bool((2.001 * abs(matrix.diagonal()) >= abs(matrix).sum(axis=0)).all())
