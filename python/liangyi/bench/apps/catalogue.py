"""The applications: where each one's source is, its sizes, and how closely results must agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Size:
    """A count that `--scale` multiplies, or one side of a grid whose cells it multiplies."""

    standard: int
    axes: int = 1
    multiple: int = 1
    least: int = 16

    def at(self, scale: float) -> int:
        scaled = self.standard * scale ** (1 / self.axes)
        return max(round(scaled / self.multiple) * self.multiple, self.least)


@dataclass(frozen=True)
class App:
    name: str
    source: str
    """`module.function`, in `programs` and in the folder of each peer that has its own version."""
    title: str
    """Formatted with the arguments."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float = 1e-4
    """Relative to the largest magnitude in the result."""
    outliers: float = 0.0
    """The share of the result that may differ by more, where rounding flips a branch."""
    steps: int = 5
    """How many runs lie between two resets, and come before the check."""
    figure: str = "run"
    """What the application is there to measure: `run`, `first_call` or `start_up`."""
    processes: int = 1
    warm_cache: bool = False
    needs: str | None = None
    """A package that must be installed beside the library."""
    on_request: bool = False
    """It runs only when it is named, because a peer takes very long."""

    def arguments_at(self, scale: float) -> dict[str, Any]:
        return {k: v.at(scale) if isinstance(v, Size) else v for k, v in self.arguments.items()}


def _square(side: int, multiple: int = 2, least: int = 16) -> Size:
    return Size(side, 2, multiple, least)


def _cube(side: int, multiple: int = 1, least: int = 16) -> Size:
    return Size(side, 3, multiple, least)


def _awkward(name: str, title: str, **size: Size) -> App:
    return App(name, f"awkward_loops.{name}", title, size, tolerance=1e-3, outliers=1e-3, steps=1)


_MPM_2D = {"particles": Size(32768), "cells": _square(128)}
_PATHS = {"side": _square(512, 32, least=64), "samples": 4}

# fmt: off
_CORE = [
    App("julia", "julia.julia", "Julia set, {side}²", {"side": _square(1024)},
        outliers=0.005, steps=1),
    App("sphere_tracer", "sphere_tracer.sphere_tracer", "Sphere tracer, {side}²",
        {"side": _square(1024)}, tolerance=1e-3, outliers=0.005, steps=1),
    App("path_tracer", "path_tracer.path_tracer", "Path tracer, {side}², {samples} samples",
        _PATHS, tolerance=0.03, steps=1),
    App("nbody", "nbody.nbody", "N-body, {bodies:,} bodies", {"bodies": Size(8192)}, steps=2),
    App("mpm_2d", "mpm_2d.mpm_2d", "Material point, {particles:,} particles, {cells}²",
        _MPM_2D, tolerance=1e-3, steps=20),
    App("mpm_3d", "mpm_3d.mpm_3d", "Material point with SVD, {particles:,} particles, {cells}³",
        {"particles": Size(65536), "cells": _cube(64)}, tolerance=2e-3),
    App("sph", "sph.sph", "SPH with cell lists, {particles:,} particles",
        {"particles": Size(50_000)}, tolerance=1e-3, steps=2),
    App("lbm_2d", "lattice_boltzmann.lattice_boltzmann", "Lattice Boltzmann D2Q9, {side}², 2 steps",
        {"side": _square(512), "axes": 2}),
    App("lbm_3d", "lattice_boltzmann.lattice_boltzmann",
        "Lattice Boltzmann D3Q19, {side}³, 2 steps", {"side": _cube(96), "axes": 3}, steps=2),
    App("red_black", "poisson.red_black", "Poisson, a red-black sweep, {side}²",
        {"side": _square(512)}, steps=50),
    App("conjugate_gradients", "poisson.conjugate_gradients",
        "Poisson, a conjugate-gradient step, {side}²", {"side": _square(2048)}, tolerance=5e-3),
    App("image_filter", "image_filter.image_filter", "5x5 filter, {width}x{height} RGB",
        {"height": _square(1080), "width": _square(1920)}, tolerance=0, steps=1),
    App("histogram", "histogram.histogram", "Histogram of {values:,} bytes",
        {"values": Size(2**24)}, tolerance=0, steps=2),
    App("svd", "svd.svd", "3x3 SVD, {matrices:,} matrices", {"matrices": Size(100_000)},
        tolerance=2e-3, outliers=0.002, steps=1),
    App("sparse_stencil", "sparse_grids.sparse_stencil", "Sparse stencil, {side}², 10% active",
        {"side": _square(4096, 8, least=128)}),
    App("launch", "launches.launch", "Launch on two arrays of 16", tolerance=0),
]

