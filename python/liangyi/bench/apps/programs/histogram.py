"""Counts how often each byte occurs."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def histogram(values: int) -> Program:
    data = ti.field(ti.u8, values)
    bins = ti.field(int, 256)

    @ti.kernel
    def count():
        for b in bins:
            bins[b] = 0
        for i in data:
            bins[int(data[i])] += 1

    data.from_numpy(inputs.random_bytes(values))
    return Program(count, bins.to_numpy)
