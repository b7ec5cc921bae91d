"""What an iterative solver tells of its work."""

from __future__ import annotations

from typing import NamedTuple

from liangyi._base.errors import TaichiRuntimeError


class SolveReport(NamedTuple):
    """How a solve went. It counts as true if the solve has converged."""

    converged: bool
    iterations: int
    residual: float
    """The 2-norm of `b - A x`."""

    def __bool__(self) -> bool:
        return self.converged


class ConvergenceError(TaichiRuntimeError):
    """A solver has not reached its tolerance. `report` says how far it came."""

    report: SolveReport
