"""measure microbenchmarks and applications, beside other libraries"""

from __future__ import annotations

import argparse
import importlib

from liangyi.cli.script import CommandError

SUBCOMMANDS = ("run", "list", "merge", "view", "compare", "apps", "report")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds none: `main` parses the subcommands, so that other commands need not import them."""


def main(options: argparse.Namespace) -> None:
    from liangyi.bench.errors import BenchError

    parser = argparse.ArgumentParser(prog="liangyi bench", description=__doc__)
    commands = parser.add_subparsers(title="subcommands", metavar="SUBCOMMAND")
    for name in SUBCOMMANDS:
        module = importlib.import_module(f"liangyi.bench.commands.{name}")
        summary = module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(subcommand=module.main)
        module.add_arguments(command)

    chosen = parser.parse_args(options.passed_on)
    if "subcommand" not in chosen:
        parser.exit(2, parser.format_help())
    try:
        chosen.subcommand(chosen)
    except BenchError as error:
        raise CommandError(error) from None
