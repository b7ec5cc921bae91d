"""Iterative solvers that know a matrix only by a kernel that multiplies with it."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import liangyi as ti
from liangyi.lang.exception import TaichiTypeError
from liangyi.linalg._operands import SizeError
from liangyi.types.primitives import DataType


class LinearOperator:
    """Wraps `matvec_kernel(x, Ax)`, which writes the product of a matrix and `x` into `Ax`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], Any]) -> None:
        self._matvec = matvec_kernel

    def matvec(self, x: Any, Ax: Any) -> None:
        if x.shape != Ax.shape:
            raise SizeError(f"x and Ax must have one shape, but have {x.shape} and {Ax.shape}")
        self._matvec(x, Ax)


def MatrixFreeCG(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Solves A x = b by conjugate gradients, for a positive definite A, starting from `x`.

    Returns whether the 2-norm of the residual has fallen to `tol`.
    """
    return _iterate(_conjugate_gradients(A, b, x), tol, maxiter, quiet)


def MatrixFreeBICGSTAB(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """As `MatrixFreeCG`, for an A that need not be symmetric."""
    return _iterate(_bicgstab(A, b, x), tol, maxiter, quiet)


def _iterate(squared_residuals: Iterator[float], tol: float, maxiter: int, quiet: bool) -> bool:
    """Drives a method, which yields before its first iteration and ends if it breaks down."""
    for iteration, squared in enumerate(squared_residuals):
        residual = math.sqrt(squared)
        if not quiet:
            print(f"iteration {iteration}: residual {residual:.3e}")
        if residual <= tol or iteration >= maxiter or not math.isfinite(residual):
            return residual <= tol
    return False


def _conjugate_gradients(A: LinearOperator, b: Any, x: Any) -> Iterator[float]:
    steps, (r, p, Ap) = _prepare(b, x, 3)
    A.matvec(x, Ap)
    rr = steps.start(b, Ap, r, p)
    while True:
        yield rr
        A.matvec(p, Ap)
        curvature = steps.dot(p, Ap)
        if curvature == 0 or rr == 0:
            return
        last_rr, rr = rr, steps.advance(rr / curvature, p, Ap, x, r)
        steps.turn(rr / last_rr, r, p)


def _bicgstab(A: LinearOperator, b: Any, x: Any) -> Iterator[float]:
    steps, (r, p, Ap, Ar, shadow) = _prepare(b, x, 5)
    A.matvec(x, Ap)
    rr = steps.start(b, Ap, r, p)
    rho = 0.0
    while True:
        yield rr
        is_fresh = rho == 0
        if is_fresh:  # At the start, and after a breakdown, which another shadow gets past.
            shadow.copy_from(r)
            p.copy_from(r)
            rho = rr
        A.matvec(p, Ap)
        if (projection := steps.dot(shadow, Ap)) == 0:
            if is_fresh:
                return
            rho = 0.0
            continue
        alpha = rho / projection
        steps.advance(alpha, p, Ap, x, r)
        A.matvec(r, Ar)
        along, length = steps.project(r, Ar)
        omega = along / length if length else 0.0
        rr, next_rho = steps.stabilise(omega, Ar, shadow, x, r)
        if omega != 0:
            steps.turn_stabilised(next_rho / rho * alpha / omega, omega, r, Ap, p)
        rho = next_rho if omega != 0 else 0.0


# Kernels are compiled for each field, so fields that last as long as `x` spare the next solve that.
_workspaces: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def _prepare(b: Any, x: Any, count: int) -> tuple[Any, list[Any]]:
    """The kernels for a system, and `count` fields of zeros that are like `x`."""
    for name, field in ("b", b), ("x", x):
        if not isinstance(field, ti.ScalarField) or field.dtype not in (ti.f32, ti.f64):
            got = field.dtype if isinstance(field, ti.ScalarField) else type(field).__name__
            raise TaichiTypeError(f"{name} must be a field of ti.f32 or ti.f64, not {got}")
    if b.dtype is not x.dtype:
        raise TaichiTypeError(f"b holds {b.dtype}, but x holds {x.dtype}")
    boxes = [(field.shape, tuple(field._storage.lowest_index)) for field in (b, x)]
    if boxes[0] != boxes[1] or not x.shape:
        raise SizeError(
            "b and x must have the same axes, and at least one, but their shapes and offsets are "
            "{} and {}".format(*boxes)
        )

    fields = _workspaces.setdefault(x, [])
    for field in fields[:count]:
        field.fill(0)  # An operator may leave some elements, such as a border, unwritten.
    while len(fields) < count:
        field = ti.field(x.dtype)
        tree = ti.FieldsBuilder()
        tree.dense(ti.axes(*range(len(x.shape))), x.shape).place(field, offset=boxes[1][1])
        tree.finalize()
        fields.append(field)
    return _steps(x.dtype), fields[:count]


@functools.cache
def _steps(real: DataType) -> Any:
    """The passes over the vectors, each with the sums that the method needs next."""
    field = ti.template()

    class Steps:
        @staticmethod
        @ti.kernel
        def start(b: field, Ax: field, r: field, p: field) -> real:
            rr = real(0)
            for i in ti.grouped(r):
                left = b[i] - Ax[i]
                r[i] = p[i] = left
                rr += left * left
            return rr

        @staticmethod
        @ti.kernel
        def dot(u: field, v: field) -> real:
            uv = real(0)
            for i in ti.grouped(u):
                uv += u[i] * v[i]
            return uv

        @staticmethod
        @ti.kernel
        def advance(alpha: real, p: field, Ap: field, x: field, r: field) -> real:
            rr = real(0)
            for i in ti.grouped(r):
                left = r[i] - alpha * Ap[i]
                x[i] += alpha * p[i]
                r[i] = left
                rr += left * left
            return rr

        @staticmethod
        @ti.kernel
        def turn(beta: real, r: field, p: field) -> None:
            for i in ti.grouped(r):
                p[i] = r[i] + beta * p[i]

        @staticmethod
        @ti.kernel
        def project(r: field, Ar: field) -> tuple[real, real]:
            along, length = real(0), real(0)
            for i in ti.grouped(r):
                along += Ar[i] * r[i]
                length += Ar[i] * Ar[i]
            return along, length

        @staticmethod
        @ti.kernel
        def stabilise(
            omega: real, Ar: field, shadow: field, x: field, r: field
        ) -> tuple[real, real]:
            rr, rho = real(0), real(0)
            for i in ti.grouped(r):
                left = r[i] - omega * Ar[i]
                x[i] += omega * r[i]
                r[i] = left
                rr += left * left
                rho += shadow[i] * left
            return rr, rho

        @staticmethod
        @ti.kernel
        def turn_stabilised(beta: real, omega: real, r: field, Ap: field, p: field) -> None:
            for i in ti.grouped(r):
                p[i] = r[i] + beta * (p[i] - omega * Ap[i])

    return Steps
