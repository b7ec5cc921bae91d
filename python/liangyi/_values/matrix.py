"""Vectors and matrices in Python scope, where they wrap a NumPy array.

Whatever meets a kernel value is handed to the native front end, and gives a kernel value.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from liangyi import _core
from liangyi._base.errors import (
    TaichiCompilationError,
    TaichiRuntimeError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from liangyi._base.primitives import PrimitiveLike, resolve_dtype
from liangyi._base.scope import current_scope
from liangyi._core import Expr, swizzle_indices
from liangyi._values import factories

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_Method = TypeVar("_Method", bound=Callable[..., Any])
_MOST_ENTRIES = 1 << 20  # As in the native front end, which checks what it makes itself.

ENTRIES_IN_A_LIST = "a vector or a matrix takes its entries as one list, as in ti.Vector([1, 2, 3])"


def _elementwise(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: Matrix, other: object) -> Any:
        if isinstance(other, Matrix):
            other = other.entries
        elif not isinstance(other, int | float | list | tuple | np.ndarray | np.generic):
            return NotImplemented
        elif isinstance(other, list | tuple) and holds_kernel_value(other):
            operands = (Matrix(other), self) if reflected else (self, Matrix(other))
            return function(*operands)
        result = function(other, self.entries) if reflected else function(self.entries, other)
        return matrix_of(result) if result.ndim else result

    return method


def _in_either_scope(method: _Method) -> _Method:
    """Makes the method that of a kernel value when one of its arguments is a kernel value."""

    @functools.wraps(method)
    def dispatch(self: Any, *args: object, **keywords: object) -> Any:
        current = current_scope()
        if current is not None and holds_kernel_value((self, args, tuple(keywords.values()))):
            return getattr(current.emitter.value(self), method.__name__)(*args, **keywords)
        return method(self, *args, **keywords)

    return cast(_Method, dispatch)


class Matrix:
    """A small matrix, or a vector when the list is not nested: `ti.Matrix([[1, 0], [0, 1]])`."""

    __slots__ = ("__weakref__", "entries")
    __array_priority__ = 100
    entries: np.ndarray

    def __new__(cls, arr: Any = None, dt: Any = None, *more: object, **_: object) -> Any:
        if more or isinstance(dt, int | float | Expr):
            raise TaichiTypeError(ENTRIES_IN_A_LIST)
        current = current_scope()
        if current is not None and (isinstance(arr, Expr) or holds_kernel_value(arr)):
            return current.emitter.tensor(arr, resolve_dtype(dt).scalar if dt else None)
        return object.__new__(cls)

    def __init__(self, arr: Any, dt: PrimitiveLike | None = None, **_: object) -> None:
        if not isinstance(arr, list | tuple | np.ndarray | Matrix):
            raise TaichiTypeError(
                f"a vector or a matrix is made from a list or an array, not {type(arr).__name__}"
            )
        entries = np.array(arr)
        if entries.ndim not in (1, 2) or entries.dtype.kind not in "biuf":
            raise TaichiTypeError("a vector or a matrix is made from numbers in one or two axes")
        entries = followed_from(arr, entries)
        self.entries = entries if dt is None else entries.astype(resolve_dtype(dt).numpy)

    @property
    def n(self) -> int:
        """The number of rows, or the length of a vector."""
        return self.get_shape()[0]

    @property
    def m(self) -> int:
        """The number of columns, which for a vector is 1."""
        return (*self.get_shape(), 1)[1]

    @property
    def ndim(self) -> int:
        """1 for a vector, and 2 for a matrix."""
        return len(self.get_shape())

    def get_shape(self) -> tuple[int, ...]:
        """`(n,)` for a vector, and `(n, m)` for a matrix."""
        return self.entries.shape

    def to_list(self) -> list[Any]:
        """The entries as a list, or as a list of rows."""
        return self.entries.tolist()

    def to_numpy(self) -> np.ndarray:
        """The entries as an array."""
        return self.entries

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.entries, dtype) if copy else np.asanyarray(self.entries, dtype)

    def __repr__(self) -> str:
        return str(self.entries)

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        return iter(self.entries) if self.ndim == 1 else map(list, self.entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return matrix_of, (self.entries.copy(),)

    def _checked(self, key: object) -> Any:
        key = tuple(key) if isinstance(key, tuple | list | Matrix) else (key,)
        if len(key) != self.ndim:
            form = "a vector takes one index" if self.ndim == 1 else "a matrix takes two indices"
            raise AssertionError(f"{form}, but got {len(key)}")
        return key

    def __getitem__(self, key: object) -> Any:
        return self.entries[self._checked(key)]

    def __setitem__(self, key: object, value: object) -> None:
        if _core.is_any_recording() and self.entries.dtype.kind == "f":
            value = followed_from(value, np.asarray(value))
            if not isinstance(self.entries, type(value)):  # It has a gradient from now on.
                self.entries = self.entries.view(type(value))
        self.entries[self._checked(key)] = value

    def _assign(self, value: object) -> None:
        self[(slice(None),) * self.ndim] = value

    def _swizzle(self, name: str) -> list[int]:
        indices = swizzle_indices(name) if self.m == 1 else []
        if not indices:
            kind = "vector" if self.ndim == 1 else "matrix"
            raise AttributeError(f"a {kind} of shape {self.get_shape()} has no attribute '{name}'")
        if max(indices) >= self.n:
            raise TaichiSyntaxError(f"a vector of {self.n} has too few entries for .{name}")
        return indices

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "entries":
            raise AttributeError(name)
        indices = self._swizzle(name)
        if len(indices) == 1:
            return self[(indices[0], 0) if self.ndim == 2 else indices[0]]
        return matrix_of(self.entries.ravel()[indices])

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or not swizzle_indices(name):
            object.__setattr__(self, name, value)
            return
        values = [value] if len(name) == 1 else list(value)
        if len(values) != len(name):
            raise TaichiRuntimeError(f".{name} takes {len(name)} values, but got {len(values)}")
        for index, entry in zip(self._swizzle(name), values, strict=True):
            self[(index, 0)[: self.ndim]] = entry

    __hash__ = object.__hash__
    __add__, __radd__ = _elementwise(operator.add), _elementwise(operator.add, True)
    __sub__, __rsub__ = _elementwise(operator.sub), _elementwise(operator.sub, True)
    __mul__, __rmul__ = _elementwise(operator.mul), _elementwise(operator.mul, True)
    __truediv__, __rtruediv__ = _elementwise(operator.truediv), _elementwise(operator.truediv, True)
    __floordiv__ = _elementwise(operator.floordiv)
    __rfloordiv__ = _elementwise(operator.floordiv, True)
    __mod__, __rmod__ = _elementwise(operator.mod), _elementwise(operator.mod, True)
    __pow__, __rpow__ = _elementwise(operator.pow), _elementwise(operator.pow, True)
    __and__, __rand__ = _elementwise(operator.and_), _elementwise(operator.and_, True)
    __or__, __ror__ = _elementwise(operator.or_), _elementwise(operator.or_, True)
    __xor__, __rxor__ = _elementwise(operator.xor), _elementwise(operator.xor, True)
    __lshift__, __rlshift__ = _elementwise(operator.lshift), _elementwise(operator.lshift, True)
    __rshift__, __rrshift__ = _elementwise(operator.rshift), _elementwise(operator.rshift, True)
    __matmul__, __rmatmul__ = _elementwise(operator.matmul), _elementwise(operator.matmul, True)
    __eq__, __ne__ = _elementwise(operator.eq), _elementwise(operator.ne)
    __lt__, __le__ = _elementwise(operator.lt), _elementwise(operator.le)
    __gt__, __ge__ = _elementwise(operator.gt), _elementwise(operator.ge)

    def __neg__(self) -> Any:
        return matrix_of(-self.entries)

    def __pos__(self) -> Any:
        return matrix_of(self.entries.copy())

    def __abs__(self) -> Any:
        return matrix_of(np.abs(self.entries))

    def __invert__(self) -> Any:
        return matrix_of(~self.entries)

    @_in_either_scope
    def sum(self) -> Any:
        """The sum of all entries."""
        return self.entries.sum()

    @_in_either_scope
    def min(self) -> Any:
        """The least entry."""
        return self.entries.min()

    @_in_either_scope
    def max(self) -> Any:
        """The greatest entry."""
        return self.entries.max()

    @_in_either_scope
    def any(self) -> Any:
        """Whether some entry is not zero."""
        return bool(self.entries.any())

    @_in_either_scope
    def all(self) -> Any:
        """Whether no entry is zero."""
        return bool(self.entries.all())

    @_in_either_scope
    def norm_sqr(self) -> Any:
        """The sum of the squares of the entries."""
        return (self * self).sum()

    @_in_either_scope
    def norm(self, eps: float | Expr = 0) -> Any:
        """`sqrt(norm_sqr() + eps)`."""
        return np.sqrt(self.norm_sqr() + eps)

    @_in_either_scope
    def norm_inv(self, eps: float | Expr = 0) -> Any:
        """`1 / norm(eps)`."""
        return 1 / self.norm(eps)

    @_in_either_scope
    def normalized(self, eps: float | Expr = 0) -> Any:
        """The vector divided by `norm() + eps`."""
        return matrix_of(_vector(self, "normalized") / (self.norm() + eps))

    @_in_either_scope
    def dot(self, other: Operand) -> Any:
        """The inner product of two vectors."""
        left, right = _vector(self, "dot"), _vector(other, "dot")
        _require(left.shape == right.shape, "dot needs vectors of the same length")
        return np.dot(left, right)

    @_in_either_scope
    def cross(self, other: Operand) -> Any:
        """A scalar for vectors of two entries, and a vector for those of three."""
        a, b = _vector(self, "cross"), _vector(other, "cross")
        _require(len(a) == len(b) in (2, 3), "cross needs two vectors of length 2 or of length 3")
        return (a[0] * b[1] - a[1] * b[0]) if len(a) == 2 else matrix_of(np.cross(a, b))

    @_in_either_scope
    def outer_product(self, other: Operand) -> Any:
        """The matrix whose entry `i, j` is `self[i] * other[j]`."""
        return matrix_of(np.outer(_vector(self, "outer_product"), _vector(other, "outer_product")))

    @_in_either_scope
    def transpose(self) -> Any:
        """The matrix with rows and columns exchanged."""
        _require(self.ndim == 2, "transpose needs a matrix, and a vector has only one axis")
        return matrix_of(self.entries.T.copy())

    @_in_either_scope
    def trace(self) -> Any:
        """The sum of a square matrix's diagonal."""
        return _square(self, "trace").trace()

    @_in_either_scope
    def determinant(self) -> Any:
        """The determinant of a square matrix."""
        entries = _square(self, "determinant")
        result = np.linalg.det(entries.astype(np.float64)).item()
        return result if entries.dtype.kind == "f" else round(result)

    @_in_either_scope
    def inverse(self) -> Any:
        """The inverse of a square matrix."""
        entries = _square(self, "inverse")
        try:
            return matrix_of(np.linalg.inv(entries.astype(np.float64)))
        except np.linalg.LinAlgError:  # As in a kernel, a singular matrix gives no numbers.
            return matrix_of(np.full(entries.shape, np.nan))

    def cast(self, dtype: PrimitiveLike) -> Any:
        """A copy whose entries have another type."""
        current = current_scope()
        if current is not None:
            return current.emitter.value(self).cast(dtype)
        return Vector(self, dtype) if self.ndim == 1 else Matrix(self, dtype)

    @_in_either_scope
    def fill(self, val: Operand) -> None:
        """Sets every entry."""
        self._assign(val)

    @staticmethod
    def zero(dt: PrimitiveLike, n: int, m: int | None = None) -> Any:
        """A vector of `n` zeros, or with `m` a matrix."""
        return _filled(0, dt, _shape(n, m))

    @staticmethod
    def one(dt: PrimitiveLike, n: int, m: int | None = None) -> Any:
        """A vector of `n` ones, or with `m` a matrix."""
        return _filled(1, dt, _shape(n, m))

    @staticmethod
    def identity(dt: PrimitiveLike, n: int) -> Any:
        """The `n` by `n` matrix with ones on its diagonal."""
        return _from_entries(np.eye(*_shape(n, n), dtype=int), dt)

    @staticmethod
    def unit(n: int, i: Any, dt: PrimitiveLike | None = None) -> Any:
        """The vector of length `n` whose entry `i` is 1."""
        (n,) = _shape(n, None)
        _require(isinstance(i, Expr) or 0 <= i < n, f"a vector of length {n} has no entry {i}")
        return _from_entries([i == k for k in range(n)], dt or int)

    @staticmethod
    def diag(dim: int, val: Operand) -> Any:
        """The `dim` by `dim` matrix with `val` on its diagonal."""
        dim, _ = _shape(dim, dim)
        zero = 0 if not isinstance(val, Expr) else val._zero()
        return _from_entries(
            [[val if i == j else zero for j in range(dim)] for i in range(dim)], None
        )

    @staticmethod
    def rows(rows: Sequence[Any]) -> Any:
        """The matrix that has these vectors or lists as its rows."""
        entries = [list(row) for row in rows]
        _require(len({len(row) for row in entries}) == 1, "rows and cols need equal lengths")
        return _from_entries(entries, None)

    @staticmethod
    def cols(cols: Sequence[object]) -> Any:
        """The matrix that has these vectors or lists as its columns."""
        return Matrix.rows(cols).transpose()

    @classmethod
    def field(cls, *args: object, **options: object) -> Any:
        """`Matrix.field(n, m, dtype, shape, order, name, offset, needs_grad, needs_dual, layout)`.

        `Vector.field` is the same without `m`.
        """
        make = factories.vector_field if cls is Vector else factories.matrix_field
        return make(*args, **options)

    @classmethod
    def ndarray(cls, n: int, *args: object, **options: object) -> Any:
        """`Matrix.ndarray(n, m, dtype, shape)`, or `Vector.ndarray(n, dtype, shape)`."""
        make = factories.vector_ndarray if cls is Vector else factories.matrix_ndarray
        return make(n, *args, **options)


