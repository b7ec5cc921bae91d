"""Checks lists of points, which may be fields or arrays of any library."""

from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.primitives import DataType, f32, f64, resolve_dtype
from liangyi.data import interop


def describe(points: Any, what: str, dimensions: tuple[int, ...]) -> tuple[int, int, DataType]:
    """How many points there are, their dimension, and the type to compute in."""
    if isinstance(points, ti.Field | ti.Ndarray):
        if points._members:
            raise TypeError(f"{what} must be vectors, not structs; pass the member that has them")
        shape, dtype = points.shape + points._element_shape, points.dtype.numpy
        if isinstance(points, ti.Field) and points.shape[1:]:
            raise ValueError(f"{what} must be a field of one axis, not of the shape {points.shape}")
        if any(points._storage.lowest_index):
            raise ValueError(f"the indices of {what} must start at 0, so it can have no offset")
    else:
        array = interop.as_numpy(points)
        shape, dtype = array.shape, array.dtype
    if len(shape) != 2 or shape[1] not in dimensions:
        wanted = " or ".join(f"(n, {each})" for each in dimensions)
        raise ValueError(f"{what} must have the shape {wanted}, not {shape}")
    real = {"f": f32, "d": f64}.get(np.dtype(dtype).char) or resolve_dtype(float)
    return shape[0], shape[1], real


def require_shape(points: Any, what: str, count: int, dimension: int) -> None:
    if (found := describe(points, what, (dimension,))[0]) != count:
        raise ValueError(f"{what} must have {count:,} points, as at first, but has {found:,}")


def copy_into(target: Any, points: Any, count: int) -> None:
    """Fills the first `count` elements of a field of vectors."""
    if isinstance(points, ti.Field):
        _copy_field(points, count, target)
    elif count > 0:
        is_native = isinstance(points, ti.Ndarray)
        _copy_array(points if is_native else np.asarray(points, target.dtype.numpy), count, target)


def require_finite(points: Any, count: int, what: str) -> None:
    """`points` is a field."""
    if (first := _first_not_finite(points, count)) < count:
        raise ValueError(f"{what} {first} is {points[first].to_list()}, which is not finite")


@ti.func
def as_value(given):
    """A list as a vector."""
    if ti.static(isinstance(given, (list, tuple))):
        return ti.Vector(given)
    else:
        return given


@ti.func
def vector_in(owner: ti.template(), given):
    vector = as_value(given)
    ti.static_assert(
        vector.get_shape() == (owner.dimension,),
        f"this needs a vector of {owner.dimension} numbers",
    )
    return ti.cast(vector, owner.dtype)


@ti.func
def is_finite(vector):
    return (abs(vector) < ti.math.inf).all()


@ti.kernel
def _first_not_finite(points: ti.template(), count: ti.i32) -> ti.i32:
    first = count
    for i in range(count):
        ti.atomic_min(first, ti.select(is_finite(points[i]), count, ti.i32(i)))
    return first


@ti.kernel
def _copy_field(points: ti.template(), count: ti.i32, target: ti.template()):
    for i in range(count):
        target[i] = ti.cast(points[i], target.dtype)


@ti.kernel
def _copy_array(points: ti.types.ndarray(), count: ti.i32, target: ti.template()):
    for i in range(count):
        if ti.static(points.element_shape):
            target[i] = ti.cast(points[i], target.dtype)
        else:
            for axis in ti.static(range(target.n)):
                target[i][axis] = ti.cast(points[i, axis], target.dtype)
