"""Decompositions of 2x2 and 3x3 matrices. Results have the type `dt`, by default `default_fp`."""

from __future__ import annotations

from typing import Any

from liangyi import _core
from liangyi._base.primitives import PrimitiveLike, resolve_dtype
from liangyi._base.scope import kernel_scope
from liangyi._values.matrix import Operand


def _emit(name: str, dt: PrimitiveLike | None, *operands: Operand) -> Any:
    emitter = kernel_scope(f"ti.{name}").emitter
    return getattr(_core, name)(emitter, *operands, resolve_dtype(dt or float).scalar)


def svd(A: Operand, dt: PrimitiveLike | None = None) -> tuple[_core.Expr, ...]:
    """`U, S, V` with `A = U @ S @ V.transpose()`. The diagonal of `S` descends in magnitude."""
    return _emit("svd", dt, A)


def polar_decompose(A: Operand, dt: PrimitiveLike | None = None) -> tuple[_core.Expr, ...]:
    """`R, S` with `A = R @ S`, where `R` is orthogonal and `S` is symmetric."""
    return _emit("polar_decompose", dt, A)


def eig(A: Operand, dt: PrimitiveLike | None = None) -> tuple[_core.Expr, ...]:
    """For a 2x2 matrix, the values as rows `(re, im)` and the vectors as columns of four."""
    return _emit("eig", dt, A)


def sym_eig(A: Operand, dt: PrimitiveLike | None = None) -> tuple[_core.Expr, ...]:
    """The values, descending for 2x2 and ascending for 3x3, and the vectors as columns."""
    return _emit("sym_eig", dt, A)


def solve(A: Operand, b: Operand, dt: PrimitiveLike | None = None) -> _core.Expr:
    """The vector `x` for which `A @ x = b`."""
    return _emit("solve", dt, A, b)
