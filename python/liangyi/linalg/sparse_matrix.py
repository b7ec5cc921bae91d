"""`ti.linalg.SparseMatrix`, which wraps one of SciPy's."""

from __future__ import annotations

import numbers
import operator
import os
import warnings
from typing import Any, cast

import numpy as np

from liangyi import _core
from liangyi._base import files
from liangyi._base.errors import TaichiRuntimeTypeError
from liangyi._base.primitives import DataType, PrimitiveLike, f32, f64
from liangyi.ad._followed import followed, node_of, plain
from liangyi.ad._nodes import Node, Pull, derived, living, unknown
from liangyi.ad._recorder import open_tape
from liangyi.linalg import _operands
from liangyi.linalg._low_rank import LowRank
from liangyi.linalg._operands import SizeError

_MOST_ENTRIES_SHOWN = 10_000


class SparseMatrix:
    """A matrix that stores only the entries that were given, in host memory."""

    __array_ufunc__ = None  # Leaves `numpy_scalar * A` to `__rmul__`.
    _node: Node | None = None  # On a tape. Its gradient is a `LowRank`.

    def __init__(
        self,
        n: int | None = None,
        m: int | None = None,
        sm: Any = None,
        dtype: PrimitiveLike = f32,
        storage_format: str = "col_major",
    ) -> None:
        """Makes `n` by `m` zeros, or a copy of `sm`, which is a sparse matrix or a 2-D array."""
        self._matrix = _compressed(storage_format)(
            _operands.shape_of(n, m) if sm is None else getattr(sm, "_matrix", sm),
            dtype=_operands.real_type(dtype).numpy,
            copy=True,
        )
        self._matrix.sum_duplicates()
        if isinstance(sm, SparseMatrix):
            self._node = sm._node
        else:
            self._node = derived([(node_of(sm), lambda gradient: gradient.left @ gradient.right.T)])

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseMatrix:
        """A copy of one of SciPy's sparse matrices: f32 if that is, and otherwise f64."""
        if not _operands.scipy("sparse").issparse(matrix) or matrix.dtype.kind == "c":
            raise TaichiRuntimeTypeError(f"from_scipy takes a real sparse matrix, not {matrix!r}")
        dtype = f32 if matrix.dtype == np.float32 else f64
        storage_format = "row_major" if matrix.format == "csr" else "col_major"
        return cls(sm=matrix, dtype=dtype, storage_format=storage_format)

    def to_scipy(self) -> Any:
        """A copy, as a `csc_array`, or as a `csr_array` if the matrix is row-major."""
        return self._matrix.copy()

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._matrix.shape

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @property
    def m(self) -> int:
        """The number of columns."""
        return self.shape[1]

    @property
    def dtype(self) -> DataType:
        """`ti.f32` or `ti.f64`."""
        return f32 if self._matrix.dtype == np.float32 else f64

    def transpose(self) -> SparseMatrix:
        """A copy with rows and columns exchanged."""
        return self._like(self._matrix.transpose(copy=True), (self._node, LowRank.transposed))

    def build_from_ndarray(self, ndarray: Any) -> None:
        """Replaces all entries with (row, column, value) triplets. Repeated ones are summed."""
        flat = _operands.read_array(ndarray, "the triplets")
        if flat.size % 3 != 0:
            raise SizeError(f"triplets are three numbers each, but got {flat.size} numbers")
        triplets = flat.reshape(-1, 3)
        places = plain(triplets)[:, :2]
        fits = ((places >= 0) & (places < self.shape) & (places == np.floor(places))).all(axis=1)
        if not fits.all():
            k = fits.argmin()
            raise SizeError(
                f"triplet {k} is for the entry {places[k].tolist()}, which a matrix of the shape "
                f"{self.shape} does not have"
            )
        self._assemble(np.pad(places.astype(np.int32, order="C"), [(0, 0), (0, 1)]), triplets[:, 2])

    def mmwrite(self, filename: str | os.PathLike[str]) -> None:
        """Saves it in the Matrix Market format, with enough digits to read it back exactly."""
        write = _operands.scipy("io").mmwrite
        with files.replacing(filename) as draft, open(draft, "wb") as file:
            write(file, self._matrix, symmetry="general", precision=9 if self.dtype is f32 else 17)

    def __add__(self, other: SparseMatrix) -> SparseMatrix:
        total = self._matrix + self._same_shape(other, "+")
        return self._like(total, (self._node, _times(1)), (other._node, _times(1)))

    def __sub__(self, other: SparseMatrix) -> SparseMatrix:
        difference = self._matrix - self._same_shape(other, "-")
        return self._like(difference, (self._node, _times(1)), (other._node, _times(-1)))

    def __iadd__(self, other: SparseMatrix) -> SparseMatrix:
        return self._become(self + other)

    def __isub__(self, other: SparseMatrix) -> SparseMatrix:
        return self._become(self - other)

    def __neg__(self) -> SparseMatrix:
        return self._like(-self._matrix, (self._node, _times(-1)))

    def __mul__(self, other: object) -> SparseMatrix:
        """The product with a number, or entry by entry with another sparse matrix."""
        if isinstance(other, numbers.Real):
            own = self._matrix
            to_factor = node_of(other), lambda g: np.sum(g.left * (own @ g.right))
            return self._like(own * float(other), (self._node, _times(float(other))), to_factor)
        result = self._like(self._matrix.multiply(self._same_shape(other, "*")))
        nodes = self._node, cast(SparseMatrix, other)._node
        result._node = unknown(nodes, "a product of sparse matrices entry by entry")
        return result

    __rmul__ = __mul__

    def __matmul__(self, other: object) -> Any:
        if not isinstance(other, SparseMatrix):
            vectors = _operands.read_vectors(other, self.m, self.dtype, "the right side of @")
            own, values = self._matrix, np.array(vectors) if self._node else plain(vectors)
            to_matrix = self._node, lambda g: LowRank.outer(g, values)
            node = derived([to_matrix, (node_of(vectors), lambda g: own.T @ g)])
            return _operands.in_kind(followed(own @ values, node), other)
        if self.m != other.n:
            raise SizeError(
                f"matrices of the shapes {self.shape} and {other.shape} have no product"
            )
        left, right = self._matrix, other._matrix
        return self._like(
            left @ right,
            (self._node, lambda g: LowRank(g.left, right @ g.right)),
            (other._node, lambda g: LowRank(left.T @ g.left, g.right)),
        )

    def __getitem__(self, indices: tuple[int, int]) -> float:
        place = self._place(indices)
        node = derived([(self._node, lambda g: self._unit(place).scaled(g))])
        return followed(float(self._matrix[place]), node)

    def __setitem__(self, indices: tuple[int, int], value: float) -> None:
        row, column = place = self._place(indices)
        if open_tape() is not None:
            self._matrix = self._matrix.copy()  # A gradient may need the old entries.
            unit = self._unit(place)
            to_rest = self._node, lambda g: g + unit.scaled(-g.left[row] @ g.right[column])
            self._node = derived(
                [to_rest, (node_of(value), lambda g: g.left[row] @ g.right[column])]
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", _operands.scipy("sparse").SparseEfficiencyWarning)
            self._matrix[place] = float(value)

    def __getstate__(self) -> dict[str, Any]:
        return {"_matrix": self._matrix}

    def __repr__(self) -> str:
        if not 0 < self.n * self.m <= _MOST_ENTRIES_SHOWN:
            return f"<{self.n}x{self.m} sparse matrix of {self.dtype}, {self._matrix.nnz} entries>"
        rows = [[f"{value:.4g}" for value in row] for row in self._matrix.toarray().tolist()]
        width = max(len(entry) for row in rows for entry in row)
        return "\n".join(f"[{', '.join(entry.rjust(width) for entry in row)}]" for row in rows)

    def _assemble(self, places: np.ndarray, values: np.ndarray) -> None:
        """Sums triplets that lie within the matrix. A place is a row, a column and a spare i32."""
        self._node = node_of(values)
        if self._node is not None:
            rows, columns = places[:, :2].T.copy()
            self._node = derived([(self._node, lambda gradient: gradient.at(rows, columns))])
        values = np.ascontiguousarray(values, self._matrix.dtype)
        axis = int(self._matrix.format == "csc")
        starts = np.zeros(self.shape[axis] + 1, np.int32)
        seen = np.zeros(self.shape[1 - axis], np.int32)
        indices, entries = np.empty(len(values), np.int32), np.empty_like(values)
        kept = _core.compress_triplets(places, values, axis, starts, indices, entries, seen)
        self._matrix = type(self._matrix)((entries[:kept], indices[:kept], starts), self.shape)
        self._matrix.sort_indices()

    def _unit(self, place: tuple[int, int]) -> LowRank:
        """Zeros, with a 1 at one place."""
        return LowRank(np.eye(self.n, 1, -place[0]), np.eye(self.m, 1, -place[1]))

    def _become(self, other: SparseMatrix) -> SparseMatrix:
        self._matrix = other._matrix.astype(self._matrix.dtype, copy=False)
        self._node = other._node
        return self

    def _like(self, matrix: Any, *operands: tuple[Node | None, Pull]) -> SparseMatrix:
        """Wraps a result, in this matrix's format."""
        result = SparseMatrix.__new__(SparseMatrix)
        result._node = derived(operands)
        result._matrix = matrix.asformat(self._matrix.format)
        return result

    def _same_shape(self, other: object, symbol: str) -> Any:
        if not isinstance(other, SparseMatrix):
            raise TaichiRuntimeTypeError(
                f"there is no {symbol} of a sparse matrix and a {type(other).__name__}"
            )
        if self.shape != other.shape:
            raise SizeError(f"{symbol} needs equal shapes, but got {self.shape} and {other.shape}")
        return other._matrix

    def _place(self, indices: Any) -> tuple[int, int]:
        try:
            row, column = map(operator.index, indices)
        except (TypeError, ValueError):
            raise TypeError(f"an entry takes a row and a column, not {indices!r}") from None
        if not (0 <= row < self.n and 0 <= column < self.m):
            raise IndexError(f"a matrix of the shape {self.shape} has no entry [{row}, {column}]")
        return row, column


def solution_of(
    matrix: Node | None, b: np.ndarray, x: np.ndarray, solve_transposed: Pull
) -> np.ndarray:
    """`x`, which solves A x = b. On a tape, the adjoint system gives the gradients of A and b."""
    if living(matrix) is None and node_of(b) is None:
        return x
    values = x.copy()
    residual = derived([(node_of(b), lambda y: y), (matrix, lambda y: LowRank.outer(-y, values))])
    return followed(x, derived([(residual, solve_transposed)]))


def square_matrix(matrix: Any, user: str) -> Any:
    """SciPy's matrix in the left side of a linear system."""
    if not isinstance(matrix, SparseMatrix):
        raise TaichiRuntimeTypeError(f"{user} takes a SparseMatrix, not {type(matrix).__name__}")
    if matrix.n != matrix.m:
        raise SizeError(f"{user} takes a square matrix, not one of the shape {matrix.shape}")
    return matrix._matrix


def _times(factor: float) -> Pull:
    return lambda gradient: gradient.scaled(factor)


def _compressed(storage_format: str) -> Any:
    return getattr(_operands.scipy("sparse"), f"{_operands.scipy_format(storage_format)}_array")
