"""Adds a multiple of one container to a second, into a third."""

import functools
from typing import Any

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import CONTAINERS, DSIZES, DTYPES


def prepare(container: str, dtype: str, dsize: int) -> Case:
    count = dsize // 3 // shared.numpy_type(dtype).itemsize
    first, second = (shared.small_integers(dtype, seed) for seed in range(2))
    result = shared.allocate(container, dtype, count)
    operands = [
        shared.holding(container, dtype, shared.repeated(v, count)) for v in (first, second)
    ]
    array: Any = shared.parameter(container)

    @ti.kernel
    def saxpy(z: array, x: array, y: array):
        for i in z:
            z[i] = 17 * x[i] + y[i]

    expected = shared.repeated(17 * first + second, count)
    return Case(
        functools.partial(saxpy, result, *operands),
        result.to_numpy,
        expected,
        read=2 * expected.nbytes,
        written=expected.nbytes,
        operations=2 * count,
        dtype=dtype,
    )


PLAN = Plan("saxpy", {"container": CONTAINERS, "dtype": DTYPES, "dsize": DSIZES}, prepare)
