"""Presents a field or an ndarray of one axis as an array argument, indexed from 0."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi._base import programs
from liangyi.runtime import arch, state
from liangyi.types.compound import MatrixType

MAX_LENGTH = 2**30


def is_on_gpu() -> bool:
    programs.current()  # Raises before `ti.init`.
    return state.config().arch in arch.gpu


def uses_kernels_only(container: Any) -> bool:
    """On a GPU, and where a tape has to see each step."""
    return is_on_gpu() or _core.tape_for(container._first._storage) is not None


def length_of(container: Any, what: str, *, scalars: bool) -> int:
    kinds = (ti.ScalarField, ti.ScalarNdarray) if scalars else (ti.Field, ti.Ndarray)
    if not isinstance(container, kinds):
        raise ti.TaichiRuntimeTypeError(
            f"{what} must be a field or an ndarray{' of scalars' if scalars else ''}, not "
            f"{type(container).__name__}"
        )
    shape = container.shape
    if len(shape) != 1 or shape[0] > MAX_LENGTH:
        raise ti.TaichiRuntimeError(
            f"{what} must have one axis, of at most {MAX_LENGTH:,} elements, not the shape {shape}"
        )
    return shape[0]


def columns_of(container: Any) -> list[Any]:
    """The parts of a container that each have one scalar type."""
    if isinstance(container, ti.StructField):
        return [part for member in container.field_dict.values() for part in columns_of(member)]
    if isinstance(container, ti.MatrixField) and len(set(container._dtypes)) > 1:
        return [container.get_scalar_field(*at) for at in np.ndindex(container.n, container.m)]
    return [container]


@contextlib.contextmanager
def as_array(column: Any) -> Iterator[Any]:
    """An ndarray if it `uses_kernels_only`, or else a NumPy array. Changes reach the column."""
    if (array := _in_place(column)) is not None:
        yield array
        return
    # Kernels copy it, which on a GPU keeps it there.
    element = column.dtype
    if isinstance(column, ti.MatrixField):
        element = MatrixType(column.n, column.m, column.ndim, element)
    staged, (first,) = ti.ndarray(element, column.shape), column._storage.lowest_index
    _load(column, first, staged)
    yield staged if uses_kernels_only(column) else _in_place(staged)
    _store(staged, first, column)


def _in_place(column: Any) -> Any:
    if uses_kernels_only(column):
        return column if isinstance(column, ti.Ndarray) else None
    try:
        return column.to_numpy(copy=False)
    except ValueError:  # Strides cannot describe its layout.
        return None


def empty_like(array: Any, length: int) -> Any:
    shape = (length, *array.shape[1:])
    if isinstance(array, np.ndarray):
        return np.empty(shape, array.dtype)
    return ti.ndarray(array.element_type, shape)


@ti.kernel
def _load(field: ti.template(), first: ti.i32, array: ti.types.ndarray()):
    for i in array:
        array[i] = field[first + i]


@ti.kernel
def _store(array: ti.types.ndarray(), first: ti.i32, field: ti.template()):
    for i in array:
        field[first + i] = array[i]
