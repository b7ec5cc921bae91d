"""`ti.ndarray`: a row-major array that kernels take as an argument."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from liangyi import _program
from liangyi.data.container import (
    Container,
    ShapeError,
    assign_struct,
    describe_caller,
    struct_element,
)
from liangyi.data.declare import Layout, element_shape_of
from liangyi.data.snode import integers
from liangyi.lang.exception import TaichiRuntimeError
from liangyi.lang.matrix import matrix_element
from liangyi.types.compound import MatrixType, StructType, scalars_of
from liangyi.types.ndarray_type import numpy_dtype_of
from liangyi.types.primitives import resolve_dtype


@dataclasses.dataclass(frozen=True)
class NdarrayMetadata:
    element_type: Any
    shape: tuple[int, ...]
    layout: Layout
    needs_grad: bool


class Ndarray(Container):
    """An array whose shape is not part of the kernels that take it."""

    grad: Ndarray | None = None

    def __init__(self, storage: Any, element_type: Any) -> None:
        super().__init__(storage, True)
        self._type = element_type

    @property
    def element_type(self) -> Any:
        return self._type

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self._element_shape

    def get_type(self) -> NdarrayMetadata:
        return NdarrayMetadata(self._type, self.shape, Layout.AOS, self.grad is not None)

    def copy_from(self, other: Ndarray) -> None:
        """Copies an ndarray of the same shape, converting its scalars."""
        if not isinstance(other, Ndarray):
            raise ShapeError(f"copy_from takes an ndarray, not {type(other).__name__}")
        self._copy_from(other)

    def __deepcopy__(self, memo: Any = None) -> Ndarray:
        result = ndarray(self._type, self.shape)
        result.copy_from(self)
        return result

    def __repr__(self) -> str:
        return f"<ti.ndarray of {self._type}, shape {self.shape}>"


class ScalarNdarray(Ndarray):
    """An ndarray of numbers."""

    def __init__(self, storage: Any, element_type: Any) -> None:
        super().__init__(storage, element_type)
        self._dtype = element_type


class _CompoundNdarray(Ndarray):
    def __init__(self, storage: Any, element_type: MatrixType) -> None:
        super().__init__(storage, element_type)
        self._dtype = element_type.dtype
        self._element_shape = element_type.shape
        self.n, self.m = element_type.n, element_type.m

    __getitem__ = matrix_element


class VectorNdarray(_CompoundNdarray):
    """An ndarray of vectors."""

    def _exported_element(self, keep_dims: bool) -> tuple[int, ...]:
        return (self.n, 1) if keep_dims else (self.n,)


class MatrixNdarray(_CompoundNdarray):
    """An ndarray of matrices."""


class StructNdarray(Ndarray):
    """An ndarray of structs, which lie as in NumPy's structured arrays with `align=True`."""

    def __init__(self, members: Mapping[str, Ndarray], element_type: StructType) -> None:
        super().__init__(None, element_type)
        self._members = members
        self._structured = numpy_dtype_of(element_type)

    __getitem__ = struct_element
    __setitem__ = assign_struct

    def to_numpy(self, dtype: Any = None, *, keep_dims: bool = False, copy: bool = True) -> Any:
        """A structured array, whose members keep the shapes that they were declared with."""
        view = self._first._view(self.shape, self._structured)
        if not copy and dtype is not None and dtype != view.dtype:
            raise ValueError(f"converting to {dtype} needs a copy")
        return np.array(view, dtype) if copy else view

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.to_numpy(dtype, copy=dtype is not None if copy is None else copy)

    def _as_argument(self, name: str) -> np.ndarray:
        return self.to_numpy(copy=False)


def ndarray(dtype: Any, shape: Any, needs_grad: bool = False) -> Any:
    """An ndarray of zeros, whose `dtype` is a primitive, vector, matrix or struct type."""
    program = _program.current()
    try:
        extents = integers(shape, "a shape")
    except TypeError as error:
        raise TaichiRuntimeError(str(error)) from None
    if any(extent < 1 for extent in extents):
        raise TaichiRuntimeError(f"every extent of an ndarray must be positive, but got {extents}")
    if needs_grad and not all(scalar.is_real for scalar in scalars_of(dtype)):
        raise TaichiRuntimeError("needs_grad is only for real numbers")

    tree = program.new_tree(False)
    result = _place(dtype, program, tree, tree.dense(0, range(len(extents)), extents))
    tree.allocate()
    if needs_grad:
        result.grad = ndarray(dtype, extents)
        result._first._storage.adjoint = result.grad._first._storage
    return result


def _place(element: Any, program: Any, tree: Any, node: int) -> Ndarray:
    if isinstance(element, StructType):
        if not element.members:
            raise ValueError("an ndarray of structs needs at least one member")
        inner = tree.dense(node, (), ())  # Aligns a nested struct as C does.
        members = {key: _place(t, program, tree, inner) for key, t in element.members.items()}
        return StructNdarray(members, element)

    kind: type[Ndarray]
    if isinstance(element, MatrixType):
        shape, dtype = element_shape_of(element.shape), resolve_dtype(element.dtype)
        kind = VectorNdarray if len(shape) == 1 else MatrixNdarray
    else:
        shape, dtype = (), resolve_dtype(element)
        kind, element = ScalarNdarray, dtype
    scalars = [dtype.scalar] * math.prod(shape)
    storage = program.new_field("", scalars, shape, describe_caller("ndarray"))
    tree.place(node, storage, ())
    return kind(storage, element)
