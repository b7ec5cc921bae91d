"""What the options for debugging cost: each application with one of them, over the default.

All run in one process. Each figure is a ratio of least times, which with one thread are CPU times.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import statistics
import time

import numpy as np

import liangyi as ti
from liangyi.bench.apps import agreement, catalogue


def measure(app: catalogue.App, scale: float, **options: object) -> tuple[float, float, np.ndarray]:
    """The time of a run, the further time of the first, and the result."""
    ti.init(offline_cache=False, log_level="error", cpu_tier="compiled", **options)
    clock = time.process_time if ti.cfg.cpu_max_num_threads == 1 else time.perf_counter
    module, function = app.source.split(".")
    build = getattr(importlib.import_module(f"liangyi.bench.apps.programs.{module}"), function)
    program = build(**app.arguments_at(scale))
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 0.05:
        if program.reset and len(times) % app.steps == 0:
            program.reset()
        start = clock()
        with contextlib.redirect_stdout(io.StringIO()):
            program.run()
        times.append(clock() - start)
        if len(times) == 1:
            result = np.array(program.result())
    return min(times[1:]), times[0] - min(times[1:]), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["core", "everyday"])
    parser.add_argument("--options", nargs="+", default=["debug", "check_nan", "check_races"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--scale", type=float, default=0.25)
    given = parser.parse_args()
    print(f"{'run (compile)':24}" + "".join(f"{name:>16}" for name in given.options))
    groups = catalogue.GROUPS | {name: [app] for name, app in catalogue.APPS.items()}
    ratios: dict[str, list[tuple[float, float]]] = {name: [] for name in given.options}
    for app in (app for name in given.names for app in groups[name]):
        run, first, expected = measure(app, given.scale, cpu_max_num_threads=given.threads)
        row = f"{app.name:24}"
        for name, found in ratios.items():
            try:
                own = measure(app, given.scale, cpu_max_num_threads=given.threads, **{name: True})
            except ti.TaichiAssertionError as error:
                row += f"{'raises':>16}{error}\n"
                continue
            problem = agreement.disagreement(app, own[2], expected)
            assert problem is None, f"{app.name} with {name}: {problem}"
            found.append((own[0] / run, own[1] / first))
            row += f"{found[-1][0]:9.2f} ({found[-1][1]:4.1f})"
        print(row, flush=True)
    means = (map(statistics.geometric_mean, zip(*each, strict=True)) for each in ratios.values())
    print(f"{'geometric mean':24}" + "".join(f"{run:9.2f} ({first:4.1f})" for run, first in means))


if __name__ == "__main__":
    main()
