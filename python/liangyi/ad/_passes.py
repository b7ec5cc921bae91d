"""How the two passes of a tape begin and end."""

from __future__ import annotations

import math
import operator
from typing import Any

from liangyi import _core
from liangyi._base import programs
from liangyi.ad._clearing import clear_all_gradients, fill
from liangyi.ad._recorder import Recorder
from liangyi.ad._recording import UsageError, paused, require_no_recorder
from liangyi.ad._transfers import field_of
from liangyi.data import Field, Ndarray, ScalarField
from liangyi.data.companions import companion_of, has_companion, is_tensor


def check_loss(loss: Any, user: str, needs_gradient: bool = True) -> None:
    require_no_recorder(user)
    programs.current().materialize()
    if not isinstance(loss, ScalarField | Ndarray) and not is_tensor(loss):
        raise UsageError(
            f"the loss of {user} must be a scalar field, an ndarray or a tensor, not {loss!r}"
        )
    shape = (*loss.shape, *getattr(loss, "element_shape", ()))
    if math.prod(shape) != 1:
        raise UsageError(f"the loss of {user} must be one number, but has the shape {shape}")
    if needs_gradient and not has_companion(loss, "grad"):
        raise UsageError(
            f"the loss of {user} has no gradient; make it with needs_grad=True or "
            "requires_grad=True, or call ti.root.lazy_grad()"
        )


def begin(loss: Any, clears_gradients: bool, **options: Any) -> Recorder:
    """A recorder that takes the calls of other threads already."""
    with paused():
        if clears_gradients:
            clear_all_gradients()
        fill(loss, 0)
    recorder = Recorder(clears_ndarrays=clears_gradients, **options)
    if not is_tensor(loss):
        recorder.follows(loss._storage)
    recorder.open()
    return recorder


def run_backward(recorder: Recorder, loss: Any) -> None:
    recorder.close()
    fill(loss.grad if isinstance(loss, Field) else companion_of(loss, "grad", "loss"), 1)
    # What an earlier tape left in an intermediate's gradient is a total, and must not flow again.
    leftovers = [(each, field_of(each)._array(None, False, True)) for each in recorder.leftovers()]
    _core.clear_gradients([storage for storage, _ in leftovers])
    try:
        recorder.run_backward()
    finally:
        for storage, values in leftovers:
            storage.add_leftover(values.reshape(field_of(storage)._full_shape()))


def checked_budget(budget: Any) -> int:
    if budget is None:
        return 0
    if isinstance(budget, float) and budget.is_integer():
        budget = int(budget)
    if not hasattr(budget, "__index__") or not 0 < operator.index(budget) < 2**63:
        raise ValueError(f"memory_budget must be a positive number of bytes, not {budget!r}")
    return operator.index(budget)
