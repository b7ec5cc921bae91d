"""Turns whatever goes wrong during a translation into an error that shows the user's lines."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
from collections.abc import Iterable

import numpy as np

from liangyi._base.errors import (
    TaichiCompilationError,
    TaichiRuntimeError,
    TaichiTypeError,
)
from liangyi._translate.source import Source

_FRAMES = "_liangyi_frames"  # The attribute of an exception that lists the functions it has left.
_FRAMES_AT_EACH_END = 6
_LIBRARIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
    functools.__file__,
    contextlib.__file__,
)


class TaichiLateCompilationError(TaichiCompilationError, TaichiRuntimeError):
    """A mistake that Taichi finds after its front end, and so reports as a RuntimeError."""


def add_frame(error: BaseException, source: Source, node: ast.AST) -> None:
    """Notes that an error is leaving a function, in which it arose at `node`."""
    vars(error).setdefault(_FRAMES, []).append((source, node))


def located(error: Exception) -> Exception:
    """The exception for the user, which lists the frames that `add_frame` noted."""
    frames = [source.excerpt(node) for source, node in reversed(vars(error).get(_FRAMES, []))]
    hidden = len(frames) - 2 * _FRAMES_AT_EACH_END
    if hidden > 0:
        frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END] = [f"... {hidden} more calls ..."]
    kind: type[Exception] = TaichiCompilationError
    text = str(error)
    if type(error).__module__ == TaichiCompilationError.__module__ and isinstance(error, kind):
        kind = type(error)
    elif type(error) in (RuntimeError, TaichiRuntimeError):
        kind = TaichiLateCompilationError
    else:
        kind = TaichiTypeError if isinstance(error, TypeError) else kind
        text = f"{type(error).__name__}: {text}"
    return kind("\n".join(["", *frames, *_python_frame(error), text]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that may be misspelt."""
    import difflib

    close = difflib.get_close_matches(name, [each for each in known if isinstance(each, str)], 1)
    return f"; did you mean '{close[0]}'?" if close else ""


def _python_frame(error: Exception) -> list[str]:
    """Where the user's own Python code raised the error, if it did."""
    found = []
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if not code.co_filename.startswith(_LIBRARIES):
            found = [f'File "{code.co_filename}", line {entry.tb_lineno}, in {code.co_name}:']
        entry = entry.tb_next
    return found
