"""Runs one microbenchmark case inside a worker."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from liangyi.bench.errors import NotApplicable
from liangyi.bench.micro import registry
from liangyi.bench.micro.plan import KERNEL_TIME, Case
from liangyi.bench.worker.adapters import SameSource
from liangyi.bench.worker.clock import seconds_for

MOST_SAMPLES = 10
# Some features, such as 64-bit atomics, cannot be asked about before a kernel is compiled.
_DEVICE_LACKS = re.compile(r"this \w+ device has no .*")


class WrongResult(Exception):
    pass


def measure(
    adapter: SameSource,
    plan_files: list[str],
    tags: list[str],
    arch: str,
    repeats: int,
    budget: float | None,
) -> dict[str, Any]:
    """Each sample is the mean of a batch of launches, in milliseconds."""
    name, *choice, metric = tags
    try:
        adapter.start(arch, cache=None, profile=metric == KERNEL_TIME)
    except NotApplicable as reason:  # It started when the run began, so this is a failure.
        raise RuntimeError(reason) from None
    try:
        case = registry.load(tuple(plan_files))[name].prepare(choice)
        case.run()
    except getattr(adapter.module, "TaichiCompilationError", ()) as error:
        if lack := _DEVICE_LACKS.search(str(error)):
            raise NotApplicable(lack[0]) from None
        raise
    adapter.sync()
    check(case)
    adapter.warm_up()

    warm_up = seconds_for(case.run, 1, adapter.sync)
    if budget is not None:
        if warm_up < budget / 20:  # A lone short launch mostly measures waking up.
            warm_up = seconds_for(case.run, 4, adapter.sync) / 4
        repeats = min(max(int(budget / warm_up), 2), 100_000)
    batches = min(repeats, MOST_SAMPLES)
    launches = repeats // batches

    def milliseconds() -> float:
        if metric != KERNEL_TIME:
            return 1000 * seconds_for(case.run, launches, adapter.sync) / launches
        profiler = adapter.module.profiler
        profiler.clear_kernel_profiler_info()
        seconds_for(case.run, launches, adapter.sync)
        if (total := profiler.get_kernel_profiler_total_time()) <= 0:
            raise NotApplicable("the kernel profiler recorded nothing")
        return 1000 * total / launches

    samples = [milliseconds() for _ in range(batches)]
    work = {key: getattr(case, key) for key in ("read", "written", "updated", "operations")}
    work = {key: int(count) for key, count in work.items()}
    return {"samples": samples, "launches": batches * launches, "work": work, "dtype": case.dtype}


def check(case: Case) -> None:
    actual, expected = np.asarray(case.result()), np.asarray(case.expected)
    if actual.size == 0:
        raise WrongResult("the result is empty")
    if expected.ndim and expected.shape != actual.shape:
        raise WrongResult(f"the result has shape {actual.shape}, not {expected.shape}")
    if case.tolerance:
        error = np.abs(actual.astype(float) - expected)
        right = error <= case.tolerance * np.abs(expected).max()
    else:
        right = actual == expected
    right &= np.isfinite(actual)
    if not right.all():
        at = np.unravel_index(np.argmin(right), actual.shape)
        wanted = np.broadcast_to(expected, actual.shape)[at]
        raise WrongResult(
            f"{right.size - np.count_nonzero(right)} of {right.size} values differ; "
            f"at {[int(index) for index in at]} is {actual[at]}, not {wanted}"
        )
