"""`ti.ad.hvp`: products with the Hessian, as the gradient of a directional derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from liangyi.ad._passes import begin, check_loss, checked_budget
from liangyi.ad._recording import UsageError, paused, recording_to
from liangyi.ad._transfers import field_of
from liangyi.data import interop
from liangyi.data.container import Container


def hvp(
    run: Callable[[], object],
    loss: Any,
    inputs: Sequence[Any],
    directions: Sequence[Any],
    *,
    memory_budget: int | None = None,
) -> list[np.ndarray]:
    """Calls `run()` on a tape, and multiplies the Hessian of the loss by a vector.

    `inputs` are fields or ndarrays, which need no gradients, and `directions` has an array for
    each. Returns the product, likewise. No `.grad` or `.dual` changes.
    """
    inputs, directions = list(inputs), list(directions)
    check_loss(loss, "ti.ad.hvp", needs_gradient=False)
    for each in loss, *inputs:
        if not isinstance(each, Container) or each._members or not each.dtype.is_real:
            raise UsageError(f"ti.ad.hvp takes fields and ndarrays of real numbers, not {each!r}")
    if len(directions) != len(inputs):
        raise UsageError(f"ti.ad.hvp got {len(inputs)} inputs, but {len(directions)} directions")
    vectors = [
        each._fitted(interop.as_numpy(direction), "the direction")
        for each, direction in zip(inputs, directions, strict=True)
    ]
    options = {"uses_own_gradients": False, "carries_tangents": True}
    recorder = begin(loss, False, budget=checked_budget(memory_budget), **options)
    try:
        with paused():
            for each, vector in zip(inputs, vectors, strict=True):
                recorder.vary(each._storage)
                tangent = field_of(recorder.tangent_of(each._storage))
                tangent.from_numpy(vector.reshape(tangent.shape + tangent._exported_element(False)))
        with recording_to(recorder):
            run()
        recorder.close()
        with paused():
            recorder.gradient_field(recorder.tangent_of(loss._storage)).fill(1)
            recorder.run_backward()
            return [
                recorder.read_gradient(each._storage).reshape(
                    each.shape + each._exported_element(False)
                )
                for each in inputs
            ]
    finally:
        recorder.clear()
