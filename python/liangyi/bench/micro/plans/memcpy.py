"""Copies one container to another."""

import functools

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import CONTAINERS, DSIZES, DTYPES


def prepare(container: str, dtype: str, dsize: int) -> Case:
    count = dsize // 2 // shared.numpy_type(dtype).itemsize
    values = shared.repeated(shared.small_integers(dtype), count)
    target = shared.allocate(container, dtype, count)
    source = shared.holding(container, dtype, values)

    @ti.kernel
    def memcpy(dst: shared.parameter(container), src: shared.parameter(container)):
        for index in ti.grouped(dst):
            dst[index] = src[index]

    run = functools.partial(memcpy, target, source)
    return Case(run, target.to_numpy, values, read=values.nbytes, written=values.nbytes)


PLAN = Plan("memcpy", {"container": CONTAINERS, "dtype": DTYPES, "dsize": DSIZES}, prepare)
