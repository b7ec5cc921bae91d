"""Conjugate gradients and BiCGSTAB, as kernels over fields or over ndarrays.

A method improves `x` in place, and keeps the residual in the first of its spare vectors. It yields
the residual's squared norm before each iteration, and ends if it breaks down.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from liangyi import _language as ti
from liangyi._base.primitives import DataType

Matvec = Callable[[Any, Any], Any]


def iterate(squared_residuals: Iterator[float], tol: float, maxiter: int, quiet: bool) -> bool:
    """Drives a method, and returns whether it has converged."""
    for iteration, squared in enumerate(squared_residuals):
        residual = math.sqrt(squared)
        if not quiet:
            print(f"iteration {iteration}: residual {residual:.3e}")
        if residual <= tol or iteration >= maxiter or not math.isfinite(residual):
            return residual <= tol
    return False


def conjugate_gradients(matvec: Matvec, b: Any, x: Any, spare: list[Any]) -> Iterator[float]:
    """Needs three spare vectors."""
    steps, (r, p, Ap) = steps_for(x), spare
    matvec(x, Ap)
    rr = steps.start(b, Ap, r, p)
    while True:
        yield rr
        matvec(p, Ap)
        curvature = steps.dot(p, Ap)
        if curvature == 0 or rr == 0:
            return
        last_rr, rr = rr, steps.advance(rr / curvature, p, Ap, x, r)
        steps.turn(rr / last_rr, r, p)


def bicgstab(matvec: Matvec, b: Any, x: Any, spare: list[Any]) -> Iterator[float]:
    """Needs five spare vectors."""
    steps, (r, p, Ap, Ar, shadow) = steps_for(x), spare
    matvec(x, Ap)
    rr = steps.start(b, Ap, r, p)
    rho = 0.0
    while True:
        yield rr
        is_fresh = rho == 0
        if is_fresh:  # At the start, and after a breakdown, which another shadow gets past.
            shadow.copy_from(r)
            p.copy_from(r)
            rho = rr
        matvec(p, Ap)
        if (projection := steps.dot(shadow, Ap)) == 0:
            if is_fresh:
                return
            rho = 0.0
            continue
        alpha = rho / projection
        steps.advance(alpha, p, Ap, x, r)
        matvec(r, Ar)
        along, length = steps.project(r, Ar)
        omega = along / length if length else 0.0
        rr, next_rho = steps.stabilise(omega, Ar, shadow, x, r)
        if omega != 0:
            steps.turn_stabilised(next_rho / rho * alpha / omega, omega, r, Ap, p)
        rho = next_rho if omega != 0 else 0.0


def steps_for(x: Any) -> Any:
    return _steps(x.dtype, isinstance(x, ti.Field))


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
                rr += left * left
            return rr

        @staticmethod
        @ti.kernel
        def dot(u: vector, v: vector) -> real:
            uv = real(0)
            for i in ti.grouped(u):
                uv += u[i] * v[i]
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
                rr += left * left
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
                along += Ar[i] * r[i]
                length += Ar[i] * Ar[i]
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
                rr += left * left
                rho += shadow[i] * left
            return rr, rho

        @staticmethod
        @ti.kernel
        def turn_stabilised(beta: real, omega: real, r: vector, Ap: vector, p: vector) -> None:
            for i in ti.grouped(r):
                p[i] = r[i] + beta * (p[i] - omega * Ap[i])

    return Steps
