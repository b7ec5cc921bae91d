"""Options that several subcommands share."""

from __future__ import annotations

import argparse
import difflib
import math
from collections.abc import Callable, Collection, Iterable

from liangyi.bench.errors import BenchError
from liangyi.bench.micro import registry
from liangyi.bench.micro.plan import Plan
from liangyi.bench.micro.selection import Tags, select


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def add_list(parser: argparse.ArgumentParser, flag: str, metavar: str, help: str) -> None:
    """An option that takes a list with commas, and may be repeated."""
    parser.add_argument(flag, metavar=metavar, help=help, type=words, action="extend", default=[])


def positive(kind: Callable[[str], float], most: float = 1e6) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not 0 < value <= most:
            noun = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(
                f"{text!r} is not {noun} above 0 and up to {most:,.0f}"
            )
        return value

    return convert


def add_measuring(parser: argparse.ArgumentParser, peers: Iterable[str]) -> None:
    add_list(parser, "--vs", "PEER[=PYTHON],...", f"also measure some of: {', '.join(peers)}")
    parser.add_argument(
        "-f", "--folder", default="results", help="where the results go; default: %(default)s"
    )
    parser.add_argument(
        "--threads", type=positive(int, 4096), help="for each library; default: all that are usable"
    )
    parser.add_argument(
        "--timeout",
        type=positive(float),
        default=600,
        metavar="SECONDS",
        help="give up on one measurement after this long; default: %(default)s",
    )


def require_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise BenchError(f"there is no {kind} {name!r}; {advice}")


def add_selection(parser: argparse.ArgumentParser) -> None:
    add_list(parser, "--plan", "PLAN,...", "only these plans")
    add_list(parser, "--filter", "TEXT,...", "only cases with each of these texts in their name")
    add_list(parser, "--with", "TAG,...", "add tags that run only on request, such as atomic_max")
    parser.add_argument(
        "--plans", metavar="FILE", action="append", default=[], help="add the plans in this file"
    )


def selected(options: argparse.Namespace) -> tuple[dict[str, Plan], list[Tags]]:
    plans = registry.load(tuple(options.plans))
    require_known(options.plan, plans, "plan")
    return plans, select(plans, options.plan, options.filter, getattr(options, "with"))
