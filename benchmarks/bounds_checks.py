"""What the tests of indices cost: each application with them, over the same with none.

Both versions are built in one process and take turns. Each figure is a ratio of least times.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import time
from collections.abc import Callable

import numpy as np

import liangyi as ti
from liangyi.bench.apps import catalogue


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    ti.sync()
    return time.perf_counter() - start


def measure(app: catalogue.App, **options: object) -> tuple[float, float, np.ndarray]:
    """The time of a run, the further time of the first, and the result."""
    ti.init(offline_cache=False, log_level="error", **options)
    module, function = app.source.split(".")
    build = getattr(importlib.import_module(f"liangyi.bench.apps.programs.{module}"), function)
    program = build(**app.arguments_at(1))
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 0.15:
        if program.reset and len(times) % app.steps == 0:
            program.reset()
        times.append(seconds(program.run))
        if len(times) == 1:
            result = np.array(program.result())
    return min(times[1:]), times[0] - min(times[1:]), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["core", "everyday", "sparse"])
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    ratios = []
    print(f"{'':24}{'run':>8}{'compile':>9}")
    groups = catalogue.GROUPS | {name: [app] for name, app in catalogue.APPS.items()}
    for app in (app for name in options.names for app in groups[name]):
        checked, trusted = [], []
        for _ in range(options.rounds):
            checked.append(measure(app, cpu_max_num_threads=options.threads))
            trusted.append(measure(app, cpu_max_num_threads=options.threads, trust_indices=True))
        ours, theirs = checked[0][2], trusted[0][2]
        differs = abs(ours - theirs) > app.tolerance * abs(theirs).max()
        assert differs.mean() <= app.outliers, f"{app.name} gives another result"
        run, first = (min(m[k] for m in checked) / min(m[k] for m in trusted) for k in (0, 1))
        ratios.append((run, first))
        print(f"{app.name:24}{run:8.2f}{first:9.2f}", flush=True)
    run, first = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':24}{run:8.3f}{first:9.3f}")


if __name__ == "__main__":
    main()
