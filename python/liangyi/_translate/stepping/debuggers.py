"""Asks the debugger whether it still wants to hear of each line, which is slow."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Collection
from typing import Any

_PYDEVD_IDLE = -1


def wants_lines(files: Collection[str]) -> bool:
    """True while it steps, if it has a breakpoint in one of `files`, and if there is no telling."""
    tracer = sys.gettrace()
    pydevd = sys.modules.get("pydevd")  # Which debugpy and PyCharm are built on.
    try:
        if pydevd is not None and (debugger := pydevd.get_global_debugger()) is not None:
            thread = threading.current_thread().additional_info  # type: ignore[attr-defined]
            stops = [file for file, lines in list(debugger.breakpoints.items()) if lines]
            return thread.pydev_step_cmd != _PYDEVD_IDLE or _any_among(stops, files)
    except AttributeError:
        return True
    owner: Any = getattr(tracer, "__self__", None)
    if "bdb" in sys.modules and isinstance(owner, sys.modules["bdb"].Bdb):
        is_idle = owner.stoplineno == -1 and owner.stopframe is owner.botframe
        return not is_idle or owner.returnframe is not None or _any_among(owner.breaks, files)
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is not None and monitoring.get_tool(monitoring.DEBUGGER_ID) is not None:
        return True
    return tracer is not None


def _any_among(stops: Collection[str], files: Collection[str]) -> bool:
    """By name alone, since each debugger has its own way to spell a path."""
    names = {os.path.basename(file).lower() for file in files}
    return any(os.path.basename(file).lower() in names for file in stops)