_EVERYDAY = [
    App("cloth", "cloth.cloth", "Cloth, {side}² masses", {"side": _square(256)},
        tolerance=2e-3, outliers=0.001, steps=10),
    App("reaction_diffusion", "reaction_diffusion.reaction_diffusion",
        "Reaction-diffusion, {side}², 2 steps", {"side": _square(1024)}),
    App("kmeans", "kmeans.kmeans", "K-means, {points:,} points in {axes}-D, {clusters} clusters",
        {"points": Size(500_000, least=4096), "clusters": 32, "axes": 8}, tolerance=5e-3, steps=2),
    App("monte_carlo", "monte_carlo.monte_carlo", "Monte Carlo, {paths:,} paths of {dates} dates",
        {"paths": Size(2**17, least=2**16), "dates": 32}, tolerance=0.025, steps=1),
    App("finite_elements", "finite_elements.finite_elements",
        "Finite elements, 6 x {side}³ tetrahedra", {"side": _cube(32, least=4)}, tolerance=1e-3),
    App("tree_traversal", "tree_traversal.tree_traversal",
        "Tree traversal, {side}² rays, depth {depth}", {"side": _square(512), "depth": 14},
        outliers=0.002, steps=1),
]

_AWKWARD = [
    _awkward("listed_particles", "Particles listed by block, {count:,}", count=Size(200_000)),
    _awkward("rare_update", "A store beside a rare update, {count:,}", count=Size(500_000)),
    _awkward("own_runs", "Each fills its own run, {count:,}", count=Size(40_000)),
    _awkward("clamped_red_black", "Red-black with clamps, {side}²", side=_square(700)),
    _awkward("rare_flag", "A flag that is rarely set, {count:,}", count=Size(500_000)),
    _awkward("robots", "A robot in {environments:,} environments", environments=Size(4_096)),
    _awkward("silent_print", "A print that never runs, {count:,}", count=Size(40_000)),
    _awkward("scatter_and_store", "A scatter beside a rare store, {count:,}", count=Size(500_000)),
    _awkward("ragged_rows", "A sparse product, {count:,} rows", count=Size(20_000)),
    _awkward("power_law_rows", "A search of power-law rows, {count:,}", count=Size(32_000)),
    _awkward("random_paths", "Paths that end at random, {count:,}", count=Size(60_000)),
    _awkward("small_tables", "Constants from small tables, {count:,}", count=Size(200_000)),
    _awkward("upwind", "An upwind choice, {side}²", side=_square(512)),
    _awkward("small_blocks", "Sparse blocks of 4³, {side}³", side=_cube(64, 4)),
    _awkward("sparse_on_one_thread", "A sparse loop on one thread, {side}³",
             side=_cube(512, 32, least=32)),
    _awkward("powers_of_two", "Powers of two, {count:,}", count=Size(500_000)),
]

_NESTS = [
    App("matrix_product", "nests.matrix_product", "Product of matrices, {side}²",
        {"side": _cube(512)}, steps=1),
    App("dense_layer", "nests.dense_layer", "Dense layer of {width}, {batch} samples",
        {"batch": Size(256), "width": 512}, steps=1),
    App("convolution", "nests.convolution", "3x3 convolution, {side}², {channels} channels",
        {"side": _square(56), "channels": 32}, steps=1),
    App("nearest_centre", "nests.nearest_centre",
        "Nearest of {centres} centres, {points:,} points in {axes}-D",
        {"points": Size(16384), "centres": 64, "axes": 32}, steps=1),
    App("common_subsequence", "nests.common_subsequence", "Longest common subsequence, {length:,}²",
        {"length": _square(2000)}, tolerance=0, steps=1),
    App("gauss_seidel", "nests.gauss_seidel", "Gauss-Seidel in order, {side}²",
        {"side": _square(1024)}),
    App("tridiagonal", "nests.tridiagonal", "Tridiagonal solves along rows, {side}²",
        {"side": _square(1000)}, steps=1),
    App("byte_blur", "nests.byte_blur", "3x3 mean of bytes, {side}²", {"side": _square(1024)},
        tolerance=0, steps=1),
    App("median_filter", "nests.median_filter", "3x3 median, {side}²", {"side": _square(512)},
        tolerance=0, steps=1),
]

