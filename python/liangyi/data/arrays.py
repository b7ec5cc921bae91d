"""`ti.ndarray`: a row-major array that kernels take as an argument."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError, TaichiRuntimeTypeError, TaichiTypeError
from liangyi._base.primitives import DataType, PrimitiveLike, resolve_dtype
from liangyi._values.matrix import matrix_element
from liangyi.data.container import (
    Container,
    ShapeError,
    assign_struct,
    describe_caller,
    struct_element,
)
from liangyi.data.declare import Layout, element_shape_of
from liangyi.data.pickling import element_type_of, reduce_part
from liangyi.data.snode import Integers, integers
from liangyi.runtime.pickling import Reduction, SenderOptions
from liangyi.types.annotations import without_alias
from liangyi.types.compound import MatrixType, StructType, ValueType, VectorType, scalars_of
from liangyi.types.ndarray_type import numpy_dtype_of
from liangyi.types.quant import QuantType

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


@dataclasses.dataclass(frozen=True)
class NdarrayMetadata:
    element_type: ValueType
    shape: tuple[int, ...] | None
    layout: Layout
    needs_grad: bool | None


class Ndarray(Container):
    """An array whose shape is not part of the kernels that take it."""

    _grad: Ndarray | None = None
    layout = Layout.AOS

    def __init__(self, dtype: ValueType, shape: Integers) -> None:
        program = programs.current()
        try:
            extents = integers(shape, "a shape")
        except TypeError as error:
            raise TaichiRuntimeTypeError(str(error)) from None
        if any(extent < 1 for extent in extents):
            raise TaichiRuntimeError(
                f"every extent of an ndarray must be positive, but got {extents}"
            )
        tree = program.new_tree(False)
        self._place(dtype, tree, tree.dense(0, range(len(extents)), extents))
        tree.allocate()

    @property
    def grad(self) -> Any:
        """The ndarray for its gradient, or None."""
        return self._grad

    @grad.setter
    def grad(self, gradient: Ndarray | None) -> None:
        if gradient is not None and (
            not isinstance(gradient, Ndarray) or _layout_of(gradient) != _layout_of(self)
        ):
            raise ValueError("a gradient must be an ndarray with the type and the shape of its own")
        self._grad = gradient
        storages = (leaf._storage for leaf in (gradient or self)._leaves())
        for leaf, storage in zip(self._leaves(), storages, strict=True):
            leaf._storage.set_ndarray_gradient(None if gradient is None else storage)

    @property
    def element_type(self) -> Any:
        """The primitive, vector, matrix or struct type of an element."""
        return self._value_type

    @property
    def element_shape(self) -> tuple[int, ...]:
        """`(n,)` for vectors, `(n, m)` for matrices, and otherwise `()`."""
        return self._element_shape

    def get_type(self) -> NdarrayMetadata:
        """The element type and the shape, and whether there is a gradient."""
        return NdarrayMetadata(self._value_type, self.shape, Layout.AOS, self.grad is not None)

    def copy_from(self, other: Ndarray) -> None:
        """Copies an ndarray of the same shape, converting its scalars."""
        if not isinstance(other, Ndarray):
            raise ShapeError(f"copy_from takes an ndarray, not {type(other).__name__}")
        self._copy_from(other)

    def __deepcopy__(self, memo: object = None) -> Ndarray:
        result = ndarray(self._value_type, self.shape)
        result.copy_from(self)
        return result

    def __reduce__(self) -> Reduction:
        if through_whole := reduce_part(self):
            return through_whole
        gradient = None if self.grad is None else self.grad.to_numpy()
        element = element_type_of(self)
        return _unpickle, (SenderOptions(), element, self.shape, self.to_numpy(), gradient)

    def __repr__(self) -> str:
        return f"<ti.ndarray of {self._value_type}, shape {self.shape}>"

    def _place(self, element: Any, tree: _core.FieldTree, node: int) -> None:
        self._place_scalars(resolve_dtype(element), (), tree, node)
        self._value_type = self._dtype

    def _place_scalars(
        self, dtype: DataType, shape: tuple[int, ...], tree: _core.FieldTree, node: int
    ) -> None:
        if isinstance(dtype, QuantType):
            raise TaichiTypeError(f"only a field can hold the quantised type {dtype}")
        scalars = [dtype.scalar] * math.prod(shape)
        storage = programs.current().new_field("", scalars, shape, describe_caller("ndarray"))
        tree.place(node, storage, ())
        _core.Container.__init__(self, storage, True)
        self._dtype, self._element_shape = dtype, shape


class ScalarNdarray(Ndarray):
    """An ndarray of numbers."""

    def __init__(self, dtype: PrimitiveLike, arr_shape: Integers) -> None:
        super().__init__(dtype, arr_shape)


class _CompoundNdarray(Ndarray):
    __getitem__ = matrix_element

    def _place(self, element: Any, tree: _core.FieldTree, node: int) -> None:
        shape = element_shape_of(element.shape)
        self._place_scalars(resolve_dtype(element.dtype), shape, tree, node)
        self._value_type = element
        self.n, self.m = element.n, element.m


class VectorNdarray(_CompoundNdarray):
    """An ndarray of vectors."""

    def __init__(self, n: int, dtype: PrimitiveLike, shape: Integers) -> None:
        super().__init__(VectorType(n, dtype), shape)

    def _exported_element(self, keep_dims: bool) -> tuple[int, ...]:
        return (self.n, 1) if keep_dims else (self.n,)


class MatrixNdarray(_CompoundNdarray):
    """An ndarray of matrices."""

    def __init__(self, n: int, m: int, dtype: PrimitiveLike, shape: Integers) -> None:
        super().__init__(MatrixType(n, m, 2, dtype), shape)


class StructNdarray(Ndarray):
    """An ndarray of structs, which lie as in NumPy's structured arrays with `align=True`."""

    __getitem__ = struct_element
    __setitem__ = assign_struct

    def to_numpy(self, dtype: Any = None, *, keep_dims: bool = False, copy: bool = True) -> Any:
        """A structured array, whose members keep the shapes that they were declared with."""
        if copy:
            self._first._export()[0].fetch()
            return np.array(self._as_argument(""), dtype)
        if dtype is not None and dtype != self._structured:
            raise ValueError(f"converting to {dtype} needs a copy")
        return self._first._view(self.shape, self._structured)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is None:
            copy = dtype is not None or self._first._storage.is_on_device
        return self.to_numpy(dtype, copy=copy)

    def _as_argument(self, name: str) -> np.ndarray:
        return self._first._host_memory(self.shape, self._structured, is_lent=False)

    def _place(self, element: Any, tree: _core.FieldTree, node: int) -> None:
        if not element.members:
            raise ValueError("an ndarray of structs needs at least one member")
        _core.Container.__init__(self, None, True)
        inner = tree.dense(node, (), ())  # Aligns a nested struct as C does.
        self._members = members = {key: _blank(t) for key, t in element.members.items()}
        for key, member in members.items():
            member._place(element.members[key], tree, inner)
        self._value_type = element.fixed()
        self._structured = numpy_dtype_of(element)


