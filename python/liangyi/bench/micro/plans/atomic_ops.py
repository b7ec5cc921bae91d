"""Reduces a container into one element with an atomic operation."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import CONTAINERS, DSIZES, DTYPES

_REDUCTIONS: dict[str, Callable[[np.ndarray], Any]] = {
    "atomic_add": np.sum,
    "atomic_sub": lambda values: -np.sum(values),
    "atomic_and": np.bitwise_and.reduce,
    "atomic_or": np.bitwise_or.reduce,
    "atomic_xor": np.bitwise_xor.reduce,
    "atomic_max": np.max,
    "atomic_min": np.min,
}
_BITWISE = ("atomic_and", "atomic_or", "atomic_xor")


def _operands(operation: str, dtype: str, count: int) -> np.ndarray:
    """Partial sums stay small, so floats add exactly in any order. Three marks each show."""
    period = shared.small_integers(dtype)
    period = period - np.roll(period, 1) if operation not in _BITWISE else period
    values = shared.repeated(period, count)
    values[[0, count // 2, -1]] = [1024, 2048, 4096]
    return -1 - values if operation in ("atomic_and", "atomic_min") else values


def prepare(atomic_op: str, container: str, dtype: str, dsize: int) -> Case:
    values = _operands(atomic_op, dtype, dsize // shared.numpy_type(dtype).itemsize)
    total = shared.allocate(container, dtype, ())
    operands = shared.holding(container, dtype, values)
    total[None] = -1 if atomic_op == "atomic_and" else 0
    update = getattr(ti, atomic_op)

    @ti.kernel
    def reduce(y: shared.parameter(container), x: shared.parameter(container)):
        for i in x:
            update(y[None], x[i])

    return Case(
        functools.partial(reduce, total, operands),
        lambda: total[None],
        _REDUCTIONS[atomic_op](values),
        read=dsize,
        operations=len(values),
        dtype=dtype,
    )


PLAN = Plan(
    "atomic_ops",
    {"atomic_op": list(_REDUCTIONS), "container": CONTAINERS, "dtype": DTYPES, "dsize": DSIZES},
    prepare,
    exclude=[(operation, dtype) for operation in _BITWISE for dtype in ("f32", "f64")],
    on_request=("atomic_sub", "atomic_and", "atomic_xor", "atomic_max"),
)
