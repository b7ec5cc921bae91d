"""run a program that says `import taichi`, unchanged"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from typing import NoReturn

from liangyi import compat
from liangyi.cli.script import CommandError, require_file
from liangyi.display import recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "liangyi run [--fuse] [--frames N] [--record FILE] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    )
    parser.add_argument(
        "--fuse", action="store_true", help="run kernels together, as ti.init(fuse_launches=True)"
    )
    add_frame_arguments(parser)
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("script", nargs="?", metavar="SCRIPT", help="a file of Python")
    program.add_argument("-m", dest="module", metavar="MODULE", help="a module, as for python -m")


def add_frame_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames", type=_frame_count, metavar="N", help="close each window after N frames"
    )


def add_frame_arguments(parser: argparse.ArgumentParser) -> None:
    add_frame_limit(parser)
    parser.add_argument(
        "--record", metavar="FILE", help="save the frames as a .gif or .mp4, or the last as a .png"
    )


def count_own_words(words: list[str]) -> int:
    """How many of the words after `run` are ours. Those after the script are the program's."""
    at = 0
    while at < len(words) and words[at].partition("=")[0] in ("--frames", "--record", "--fuse"):
        at += 1 if "=" in words[at] or words[at] == "--fuse" else 2
    return at + (2 if words[at : at + 1] == ["-m"] else 1)


def main(options: argparse.Namespace) -> None:
    if options.module is None:
        require_file(options.script)
    program = [options.script] if options.module is None else ["-m", options.module]
    if options.fuse:
        os.environ["LIANGYI_FUSE_LAUNCHES"] = "1"
    start([*program, *options.passed_on], options)


def start(arguments: list[str], options: argparse.Namespace) -> NoReturn:
    """Gives `arguments` to Python, so `__main__`, tracebacks and the exit status are its own."""
    command = [sys.executable, *arguments]
    compat.install()
    if options.frames is not None:
        os.environ[recording.FRAMES_VARIABLE] = str(options.frames)
    if options.record is None:
        os.execv(sys.executable, command)
    sys.exit(_record(command, os.path.abspath(options.record)))


def _frame_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive integer, not {text!r}")
    return int(text)


def _record(command: list[str], path: str) -> int:
    from liangyi.tools import Recorder

    try:
        Recorder(path)  # Finds what is wrong now, and not after an hour's simulation.
    except (RuntimeError, ValueError, OSError) as error:
        raise CommandError(str(error)) from None
    if os.path.isdir(path) or not os.access(os.path.dirname(path), os.W_OK):
        raise CommandError(f"cannot write {path!r}")

    before = _modification_time(path)
    child = subprocess.Popen(command, env=os.environ | {recording.RECORD_VARIABLE: path})
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the child too.
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    if status == 0 and _modification_time(path) == before:
        raise CommandError(f"the program ended with no frame saved, so {path} was not written")
    return status if status >= 0 else 128 - status


def _modification_time(path: str) -> int | None:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else None