class Vector(Matrix):
    """A small vector: `ti.Vector([1.0, 2.0, 3.0])`."""

    __slots__ = ()


#: A number, a vector or a matrix: a kernel's, or anything of Python's that can become one.
Operand = Expr | Matrix | float | np.generic | np.ndarray | Sequence["Operand"]


class MatrixView(Matrix):
    """An element of a field or an ndarray, which reads and writes the container itself."""

    __slots__ = ("_element",)
    _element: _core.Element  # A `_core.Element`.

    @property
    def entries(self) -> np.ndarray:  # type: ignore[override]
        # Elements read as Python numbers do, so arithmetic on them neither wraps nor rounds early.
        element = self._element
        scalars = element.get_all()
        return followed_from(scalars, np.array(scalars, element.wide_type)).reshape(element.shape)

    def get_shape(self) -> tuple[int, ...]:
        return self._element.shape

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def __getitem__(self, key: object) -> Any:
        position = self._element.position(key)
        return super().__getitem__(key) if position < 0 else self._element.get(position)

    def __setitem__(self, key: object, value: Any) -> None:
        if (position := self._element.position(key)) >= 0:
            self._element.set(position, value)
            return
        positions = np.arange(self.n * self.m).reshape(self.get_shape())[self._checked(key)]
        values = np.broadcast_to(followed_from(value, np.asarray(value)), positions.shape)
        for position, entry in zip(positions.flat, values.ravel(), strict=True):
            self._element.set(int(position), entry.item())


