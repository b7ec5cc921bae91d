"""A multigrid cycle for a Laplacian with obstacles, which preconditions conjugate gradients.

The finest level is the grid, flat and with a border, and its vectors are 0 where cells are not
free. The others are graphs, from `geometry/cell_grid.h`, which keep the two sides of a thin wall
apart. A coarse link is the sum of the fine ones that cross it. That is twice too stiff, so each
correction is doubled. Visiting each coarse level twice, in a W-cycle, then keeps the cycle positive
definite, and its rate independent of the number of levels.
"""

import math
from typing import Any

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi._base.primitives import DataType
from liangyi.linalg._operands import uploaded

FREE, SOLID, FIXED = range(3)

_COARSEST_NODES = 100
# Two steps of Jacobi's, at the roots of Chebyshev's polynomial for what a coarse grid cannot see.
_WEIGHTS = tuple(1 / (7 / 6 + sign * 5 / 6 / math.sqrt(2)) for sign in (1, -1))

Array = ti.types.ndarray()
Strides = ti.types.vector(2, ti.i32)
"""Those of the first two of three axes. In 2-D the first is 0."""


class _Grid:
    def __init__(self, faces: Any, strides: list[int], dtype: DataType) -> None:
        self._stencil = faces, strides
        self.other = ti.ndarray(dtype, faces.shape)

    def smooth(self, weight: float, b: Any, x: Any, result: Any) -> None:
        """`x` is None for zero."""
        _smooth_grid(*self._stencil, x is None, weight, b, b if x is None else x, result)

    def residual(self, b: Any, x: Any, result: Any) -> None:
        _grid_residual(*self._stencil, b, x, result)


class _Graph:
    def __init__(self, parts: tuple[bytes, ...], dtype: DataType) -> None:
        groups, member_starts, members, *links = (
            np.frombuffer(part, kind) for part, kind in zip(parts, "iiiiiff", strict=True)
        )
        self.groups, self.member_starts, self.members = map(
            uploaded, (groups, member_starts, members)
        )
        self._links: tuple[Any, Any, Any, Any] = tuple(map(uploaded, links))
        self.b, self.x, self.other = (ti.ndarray(dtype, len(member_starts) - 1) for _ in range(3))

    def smooth(self, weight: float, b: Any, x: Any, result: Any) -> None:
        _smooth_graph(*self._links, x is None, weight, b, b if x is None else x, result)

    def residual(self, b: Any, x: Any, result: Any) -> None:
        _graph_residual(*self._links, b, x, result)

    def pseudo_inverse(self) -> np.ndarray:
        starts, neighbours, weights, anchors = map(np.asarray, self._links)
        joins = np.zeros((len(anchors), len(anchors)))
        rows = np.repeat(np.arange(len(anchors)), np.diff(starts))
        joins[rows, neighbours[: len(rows)]] = weights[: len(rows)]
        return np.linalg.pinv(np.diag(joins.sum(axis=1) + anchors) - joins, 1e-12, hermitian=True)


class Multigrid:
    """`kinds` has a border, and `faces` counts for each free cell those that are not solid."""

    def __init__(self, kinds: np.ndarray, faces: Any, dtype: DataType) -> None:
        coarse = _core.coarsen_cells(kinds, kinds.strides, _COARSEST_NODES)
        self._levels: list[Any] = [_Grid(faces, strides_of(kinds.shape), dtype)]
        self._levels += (_Graph(parts, dtype) for parts in coarse)
        self._inverse = uploaded(self._levels[-1].pseudo_inverse().astype(dtype.numpy).ravel())

    def __call__(self, b: Any, x: Any, depth: int = 0, is_from_zero: bool = True) -> None:
        level, coarse = self._levels[depth : depth + 2]
        level.smooth(_WEIGHTS[0], b, None if is_from_zero else x, level.other)
        level.smooth(_WEIGHTS[1], b, level.other, x)
        level.residual(b, x, level.other)
        _restrict(coarse.member_starts, coarse.members, level.other, coarse.b)
        if coarse is self._levels[-1]:
            _multiply_densely(self._inverse, coarse.b, coarse.x)
        else:
            for is_first in True, False:
                self(coarse.b, coarse.x, depth + 1, is_first)
        _prolong(coarse.groups, coarse.x, x)
        level.smooth(_WEIGHTS[1], b, x, level.other)
        level.smooth(_WEIGHTS[0], b, level.other, x)


