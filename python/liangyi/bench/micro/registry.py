"""Finds the built-in plans and those in users' files."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import traceback
from importlib.machinery import SourceFileLoader

from liangyi.bench.errors import BenchError
from liangyi.bench.micro.plan import Plan

BUILT_IN = ("fill", "memcpy", "saxpy", "atomic_ops", "math_ops", "matrix_ops", "stencil_2d")


@functools.cache
def load(files: tuple[str, ...] = ()) -> dict[str, Plan]:
    plans = {name: importlib.import_module(f"{__package__}.plans.{name}").PLAN for name in BUILT_IN}
    for index, file in enumerate(files):
        for plan in _plans_in(file, f"_liangyi_plans_{index}"):
            if plans.setdefault(plan.name, plan) is not plan:
                raise BenchError(f"{file} defines the plan {plan.name}, which exists already")
    return plans


def _plans_in(file: str, module_name: str) -> list[Plan]:
    if not os.path.isfile(file):
        raise BenchError(f"there is no file of plans {file!r}")
    path = os.path.abspath(file)
    loader = SourceFileLoader(module_name, path)
    spec = importlib.util.spec_from_loader(module_name, loader)
    assert spec
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.append(os.path.dirname(path))
    try:
        loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise BenchError(f"{place}: {type(error).__name__}: {error}") from None
    if plans := [value for value in vars(module).values() if isinstance(value, Plan)]:
        return plans
    raise BenchError(f"{file} defines no plan; assign a liangyi.bench.Plan to a variable in it")
