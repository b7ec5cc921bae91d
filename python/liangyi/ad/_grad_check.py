"""`ti.ad.gradcheck` and `Tape(grad_check=...)`: gradients against central differences."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from liangyi.ad._passes import begin, check_loss, run_backward
from liangyi.ad._recorder import Recorder
from liangyi.ad._recording import UsageError, paused, recording_to
from liangyi.data import Field, interop
from liangyi.data.companions import companion_of, has_companion, is_tensor
from liangyi.data.container import Container

_STEPS = (1e-6, 1e-4, 1e-8, 1e-2)


def gradcheck(
    run: Callable[[], object],
    loss: Any,
    inputs: Sequence[Any],
    *,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    directions: int = 3,
) -> bool:
    """Compares a tape's gradients of `run()` with central differences, along random directions.

    Each run starts from what memory holds now, and draws the same random numbers. Memory is left as
    it was, apart from the loss and the gradients. Returns True, or raises AssertionError.
    """
    inputs = list(inputs)
    check_loss(loss, "ti.ad.gradcheck")
    require_checkable(loss, inputs, "ti.ad.gradcheck")
    if directions < 1:
        raise ValueError(f"ti.ad.gradcheck needs at least one direction, not {directions}")

    @contextlib.contextmanager
    def recorded(clears: bool) -> Iterator[Recorder]:
        recorder = begin(loss, clears, keeps_start=True, seed=0)
        try:
            try:
                with recording_to(recorder):
                    run()
                recorder.close()
                with paused():
                    yield recorder
            finally:
                recorder.rewind()
        finally:
            recorder.clear()

    def evaluate() -> float:
        with recorded(False):
            return float(_read(loss).sum())

    with recorded(True) as recorder:
        gradients = _gradients(recorder, loss, inputs)
    for number, (target, gradient) in enumerate(zip(inputs, gradients, strict=True)):
        for seed in range(directions):
            _compare("ti.ad.gradcheck", number, target, gradient, evaluate, seed, rtol, atol)
    return True


def check_recorded_calls(recorder: Recorder, loss: Any, inputs: Sequence[Any]) -> None:
    """Runs the reverse pass, and then the tape's calls again with each input changed a little."""
    gradients = _gradients(recorder, loss, inputs)

    def evaluate() -> float:
        try:
            recorder.run_again()
            return float(_read(loss).sum())
        finally:
            recorder.rewind()

    recorder.rewind()
    try:
        for number, (target, gradient) in enumerate(zip(inputs, gradients, strict=True)):
            _compare("grad_check", number, target, gradient, evaluate, number, 0.01, 1e-12)
            print(f"grad_check: the gradient of entry {number} agrees with finite differences")
    finally:
        recorder.run_again()


def require_checkable(loss: Any, inputs: Sequence[Any], user: str) -> None:
    if _read(loss).dtype != np.float64:
        raise UsageError(f"{user} needs a loss of f64; use ti.init(default_fp=ti.f64)")
    if not inputs:
        raise UsageError(f"{user} needs at least one input")
    for number, each in enumerate(inputs):
        if not has_companion(each, "grad") or getattr(each, "_members", None):
            raise UsageError(
                f"entry {number} of {user} must be a field or an array of numbers that has a "
                "gradient"
            )


def _gradients(recorder: Recorder, loss: Any, inputs: Sequence[Any]) -> list[np.ndarray]:
    before = [_gradient(each) for each in inputs]
    run_backward(recorder, loss)
    return [_gradient(each) - start for each, start in zip(inputs, before, strict=True)]


def _compare(
    user: str,
    number: int,
    target: Any,
    gradient: np.ndarray,
    evaluate: Callable[[], float],
    seed: int,
    rtol: float,
    atol: float,
) -> None:
    start = _read(target)
    direction = np.random.default_rng(seed).standard_normal(start.shape)
    claimed = float(np.sum(gradient * direction))

    def loss_at(distance: float) -> float:
        _write(target, start + distance * direction)
        try:
            return evaluate()
        finally:
            _write(target, start)

    measured = []
    for step in _STEPS:
        measured.append((loss_at(step) - loss_at(-step)) / (2 * step))
        if abs(measured[-1] - claimed) <= rtol * abs(claimed) + atol:
            return
    raise AssertionError(
        f"{user}: along a random direction the gradient of entry {number} gives the slope "
        f"{claimed:.9g}, but finite differences give {measured[0]:.9g}"
    )


def _gradient(source: Any) -> np.ndarray:
    is_field = isinstance(source, Field)
    return _read(source.grad if is_field else companion_of(source, "grad", "grad_check"))


def _read(source: object) -> np.ndarray:
    if isinstance(source, Container):
        return source._array(None, False, True)
    return np.array(interop.as_numpy(source))


def _write(target: Any, values: np.ndarray) -> None:
    if is_tensor(target):
        target.detach().copy_(target.new_tensor(values))
    else:  # Inactive cells stay so.
        target._storage.write(values.reshape(target._full_shape()))
