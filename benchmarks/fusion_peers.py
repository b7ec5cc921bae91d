"""The stencils of fusion.py in Halide and in Devito. It prints their median times as JSON.

python benchmarks/fusion_peers.py PROGRAM DATA STEPS
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

TURNS = 5
THREADS = len(os.sched_getaffinity(0))
os.environ |= {
    "DEVITO_LANGUAGE": "openmp",
    "DEVITO_LOGGING": "ERROR",
    "OMP_NUM_THREADS": str(THREADS),
}

import devito  # noqa: E402
import halide as hl  # noqa: E402

#: Gives a field's value at an offset along one axis.
Reader = Callable[..., Any]
#: Loads the first state, runs, and gives the result.
Peer = tuple[Callable[[], None], Callable[[], None], Callable[[], np.ndarray]]


def around(u: Reader, axes: int) -> Any:
    return sum(u(axis, step) for axis in range(axes) for step in (-1, 1))


def updates(name: str, fields: list[Reader], half: int) -> dict[int, Any]:
    """The new value of each field that one of the two alternating sweeps writes."""
    if name == "maxwell":
        own, other, step = (3, 0, 1) if half == 0 else (0, 3, -1)

        def slope(component: int, axis: int) -> Any:
            return fields[other + component % 3](axis % 3, step) - fields[other + component % 3]()

        return {
            own + k: fields[own + k]() - 0.5 * (slope(k + 2, k + 1) - slope(k + 1, k + 2))
            for k in range(3)
        }
    now, other = fields[half], fields[1 - half]
    if name == "jacobi":
        return {1 - half: 0.25 * around(now, 2)}
    return {1 - half: 1.4 * now() - other() + 0.1 * around(now, 3)}


def in_devito(name: str, start: list[np.ndarray], steps: int) -> Peer:
    grid = devito.Grid(shape=start[0].shape, dtype=np.float32)
    t = grid.stepping_dim
    # The first state is in slot 0, and each sweep writes slot 1 of the fields that it changes.
    fields = [
        devito.TimeFunction(name=f"f{k}", grid=grid, time_order=1, space_order=1)
        for k in range(len(start))
    ]

    def reader(field: Any, slot: int) -> Reader:
        return lambda axis=0, step=0: field[
            (t + slot, *(d + step * (k == axis) for k, d in enumerate(grid.dimensions)))
        ]

    readers, equations = [reader(field, 0) for field in fields], []
    for half in (0, 1):
        for k, value in updates(name, readers, half).items():
            equations.append(devito.Eq(fields[k].forward, value, subdomain=grid.interior))
            readers[k] = reader(fields[k], 1)
    operator = devito.Operator(equations)

    def load() -> None:
        for field, values in zip(fields, start, strict=True):
            field.data[:] = values

    return load, lambda: operator(time_M=steps // 2 - 1), lambda: fields[0].data[steps // 2 % 2]


def in_halide(name: str, start: list[np.ndarray], steps: int, scheduler: str) -> Peer:
    """All sweeps are one pipeline, so that the autoscheduler may fuse them."""
    rank, n = start[0].ndim, start[0].shape[0]
    at = [hl.Var(f"x{k}") for k in range(rank)]  # Halide's first axis is NumPy's last.
    inside = at[0] > 0
    for x in at:
        inside = inside & (x > 0) & (x < n - 1)
    inputs = [hl.ImageParam(hl.Float(32), rank, f"f{k}") for k in range(len(start))]
    for given, values in zip(inputs, start, strict=True):
        given.set(hl.Buffer(values))
        given.set_estimates([(0, n)] * rank)
    stages = [hl.BoundaryConditions.repeat_edge(given) for given in inputs]

    def reader(stage: Any) -> Reader:
        return lambda axis=0, step=0: stage[
            [x + step * (k == rank - 1 - axis) for k, x in enumerate(at)]
        ]

    for sweep in range(steps):
        for k, value in updates(name, [reader(stage) for stage in stages], sweep % 2).items():
            new = hl.Func(f"s{sweep}_{k}")
            new[at] = hl.select(inside, hl.cast(hl.Float(32), value), stages[k][at])
            stages[k] = new
    # Only the result is asked for, which spares Halide a little of the last sweep.
    stages[0].set_estimates([(0, n)] * rank)
    pipeline, target = hl.Pipeline(stages[0]), hl.get_host_target()
    choices = hl.AutoschedulerParams(scheduler, {"parallelism": str(THREADS)})
    pipeline.apply_autoscheduler(target, choices)
    pipeline.compile_jit(target)
    output = np.empty_like(start[0])
    return lambda: None, lambda: pipeline.realize(hl.Buffer(output)), lambda: output


def median_time(peer: Peer, expected: np.ndarray) -> float:
    load, run, result = peer
    times = []
    for _ in range(TURNS + 1):
        load()
        begin = time.perf_counter()
        run()
        times.append(time.perf_counter() - begin)
    np.testing.assert_allclose(result(), expected, atol=1e-3)
    return statistics.median(times[1:])


def main() -> None:
    name, steps = sys.argv[1], int(sys.argv[3])
    data = dict(np.load(sys.argv[2]))
    expected, start = data.pop("result"), list(data.values())
    times = {"Devito": median_time(in_devito(name, start, steps), expected)}
    for scheduler in ("Mullapudi2016", "Adams2019"):
        hl.load_plugin(
            str(next(Path(hl.__file__).parent.rglob(f"libautoschedule_{scheduler.lower()}.so")))
        )
        times[f"Halide with {scheduler}"] = median_time(
            in_halide(name, start, steps, scheduler), expected
        )
    print(json.dumps(times))


if __name__ == "__main__":
    main()
