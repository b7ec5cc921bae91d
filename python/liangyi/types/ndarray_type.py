"""The annotation of an array parameter, and how element types match NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiRuntimeTypeError
from liangyi._base.primitives import dtype_of_numpy, resolve_dtype
from liangyi.types.annotations import without_alias
from liangyi.types.complex_type import ComplexType, complex64, complex128
from liangyi.types.compound import MatrixType, StructType, ValueType, is_value_type, matrix, vector


class NdarrayType:
    """Annotates a parameter that takes an array by reference.

    Args:
        dtype: A primitive, vector, matrix or struct type. A vector or matrix type takes the last
            axes of an external array for the element.
        ndim: The number of axes, without those of an element.
        element_dim: An older way to ask for vectors (1) or matrices (2) of any size.
        element_shape: An older way to ask for vectors or matrices of one size.
        needs_grad: True refuses an ndarray that has no gradient.
        boundary: "clamp" moves an index that is out of range to the nearest edge.
    """

    def __init__(
        self,
        dtype: ValueType | type | None = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: Sequence[int | None] | None = None,
        field_dim: None = None,
        needs_grad: bool | None = None,
        boundary: str = "unsafe",
    ) -> None:
        if field_dim is not None:
            raise ValueError("field_dim is now called ndim")
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f"boundary must be 'unsafe' or 'clamp', not {boundary!r}")
        dtype = without_alias(dtype)
        if dtype is not None and not is_value_type(dtype):
            raise TypeError(f"dtype must be a type such as ti.f32 or ti.math.vec3, not {dtype!r}")
        if element_dim is not None or element_shape is not None:
            dtype = _element_type(dtype, element_dim, element_shape)
        self.dtype = dtype
        self.ndim = ndim
        self.needs_grad = needs_grad
        self.boundary = boundary

    def __class_getitem__(cls, options: Any) -> NdarrayType:
        """`NDArray[dtype, ndim]`, the spelling that type checkers accept."""
        return cls(*options) if isinstance(options, tuple) else cls(options)

    def __repr__(self) -> str:
        return f"ti.types.ndarray(dtype={self.dtype}, ndim={self.ndim})"


def _element_type(dtype: Any, rank: int | None, shape: Any) -> Any:
    if isinstance(dtype, MatrixType | StructType):
        raise TypeError(
            f"dtype={dtype} gives the element's shape; drop element_dim and element_shape"
        )
    if shape is None:
        shape = [None] * max(rank or 0, 0)
    if len(shape) > 2:
        raise ValueError(f"an element has at most 2 axes, not {len(shape)}")
    if rank not in (None, len(shape)):
        raise ValueError(f"element_dim={rank} does not fit the element shape {tuple(shape)}")
    return value_type_of(dtype, tuple(shape))


def value_type_of(dtype: Any, shape: tuple[Any, ...]) -> Any:
    """The scalar, vector or matrix type of a shape."""
    if not shape:
        return dtype
    return vector(shape[0], dtype) if len(shape) == 1 else matrix(shape[0], shape[1], dtype)


def numpy_dtype_of(element: ValueType) -> np.dtype:
    """The dtype that lies in memory as a value of this type does."""
    if isinstance(element, ComplexType):
        return element.numpy
    if isinstance(element, StructType):
        members = [(name, numpy_dtype_of(member)) for name, member in element.members.items()]
        return np.dtype(members, align=True)
    if isinstance(element, MatrixType):
        return np.dtype((element.dtype.numpy, element.shape))
    return resolve_dtype(element).numpy


def fields_of(dtype: np.dtype) -> Any:
    """The dtype and the offset of each member, where a complex number has two."""
    if dtype.kind != "c":
        return dtype.fields
    part = np.finfo(dtype).dtype
    return {"real": (part, 0), "imag": (part, part.itemsize)}


def type_of_numpy(dtype: np.dtype, name: str) -> Any:
    """The reverse, for any offsets. `name` is that of the array or the member, for errors."""
    if dtype.names:
        return StructType(
            **{key: type_of_numpy(dtype[key], f"{name}.{key}") for key in dtype.names}
        )
    if (
        dtype.subdtype
        and dtype.base.kind != "c"
        and len(dtype.shape) <= 2
        and dtype.itemsize
        and not dtype.base.names
    ):
        return value_type_of(type_of_numpy(dtype.base, name), dtype.shape)
    if not dtype.isnative:
        raise ValueError(f"the array for '{name}' is byte-swapped; convert it with astype")
    if dtype in (complex64.numpy, complex128.numpy):
        return complex64 if dtype == complex64.numpy else complex128
    if (scalar := dtype_of_numpy(dtype)) is None:
        raise TaichiRuntimeTypeError(
            f"the array for '{name}' holds {dtype}, for which kernels have no type"
        )
    return scalar
