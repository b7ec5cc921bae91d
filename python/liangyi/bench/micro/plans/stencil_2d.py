"""Gathers from, or scatters to, the four neighbours of each cell."""

import functools
import math
from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.micro.plan import Case, Plan
from liangyi.bench.micro.plans import shared
from liangyi.bench.micro.plans.shared import BLOCK, CONTAINERS, DSIZES, DTYPES

_NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))


def _values(dtype: str, size: int) -> np.ndarray:
    """The two arrays together are a square of `size` bytes."""
    side = math.isqrt(size)
    rows, columns = side // shared.numpy_type(dtype).itemsize, side // 2
    return shared.repeated(shared.small_integers(dtype), rows * columns).reshape(rows, columns)


def _reference(values: np.ndarray, scatter: bool) -> np.ndarray:
    rows, columns = values.shape
    result = np.zeros_like(values)
    for di, dj in _NEIGHBOURS:
        shifted = np.s_[1 + di : rows - 1 + di, 1 + dj : columns - 1 + dj]
        if scatter:
            result[shifted] += values[1:-1, 1:-1]
        else:
            result[1:-1, 1:-1] += values[shifted]
    return result


def _case(
    arrays: tuple[Any, Any],
    values: np.ndarray,
    scatter: bool,
    bls: bool,
    container: str,
    dtype: str,
) -> Case:
    """The values lie in the middle of the first array, and the result in that of the second."""
    margin = (arrays[0].shape[0] - len(values)) // 2
    bottom, right = (margin + extent for extent in values.shape)

    @ti.kernel
    def stencil(x: shared.parameter(container), y: shared.parameter(container)):
        if ti.static(bls and scatter):
            ti.block_local(y)
        if ti.static(bls and not scatter):
            ti.block_local(x)
        for i, j in x:
            if margin < i < bottom - 1 and margin < j < right - 1:
                if ti.static(scatter):
                    for di, dj in ti.static(_NEIGHBOURS):
                        y[i + di, j + dj] += x[i, j]
                else:
                    y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]

    inner = values[1:-1, 1:-1]
    return Case(
        functools.partial(stencil, *arrays),
        lambda: arrays[1].to_numpy()[margin:bottom, margin:right],
        _reference(values, scatter),
        read=inner.nbytes if scatter else values.nbytes,
        written=0 if scatter else inner.nbytes,
        updated=values.nbytes if scatter else 0,
        operations=inner.size * (4 if scatter else 3),
        dtype=dtype,
    )


def dense(scatter: bool, bls: bool, container: str, dtype: str, dsize_2d: int) -> Case:
    values = _values(dtype, dsize_2d)
    result = shared.allocate(container, dtype, values.shape)
    arrays = shared.holding(container, dtype, values), result
    return _case(arrays, values, scatter, bls, container, dtype)


def sparse(scatter: bool, bls: bool, container: str, dtype: str, dsize_2d: int) -> Case:
    shared.require("sparse", "sparse fields")
    values = _values(dtype, dsize_2d)
    x, y = (ti.field(shared.kernel_type(dtype)) for _ in range(2))
    # A ring of inactive blocks keeps the halo of a cached block inside the field.
    for field in (x, y):
        blocks = ti.root.pointer(ti.ij, [extent // BLOCK + 2 for extent in values.shape])
        blocks.dense(ti.ij, BLOCK).place(field)

    @ti.kernel
    def activate(source: ti.types.ndarray()):
        for i, j in source:
            x[BLOCK + i, BLOCK + j] = source[i, j]
            y[BLOCK + i, BLOCK + j] = 0

    activate(values)
    return _case((x, y), values, scatter, bls, container, dtype)


PLAN = Plan(
    "stencil_2d",
    {
        "scatter": {"scatter": True, "gether": False},  # So spelt in existing files of results.
        "bls": {"bls_on": True, "bls_off": False},
        "container": [*CONTAINERS, "sparse"],
        "dtype": DTYPES,
        "dsize_2d": DSIZES,
    },
    dense,
    by_tag={"sparse": sparse},
    exclude=[("bls_on", container) for container in CONTAINERS],  # They have no blocks to cache.
)
