"""Results in memory, whichever form they were read from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

SUITE = "microbenchmarks"
INFO = "_info.json"
MERGED = "results.json"
PEERS_FOLDER = "peers"
FORMAT_VERSION = 1
MEASURES = ("result", "spread", "gb_per_s", "gflop_per_s", "roof_share")


@dataclass
class PlanResults:
    dimensions: dict[str, list[str]]
    metrics: list[str]
    cases: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The tags here lack the plan's name: one for each dimension, then the metric."""

    def measured(self) -> dict[str, dict[str, Any]]:
        return {name: case for name, case in self.cases.items() if case["result"] is not None}


@dataclass
class Results:
    info: dict[str, Any] = field(default_factory=dict)
    suites: dict[str, dict[str, dict[str, PlanResults]]] = field(default_factory=dict)
    """By suite, arch and plan."""

    def plans(self) -> Iterator[tuple[str, str, str, PlanResults]]:
        for suite, archs in self.suites.items():
            for arch, plans in archs.items():
                for name, plan in plans.items():
                    yield suite, arch, name, plan

    def merged(self) -> dict[str, Any]:
        """The content of results.json."""
        return {
            suite: {
                arch: {
                    name: {
                        "items": plan.dimensions | {"metrics": plan.metrics},
                        "results": plan.measured(),
                    }
                    for name, plan in plans.items()
                }
                for arch, plans in archs.items()
            }
            for suite, archs in self.suites.items()
        }
