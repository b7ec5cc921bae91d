"""The vectors of an iterative solver, which are all fields or all arrays, and passes over them."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.errors import TaichiTypeError
from liangyi._base.primitives import DataType, dtype_of_numpy
from liangyi.data.container import Container
from liangyi.data.pickling import element_type_of
from liangyi.linalg._operands import SizeError

# Kernels are compiled for each field, so fields that last as long as `x` spare the next solve that.
_workspaces: weakref.WeakKeyDictionary[Any, dict[str, list[Any]]] = weakref.WeakKeyDictionary()


def dtype_of(vector: Any) -> Any:
    """None for what is no vector of a solver."""
    if isinstance(vector, Container):
        return None if vector._members else vector.dtype
    return dtype_of_numpy(vector.dtype) if isinstance(vector, np.ndarray) else None


def check_system(b: Any, x: Any) -> None:
    for name, vector in ("b", b), ("x", x):
        if dtype_of(vector) not in (ti.f32, ti.f64):
            raise TaichiTypeError(
                f"{name} must be a field, an ndarray or a NumPy array of ti.f32 or ti.f64, not "
                f"{dtype_of(vector) or type(vector).__name__}"
            )
    if isinstance(b, ti.Field) != isinstance(x, ti.Field):
        raise TaichiTypeError("b and x must both be fields, or both be arrays")
    if dtype_of(b) is not dtype_of(x):
        raise TaichiTypeError(f"b holds {dtype_of(b)}, but x holds {dtype_of(x)}")
    if _box_of(b) != _box_of(x) or not x.shape:
        raise SizeError(
            "b and x must have the same axes, and at least one, but their shapes, offsets and "
            f"elements are {_box_of(b)} and {_box_of(x)}"
        )


def spare_vectors(x: Any, role: str, count: int, is_cleared: bool = True) -> list[Any]:
    """Vectors like `x`, which a later call for the same role may give again."""
    if isinstance(x, np.ndarray):
        return [np.zeros(x.shape, x.dtype) for _ in range(count)]
    vectors = _workspaces.setdefault(x, {}).setdefault(role, [])
    for vector in vectors[:count] if is_cleared else ():
        vector.fill(0)  # An operator may leave some elements, such as a border, unwritten.
    while len(vectors) < count:
        vectors.append(_new_like(x))
    return vectors[:count]


def norm(vector: Any) -> float:
    """The 2-norm, also where its square would overflow or vanish."""
    unit, total = steps_for(vector).norm_in_units(vector)
    return unit * math.sqrt(total)


def steps_for(x: Any) -> Any:
    return _steps(dtype_of(x), isinstance(x, ti.Field))


def _box_of(vector: Any) -> tuple[tuple[int, ...], ...]:
    if isinstance(vector, np.ndarray):
        return vector.shape, (0,) * vector.ndim, ()
    return vector.shape, tuple(vector._storage.lowest_index), vector._element_shape


def _new_like(x: Container) -> Any:
    if isinstance(x, ti.Ndarray):
        return ti.ndarray(element_type_of(x), x.shape)
    field, tree = ti.field(element_type_of(x)), ti.FieldsBuilder()
    tree.dense(ti.axes(*range(len(x.shape))), x.shape).place(field, offset=_box_of(x)[1])
    tree.finalize()
    return field


@ti.func
def _dot(a, b):
    if ti.static(a.get_shape()):
        return (a * b).sum()
    else:
        return a * b


@ti.func
def _largest(a):
    if ti.static(a.get_shape()):
        return a.max()
    else:
        return a


@functools.cache
def _steps(real: DataType, is_field: bool) -> Any:
    """The passes over the vectors, each with the sums that the method needs next."""
    vector = ti.template() if is_field else ti.types.ndarray()

    class Steps:
        @staticmethod
        @ti.kernel
        def start(b: vector, Ax: vector, r: vector, p: vector) -> real:
            rr = real(0)
            for i in ti.grouped(r):
                left = b[i] - Ax[i]
                r[i] = p[i] = left
                rr += _dot(left, left)
            return rr

        @staticmethod
        @ti.kernel
        def dot(u: vector, v: vector) -> real:
            uv = real(0)
            for i in ti.grouped(u):
                uv += _dot(u[i], v[i])
            return uv

        @staticmethod
        @ti.kernel
        def scaled_norm_sqr(u: vector, scale: vector) -> real:
            total = real(0)
            for i in ti.grouped(u):
                total += (u[i] * scale[i]) ** 2
            return total

        @staticmethod
        @ti.kernel
        def advance(alpha: real, p: vector, Ap: vector, x: vector, r: vector) -> real:
            rr = real(0)
            for i in ti.grouped(r):
                left = r[i] - alpha * Ap[i]
                x[i] += alpha * p[i]
                r[i] = left
                rr += _dot(left, left)
            return rr

        @staticmethod
        @ti.kernel
        def turn(beta: real, r: vector, p: vector) -> None:
            for i in ti.grouped(r):
                p[i] = r[i] + beta * p[i]

        @staticmethod
        @ti.kernel
        def project(r: vector, Ar: vector) -> tuple[real, real]:
            along, length = real(0), real(0)
            for i in ti.grouped(r):
                along += _dot(Ar[i], r[i])
                length += _dot(Ar[i], Ar[i])
            return along, length

        @staticmethod
        @ti.kernel
        def stabilise(
            omega: real, Ar: vector, shadow: vector, x: vector, r: vector
        ) -> tuple[real, real]:
            rr, rho = real(0), real(0)
            for i in ti.grouped(r):
                left = r[i] - omega * Ar[i]
                x[i] += omega * r[i]
                r[i] = left
                rr += _dot(left, left)
                rho += _dot(shadow[i], left)
            return rr, rho

        @staticmethod
        @ti.kernel
        def turn_stabilised(beta: real, omega: real, r: vector, Ap: vector, p: vector) -> None:
            for i in ti.grouped(r):
                p[i] = r[i] + beta * (p[i] - omega * Ap[i])

        @staticmethod
        @ti.kernel
        def scale(factor: real, u: vector, result: vector) -> None:
            for i in ti.grouped(u):
                result[i] = factor * u[i]

        @staticmethod
        @ti.kernel
        def add(factor: real, u: vector, total: vector) -> None:
            for i in ti.grouped(u):
                total[i] += factor * u[i]

        @staticmethod
        @ti.kernel
        def subtract(u: vector, v: vector, result: vector) -> None:
            for i in ti.grouped(u):
                result[i] = u[i] - v[i]

        @staticmethod
        @ti.kernel
        def norm_in_units(u: vector) -> tuple[real, real]:
            unit, total = real(0), real(0)
            for i in ti.grouped(u):
                ti.atomic_max(unit, _largest(abs(u[i])))
            for i in ti.grouped(u):
                part = u[i] / ti.select(unit > 0, unit, 1)
                total += _dot(part, part)
            return unit, total

    return Steps
