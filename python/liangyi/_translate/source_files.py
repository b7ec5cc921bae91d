"""Recovers the text that a function was compiled from, even if its file has been edited since."""

from __future__ import annotations
import __future__

import functools
import linecache
import os
import sys
import time
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

_texts: dict[str, list[list[str]]] = {}  # All that each file has been seen to hold, oldest first.


def lines_of(code: CodeType, module_globals: dict[str, Any]) -> list[str] | None:
    """The lines of the code's file: none if there is no file, and None if it has been edited."""
    file = code.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, module_globals)
    if not lines and file == "<string>" and sys.argv[:1] == ["-c"]:
        return _command_lines()
    # A notebook's cell or a member of an archive has no time, and cannot be edited.
    if lines and linecache.cache[file][1] is None:  # type: ignore[misc]
        return lines
    texts = _texts.setdefault(file, [])
    if lines and lines not in texts:
        texts.append(lines)
    if not texts or (lines and not _may_have_changed(file)):
        return lines
    flags = code.co_flags & __future__.annotations.compiler_flag
    candidates = reversed(texts)
    return next((each for each in candidates if code in _codes("".join(each), file, flags)), None)


def _may_have_changed(file: str) -> bool:
    try:
        return os.stat(file).st_ctime >= _PROCESS_START
    except OSError:
        return True


def _command_lines() -> list[str]:
    command = sys.orig_argv[len(sys.orig_argv) - len(sys.argv)]
    if command.startswith("-"):  # Written with no space after the option.
        command = command.partition("c")[2]
    return [line + "\n" for line in command.split("\n")]


@functools.lru_cache(16)
def _codes(text: str, file: str, flags: int) -> frozenset[CodeType]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python has issued them once.
            return frozenset(_codes_within(compile(text, file, "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return frozenset()


def _codes_within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_within(constant)


def _process_start() -> float:
    try:
        with open("/proc/self/stat", "rb") as status:
            ticks = int(status.read().rpartition(b")")[2].split()[19])
    except OSError:
        return time.time()
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def _remember_main_script() -> None:
    """It may define its first kernel hours from now."""
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    if isinstance(file, str):
        _texts[file] = [linecache.getlines(file)]


_PROCESS_START = _process_start()
_remember_main_script()
