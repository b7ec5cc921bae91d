"""show the plans, their cases, and the applications; those in brackets run only on request"""

from __future__ import annotations

import argparse
import collections

from liangyi.bench.apps.catalogue import GROUPS
from liangyi.bench.apps.runner import source_for
from liangyi.bench.commands.options import add_selection, selected
from liangyi.bench.libraries import OURS, PEERS, SAME_SOURCE
from liangyi.bench.micro.plan import METRIC_DIMENSION, METRICS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--cases", action="store_true", help="print the name of each case instead")


def main(options: argparse.Namespace) -> None:
    plans, cases = selected(options)
    if options.cases:
        print("\n".join("_".join(tags) for tags in cases))
        return

    for name, count in collections.Counter(tags[0] for tags in cases).items():
        print(f"{name}: {count} cases")
        plan = plans[name]
        for dimension, tags in [*plan.dimensions.items(), (METRIC_DIMENSION, METRICS)]:
            shown = (f"({tag})" if tag in plan.on_request else tag for tag in tags)
            print(f"  {dimension:26} {' '.join(shown)}")
    if options.plan or options.filter:
        return
    for group, apps in GROUPS.items():
        print(f"applications: {group}")
        for app in apps:
            own = [p for p in PEERS if p not in (OURS, *SAME_SOURCE) and source_for(app, p)]
            versions = f" [{', '.join(own)}]" if own else ""
            name = f"({app.name})" if app.on_request else app.name
            print(f"  {name:26} {app.title.format(**app.arguments_at(1))}{versions}")
