"""run a program that says `import taichi`, unchanged"""

from __future__ import annotations

import argparse
import os
import sys

from liangyi import compat
from liangyi.cli.script import require_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "liangyi run (SCRIPT | -m MODULE) [ARGUMENT ...]"
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("script", nargs="?", metavar="SCRIPT", help="a file of Python")
    program.add_argument("-m", dest="module", metavar="MODULE", help="a module, as for python -m")


def main(options: argparse.Namespace) -> None:
    if options.module is None:
        require_file(options.script)
    program = [options.script] if options.module is None else ["-m", options.module]
    # Python itself runs the program, so `__main__`, tracebacks and the exit status are all its own.
    compat.install()
    os.execv(sys.executable, [sys.executable, *program, *options.passed_on])