def strides_of(box: tuple[int, ...]) -> list[int]:
    return [math.prod(box[1:]) if len(box) == 3 else 0, box[-1]]


def inner_cells(array: Any, strides: Any) -> Any:
    """In a kernel, those whose neighbours all exist."""
    return ti.ndrange((strides.max(), array.shape[0] - strides.max()))


@ti.func
def grid_product(faces: ti.template(), strides, x: ti.template(), cell):
    # Differences first, since those of a smooth `x` are exact.
    own = x[cell]
    total = ti.cast(ti.i32(faces[cell]) - ti.select(strides[0] > 0, 6, 4), x.dtype) * own
    for step in ti.static((*strides, 1)):
        total += (own - x[cell - step]) + (own - x[cell + step])
    return ti.select(faces[cell] > 0, total, 0)


@ti.func
def _jacobi_step(weight, x, residual, diagonal):
    return ti.select(diagonal > 0, x + weight * residual / diagonal, 0)


@ti.kernel
def _grid_residual(faces: Array, strides: Strides, b: Array, x: Array, result: Array):
    for cell in inner_cells(x, strides):
        result[cell] = b[cell] - grid_product(faces, strides, x, cell)


@ti.kernel
def _smooth_grid(
    faces: Array,
    strides: Strides,
    is_from_zero: ti.template(),
    weight: ti.f32,
    b: Array,
    x: Array,
    result: Array,
):
    for cell in inner_cells(b, strides):
        diagonal = ti.cast(faces[cell], b.dtype)
        if ti.static(is_from_zero):
            result[cell] = _jacobi_step(weight, 0, b[cell], diagonal)
        else:
            residual = b[cell] - grid_product(faces, strides, x, cell)
            result[cell] = _jacobi_step(weight, x[cell], residual, diagonal)


@ti.func
def _graph_row(starts, neighbours, weights, anchors, x, node):
    """A node's entry on the diagonal, and its entry of the product with `x`."""
    diagonal, product = anchors[node], anchors[node] * x[node]
    for link in range(starts[node], starts[node + 1]):
        diagonal += weights[link]
        product += weights[link] * (x[node] - x[neighbours[link]])
    return diagonal, product


@ti.kernel
def _graph_residual(
    starts: Array,
    neighbours: Array,
    weights: Array,
    anchors: Array,
    b: Array,
    x: Array,
    result: Array,
):
    for node in b:
        result[node] = b[node] - _graph_row(starts, neighbours, weights, anchors, x, node)[1]


@ti.kernel
def _smooth_graph(
    starts: Array,
    neighbours: Array,
    weights: Array,
    anchors: Array,
    is_from_zero: ti.template(),
    weight: ti.f32,
    b: Array,
    x: Array,
    result: Array,
):
    for node in b:
        diagonal, product = _graph_row(starts, neighbours, weights, anchors, x, node)
        if ti.static(is_from_zero):
            result[node] = _jacobi_step(weight, 0, b[node], diagonal)
        else:
            result[node] = _jacobi_step(weight, x[node], b[node] - product, diagonal)


@ti.kernel
def _restrict(starts: Array, members: Array, fine: Array, coarse: Array):
    for node in coarse:
        total = ti.cast(0, fine.dtype)
        for k in range(starts[node], starts[node + 1]):
            total += fine[members[k]]
        coarse[node] = total


@ti.kernel
def _prolong(groups: Array, coarse: Array, fine: Array):
    for node in fine:
        fine[node] += ti.select(groups[node] > 0, 2 * coarse[groups[node]], 0)


@ti.kernel
def _multiply_densely(matrix: Array, b: Array, x: Array):
    for row in x:
        total = ti.cast(0, x.dtype)
        for column in range(b.shape[0]):
            total += matrix[column * b.shape[0] + row] * b[column]
        x[row] = total