_SPARSE = [
    App("sparse_fill_4MB", "sparse_grids.sparse_fill", "Sparse fill, {values:,} cells",
        {"values": Size(2**20, multiple=8)}, tolerance=0, steps=1),
    App("sparse_fill_64MB", "sparse_grids.sparse_fill", "Sparse fill, {values:,} cells",
        {"values": Size(2**24, multiple=8)}, tolerance=0, steps=1),
    App("sparse_gather", "sparse_grids.four_points", "Sparse 4-point gather, {side}²",
        {"side": _square(2048, 8, least=32), "scatter": False}, tolerance=0, steps=1),
    App("sparse_scatter", "sparse_grids.four_points", "Sparse 4-point scatter, {side}²",
        {"side": _square(2048, 8, least=32), "scatter": True}, tolerance=0, steps=2),
    App("sparse_mpm", "mpm_3d.mpm_3d", "Sparse material point, {particles:,} particles, {cells}³",
        {"particles": Size(65536), "cells": _cube(128, 4), "sparse": True},
        tolerance=2e-3, steps=3),
]

_BASICS = [
    App("sin_exp_chain", "streaming.sin_exp_chain", "Chain of sin and exp, {values:,} values",
        {"values": Size(2**20)}, steps=1),
    App("laplacian", "streaming.laplacian", "Laplacian of a NumPy array, {side}²",
        {"side": _square(4096)}, steps=1),
    App("laplacian_nested", "streaming.laplacian", "Laplacian by two nested loops, {side}²",
        {"side": _square(2048), "nested": True}, steps=1),
    App("six_arrays", "launches.six_arguments", "Launch on six NumPy arrays", {"tensors": False}),
    App("six_tensors", "launches.six_arguments", "Launch on six PyTorch tensors", {"tensors": True},
        needs="torch"),
    App("read_element", "exchange.read_element", "Reading x[i] from Python"),
    App("read_component", "exchange.read_component", "Reading x[i][j] from Python"),
    App("from_numpy", "exchange.from_numpy", "from_numpy, {side}²", {"side": _square(4096)},
        tolerance=0, steps=1),
    App("to_numpy", "exchange.to_numpy", "to_numpy, {side}²", {"side": _square(4096)},
        tolerance=0, steps=1),
    *(App(f"unrolled_{n}", "unrolled.unrolled", "First call, {statements:,} statements",
          {"statements": Size(n)}, steps=1, figure="first_call", on_request=n > 1000)
      for n in (100, 1000, 10_000)),
    App("cached_mpm_2d", "mpm_2d.mpm_2d", "First call with a warm disk cache, material point",
        _MPM_2D, tolerance=1e-3, figure="first_call", processes=3, warm_cache=True),
    App("start_up", "launches.launch", "Import and init", figure="start_up", processes=3),
]

_BLOCK = {"particles": Size(16384), "cells": _square(128)}
_GRADIENTS = [
    App("mpm_gradient", "mpm_gradient.mpm_gradient",
        "Gradient of {steps} material-point steps, {particles:,} particles, {cells}²",
        _BLOCK | {"steps": 32}, tolerance=2e-3, steps=1),
    App("spring_controller", "spring_controller.spring_controller",
        "Gradient of a mass-spring controller, {steps:,} steps of 4 kernels",
        {"steps": Size(1024)}, tolerance=2e-3, steps=1),
    App("mpm_gradient_compile", "mpm_gradient.mpm_gradient",
        "First call of the gradients, material point", _BLOCK | {"steps": 2, "warm_forward": True},
        tolerance=2e-3, steps=1, figure="first_call"),
    App("spring_controller_compile", "spring_controller.spring_controller",
        "First call of the gradients, mass-spring controller", {"steps": 16, "warm_forward": True},
        tolerance=2e-3, steps=1, figure="first_call"),
]
# fmt: on

GROUPS = {
    "core": _CORE,
    "everyday": _EVERYDAY,
    "awkward": _AWKWARD,
    "nests": _NESTS,
    "sparse": _SPARSE,
    "gradients": _GRADIENTS,
    "basics": _BASICS,
}
DEFAULT_GROUP = "core"
"""The only group that enters the geometric means."""
APPS = {app.name: app for apps in GROUPS.values() for app in apps}
