"""The one native program that is running, if any."""

from __future__ import annotations

import atexit
import threading

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError

_active: _core.Program | None = None


def start(options: _core.ProgramOptions) -> None:
    global _active
    stop()
    _active = _core.Program(options)


def stop() -> None:
    global _active
    program, _active = _active, None
    if program is not None:
        program.close()


@atexit.register
def _stop_at_exit() -> None:
    """Daemon threads run on for a moment, and would fail if their fields were freed."""
    if not any(thread.daemon for thread in threading.enumerate()):
        stop()


def active() -> _core.Program | None:
    """The program, or None before `ti.init` and after `ti.reset`."""
    return _active


def current() -> _core.Program:
    if _active is None:
        raise TaichiRuntimeError("call ti.init() before making a field or calling a kernel")
    return _active
