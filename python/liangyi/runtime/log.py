"""Messages for the user, on standard error."""

from __future__ import annotations

import sys

TRACE = "trace"
"""The lowest logging level, which shows every message."""
DEBUG = "debug"
"""The logging level that shows details too."""
INFO = "info"
"""The default logging level, which shows notes and warnings."""
WARN = "warn"
"""The logging level that shows warnings but no notes."""
ERROR = "error"
"""A logging level that silences warnings."""
CRITICAL = "critical"
"""A logging level above `ERROR`."""

LEVELS = (TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL, "off")

_threshold = LEVELS.index(INFO)


def rank_of(level: str) -> int:
    """The position of a level in `LEVELS`."""
    if not isinstance(level, str) or level.lower() not in LEVELS:
        raise RuntimeError(f"{level!r} is not a logging level; choose from {', '.join(LEVELS)}")
    return LEVELS.index(level.lower())


def set_logging_level(level: str) -> None:
    """Silences the messages below `level`, which is one of `ti.TRACE` to `ti.CRITICAL`."""
    global _threshold
    _threshold = rank_of(level)


def is_logging_effective(level: str) -> bool:
    """Whether messages of `level` are shown."""
    return rank_of(level) >= _threshold


def _emit(level: str, label: str, text: str) -> None:
    if is_logging_effective(level) and sys.stderr is not None:
        sys.stderr.write(f"[liangyi] {label}{text}\n")


def debug(text: str) -> None:
    _emit(DEBUG, "", text)


def info(text: str) -> None:
    _emit(INFO, "", text)


def warn(text: str) -> None:
    _emit(WARN, "warning: ", text)
