"""Runs the user's script in this process, so that a command can watch its kernels compile."""

from __future__ import annotations

import argparse
import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from typing import Any

from liangyi import compat
from liangyi.runtime import inspection


class CommandError(Exception):
    """A failure that needs no traceback."""


def require_file(path: str) -> None:
    if not os.path.exists(path):
        raise CommandError(f"there is no file {path!r}")
    if os.path.isdir(path) and not os.path.isfile(os.path.join(path, "__main__.py")):
        raise CommandError(f"{path!r} is a folder with no __main__.py; name a script in it")


def execute(script: str, arguments: list[str], module_name: str) -> dict[str, Any]:
    """Gives the script's globals. What it prints goes to standard error."""
    require_file(script)
    compat.install()
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(script, run_name=module_name)
    except BrokenPipeError:
        raise
    except Exception as error:
        _print_traceback_from(script, error)
        raise CommandError(f"{script} failed") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="the program; its own arguments go after --")
    parser.add_argument("--kernel", metavar="NAME", help="show only kernels of this name")


class Watch:
    """One run of a script. What it prints goes to standard error, leaving the output to us."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._output = sys.stdout
        self._seen: dict[str, None] = {}

    def note(self, kernel: str) -> None:
        """Counts a kernel as compiled."""
        self._seen[kernel] = None

    def showing(self, describe: Callable[..., str]) -> Callable[..., None]:
        """A hook that prints `describe(kernel, ...)` for the kernels that were asked for."""

        def show(kernel: str, *details: object) -> None:
            self.note(kernel)
            if self._options.kernel in (None, kernel):
                self._output.write(describe(kernel, *details))
                self._output.flush()

        return show

    def run(self, watcher: inspection.Watcher) -> None:
        script, wanted = self._options.script, self._options.kernel
        inspection.watch_all_programs(watcher)
        try:
            execute(script, self._options.passed_on, "__main__")
        except SystemExit as stop:
            if stop.code:
                raise

        if not self._seen:
            raise CommandError(f"{script} compiled no kernel; a kernel compiles at its first call")
        if wanted is not None and wanted not in self._seen:
            raise CommandError(f"{script} compiled no '{wanted}', only {', '.join(self._seen)}")


def _print_traceback_from(script: str, error: Exception) -> None:
    files = (script, os.path.abspath(os.path.join(script, "__main__.py")))
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code.co_filename not in files:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
