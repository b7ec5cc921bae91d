"""Iterative solvers that know a matrix only by a kernel that multiplies with it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from liangyi import _language as ti
from liangyi._base.errors import TaichiTypeError
from liangyi.data import Field
from liangyi.linalg import _krylov
from liangyi.linalg._operands import SizeError


class LinearOperator:
    """Wraps `matvec_kernel(x, Ax)`, which writes the product of a matrix and `x` into `Ax`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], Any]) -> None:
        self._matvec = matvec_kernel

    def matvec(self, x: Any, Ax: Any) -> None:
        if x.shape != Ax.shape:
            raise SizeError(f"x and Ax must have one shape, but have {x.shape} and {Ax.shape}")
        self._matvec(x, Ax)


def MatrixFreeCG(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """Solves A x = b by conjugate gradients, for a positive definite A, starting from `x`.

    Returns whether the 2-norm of the residual has fallen to `tol`.
    """
    method = _krylov.conjugate_gradients(A.matvec, b, x, _spare_fields(b, x, 3))
    return _krylov.iterate(method, tol, maxiter, quiet)


def MatrixFreeBICGSTAB(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """As `MatrixFreeCG`, for an A that need not be symmetric."""
    method = _krylov.bicgstab(A.matvec, b, x, _spare_fields(b, x, 5))
    return _krylov.iterate(method, tol, maxiter, quiet)


# Kernels are compiled for each field, so fields that last as long as `x` spare the next solve that.
_workspaces: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def _spare_fields(b: Any, x: Any, count: int) -> list[Any]:
    """Checks a system, and gives `count` fields of zeros that are like `x`."""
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
    return fields[:count]
