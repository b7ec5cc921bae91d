"""Writes a constant to every element."""

import functools
from typing import Any

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import BLOCK, CONTAINERS, DSIZES, DTYPES

VALUE = 7


def _case(x: Any, container: str, dsize: int) -> Case:
    @ti.kernel
    def fill(target: shared.parameter(container)):
        for i in target:
            target[i] = VALUE

    return Case(functools.partial(fill, x), x.to_numpy, VALUE, written=dsize)


def dense(container: str, dtype: str, dsize: int) -> Case:
    count = dsize // shared.numpy_type(dtype).itemsize
    return _case(shared.allocate(container, dtype, count), container, dsize)


def sparse(container: str, dtype: str, dsize: int) -> Case:
    shared.require("sparse", "sparse fields")
    count = dsize // shared.numpy_type(dtype).itemsize
    x = ti.field(shared.kernel_type(dtype))
    ti.root.pointer(ti.i, count // BLOCK).dense(ti.i, BLOCK).place(x)

    @ti.kernel
    def activate():
        for i in range(count):
            x[i] = 1

    activate()
    return _case(x, container, dsize)


PLAN = Plan(
    "fill",
    {"container": [*CONTAINERS, "sparse"], "dtype": DTYPES, "dsize": DSIZES},
    dense,
    by_tag={"sparse": sparse},
)
