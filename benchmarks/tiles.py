"""Times plain loops against NumPy's BLAS and PyTorch's conv2d. Results are checked first.

python benchmarks/tiles.py [--threads N]
"""

import argparse
import functools
import os
import time
from collections.abc import Callable
from typing import Any


def best_time(action: Callable[[], Any], threads: int, seconds: float = 0.1) -> float:
    """On one thread it is processor time, which other programs disturb less."""
    clock = time.process_time if threads == 1 else time.perf_counter
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def compare(threads: int, bits: int) -> None:
    import numpy as np
    import torch

    import liangyi as ti
    from liangyi.bench.apps import inputs
    from liangyi.bench.apps.programs import nests

    def given(*shapes: tuple[int, ...]) -> list[np.ndarray]:
        kind = f"f{bits // 8}"
        return [inputs.uniform(shape, -1, 1, k).astype(kind) for k, shape in enumerate(shapes)]

    def product(side: int) -> Callable[[], Any]:
        a, b, c = given(*[(side, side)] * 3)
        return lambda: np.matmul(a, b, out=c)

    def layer(batch: int, width: int) -> Callable[[], Any]:
        x, weights, bias = given((batch, width), (width, width), (width,))
        return lambda: np.maximum(x @ weights.T + bias, 0)

    def convolution(side: int, channels: int, padding: int) -> Callable[[], Any]:
        extent = side + 2 - 2 * padding
        shapes = (2, channels, extent, extent), (channels, channels, 3, 3)
        x, weights = map(torch.from_numpy, given(*shapes))
        return functools.partial(torch.conv2d, x, weights, padding=padding)

    cases: list[tuple[Any, Any, tuple[int, ...]]] = [
        (nests.matrix_product, product, (500,)),
        (nests.matrix_product, product, (1024,)),
        (nests.dense_layer, layer, (256, 512)),
        (nests.convolution, convolution, (56, 64, 0)),
        (nests.convolution, convolution, (56, 64, 1)),
    ]
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, cpu_tier="compiled")
    for ours, theirs, sizes in cases:
        program, peer = ours(*sizes, bits=bits), theirs(*sizes)
        program.run()
        np.testing.assert_allclose(program.result(), np.asarray(peer()), atol=1e-3)
        time.sleep(0.2)  # The peer's threads spin for a while.
        own, other = best_time(program.run, threads), best_time(peer, threads)
        name = f"{ours.__name__}{sizes}, f{bits}"
        print(f"{name:34} {own * 1e3:8.2f} ms {other * 1e3:8.2f} ms {other / own:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    # The libraries read these when they are imported.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    print(f"{'':34} {'Liangyi':>11} {'library':>11} {'ratio':>6}")
    for bits in (32, 64):
        compare(threads, bits)


if __name__ == "__main__":
    main()
