"""Conjugate gradients, BiCGSTAB and GMRES.

A method improves `x` in place. It yields the residual's squared norm before each iteration, and
ends if it breaks down. The first two keep the residual in the first of their spare vectors.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from liangyi.linalg._report import SolveReport
from liangyi.linalg._vectors import steps_for

Matvec = Callable[[Any, Any], Any]


def iterate(
    squared_residuals: Iterator[float], tol: float, maxiter: int, quiet: bool = True
) -> SolveReport:
    """Drives a method."""
    for iteration, squared in enumerate(squared_residuals):
        residual = math.sqrt(squared)
        if not quiet:
            print(f"iteration {iteration}: residual {residual:.3e}")
        if residual <= tol or iteration >= maxiter or not math.isfinite(residual):
            break
    return SolveReport(residual <= tol, iteration, residual)


def warn_unless_converged(report: SolveReport, solver: str, callers: int) -> None:
    """For Taichi's solvers, which go on. The text has no figures, so a line shows it once."""
    if not report.converged:
        text = f"{solver} did not converge, so its result does not solve the system"
        warnings.warn(text, RuntimeWarning, stacklevel=callers + 2)


def conjugate_gradients(
    matvec: Matvec, b: Any, x: Any, spare: list[Any], precondition: Matvec | None = None
) -> Generator[float, None, None]:
    """Needs three spare vectors, and with a preconditioner four."""
    steps, (r, p, Ap) = steps_for(x), spare[:3]
    z = r if precondition is None else spare[3]
    matvec(x, Ap)
    rr, last_rz = steps.start(b, Ap, r, p), math.inf
    while True:
        yield rr
        if precondition is not None:
            precondition(r, z)
        rz = rr if precondition is None else steps.dot(r, z)
        steps.turn(rz / last_rz, z, p)
        matvec(p, Ap)
        curvature = steps.dot(p, Ap)
        if curvature == 0 or rz == 0:
            return
        rr, last_rz = steps.advance(rz / curvature, p, Ap, x, r), rz


def bicgstab(matvec: Matvec, b: Any, x: Any, spare: list[Any]) -> Generator[float, None, None]:
    """Needs five spare vectors."""
    steps, (r, p, Ap, Ar, shadow) = steps_for(x), spare
    matvec(x, Ap)
    rr = steps.start(b, Ap, r, p)
    rho = 0.0
    while True:
        yield rr
        is_fresh = rho == 0
        if is_fresh:  # At the start, and after a breakdown, which another shadow gets past.
            steps.scale(1, r, shadow)
            steps.scale(1, r, p)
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


def gmres(matvec: Matvec, b: Any, x: Any, spare: list[Any]) -> Generator[float, None, None]:
    """One cycle from zero, of two iterations fewer than there are spare vectors.

    It forms `x` only when it ends or is closed.
    """
    steps, (v, w, *basis) = steps_for(x), spare
    triangle = np.zeros((len(basis), len(basis)))
    rotations: list[tuple[float, float]] = []
    right = [math.sqrt(steps.dot(b, b))]
    latest, length = b, right[0]
    try:
        for j, direction in enumerate(basis):
            yield right[-1] ** 2
            steps.scale(1 / length, latest, direction)
            steps.scale(1, direction, v)  # The operator is then compiled for one field only.
            matvec(v, w)
            column = triangle[: j + 1, j]
            for i, earlier in enumerate(basis[: j + 1]):
                column[i] = steps.dot(earlier, w)
                steps.add(-column[i], earlier, w)
            latest, length = w, math.sqrt(steps.dot(w, w))
            for i, (cos, sin) in enumerate(rotations):
                a, c = column[i : i + 2]
                column[i : i + 2] = cos * a + sin * c, cos * c - sin * a
            if not 0 < (pivot := math.hypot(column[j], length)) < math.inf:
                return
            cos, sin = column[j] / pivot, length / pivot
            rotations.append((cos, sin))
            column[j], right[j:] = pivot, (cos * right[j], -sin * right[j])
            if length == 0:
                break
        yield right[-1] ** 2
    finally:
        count = len(rotations)
        weights = np.linalg.solve(triangle[:count, :count], right[:count])
        for weight, direction in zip(weights, basis, strict=False):
            steps.add(weight, direction, x)
