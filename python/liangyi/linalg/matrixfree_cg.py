"""Iterative solvers that know a matrix only by a kernel that multiplies with it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from liangyi import _language as ti
from liangyi._base.errors import TaichiTypeError
from liangyi.ad._recorder import open_tape
from liangyi.ad._recording import paused
from liangyi.data import Field
from liangyi.linalg import _adjoint, _krylov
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
    return _solve(_krylov.conjugate_gradients, 3, A, b, x, tol, maxiter, quiet)


def MatrixFreeBICGSTAB(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """As `MatrixFreeCG`, for an A that need not be symmetric."""
    return _solve(_krylov.bicgstab, 5, A, b, x, tol, maxiter, quiet)


def _solve(
    method: Any, count: int, A: Any, b: Any, x: Any, tol: float, maxiter: int, quiet: bool
) -> bool:
    """`count` is how many spare fields the method takes."""

    def solve(guess: Any) -> bool:
        steps = method(A.matvec, b, guess, _spare_fields(b, x, count))
        return _krylov.iterate(steps, tol, maxiter, quiet)

    if (tape := open_tape()) is None:
        return solve(x)
    with paused():
        spare = _spare_fields(b, x, _adjoint.SPARE_FIELDS, cleared=0)
    return _adjoint.solve_on_tape(tape, A.matvec, b, x, spare, solve, method, maxiter)


# Kernels are compiled for each field, so fields that last as long as `x` spare the next solve that.
_workspaces: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def _spare_fields(b: Any, x: Any, count: int, cleared: int | None = None) -> list[Any]:
    """Checks a system, and gives `count` fields like `x`. They are zeros, or the first few are."""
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
    for field in fields[:count][:cleared]:
        field.fill(0)  # An operator may leave some elements, such as a border, unwritten.
    while len(fields) < count:
        field = ti.field(x.dtype)
        tree = ti.FieldsBuilder()
        tree.dense(ti.axes(*range(len(x.shape))), x.shape).place(field, offset=boxes[1][1])
        tree.finalize()
        fields.append(field)
    return fields[:count]
