"""Dimensions and containers that several plans use."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

import liangyi as ti
from liangyi.bench.errors import NotApplicable

CONTAINERS = ("field", "ndarray")
DTYPES = ("i32", "i64", "f32", "f64")
DSIZES = {"16KB": 2**14, "256KB": 2**18, "4MB": 2**22, "64MB": 2**26}
ELEMENTS = {"element16384": 16384}
BLOCK = 8
PERIOD = 251
"""Inputs repeat with a prime period: the reference is cheap, and a misplaced element shows."""

_NUMPY_TYPES = {"i32": np.int32, "i64": np.int64, "f32": np.float32, "f64": np.float64}


def numpy_type(dtype: str) -> np.dtype:
    return np.dtype(_NUMPY_TYPES[dtype])


def require(extension: str, what: str) -> None:
    supported = importlib.import_module(f"{ti.__name__}.lang.misc").is_extension_supported
    if not supported(ti.cfg.arch, getattr(ti.extension, extension)):
        raise NotApplicable(f"this back end has no {what}")


def kernel_type(dtype: str) -> Any:
    if numpy_type(dtype).itemsize == 8:
        require("data64", "64-bit types")
    return getattr(ti, dtype)


def small_integers(dtype: str, seed: int = 0) -> np.ndarray:
    """One period of values whose sums are exact in every type."""
    return np.random.default_rng(seed).integers(1, 100, PERIOD).astype(numpy_type(dtype))


def repeated(period: np.ndarray, count: int) -> np.ndarray:
    """`period` over and over, along the first axis."""
    return np.tile(period, (-(-count // len(period)), *[1] * (period.ndim - 1)))[:count]


def allocate(container: str, dtype: str, shape: int | tuple[int, ...]) -> Any:
    return (ti.ndarray if container == "ndarray" else ti.field)(kernel_type(dtype), shape)


def holding(container: str, dtype: str, values: np.ndarray) -> Any:
    made = allocate(container, dtype, values.shape)
    made.from_numpy(values)
    return made


def parameter(container: str) -> Any:
    """The annotation of a kernel's parameter that takes such a container."""
    return ti.types.ndarray() if container == "ndarray" else ti.template()
