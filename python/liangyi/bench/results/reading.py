"""Reads and checks a folder of results, or a merged results.json."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from liangyi.bench.errors import BenchError
from liangyi.bench.micro.plan import METRIC_DIMENSION
from liangyi.bench.results.model import FORMAT_VERSION, INFO, MEASURES, MERGED, PlanResults, Results
from liangyi.bench.storage import (
    damaged,
    expect,
    expect_amount,
    expect_texts,
    expect_version,
    read_object,
)


def read(path: Path) -> Results:
    if not path.exists():
        raise BenchError(f"there is no folder or file {path}; `liangyi bench run` makes one")
    if path.name == INFO:
        return read_folder(path.parent)
    if not path.is_dir():
        return _read_merged(path)
    if not (path / INFO).exists() and (path / MERGED).exists():
        return _read_merged(path / MERGED)
    return read_folder(path)


def read_folder(folder: Path) -> Results:
    path = folder / INFO
    results = Results(read_object(path))
    expect_version(results.info, FORMAT_VERSION, path)
    for suite, content in _objects(results.info.get("suites"), path, "'suites'").items():
        archs = expect_texts(content.get("archs"), path, f"'archs' of {suite}")
        results.suites[suite] = {
            arch: _read_arch(folder / _file_name(suite, path) / _file_name(arch, path))
            for arch in archs
        }
    return results


def _read_arch(folder: Path) -> dict[str, PlanResults]:
    plans = {}
    for name, items in _objects(read_object(folder / INFO), folder / INFO, "its content").items():
        items.pop("name", None)
        plans[name] = _empty_plan(name, items, METRIC_DIMENSION, folder / INFO)
        path = folder / f"{_file_name(name, folder / INFO)}.json"
        _add_cases(plans[name], read_object(path), [name], path)
    return plans


def _read_merged(path: Path) -> Results:
    document = read_object(path)
    if "format" in document:
        raise BenchError(f"{path} holds no microbenchmarks; `liangyi bench report` shows it")
    results = Results()
    for suite, archs in document.items():
        results.suites[suite] = {}
        for arch, plans in _objects(archs, path, f"the suite {suite}").items():
            results.suites[suite][arch] = {}
            for name, content in _objects(plans, path, f"the arch {arch}").items():
                items = expect(content.get("items"), dict, path, f"'items' of {name}")
                plan = results.suites[suite][arch][name] = _empty_plan(name, items, "metrics", path)
                _add_cases(plan, content.get("results"), [], path)
    return results


def _empty_plan(name: str, items: dict[str, Any], metrics_key: str, path: Path) -> PlanResults:
    metrics = expect_texts(items.pop(metrics_key, None), path, f"{metrics_key!r} of {name}")
    dimensions = {
        key: expect_texts(tags, path, f"{key!r} of {name}") for key, tags in items.items()
    }
    return PlanResults(dimensions, metrics)


def _add_cases(plan: PlanResults, cases: Any, prefix: list[str], path: Path) -> None:
    for name, case in _objects(cases, path, "'results'").items():
        tags = expect_texts(case.get("tags"), path, f"'tags' of {name}")
        if len(tags) != len(prefix) + len(plan.dimensions) + 1 or tags[: len(prefix)] != prefix:
            wanted = ", ".join([*map(repr, prefix), *plan.dimensions, "the metric"])
            raise damaged(path, f"'tags' of {name} must be {wanted}, not {tags}")
        if "result" not in case:
            raise damaged(path, f"'result' of {name} is missing")
        for key in MEASURES:
            if case.get(key) is not None:
                expect_amount(case[key], path, f"{key!r} of {name}")
        plan.cases[name] = case | {"tags": tags[len(prefix) :]}
    _order_dimensions(plan, path)


def _order_dimensions(plan: PlanResults, path: Path) -> None:
    """Matches dimensions with the places of tags, since a tool may have sorted the file's keys."""
    unplaced = dict(plan.dimensions)
    ordered = {}
    *columns, metrics = list(zip(*(case["tags"] for case in plan.cases.values()), strict=True)) or [
        ()
    ]
    for column in map(set, columns):
        key = next((key for key, tags in unplaced.items() if column <= set(tags)), None)
        if key is None:
            raise damaged(path, f"no dimension of the plan has all the tags {sorted(column)}")
        ordered[key] = unplaced.pop(key)
    if unknown := set(metrics) - set(plan.metrics):
        raise damaged(path, f"the plan has no metric {min(unknown)!r}")
    plan.dimensions = ordered | unplaced


def _objects(value: object, path: Path, what: str) -> dict[str, dict[str, Any]]:
    members = expect(value, dict, path, what)
    return {key: expect(member, dict, path, repr(key)) for key, member in members.items()}


def _file_name(name: str, path: Path) -> str:
    if name in ("", ".", "..") or "/" in name or not name.isprintable():
        raise damaged(path, f"{name!r} cannot be the name of a file")
    return name
