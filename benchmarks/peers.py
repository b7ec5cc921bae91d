"""Compares Liangyi with NumPy's copies and with parallel Numba, which must be installed.

The two take turns, and a figure is the median over the rounds. Run it with nothing else running.
"""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from compare import duration
from worker import steady
from workloads import Workload, exchange

import liangyi as ti

ROUNDS = 5
SECONDS = 0.3


@numba.njit(parallel=True, fastmath=True)
def numba_laplacian(u: np.ndarray, out: np.ndarray) -> None:
    for i in numba.prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            out[i, j] = around - np.float32(4) * u[i, j]


def report(
    name: str, ours: Workload, peer: str, run: Callable[[], Any], result: np.ndarray
) -> None:
    ours.run()
    run()
    np.testing.assert_allclose(ours.result(), result, atol=1e-5)
    times: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        for side, function in zip(times, (ours.run, run), strict=True):
            time.sleep(0.05)  # Until the other side's threads have stopped spinning.
            side.append(steady(function, ti.sync, SECONDS))
    mine, theirs = map(statistics.median, times)
    print(f"| `{name}` | {duration(mine)} | {peer} | {duration(theirs)} | {theirs / mine:.1f}x |")


def main() -> None:
    ti.init(arch=ti.cpu, cpu_max_num_threads=numba.get_num_threads())
    source = exchange.image()
    target = np.zeros_like(source)
    print("| Workload | Liangyi | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|")
    stencil = functools.partial(numba_laplacian, source, target)
    report("laplacian", exchange.laplacian(), "Numba", stencil, target)
    report("to_numpy", exchange.to_numpy(), "`numpy.copy`", source.copy, source)
    overwrite = functools.partial(np.copyto, target, source)
    report("from_numpy", exchange.from_numpy(), "`numpy.copyto`", overwrite, target)


if __name__ == "__main__":
    main()