class _VectorView(MatrixView, Vector):
    __slots__ = ()


_set_element = vars(MatrixView)["_element"].__set__


def matrix_element(container: Any, key: Any) -> MatrixView:
    """`container[key]`, for a field or an ndarray of vectors or matrices."""
    view = object.__new__(_VectorView if len(container._element_shape) == 1 else MatrixView)
    _set_element(view, container._element(key))
    return view


def followed_from(given: object, array: np.ndarray) -> np.ndarray:
    """`array`, which was made of `given`. Inside a tape it takes on the gradient of that."""
    recorder: Any = _core.recorder()
    if recorder is None or not recorder.is_recording or array.dtype.kind != "f":
        return array
    return recorder.follow(given, array)


def matrix_of(entries: np.ndarray) -> Matrix:
    """The vector or matrix that wraps this very array."""
    result = object.__new__(Vector if entries.ndim == 1 else Matrix)
    object.__setattr__(result, "entries", entries)
    return result


def holds_kernel_value(value: object) -> bool:
    """Whether it is a kernel value, or a list or tuple that has one at any depth."""
    if isinstance(value, list | tuple):
        return any(map(holds_kernel_value, value))
    return isinstance(value, Expr)


def _from_entries(entries: Any, dt: PrimitiveLike | None) -> Any:
    current = current_scope()
    if current is not None:
        return current.emitter.tensor(entries, resolve_dtype(dt).scalar if dt else None)
    return matrix_of(Matrix(entries, dt).entries)


