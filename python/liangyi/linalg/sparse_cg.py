"""Iterative solvers for a `SparseMatrix`, which run as kernels."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.primitives import dtype_of_numpy
from liangyi.linalg import _krylov, _operands
from liangyi.linalg.sparse_matrix import SparseMatrix, square_matrix


class _IterativeSolver:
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
        # At norm 1, no square overflows or vanishes, whatever the problem's units.
        norm = float(np.sqrt(np.square(self._b, dtype=np.float64).sum()))
        if norm == 0:
            return np.zeros_like(self._b), True

        # The preconditioner is folded into the system: L A R y = L b, where x = R y.
        matrix = self._matrix._matrix.tocsr()
        diagonal = np.abs(matrix.diagonal())
        left, right = self._scales(np.where(diagonal == 0, 1, diagonal))
        entries = matrix.data * np.repeat(left, np.diff(matrix.indptr)) * right[matrix.indices]
        parts = map(_uploaded, (matrix.indptr, matrix.indices, entries))
        b, y = _uploaded(self._b / norm * left), _uploaded(self._x0 / norm / right)

        method = self._method(functools.partial(_multiply, *parts), b, y, left)
        has_converged = _krylov.iterate(method, self._tolerance, self._max_iter, quiet=True)
        return y.to_numpy() * right * norm, has_converged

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
        spare, unscale = _spare_arrays(y, 3), _uploaded(1 / left)
        for _ in _krylov.conjugate_gradients(matvec, b, y, spare):
            yield _krylov.steps_for(y).scaled_norm_sqr(spare[0], unscale)


class SparseBICGSTAB(_IterativeSolver):
    """BiCGSTAB with a diagonal preconditioner, for a matrix that need not be symmetric."""

    def _scales(self, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(diagonal), 1 / diagonal

    def _method(self, matvec: _krylov.Matvec, b: Any, y: Any, left: np.ndarray) -> Iterator[float]:
        return _krylov.bicgstab(matvec, b, y, _spare_arrays(y, 5))


def _uploaded(values: np.ndarray) -> Any:
    array = ti.ndarray(dtype_of_numpy(values.dtype), max(len(values), 1))
    if len(values) > 0:
        array.from_numpy(values)
    return array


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
