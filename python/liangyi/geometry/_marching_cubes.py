"""The surface on which a 3-D field has a given value."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.primitives import resolve_dtype
from liangyi.algorithms import PrefixSumExecutor
from liangyi.data import interop
from liangyi.geometry._cube_cases import MOST_TRIANGLES, case_table

_MOST_ELEMENTS = (2**31 - 1) // MOST_TRIANGLES

Array = ti.types.ndarray()


def marching_cubes(
    values: Any,
    level: float = 0.0,
    spacing: float | Sequence[float] = 1.0,
    origin: float | Sequence[float] = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and the triangles of a level surface, which face the higher values.

    Triangles share their vertices, and the surface is closed except at the border of the field.
    Element `[i, j, k]` lies at `origin + spacing * (i, j, k)`.
    """
    grid, first = _as_ndarray(values)
    place = np.array([np.broadcast_to(origin, 3), np.broadcast_to(spacing, 3)], float)
    if not (np.isfinite(place).all() and (place[1] > 0).all() and math.isfinite(level)):
        raise ValueError("the level, the origin and the spacing must be finite, and that above 0")
    real, count = grid.dtype.numpy, math.prod(grid.shape)
    place[0] += place[1] * first
    if (stray := _first_nan(grid)) < count:
        index = np.add(np.unravel_index(stray, grid.shape), first)
        raise ValueError(f"the element {index.tolist()} is NaN, so no surface can pass near it")
    nothing = np.zeros((0, 3), real), np.zeros((0, 3), np.int32)
    if min(grid.shape) < 2:
        return nothing

    # Each element owns the edges and the cube that start at it.
    cut, table = np.array([level], real), case_table()
    vertex_starts, face_starts = ti.ndarray(ti.i32, count + 1), ti.ndarray(ti.i32, count + 1)
    _count(grid, cut, table, vertex_starts, face_starts)
    for starts in vertex_starts, face_starts:
        PrefixSumExecutor(count + 1).run(starts)
    if face_starts[count] == 0:
        return nothing
    vertices = ti.Vector.ndarray(3, grid.dtype, vertex_starts[count])
    faces = ti.Vector.ndarray(3, ti.i32, face_starts[count])
    _place_vertices(grid, cut, place.astype(real), vertex_starts, vertices)
    _join_vertices(grid, cut, table, vertex_starts, face_starts, faces)
    return vertices.to_numpy(), faces.to_numpy()


def _as_ndarray(values: Any) -> tuple[Any, Sequence[int]]:
    """With the lowest index on each axis."""
    is_own = isinstance(values, ti.Field | ti.Ndarray)
    values = values if is_own else np.asanyarray(values)
    if len(values.shape) != 3 or (is_own and (values._members or values._element_shape)):
        raise ValueError(f"marching cubes needs scalars on 3 axes, not {values.shape}")
    if not 0 < math.prod(values.shape) <= _MOST_ELEMENTS:
        raise ValueError(f"marching cubes takes 1 to {_MOST_ELEMENTS:,} elements: {values.shape}")
    kind = values.dtype.numpy if is_own else interop.as_numpy(values).dtype
    real = {"f": ti.f32, "d": ti.f64}.get(kind.char) or resolve_dtype(float)
    if isinstance(values, ti.Ndarray) and values.dtype is real:
        return values, (0, 0, 0)
    grid = ti.ndarray(real, values.shape)
    if isinstance(values, ti.Field):
        _load(values, values._storage.lowest_index, grid)
        return grid, values._storage.lowest_index
    grid.from_numpy(values)
    return grid, (0, 0, 0)


@ti.kernel
def _load(field: ti.template(), first: ti.types.vector(3, ti.i32), grid: Array):
    for at in ti.grouped(grid):
        grid[at] = ti.cast(field[at + first], grid.dtype)


@ti.func
def _number(grid: ti.template(), at):
    return (at[0] * grid.shape[1] + at[1]) * grid.shape[2] + at[2]


@ti.func
def _beside(grid: ti.template(), at, corner):
    """Beyond the border it is the element itself, so that no edge there is crossed."""
    step = ti.Vector([corner & 1, corner >> 1 & 1, corner >> 2], ti.i32)
    return ti.min(at + step, ti.Vector(grid.shape) - 1)


@ti.func
def _crossed(grid: ti.template(), cut, at):
    """For each axis, 1 if the edge from an element has a vertex."""
    ends = ti.Vector([grid[_beside(grid, at, 1 << axis)] for axis in range(3)])
    return ti.cast((ends < cut) != (grid[at] < cut), ti.i32)


@ti.func
def _case(grid: ti.template(), cut, at):
    case = ti.i32(0)
    for corner in ti.static(range(8)):
        case |= ti.cast(grid[_beside(grid, at, corner)] < cut, ti.i32) << corner
    return ti.select((at < ti.Vector(grid.shape) - 1).all(), case, 0)


@ti.kernel
def _first_nan(grid: Array) -> ti.i32:
    first = ti.i32(2**31 - 1)
    for at in ti.grouped(grid):
        if ti.math.isnan(grid[at]):
            ti.atomic_min(first, _number(grid, at))
    return first


@ti.kernel
def _count(grid: Array, cut: Array, table: Array, vertex_counts: Array, face_counts: Array):
    for at in ti.grouped(grid):
        vertex_counts[_number(grid, at) + 1] = _crossed(grid, cut[0], at).sum()
        face_counts[_number(grid, at) + 1] = table[_case(grid, cut[0], at), 0]


@ti.kernel
def _place_vertices(grid: Array, cut: Array, place: Array, starts: Array, vertices: Array):
    for at in ti.grouped(grid):
        vertex, crossed = starts[_number(grid, at)], _crossed(grid, cut[0], at)
        for axis in ti.static(range(3)):
            if crossed[axis]:
                here, there = grid[at] - cut[0], grid[_beside(grid, at, 1 << axis)] - cut[0]
                share = here / (here - there)
                if abs(here) == ti.math.inf:
                    share = ti.cast(ti.select(abs(there) == ti.math.inf, 0.5, 1.0), grid.dtype)
                index = ti.cast(at, grid.dtype)
                index[axis] += ti.select(share >= 0, share, 0)
                vertices[vertex] = [place[0, k] + place[1, k] * index[k] for k in range(3)]
                vertex += 1


@ti.kernel
def _join_vertices(
    grid: Array, cut: Array, table: Array, vertex_starts: Array, starts: Array, faces: Array
):
    for at in ti.grouped(grid):
        first = starts[_number(grid, at)]
        for triangle in range(starts[_number(grid, at) + 1] - first):
            case = _case(grid, cut[0], at)
            for k in ti.static(range(3)):
                edge = table[case, 1 + 3 * triangle + k]
                owner, axis = _beside(grid, at, edge // 3), edge % 3
                earlier = ti.select(ti.Vector([0, 1, 2]) < axis, _crossed(grid, cut[0], owner), 0)
                faces[first + triangle][k] = vertex_starts[_number(grid, owner)] + ti.i32(
                    earlier.sum()
                )
