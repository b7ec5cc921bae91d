"""Decides whether two libraries computed the same thing."""

from __future__ import annotations

import numpy as np

from liangyi.bench.apps.catalogue import App


def fault_in(result: np.ndarray) -> str | None:
    """What makes a result worthless whatever it is compared with."""
    if not np.isfinite(result).all():
        return "the result is not finite"
    return None if result.any() else "the result is all zero"


def disagreement(app: App, ours: np.ndarray, theirs: np.ndarray) -> str | None:
    if ours.shape != theirs.shape:
        return f"the results have shapes {ours.shape} and {theirs.shape}"
    error = np.abs(np.subtract(ours, theirs, dtype=float))
    allowed = app.tolerance * float(np.abs(theirs).max())
    differing = ours.size - np.count_nonzero(error <= allowed)
    if differing <= app.outliers * ours.size:
        return None
    return f"{differing:,} of {ours.size:,} values differ, by up to {error.max():.3g}"
