"""Things in three dimensions, and the lights on them."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi.data.container import ShapeError
from liangyi.display.pictures import host_array
from liangyi.ui import _frame
from liangyi.ui._frame import GREY, Batch, View
from liangyi.ui._shaders import MOST_LIGHTS
from liangyi.ui.camera import Camera


class Scene:
    """The camera and the ambient light last. All else must be added again for each frame."""

    def __init__(self) -> None:
        self._view = View([], Camera(), (0.0, 0.0, 0.0), [])

    def set_camera(self, camera: Camera) -> None:
        """Takes the camera as it is now."""
        if not isinstance(camera, Camera):
            raise TypeError(f"set_camera takes a ti.ui.Camera, not {type(camera).__name__}")
        self._view.camera = copy.copy(camera)

    def ambient_light(self, color: Any) -> None:
        """Sets the light that reaches every surface."""
        self._view.ambient = _frame.triple(color, "color")

    def point_light(self, pos: ArrayLike, color: Any) -> None:
        """Adds a light, which casts no shadow and does not fade with distance."""
        if len(self._view.lights) == MOST_LIGHTS:
            raise ValueError(f"a scene can have {MOST_LIGHTS} point lights in one frame")
        self._view.lights.append(_frame.triple(pos, "pos") + _frame.triple(color, "color"))

    def particles(
        self,
        centers: ArrayLike,
        radius: float,
        color: Any = GREY,
        per_vertex_color: ArrayLike | None = None,
        per_vertex_radius: ArrayLike | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Adds a lit ball at each centre."""
        positions = _frame.points(centers, "centers")
        shown = _frame.span("index", index_offset, index_count)
        data = {
            "center": positions[shown],
            "radius": _frame.radii(radius, per_vertex_radius, len(positions))[shown],
            "color": _frame.colors(color, per_vertex_color, len(positions))[shown],
        }
        self._view.batches.append(Batch("balls", per_instance=data))

    def lines(
        self,
        vertices: ArrayLike,
        width: float,
        indices: ArrayLike | None = None,
        color: Any = GREY,
        per_vertex_color: ArrayLike | None = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Adds an unlit line, `width` pixels wide, for every two vertices or indices."""
        positions = _frame.points(vertices, "vertices")
        rgba = _frame.colors(color, per_vertex_color, len(positions))
        spans = _spans(vertex_offset, vertex_count, index_offset, index_count)
        ends = _frame.primitives(2, len(positions), indices, *spans)
        self._view.batches.append(_frame.segments(positions, rgba, ends, width=(float(width), 0)))

    def mesh(
        self,
        vertices: ArrayLike,
        indices: ArrayLike | None = None,
        normals: ArrayLike | None = None,
        color: Any = GREY,
        per_vertex_color: ArrayLike | None = None,
        two_sided: bool = False,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """Adds a lit triangle for every three vertices or indices."""
        surface = vertices, indices, normals, color, per_vertex_color, two_sided
        ranges = vertex_offset, vertex_count, index_offset, index_count
        self.mesh_instance(*surface, None, 0, None, *ranges, show_wireframe)

    def mesh_instance(
        self,
        vertices: ArrayLike,
        indices: ArrayLike | None = None,
        normals: ArrayLike | None = None,
        color: Any = GREY,
        per_vertex_color: ArrayLike | None = None,
        two_sided: bool = False,
        transforms: ArrayLike | None = None,
        instance_offset: int = 0,
        instance_count: int | None = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """Adds a copy of a mesh for each 4x4 matrix, which acts on column vectors."""
        positions = _frame.points(vertices, "vertices")
        count = len(positions)
        spans = _spans(vertex_offset, vertex_count, index_offset, index_count)
        corners = _frame.primitives(3, count, indices, *spans)
        if normals is None:
            normals = _mean_normals(positions, corners)
        else:
            normals = _frame.one_each(_frame.points(normals, "normals"), "normals", count)
        matrices = np.eye(4) if transforms is None else host_array(transforms, "transforms")
        if matrices.shape[-2:] != (4, 4):
            raise ShapeError(f"transforms must hold 4x4 matrices, not the shape {matrices.shape}")
        columns = matrices.swapaxes(-1, -2).reshape(-1, 16).astype(np.float32)
        rgba = _frame.colors(color, per_vertex_color, count)
        batch = Batch(
            "mesh",
            {"position": positions, "normal": normals, "color": rgba},
            {"model": columns[_frame.span("instance", instance_offset, instance_count)]},
            {"two_sided": bool(two_sided)},
            corners,
            bool(show_wireframe),
        )
        self._view.batches.append(batch)

    def _take(self) -> View:
        view = self._view
        self._view = View([], view.camera, view.ambient, [])
        return view


def _spans(
    vertex_offset: int, vertex_count: int | None, index_offset: int, index_count: int | None
) -> tuple[slice, slice]:
    return (
        _frame.span("vertex", vertex_offset, vertex_count),
        _frame.span("index", index_offset, index_count),
    )


def _mean_normals(positions: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The sum of the unit normals of the triangles at each vertex. The shader normalises it."""
    numbers = corners.T.astype(np.intp)
    a, b, c = (positions.T.take(each, axis=1).astype(np.float64) for each in numbers)
    with np.errstate(all="ignore"):  # A triangle with no area has no normal.
        faces = np.cross(b - a, c - a, axis=0)
        faces = np.nan_to_num(faces / np.sqrt((faces * faces).sum(axis=0)), copy=False)
    sums = [np.bincount(numbers.reshape(-1), np.tile(axis, 3), len(positions)) for axis in faces]
    return np.stack(sums, axis=1).astype(np.float32)
