"""Whether this thread runs in Python scope, or in kernel scope while a kernel is translated."""

from __future__ import annotations

import threading
from typing import Protocol

from liangyi import _core
from liangyi._base.errors import TaichiSyntaxError


class KernelScope(Protocol):
    """The part of a translation that values and types need, to add operations to the kernel."""

    emitter: _core.Emitter


class _ThreadState(threading.local):
    scope: KernelScope | None = None


_state = _ThreadState()


def current_scope() -> KernelScope | None:
    """None in Python scope."""
    return _state.scope


def switch_to(scope: KernelScope | None) -> None:
    """Enters kernel scope on this thread, or with None leaves it."""
    _state.scope = scope
    _core.set_kernel_scope(scope is not None)


def kernel_scope(what: str) -> KernelScope:
    """Raises an error that names `what` in Python scope."""
    scope = _state.scope
    if scope is None:
        raise TaichiSyntaxError(f"{what} works only inside a kernel or a ti.func")
    return scope
