"""The gradient of a matrix-free solve, by the adjoint system.

With `x` the solution and `g` its gradient, `y` solves `Aᵀ y = g`. Then `y` is the gradient of `b`,
and `-y` that of the product `A x`, which the tape carries on to whatever the operator reads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi._base.errors import TaichiRuntimeError
from liangyi.ad._nodes import users_line
from liangyi.ad._recorder import Recorder, open_tape
from liangyi.ad._recording import is_forward, paused, recording_to
from liangyi.data.companions import has_companion
from liangyi.linalg import _krylov, _vectors
from liangyi.linalg._report import SolveReport

#: The fields that it needs, of which a method takes the first five.
SPARE_FIELDS = 10
LEAST_ITERATIONS = 5000


def tolerance_for(dtype: Any) -> float:
    """Of an adjoint system's residual, relative to its right side."""
    return 1e-5 if dtype is ti.f32 else 1e-11


def failure_at(line: str) -> TaichiRuntimeError:
    return TaichiRuntimeError(
        f"\n{line}\nthe adjoint system of this solve did not converge, so it has no gradient; the "
        "matrix may be singular in a direction that the loss depends on"
    )


def solve_with_gradient(
    matvec: _krylov.Matvec,
    b: Any,
    x: Any,
    solve: Callable[[Any], SolveReport],
    method: Any,
    maxiter: int,
) -> SolveReport:
    """`solve` improves a guess in place. `method` is the first to try on the adjoint system."""
    if is_forward(_core.recorder()) and has_companion(x, "dual"):
        raise TaichiRuntimeError("a linear solve has no derivative in forward mode; use a tape")
    if (tape := open_tape()) is None:
        return solve(x)
    if isinstance(b, np.ndarray) or isinstance(x, np.ndarray):
        raise TaichiRuntimeError("on a tape, a solve takes fields or ndarrays, not NumPy arrays")
    with paused():
        spare = _vectors.spare_vectors(x, "adjoint", SPARE_FIELDS, is_cleared=False)
    tape.require_first_order("a linear solve")
    guess, product = spare[5], spare[9]
    with recording_to(None):  # So that the tape saves whatever the operator overwrites.
        matvec(x, product)
    with paused():
        guess.copy_from(x)
        report = solve(guess)
        solution = guess.to_numpy()
        adjoint = _Adjoint(matvec, spare, method, max(maxiter, LEAST_ITERATIONS))
    kept: list[np.ndarray] = []

    def pull() -> None:
        if not (gradient := tape.read_gradient(x._storage)).any():
            return
        multipliers, rest = adjoint.solve(gradient)
        kept.append(rest)
        tape.add_gradient(product._storage, -multipliers)
        if feeds_b:
            tape.add_gradient(b._storage, multipliers)

    def pass_on_rest() -> None:
        if kept:
            tape.add_gradient(x._storage, kept.pop())

    feeds_b = tape.follows(b._storage)
    tape.vary(x._storage)
    tape.insert(None, pass_on_rest)
    x.from_numpy(solution)
    tape.vary(product._storage)
    product.fill(0)
    matvec(x, product)
    tape.insert(lambda: solve(x), pull)
    return report


class _Adjoint:
    """Multiplies by the transpose through the operator's own gradient."""

    def __init__(self, matvec: _krylov.Matvec, spare: list[Any], method: Any, maxiter: int) -> None:
        self._spare, self._method, self._maxiter = spare, method, maxiter
        self._line = users_line()
        vector, product = self._vector, self._product = spare[5:7]
        vector.from_numpy(np.random.default_rng(0).uniform(1, 2, vector._full_shape()))
        product.fill(0)
        self._tape = Recorder(layer=1, uses_own_gradients=False, is_run_again=True, budget=2**62)
        self._tape.vary(vector._storage)
        with recording_to(self._tape):
            matvec(vector, product)
        self._tape.close()
        # A row that the operator leaves out, such as a border's, keeps its first guess.
        is_row = product.to_numpy() != 0
        self._is_row = None if is_row.all() else is_row

    def _transposed(self, vector: Any, result: Any) -> None:
        self._tape.forget_shadows()
        self._tape.gradient_field(self._product._storage)._copy_from(vector)
        self._tape.run_backward()
        result._copy_from(self._tape.gradient_field(self._vector._storage))

    def _on_rows(self, vector: Any, result: Any) -> None:
        self._transposed(vector, result)
        if self._is_row is not None:
            result.from_numpy(result.to_numpy() * self._is_row)

    def solve(self, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Also gives the gradient of the first guess."""
        is_row = True if self._is_row is None else self._is_row
        right, y = self._spare[7:9]
        norm = float(np.linalg.norm((gradient * is_row).astype(np.float64))) or 1.0
        right.from_numpy(gradient * is_row / norm)
        for method in dict.fromkeys((self._method, _krylov.bicgstab)):
            spare = self._spare[: 5 if method is _krylov.bicgstab else 3]
            for vector in y, *spare:
                vector.fill(0)
            steps = method(self._on_rows, right, y, spare)
            if _krylov.iterate(steps, tolerance_for(y.dtype), self._maxiter).converged:
                self._transposed(y, right)
                rest = np.where(is_row, 0, gradient - norm * right.to_numpy())
                return norm * y.to_numpy(), rest
        raise failure_at(self._line)