def _filled(value: int, dt: PrimitiveLike, shape: tuple[int, ...]) -> Any:
    current = current_scope()
    if current is not None:
        return current.emitter.assemble(resolve_dtype(dt).scalar, shape, (value,))
    return matrix_of(np.full(shape, value, resolve_dtype(dt).numpy))


def _shape(n: Any, m: Any) -> tuple[int, ...]:
    sizes = (n,) if m is None else (n, m)
    _require(
        all(isinstance(size, int | np.integer) for size in sizes),
        "the size of a vector or a matrix must be an integer that is known at compile time",
    )
    return within_limit(tuple(map(int, sizes)))


def within_limit(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Refuses the shape of a value that is too large to be unrolled, before anything is made."""
    if math.prod(max(abs(size), 1) for size in shape) > _MOST_ENTRIES:
        raise TaichiCompilationError(
            f"a vector or a matrix of the shape {shape} is beyond the limit of "
            f"{_MOST_ENTRIES:,} entries; use a field"
        )
    return shape


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise TaichiCompilationError(message)


def _vector(value: Operand, method: str) -> np.ndarray:
    entries = followed_from(value, np.asarray(value))
    _require(entries.ndim == 1, f"{method} needs a vector, but got shape {entries.shape}")
    return entries


def _square(value: Matrix, method: str) -> np.ndarray:
    is_square = value.ndim == 2 and value.n == value.m
    _require(is_square, f"{method} needs a square matrix, but got shape {value.get_shape()}")
    return value.entries
