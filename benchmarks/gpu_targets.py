"""Times a GPU's streaming kernels against its own copy, and a launch.

python benchmarks/gpu_targets.py [--arch cuda] [--mebibytes 512]
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np

import liangyi as ti

Array = ti.types.ndarray(ti.f32, 1)
SHARE_OF_COPY = 0.85
LAUNCH_SECONDS = 5e-6


@ti.kernel
def fill(y: Array):
    for i in y:
        y[i] = 1


@ti.kernel
def copy(y: Array, x: Array):
    for i in y:
        y[i] = x[i]


@ti.kernel
def saxpy(y: Array, a: float, x: Array):
    for i in y:
        y[i] += a * x[i]


@ti.kernel
def add_up(total: Array, x: Array):
    for i in x:
        total[0] += x[i]


def seconds_for(run: Callable[[], object], calls: int) -> float:
    """Of one call, in the best of five rounds."""
    rounds = []
    for _ in range(6):
        ti.sync()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        ti.sync()
        rounds.append((time.perf_counter() - start) / calls)
    return min(rounds[1:])  # The first compiles.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("cuda", "vulkan", "opengl"), default="cuda")
    parser.add_argument("--mebibytes", type=float, default=512, help="of each array")
    parser.add_argument("--calls", type=int, default=20, help="in each round")
    options = parser.parse_args()
    ti.init(arch=getattr(ti, options.arch), enable_fallback=False)
    count = int(options.mebibytes * 2**18)
    x, y, total = ti.ndarray(ti.f32, count), ti.ndarray(ti.f32, count), ti.ndarray(ti.f32, 1)
    values = (np.arange(count) % 64 == 0).astype(np.float32)
    x.from_numpy(values)

    fill(y), saxpy(y, 2, x), add_up(total, x)
    assert np.array_equal(y.to_numpy(), 1 + 2 * values) and total[0] == values.sum()
    copy(y, x)
    assert np.array_equal(y.to_numpy(), values)

    roof = 8 * count / seconds_for(lambda: y.copy_from(x), options.calls)
    print(f"the driver's copy {roof / 1e9:8.1f} GB/s")
    for name, arrays, run in (
        ("fill", 1, lambda: fill(y)),
        ("copy", 2, lambda: copy(y, x)),
        ("saxpy", 3, lambda: saxpy(y, 2, x)),
        ("sum", 1, lambda: add_up(total, x)),
    ):
        rate = 4 * arrays * count / seconds_for(run, options.calls)
        print(f"{name:17} {rate / 1e9:8.1f} GB/s  {rate / roof:4.0%} (target {SHARE_OF_COPY:.0%})")
    launch = seconds_for(lambda: fill(total), 100 * options.calls)
    print(f"{'launch':17} {launch * 1e6:8.1f} µs         (target {LAUNCH_SECONDS * 1e6:.0f} µs)")


if __name__ == "__main__":
    main()
