"""`ti.ad.Tape`, which computes gradients in reverse mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NamedTuple

from liangyi import _core
from liangyi.ad._grad_check import check_recorded_calls, require_checkable
from liangyi.ad._passes import begin, check_loss, checked_budget, run_backward
from liangyi.ad._recorder import Recorder
from liangyi.ad._recording import UsageError, paused


class Usage(NamedTuple):
    """What a tape has taken."""

    peak_bytes: int = 0
    calls: int = 0
    calls_run_again: int = 0


class Tape:
    """Records the kernels that are called in a `with` block, and at its end runs their gradients.

    Args:
        loss: A field of one number, or an ndarray or a tensor of one. It is set to zero on entry.
        clear_gradients: Starts the `.grad` of every field, and of the tape's ndarrays, at zero.
        validation: Has no effect, since a tape has no rules to break.
        grad_check: Fields or arrays whose gradients to compare with finite differences.
        memory_budget: The bytes that saved values may take, beyond which calls are run again.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[object] | None = None,
        *,
        memory_budget: int | None = None,
    ) -> None:
        self.loss = loss
        self.clear_gradients = clear_gradients
        self.validation = validation
        #: Known once the block has ended.
        self.usage = Usage()
        self._checked = list(grad_check or ())
        self._budget = checked_budget(memory_budget)
        self._recorder: Recorder | None = None
        self._is_used = False

    def __enter__(self) -> Tape:
        if self._is_used:
            raise UsageError("this ti.ad.Tape has been used; make a new one for each 'with' block")
        check_loss(self.loss, "a ti.ad.Tape")
        if self._checked:
            require_checkable(self.loss, self._checked, "grad_check")
        self._is_used = True
        self._recorder = begin(
            self.loss, self.clear_gradients, budget=self._budget, keeps_start=bool(self._checked)
        )
        self._outer = _core.swap_recorder(self._recorder)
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
        backward = func.grad  # type: ignore[attr-defined]
        self._recording().insert(functools.partial(func, *args), functools.partial(backward, *args))

    def grad(self) -> None:
        """Stops recording and runs the reverse pass, as the end of the block otherwise does."""
        recorder = self._stop()
        try:
            with paused():
                if self._checked:
                    check_recorded_calls(recorder, self.loss, self._checked)
                else:
                    run_backward(recorder, self.loss)
            self.usage = Usage(*recorder.usage)
        finally:
            recorder.clear()

    def _recording(self) -> Recorder:
        if self._recorder is None:
            raise UsageError("this ti.ad.Tape is not recording; use it in a 'with' block, once")
        return self._recorder

    def _stop(self) -> Recorder:
        recorder, self._recorder = self._recording(), None
        _core.swap_recorder(vars(self).pop("_outer"))
        return recorder
