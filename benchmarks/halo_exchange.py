"""The halo exchange's share of a step, and a model of weak scaling from it.

mpirun -n 2 python benchmarks/halo_exchange.py
"""

import math
import statistics
import time

import numpy as np

import liangyi as ti
from liangyi import distributed

# The model's assumptions about a cluster.
LATENCY = 5e-6  # Seconds for a message, with mpi4py's part.
BANDWIDTH = 12.5e9 / 32  # Bytes a second for one rank: 100 Gbit/s for a host of 32.

BLOCKS = [(256, 256), (2048, 2048), (64, 64, 64), (256, 256, 256)]


@ti.kernel
def diffuse(old: ti.template(), new: ti.template(), cells: ti.template()):
    for at in ti.grouped(cells):
        near = 0.0
        for axis in ti.static(range(len(old.shape))):
            step = ti.Vector.unit(len(old.shape), axis, int)
            near += old[at - step] + old[at + step] - 2 * old[at]
        new[at] = old[at] + 0.1 * near


def median_seconds(grid, steps, repeats):
    """The time of each step on the slowest rank, when they run one after another."""
    times = []
    for _ in range(repeats + 1):
        marks = [time.perf_counter()]
        for step in steps:
            step()
            marks.append(time.perf_counter())
        times.append(np.diff(marks))
    return grid.all_reduce(np.array([statistics.median(t) for t in np.array(times[1:]).T]), "max")


def measure(block):
    ranks = (distributed.size,) + (1,) * (len(block) - 1)
    grid = distributed.Grid(np.multiply(block, ranks), periodic=True, ranks=ranks)
    u, v = grid.field(ti.f32), grid.field(ti.f32)
    u.local(copy=False)[...] = np.random.default_rng(grid.rank).random(block, np.float32)
    # The peer: the same kernel on ordinary fields that hold the same block and ghosts.
    a, b = (ti.field(ti.f32, np.add(block, 2), offset=(-1,) * len(block)) for _ in range(2))
    whole = np.pad(u.to_numpy(), 1, "wrap")
    a.from_numpy(whole[tuple(slice(span.start, span.stop + 2) for span in u.owned)])
    box = ti.ndrange(*block)

    diffuse(u, v, grid.cells)
    diffuse(a, b, box)
    np.testing.assert_allclose(v.local(), b.to_numpy()[(slice(1, -1),) * len(block)], rtol=1e-6)
    fields = [u, v]

    def step():
        diffuse(*fields, grid.cells)
        fields.reverse()

    repeats = min(max(2**28 // math.prod(block), 15), 500)
    # The barrier keeps the wait for a slower rank out of the exchange's time.
    steps = [grid.barrier, lambda: grid.exchange(fields[0]), step]
    _, exchange, kernel = median_seconds(grid, steps, repeats)
    (ordinary,) = median_seconds(grid, [lambda: (diffuse(a, b, box), diffuse(b, a, box))], repeats)
    (in_turn,) = median_seconds(grid, [lambda: (steps[1](), step())], repeats)
    (together,) = median_seconds(grid, [step], repeats)
    return kernel, ordinary / 2, exchange, together / in_turn


def modelled_efficiency(block, kernel, exchange, ranks):
    """Against the kernel alone. Every ghost crosses the network, and each step reduces a number."""
    messages = min(3 ** len(block), ranks) - 1
    ghost_bytes = 4 * (math.prod(n + 2 for n in block) - math.prod(block))
    reduction = 2 * math.ceil(math.log2(ranks)) * LATENCY
    return kernel / (kernel + exchange + messages * LATENCY + ghost_bytes / BANDWIDTH + reduction)


def main():
    ti.init()
    for block in BLOCKS:
        kernel, ordinary, exchange, together = measure(block)
        model = [modelled_efficiency(block, kernel, exchange, n) for n in (8, 64, 1000)]
        if distributed.rank == 0:
            print(
                f"{block}: kernel {kernel * 1e6:.0f} us (ordinary fields {ordinary * 1e6:.0f}), "
                f"exchange {exchange * 1e6:.0f} us = {exchange / (kernel + exchange):.1%}, "
                f"step with no call to exchange x{together:.2f}; model for 8, 64 and 1000 ranks: "
                + ", ".join(f"{share:.0%}" for share in model)
            )


if __name__ == "__main__":
    main()
