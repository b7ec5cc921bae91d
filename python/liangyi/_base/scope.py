"""Which kernel, if any, this thread is translating."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from liangyi import _core
from liangyi.lang.exception import TaichiSyntaxError

if TYPE_CHECKING:
    from liangyi.lang.translation import Translation


class _ThreadState(threading.local):
    translation: Translation | None = None


_state = _ThreadState()


def translation() -> Translation | None:
    """The translation in progress on this thread, or None in Python scope."""
    return _state.translation


def switch_to(current: Translation | None) -> None:
    """Enters kernel scope on this thread, or with None leaves it."""
    _state.translation = current
    _core.set_kernel_scope(current is not None)


def kernel_scope(what: str) -> Translation:
    """The translation in progress, which `what` cannot do without."""
    current = _state.translation
    if current is None:
        raise TaichiSyntaxError(f"{what} works only inside a kernel or a ti.func")
    return current
