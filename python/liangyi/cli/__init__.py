"""The `liangyi` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from liangyi._base.extras import MissingExtraError
from liangyi.cli import (
    bench,
    cache,
    demo,
    doctor,
    example,
    explain,
    export,
    ir,
    probe,
    profile,
    run,
)
from liangyi.cli.script import CommandError


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    parser = argparse.ArgumentParser(
        prog="liangyi", description="A compiler for data-parallel kernels written in Python."
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (run, ir, explain, export, profile, probe, bench, cache, doctor, example, demo):
        name = module.__name__.rpartition(".")[2]
        summary = (module.__doc__ or "").strip()
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(command=module.main)
        module.add_arguments(command)

    ours, passed_on = _split(list(sys.argv[1:] if arguments is None else arguments))
    options = parser.parse_args(ours)
    options.passed_on = passed_on
    if options.version:
        from importlib.metadata import version

        print(f"liangyi {version('liangyi')}")
        return 0
    if "command" not in options:
        parser.print_help(sys.stderr)
        return 2

    try:
        options.command(options)
    except (CommandError, MissingExtraError) as error:
        print(f"liangyi: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments and the program's: all after the script for `run`, else all after `--`."""
    if words[:1] == ["run"]:
        ours = 1 + run.count_own_words(words[1:])
        return words[:ours], words[ours:]
    if words[:1] in (["probe"], ["bench"]):  # They read their own.
        return words[:1], words[1:]
    if "--" in words:
        at = words.index("--")
        return words[:at], words[at + 1 :]
    return words, []
