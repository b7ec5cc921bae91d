"""Gradients that the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

from liangyi import _core
from liangyi.ad._recorder import Recorder
from liangyi.ad._recording import UsageError, is_forward, recording_to


class _Replaced:
    """A function or a method that a tape records as one call."""

    def __init__(self, function: Callable[..., object], is_constant: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._is_constant = is_constant
        self.grad: Callable[..., Any] | None = _do_nothing if is_constant else None

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else _BoundReplaced(self, instance)

    def __call__(self, *args: object, **keywords: object) -> Any:
        recorder = _core.recorder()
        call = functools.partial(self._function, *args, **keywords)
        if recorder is None or (is_forward(recorder) and not self._is_constant):
            return call()
        was_in_step = recorder.is_in_step
        is_shared = (
            _core.has_own_recorder() and not self._is_constant
        )  # With threads that it starts.
        try:
            recorder.is_in_step = was_in_step or is_shared
            with recording_to(None):
                result = call()
        finally:
            if is_shared:
                recorder.is_in_step = was_in_step
        if isinstance(recorder, Recorder) and self._is_constant:
            recorder.insert_constant(call)
        elif isinstance(recorder, Recorder):
            recorder.insert(call, functools.partial(self._backward, args, keywords))
        return result

    def _backward(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if self.grad is None:
            name = self._function.__name__
            raise TypeError(f"{name} has no gradient; write one with @ti.ad.grad_for({name})")
        self.grad(*args, **_accepted(self.grad, keywords))


class _BoundReplaced(functools.partial[Any]):
    @property
    def grad(self) -> Any:
        backward = self.func.grad  # type: ignore[attr-defined]
        return backward and MethodType(backward, self.args[0])


def grad_replaced(func: Callable[..., object]) -> Any:
    """Hides a function's kernels from a tape, which calls its `grad_for` function instead."""
    return _Replaced(func, is_constant=False)


def no_grad(func: Callable[..., object]) -> Any:
    """Makes a function or a kernel run without derivatives, in both modes."""
    return _Replaced(func, is_constant=True)


def grad_for(primal: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function the gradient of `primal`, whose arguments it receives."""

    def decorate(backward: Callable[..., object]) -> Callable[..., Any]:
        name = getattr(primal, "__name__", repr(primal))
        if not isinstance(primal, _Replaced):
            raise UsageError(f"to have a gradient of its own, {name} needs @ti.ad.grad_replaced")
        if primal.grad is not None:
            raise UsageError(f"{name} has a gradient already")
        primal.grad = backward
        return backward

    return decorate


def _do_nothing(*args: object, **keywords: object) -> None:
    pass


def _accepted(function: Callable[..., object], keywords: dict[str, Any]) -> dict[str, Any]:
    """Taichi passes no keyword on, so gradients that were written for it may lack some."""
    if not keywords:
        return keywords
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return keywords
    return {name: value for name, value in keywords.items() if name in parameters}
