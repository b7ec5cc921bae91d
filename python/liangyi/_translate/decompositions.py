"""Decompositions of small matrices. Results have the type `dt`, by default `default_fp`."""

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


def solve(A: Operand, b: Operand, dt: PrimitiveLike | None = None) -> Any:
    """The vector or matrix `x` for which `A @ x = b`."""
    return _emit("solve", dt, A, b)


def cholesky(A: Operand, dt: PrimitiveLike | None = None) -> Any:
    """The lower triangular `L` with `A = L @ L.transpose()`, by default in the type of `A`.

    `A` must be positive definite, and only its lower triangle is read.
    """
    return _emit("cholesky", dt or _float_type_of("cholesky", A), A)


def cholesky_solve(L: Operand, b: Operand, dt: PrimitiveLike | None = None) -> Any:
    """The `x` for which `L @ L.transpose() @ x = b`, by default in the type of `L`."""
    return _emit("cholesky_solve", dt or _float_type_of("cholesky_solve", L), L, b)


def _float_type_of(name: str, matrix: Operand) -> PrimitiveLike:
    dtype: Any = kernel_scope(f"ti.{name}").emitter.value(matrix).element_type()
    return dtype if dtype.is_real else float
