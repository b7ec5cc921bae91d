"""`ti.ad.Tape`, which computes gradients in reverse mode."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any

from liangyi import _core
from liangyi._base import programs
from liangyi.ad._clearing import clear_all_gradients, fill
from liangyi.ad._grad_check import GradientCheck
from liangyi.ad._recording import UsageError, recording_to, require_no_recorder
from liangyi.ad._transfers import Recorder
from liangyi.data import Field, Ndarray, ScalarField
from liangyi.data.companions import companion_of, has_companion, is_tensor


class Tape:
    """Records the kernels that are called in a `with` block, and at its end runs their gradients.

    Args:
        loss: A field of one number, or an ndarray or a tensor of one. It is set to zero on entry.
        clear_gradients: With a field as the loss, first sets every field's `.grad` to zero.
        validation: Raises an error if the reverse pass would read a value that has since changed.
        grad_check: Fields or arrays whose gradients to compare with finite differences.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[object] | None = None,
    ) -> None:
        self.loss = loss
        self.clear_gradients = clear_gradients
        self.validation = validation
        self._check = GradientCheck(loss, grad_check) if grad_check else None
        self._recorder: Any = None
        self._is_used = False

    def __enter__(self) -> Tape:
        if self._is_used:
            raise UsageError("this ti.ad.Tape has been used; make a new one for each 'with' block")
        require_no_recorder("a ti.ad.Tape")
        programs.current().materialize()
        _check_loss(self.loss)
        self._is_used = True
        if self.clear_gradients and isinstance(self.loss, Field):
            clear_all_gradients()
        fill(self.loss, 0)
        if self._check:
            self._check.start()
        mode = (
            _core.CallRecorderMode.validating_tape
            if self.validation
            else _core.CallRecorderMode.tape
        )
        self._recorder = Recorder(mode, self._check and self._check.watch)
        _core.swap_recorder(self._recorder)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._recorder is None:
            return
        if kind is None:
            self.grad()
        else:
            self._stop().clear()

    def insert(self, func: Callable[..., object], args: Sequence[object]) -> None:
        """Records a call that was made elsewhere: the reverse pass calls `func.grad(*args)`."""
        self._require_recording()
        backward = func.grad  # type: ignore[attr-defined]
        self._recorder.insert(functools.partial(func, *args), functools.partial(backward, *args))

    def grad(self) -> None:
        """Stops recording and runs the reverse pass, as the end of the block otherwise does."""
        self._require_recording()
        recorder = self._stop()
        try:
            with recording_to(None):
                is_field = isinstance(self.loss, Field)
                fill(self.loss.grad if is_field else companion_of(self.loss, "grad", "loss"), 1)
                if self._check:
                    self._check.note_gradients_before()
                recorder.run_backward()
                if self._check:
                    self._check.compare(recorder.run_again)
        finally:
            recorder.clear()

    def _require_recording(self) -> None:
        if self._recorder is None:
            raise UsageError("this ti.ad.Tape is not recording; use it in a 'with' block, once")

    def _stop(self) -> Any:
        recorder, self._recorder = self._recorder, None
        _core.swap_recorder(None)
        return recorder


def _check_loss(loss: Any) -> None:
    if not isinstance(loss, ScalarField | Ndarray) and not is_tensor(loss):
        raise UsageError(
            f"the loss of a ti.ad.Tape must be a scalar field, an ndarray or a tensor, not {loss!r}"
        )
    shape = (*loss.shape, *getattr(loss, "element_shape", ()))
    if math.prod(shape) != 1:
        raise UsageError(f"the loss of a ti.ad.Tape must be one number, but has the shape {shape}")
    if not has_companion(loss, "grad"):
        raise UsageError(
            "the loss of a ti.ad.Tape has no gradient; make it with needs_grad=True or "
            "requires_grad=True, or call ti.root.lazy_grad()"
        )
