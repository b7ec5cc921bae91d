"""Keeps a folder of results complete and readable after every case."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from liangyi.bench.errors import BenchError
from liangyi.bench.micro.plan import METRIC_DIMENSION, METRICS, Plan
from liangyi.bench.micro.selection import Tags
from liangyi.bench.results.model import FORMAT_VERSION, INFO, SUITE, PlanResults, Results
from liangyi.bench.results.reading import read_folder
from liangyi.bench.storage import expect, expect_amount, write_json

_ORIGIN = {"machine": "machine or number of threads", "library": "library", "commit_hash": "commit"}
_ADVICE = "remove it, or choose a new --folder"


class Folder:
    """One library's results. It adds to what is there, if that has the same origin."""

    def __init__(self, path: Path, info: dict[str, Any], plans: Mapping[str, Plan]) -> None:
        self.path = path
        self._plans = plans
        self.results = read_folder(path) if (path / INFO).exists() else Results(info)
        for key, what in _ORIGIN.items():
            if self.results.info.get(key) != info[key]:
                raise BenchError(f"{path} holds results from another {what}; {_ADVICE}")
        devices = expect(self.results.info.get("devices", {}), dict, path / INFO, "'devices'")
        if any(devices.get(arch, name) != name for arch, name in info["devices"].items()):
            raise BenchError(f"{path} holds results from another GPU; {_ADVICE}")
        self.results.info |= info | {"devices": devices | info["devices"]}
        self._archs = self.results.suites.setdefault(SUITE, {})

    def has(self, arch: str, tags: Tags) -> bool:
        """A case that failed does not count, so that resuming tries it again."""
        plan = self._archs.get(arch, {}).get(tags[0])
        case = plan.cases.get("_".join(tags)) if plan else None
        return case is not None and "error" not in case

    def make_room(self, arch: str, cases: Iterable[Tags]) -> None:
        """Lists these cases' tags and forgets their old results."""
        plans = self._archs.setdefault(arch, {})
        for name, *choice, metric in cases:
            dimensions = self._plans[name].dimensions
            if name not in plans or set(plans[name].dimensions) != set(dimensions):
                plans[name] = PlanResults({key: [] for key in dimensions}, [])
            plan = plans[name]
            plan.dimensions = {
                key: _with(plan.dimensions[key], tag, order)
                for (key, order), tag in zip(dimensions.items(), choice, strict=True)
            }
            plan.metrics = _with(plan.metrics, metric, METRICS)
            plan.cases.pop("_".join([name, *choice, metric]), None)

        for name in plans:
            self._write_plan(arch, name)
        described = {
            name: {"name": name, **plan.dimensions, METRIC_DIMENSION: plan.metrics}
            for name, plan in plans.items()
        }
        write_json(self.path / SUITE / arch / INFO, described)
        self._write_info()

    def add(self, arch: str, tags: Tags, entry: dict[str, Any]) -> None:
        self._archs[arch][tags[0]].cases["_".join(tags)] = {"tags": list(tags[1:])} | entry
        self._write_plan(arch, tags[0])

    def note_other_load(self, share: float) -> None:
        """Keeps the worst of the runs that added to the folder."""
        info = self.results.info
        before = expect_amount(info.get("other_load", 0), self.path / INFO, "'other_load'")
        info["other_load"] = max(before, round(share, 3))
        self._write_info()

    def _write_info(self) -> None:
        suites = {suite: {"archs": list(archs)} for suite, archs in self.results.suites.items()}
        added = {"suites": suites, "format_version": FORMAT_VERSION}
        write_json(self.path / INFO, self.results.info | added)

    def _write_plan(self, arch: str, name: str) -> None:
        cases = self._archs[arch][name].cases
        full = {key: case | {"tags": [name, *case["tags"]]} for key, case in cases.items()}
        write_json(self.path / SUITE / arch / f"{name}.json", full)


def _with(tags: list[str], new: str, order: Iterable[str]) -> list[str]:
    present = [*tags, new]
    return [tag for tag in dict.fromkeys([*order, *present]) if tag in present]
