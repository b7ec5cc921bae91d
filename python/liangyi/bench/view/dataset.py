"""Flattens several runs into what the page's script filters."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from liangyi.bench.errors import BenchError
from liangyi.bench.results import reading
from liangyi.bench.results.model import INFO, MEASURES, PEERS_FOLDER, SUITE, PlanResults, Results


@dataclass
class PlanData:
    dimensions: dict[str, list[str]]
    metrics: list[str] = field(default_factory=list)
    cases: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Dataset:
    series: list[str] = field(default_factory=list)
    """One for each run, library and arch."""
    plans: dict[str, PlanData] = field(default_factory=dict)
    origins: list[str] = field(default_factory=list)


def gather(paths: Sequence[Path]) -> Dataset:
    data = Dataset()
    for run, results in _runs(paths):
        if origin := _origin(results.info):
            data.origins.append(f"{run}: {origin}")
        for suite, arch, name, plan in results.plans():
            if plan.measured():
                _add(data, f"{run} {arch}", name if suite == SUITE else f"{suite} {name}", plan)
    if not data.plans:
        raise BenchError(f"there is no measured case in {', '.join(map(str, paths))}")
    return data


def _runs(paths: Sequence[Path]) -> Iterator[tuple[str, Results]]:
    whole = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
    shared = os.path.commonpath([path.parent for path in whole])
    names_differ = len({path.name for path in whole}) == len(whole)
    for path in whole:
        label = path.name if names_differ else str(path.relative_to(shared))
        yield label, reading.read(path)
        for info in sorted(path.glob(f"{PEERS_FOLDER}/*/{INFO}")):
            if info.parent not in whole:
                yield f"{label} {info.parent.name}", reading.read_folder(info.parent)


def _origin(info: dict[str, Any]) -> str:
    lengths = {"datetime": 16, "commit_hash": 10}
    parts = [str(info[key])[:length] for key, length in lengths.items() if key in info]
    if isinstance(machine := info.get("machine"), dict):
        parts.append(f"{machine.get('processor')}, {machine.get('threads')} threads")
    return ", ".join(parts)


def _add(data: Dataset, series: str, name: str, plan: PlanResults) -> None:
    if name in data.plans and list(data.plans[name].dimensions) != list(plan.dimensions):
        name = f"{name} ({', '.join(plan.dimensions)})"
    into = data.plans.setdefault(name, PlanData({key: [] for key in plan.dimensions}))
    if series not in data.series:
        data.series.append(series)
    for key, tags in plan.dimensions.items():
        into.dimensions[key] = _interleaved(into.dimensions[key], tags)
    into.metrics = _interleaved(into.metrics, plan.metrics)
    for case in plan.measured().values():
        place = {"series": data.series.index(series), "tags": case["tags"]}
        into.cases.append(place | {key: case.get(key) for key in MEASURES})


def _interleaved(first: list[str], second: list[str]) -> list[str]:
    """The union, in an order that agrees with both where it can."""
    union = list(first)
    for index, tag in enumerate(second):
        if tag not in union:
            later = [union.index(each) for each in second[index:] if each in union]
            union.insert(min(later, default=len(union)), tag)
    return union
