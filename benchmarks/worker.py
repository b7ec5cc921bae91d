"""Measures one workload on one library in a fresh process, for compare.py."""

from __future__ import annotations

import argparse
import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from workloads import CATALOGUE

CHECKED_RUNS = 3
BATCHES = 7


def seconds(run: Callable[[], Any], sync: Callable[[], Any], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        run()
    sync()
    return (time.perf_counter() - start) / times


def steady(run: Callable[[], Any], sync: Callable[[], Any], budget: float) -> float:
    """The median of several batches, which together take about `budget` seconds."""
    times = 1
    while seconds(run, sync, times) * times < budget / BATCHES / 2:
        times *= 2
    return float(np.median([seconds(run, sync, times) for _ in range(BATCHES)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("workload")
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--budget", type=float, required=True)
    parser.add_argument("--cache", help="use this disk cache; none by default")
    options = parser.parse_args()

    start = time.perf_counter()
    ti = sys.modules["liangyi"] = importlib.import_module(options.library)
    cache = {"offline_cache_file_path": options.cache} if options.cache else {}
    ti.init(arch=ti.cpu, cpu_max_num_threads=options.threads, offline_cache=bool(cache), **cache)
    figures = {"start_up": time.perf_counter() - start}

    module, function, *arguments = CATALOGUE[options.workload]
    workload = getattr(importlib.import_module(f"workloads.{module}"), function)(*arguments)
    ti.sync()
    figures["first"] = seconds(workload.run, ti.sync, 1)
    seconds(workload.run, ti.sync, CHECKED_RUNS - 1)
    np.save(options.output.with_suffix(".npy"), workload.result())
    figures["steady"] = steady(workload.run, ti.sync, options.budget)
    figures |= {"tolerance": workload.tolerance, "outliers": workload.outliers}
    options.output.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
