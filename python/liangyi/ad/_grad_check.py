"""`Tape(grad_check=...)`: compares gradients with central differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from liangyi.ad._clearing import living_fields
from liangyi.ad._recording import UsageError
from liangyi.data import Field, interop
from liangyi.data.companions import companion_of, has_companion, is_tensor
from liangyi.data.container import Container

_STEPS = (1e-4, 1e-6, 1e-2, 1e-8)
_TOLERANCE = 0.01


class GradientCheck:
    """Runs a tape's calls again from the state at its start, with one input changed a little."""

    def __init__(self, loss: Any, inputs: Sequence[object]) -> None:
        self._loss = loss
        self._inputs = list(inputs)
        self._start: dict[int, tuple[Any, np.ndarray]] = {}
        self._gradients_before: list[np.ndarray] = []

    def start(self) -> None:
        if _read(self._loss).dtype != np.float64:
            raise UsageError("grad_check needs a loss of f64; use ti.init(default_fp=ti.f64)")
        for number, each in enumerate(self._inputs):
            if not has_companion(each, "grad") or getattr(each, "_members", None):
                raise UsageError(
                    f"entry {number} of grad_check must be a field or an array of numbers that has "
                    "a gradient"
                )
        for each in [*living_fields(), self._loss, *self._inputs]:
            self.watch(each)

    def watch(self, source: object) -> None:
        """Keeps what a field or an array holds, unless it has been seen before."""
        for leaf in source._leaves() if isinstance(source, Container) else [source]:
            if id(leaf) not in self._start:
                self._start[id(leaf)] = leaf, _read(leaf)

    def note_gradients_before(self) -> None:
        self._gradients_before = [_gradient(each) for each in self._inputs]

    def compare(self, run_again: Callable[[], None]) -> None:
        pairs = zip(self._inputs, self._gradients_before, strict=True)
        gradients = [_gradient(each) - before for each, before in pairs]
        end = [(source, _read(source)) for source, _ in self._start.values()]
        try:
            for number, gradient in enumerate(gradients):
                self._compare_one(number, gradient, run_again)
        finally:
            for source, values in end:
                _write(source, values)

    def _compare_one(self, number: int, gradient: np.ndarray, run: Callable[[], None]) -> None:
        target = self._inputs[number]
        direction = np.random.default_rng(number).standard_normal(gradient.shape)
        claimed = float(np.sum(gradient * direction))

        def loss_at(distance: float) -> float:
            for source, values in self._start.values():
                _write(source, values)
            _write(target, self._start[id(target)][1] + distance * direction)
            run()
            return float(_read(self._loss).sum())

        measured = []
        for step in _STEPS:
            measured.append((loss_at(step) - loss_at(-step)) / (2 * step))
            if abs(measured[-1] - claimed) <= _TOLERANCE * abs(claimed) + 1e-12:
                print(f"grad_check: the gradient of entry {number} agrees with finite differences")
                return
        raise AssertionError(
            f"grad_check: along a random direction the gradient of entry {number} gives the slope "
            f"{claimed:.6g}, but finite differences give {measured[0]:.6g}"
        )


def _gradient(source: Any) -> np.ndarray:
    is_field = isinstance(source, Field)
    return _read(source.grad if is_field else companion_of(source, "grad", "grad_check"))


def _read(source: object) -> np.ndarray:
    if isinstance(source, Container):
        return source.to_numpy()
    return np.array(source if isinstance(source, np.ndarray) else interop.as_numpy(source))


def _write(target: Any, values: np.ndarray) -> None:
    if _read(target).tobytes() == values.tobytes():
        return  # It may be read-only, or sparse.
    if isinstance(target, Container):
        target.from_numpy(values)
    elif is_tensor(target):
        target.detach().copy_(target.new_tensor(values))
    else:
        np.asarray(target)[...] = values
