"""The native recorder that a thread's kernel calls go to inside a `Tape` or a `FwdMode`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from liangyi import _core


class UsageError(AssertionError, RuntimeError):
    """A misuse of `ti.ad`. Taichi raises one base or the other."""


@contextlib.contextmanager
def recording_to(recorder: _core.CallRecorder | None) -> Iterator[None]:
    """With None, kernels have no derivatives. A tape still saves what they overwrite."""
    outer = _core.swap_recorder(recorder)
    try:
        yield
    finally:
        _core.swap_recorder(outer)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """No tape hears of what happens, so that must write to nothing that a recorded call reads."""
    outer = _core.pause_recording()
    try:
        yield
    finally:
        _core.swap_recorder(outer)


def require_no_recorder(what: str) -> None:
    if _core.has_own_recorder():
        raise UsageError(f"{what} cannot be opened inside a ti.ad.Tape or a ti.ad.FwdMode")


def is_forward(recorder: _core.CallRecorder | None) -> bool:
    return recorder is not None and recorder.mode is _core.CallRecorderMode.forward
