"""A row for each plan of a run."""

from __future__ import annotations

import statistics

from liangyi.bench.results.model import SUITE, Results
from liangyi.bench.tables import Table


def summary(results: Results) -> str:
    rows = []
    for suite, arch, name, plan in results.plans():
        measured = plan.measured().values()
        failed = sum("error" in case for case in plan.cases.values())
        counts = len(measured), len(plan.cases) - len(measured) - failed, failed
        shares = [case["roof_share"] for case in measured if case.get("roof_share")]
        share = f"{statistics.median(shares):.0%}" if shares else ""
        place = f"{arch} {name}" if suite == SUITE else f"{suite} {arch} {name}"
        rows.append([place, *map(str, counts), share])
    return Table(["Plan", "Measured", "Null", "Failed", "Median share of roof"], rows).plain()
