"""show how the times of run B differ from those of run A, and fail on a regression"""

from __future__ import annotations

import argparse
import collections
from pathlib import Path

from liangyi.bench import figures
from liangyi.bench.commands.options import add_list, positive
from liangyi.bench.errors import BenchError
from liangyi.bench.results.comparison import Change, Timing, geometric_mean, timings
from liangyi.bench.tables import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a", metavar="A", help="a folder of results, a results.json or an apps.json"
    )
    parser.add_argument("b", metavar="B", help="the later run, in the same form")
    parser.add_argument(
        "--threshold",
        type=positive(lambda text: float(text.removesuffix("%"))),
        default=10.0,
        metavar="PERCENT",
        help="how much slower a case may get; default: 10",
    )
    add_list(parser, "--filter", "TEXT,...", "only cases with each of these texts in their name")


def main(options: argparse.Namespace) -> None:
    before, after = (
        {name: timing for name, timing in found.items() if all(t in name for t in options.filter)}
        for found in (timings(Path(options.a)), timings(Path(options.b)))
    )
    threshold = options.threshold / 100
    changes = [Change(name, before[name], after[name]) for name in before if name in after]
    changes = [change for change in changes if change.ratio or change.verdict(threshold)]
    if not changes:
        raise BenchError(f"{options.a} and {options.b} have no measured case in common on any arch")

    rows = [_row(change, threshold) for change in changes]
    print(Table(["Case", "A", "B", "B/A", "Noise", ""], rows).plain())
    verdicts = collections.Counter(change.verdict(threshold) for change in changes)
    mean = geometric_mean(changes)
    print(
        f"{len(changes)} compared: {verdicts['faster']} faster, {verdicts['slower']} slower, "
        f"{verdicts['fails']} failing" + (f"; geometric mean of B/A {mean:.3f}" if mean else "")
    )
    for label, one, other in (("A", before, after), ("B", after, before)):
        measured = {name for name, timing in other.items() if timing.seconds}
        if alone := sum(bool(t.seconds) and name not in measured for name, t in one.items()):
            print(f"{alone} measured only in {label}")
    if regressions := verdicts["slower"] + verdicts["fails"]:
        raise BenchError(f"{regressions} regressed past the threshold of {options.threshold:g}%")


def _row(change: Change, threshold: float) -> list[str]:
    def shown(timing: Timing) -> str:
        return figures.duration(timing.seconds) if timing.seconds else ""

    ratio = f"{change.ratio:.3f}" if change.ratio else ""
    noise = "unknown" if change.noise is None else f"±{change.noise:.1%}"
    times = shown(change.before), shown(change.after)
    return [change.name, *times, ratio, noise, change.verdict(threshold)]
