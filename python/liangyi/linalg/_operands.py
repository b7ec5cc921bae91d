"""Checks and conversions that the sparse classes share."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiRuntimeError, TaichiRuntimeTypeError
from liangyi._base.extras import require
from liangyi._base.primitives import (
    DataType,
    PrimitiveLike,
    dtype_of_numpy,
    f32,
    f64,
    is_primitive,
    resolve_dtype,
)
from liangyi._values.matrix import followed_from
from liangyi.ad._recording import paused
from liangyi.data import Ndarray, interop, ndarray

MAX_EXTENT = 2**31 - 2
_FORMATS = {"col_major": "csc", "row_major": "csr"}


class SizeError(TaichiRuntimeError, AssertionError, ValueError):
    """Operands that do not fit. Taichi raises one base or another, by the kind of operand."""


def scipy(module: str) -> Any:
    return require(f"scipy.{module}", extra="linalg", purpose="A sparse matrix")


def real_type(dtype: PrimitiveLike) -> DataType:
    if not is_primitive(dtype) or resolve_dtype(dtype) not in (f32, f64):
        raise TaichiRuntimeTypeError(f"a sparse matrix holds ti.f32 or ti.f64, not {dtype}")
    return resolve_dtype(dtype)


def scipy_format(storage_format: str) -> str:
    if storage_format not in _FORMATS:
        raise TaichiRuntimeError(
            f"storage_format must be 'col_major' or 'row_major', not {storage_format!r}"
        )
    return _FORMATS[storage_format]


def shape_of(rows: Any, columns: Any) -> tuple[int, int]:
    """The shape of a matrix, which is square unless it is given columns."""
    shape = rows, rows if columns is None else columns
    if not all(hasattr(size, "__index__") and 0 <= size <= MAX_EXTENT for size in shape):
        raise SizeError(f"a sparse matrix has 0 to {MAX_EXTENT:,} rows and columns, not {shape}")
    return operator.index(shape[0]), operator.index(shape[1])


def read_array(operand: Any, what: str) -> np.ndarray:
    try:
        with paused():
            array = interop.as_numpy(operand) if np.isrealobj(operand) else None
    except TypeError:
        array = None
    if array is None or array.ndim == 0:
        raise TaichiRuntimeTypeError(
            f"{what} must be an array or a field of real numbers, not {type(operand).__name__}"
        )
    return followed_from(operand, array)


def read_vectors(operand: object, length: int, dtype: DataType, what: str) -> np.ndarray:
    """One vector, from an array of any shape with `length` numbers, or else one in each column."""
    array = read_array(operand, what)
    if array.size == length:
        array = array.reshape(length)
    elif array.ndim != 2 or len(array) != length:
        raise SizeError(f"{what} must have {length} entries, but has the shape {array.shape}")
    return array.astype(dtype.numpy, copy=False)


def in_kind(result: np.ndarray, operand: object) -> Any:
    """A result for the caller: an ndarray for an ndarray, and otherwise NumPy's."""
    if not isinstance(operand, Ndarray):
        return result
    wrapped = ndarray(dtype_of_numpy(result.dtype), result.shape)
    wrapped.from_numpy(result)
    return wrapped


def uploaded(values: np.ndarray) -> Any:
    """A vector as an ndarray, which has one element if the vector has none."""
    array = ndarray(dtype_of_numpy(values.dtype), max(len(values), 1))
    if len(values) > 0:
        array.from_numpy(values)
    return array
