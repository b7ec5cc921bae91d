"""Programs as an ordinary user would write them. The same source runs on Liangyi and on Taichi."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Workload:
    """A prepared program. `result` is read after the first runs and compared with the peer's."""

    run: Callable[[], Any]
    result: Callable[[], Any]
    tolerance: float = 1e-5  # Relative to the largest magnitude in the result.
    outliers: float = 0.0  # The share that may differ more, where rounding flips a branch.


# Name: module, function and arguments.
CATALOGUE: dict[str, tuple[Any, ...]] = {
    "julia": ("divergent", "julia"),
    "sphere_tracing": ("divergent", "sphere_tracing"),
    "path_tracer": ("path_tracer", "path_tracer"),
    "sin_exp_chain": ("streaming", "sin_exp_chain"),
    "saxpy": ("streaming", "saxpy"),
    "stencil_field": ("streaming", "stencil_field"),
    "stencil_numpy": ("streaming", "stencil_numpy"),
    "fluid_2d": ("particles", "fluid_2d"),
    "solid_3d": ("particles", "solid_3d"),
    "launch": ("launches", "two_arrays"),
    "six_arrays": ("exchange", "six_arguments", "numpy"),
    "six_tensors": ("exchange", "six_arguments", "torch"),
    "read_element": ("exchange", "read_element"),
    "read_component": ("exchange", "read_component"),
    "from_numpy": ("exchange", "from_numpy"),
    "to_numpy": ("exchange", "to_numpy"),
    "laplacian": ("exchange", "laplacian"),
    "unrolled_100": ("unrolled", "unrolled", 100),
    "unrolled_1000": ("unrolled", "unrolled", 1000),
    "unrolled_10000": ("unrolled", "unrolled", 10000),
}

# These run only when they are named, since both Pythons need PyTorch.
ON_REQUEST = {"six_tensors"}