def ndarray(dtype: Any, shape: Integers, needs_grad: bool = False) -> Ndarray:
    """An ndarray of zeros, whose `dtype` is a primitive, vector, matrix or struct type."""
    dtype = without_alias(dtype)
    if needs_grad and not all(scalar.is_real for scalar in scalars_of(dtype)):
        raise TaichiRuntimeError("needs_grad is only for real numbers")
    result = _blank(dtype)
    Ndarray.__init__(result, dtype, shape)
    if needs_grad:
        result.grad = result._add_part(ndarray(dtype, result.shape), operator.attrgetter("grad"))
    return result


def vector_ndarray(n: int, dtype: PrimitiveLike, shape: Integers, needs_grad: bool = False) -> Any:
    """`ti.Vector.ndarray`."""
    return ndarray(VectorType(n, dtype), shape, needs_grad)


def matrix_ndarray(
    n: int, m: int, dtype: PrimitiveLike, shape: Integers, needs_grad: bool = False
) -> Any:
    """`ti.Matrix.ndarray`."""
    return ndarray(MatrixType(n, m, 2, dtype), shape, needs_grad)


def _layout_of(array: Ndarray) -> list[object]:
    return [(leaf._full_shape(), leaf.dtype) for leaf in array._leaves()]


def _blank(element: ValueType) -> Ndarray:
    """An ndarray of the class that holds such elements, which is yet to be placed."""
    kind: type[Ndarray] = ScalarNdarray
    if isinstance(element, StructType):
        kind = StructNdarray
    elif isinstance(element, MatrixType):
        kind = VectorNdarray if len(element.shape) == 1 else MatrixNdarray
    return kind.__new__(kind)


def _unpickle(
    _: None, element: Any, shape: tuple[int, ...], data: np.ndarray, gradient: np.ndarray | None
) -> Any:
    array = ndarray(element, shape, needs_grad=gradient is not None)
    array.from_numpy(data)
    if gradient is not None:
        array.grad.from_numpy(gradient)
    return array
