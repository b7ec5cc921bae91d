"""list the example programs, or run one"""

from __future__ import annotations

import argparse
import ast
from pathlib import Path

from liangyi.cli import run
from liangyi.cli.script import CommandError

_FOLDER = Path(__file__).parent.parent / "examples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the example; none lists them all")
    parser.add_argument("--source", action="store_true", help="print it instead of running it")
    run.add_frame_arguments(parser)


def main(options: argparse.Namespace) -> None:
    examples = sources()
    if options.name is None:
        if options.source or options.frames or options.record:
            raise CommandError(f"name an example: {', '.join(examples)}")
        width = max(map(len, examples))
        for name, source in examples.items():
            summary = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
            print(f"{name:{width}}  {summary}")
    elif options.name not in examples:
        raise CommandError(f"there is no example {options.name!r}, only {', '.join(examples)}")
    elif options.source:
        print(examples[options.name], end="")
    else:
        run.start(["-m", f"liangyi.examples.{options.name}", *options.passed_on], options)


def sources() -> dict[str, str]:
    """The text of each example, by name. Modules with no `main` are not programs."""
    texts = {path.stem: path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.py"))}
    return {name: text for name, text in texts.items() if "\ndef main(" in text}
