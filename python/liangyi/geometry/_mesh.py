"""Queries on a triangle mesh.

A query finds its triangle in copies that lie in the tree's order. It then computes the answer from
the user's own vertices, so a derivative reaches them, and never has to undo the walk.
"""

import itertools
import math
from typing import Any

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi.ad import no_grad
from liangyi.data import interop
from liangyi.geometry import _points, _winding
from liangyi.geometry._box_tree import BoxTree
from liangyi.geometry._probes import (
    greater,
    lesser,
    limit_of,
    point_probe,
    ray_probe,
    unit_for,
)
from liangyi.geometry._triangles import crossing, frame_across, nearest_to_origin, normal_of


@ti.data_oriented
class TriangleMesh(BoxTree):
    """Triangles in 3-D, for rays, closest points and signed distances.

    `ray` and `closest` give a struct of `face`, `distance`, `point`, the face's `normal`, and the
    `weights` of its corners. If there is none, `face` is -1, `distance` infinite, and the rest 0.

    Args:
        vertices: A field of vectors, which the mesh goes on using, or an array, which it copies.
        faces: Three numbers of vertices for each triangle, in a field or an array.
    """

    def __init__(self, vertices: Any, faces: Any) -> None:
        self._vertex_count, _, dtype = _points.describe(vertices, "vertices", (3,))
        corners = _checked_faces(faces, self._vertex_count)
        super().__init__(len(corners), 3, dtype)
        self.vertices = vertices
        """A field. After changing it, call `refit`."""
        if not isinstance(vertices, ti.Field):
            self.vertices = ti.Vector.field(3, dtype, max(self._vertex_count, 1))
            _points.copy_into(self.vertices, vertices, self._vertex_count)
        room = max(self.count, 1)
        self.faces = ti.Vector.field(3, ti.i32, room)
        """A field, which must not be changed."""
        self._is_turned = ti.field(ti.i32, room)  # By face, to agree with the others.
        if self.count:
            self.faces.from_numpy(corners)
            signs = np.frombuffer(_core.facing_signs(corners, self._vertex_count), np.int8)
            self._is_turned.from_numpy(signs < 0)
        self._corners = ti.Matrix.field(3, 3, dtype, room)  # By slot, one in each row.
        self._groups = _winding.groups_for(self._nodes.shape[0], dtype)
        self.rebuild()

    @no_grad
    def refit(self) -> None:
        """Follows the vertices to their new places. It is quick, and suits any smooth motion."""
        _points.require_finite(self.vertices, self._vertex_count, "the vertex")
        self._fill_slots()
        self._refit_nodes()
        for end, begin in itertools.pairwise(reversed(self._levels)):
            _winding.sum_level(self, begin, end)

    @no_grad
    def rebuild(self) -> None:
        """As `refit`, and groups the triangles anew, for when neighbours have parted."""
        _points.require_finite(self.vertices, self._vertex_count, "the vertex")
        vertices = np.asarray(self.vertices)
        a, b, c = (vertices.take(each, 0) for each in np.asarray(self.faces)[: self.count].T)
        self._arrange(np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c))
        self.refit()

    @ti.func
    def ray(self, origin, direction, reach=math.inf):
        """The first hit on either side of a face. Distances are in lengths of `direction`."""
        probe = ray_probe(self, origin, direction)
        scale = unit_for(greater(abs(probe.origin).max(), self._extent[None]))
        frame = frame_across(probe.heading)
        frame[:2, :] *= scale
        limit = limit_of(ti.cast(reach, self.dtype) / probe.unit, probe.is_sound)
        found = ti.i32(-1)
        for slot in self._walk(probe, limit):
            a, b, c = self._slot_corners(slot)
            is_met, t, _ = crossing(frame, a - probe.origin, b - probe.origin, c - probe.origin)
            if is_met & (t >= 0) & (t <= limit):
                limit, found = t, slot
        hit = self._nothing()
        if found >= 0:
            a, b, c = self._face_corners(self._items[found])
            _, t, weights = crossing(frame, a - probe.origin, b - probe.origin, c - probe.origin)
            hit = _on_face(self._items[found], t * probe.unit, weights, a, b, c)
        return hit

    @ti.func
    def closest(self, position, reach=math.inf):
        """The nearest point of the mesh within `reach`."""
        return self._closest(position, reach)[0]

    @ti.func
    def contains(self, position):
        """Whether a point is inside. A hole counts as covered by a smooth film."""
        return abs(_winding.winding_number(self, _points.vector_in(self, position))) > 0.5

    @ti.func
    def signed_distance(self, position):
        """The distance to the mesh, negative inside, or NaN if the position is not finite."""
        nearest, height = self._closest(position, math.inf)
        distance = ti.select(self.contains(position), -nearest.distance, nearest.distance)
        distance = ti.select(distance == 0, height, distance)  # Which still has a slope.
        return ti.select(
            _points.is_finite(_points.vector_in(self, position)), distance, self.dtype(math.nan)
        )

    @ti.func
    def _closest(self, position, reach):
        """Also gives how far the position is above the plane of the face."""
        probe = point_probe(self, position)
        limit, found = probe.limit(reach), ti.i32(-1)
        for slot in self._walk(probe, limit):
            _, squared, _ = nearest_to_origin(*probe.relative(*self._slot_corners(slot)))
            if squared <= limit:
                limit, found = squared, slot
        nearest, height = self._nothing(), self.dtype(0)
        if found >= 0:
            face = self._items[found]
            a, b, c = self._face_corners(face)
            p, q, r = probe.relative(a, b, c)
            weights, squared, is_inner = nearest_to_origin(p, q, r)
            nearest = _on_face(face, self.dtype(0), weights, a, b, c)
            above = -p.dot(nearest.normal)
            if squared > 0:
                # Close to a face, the way to the nearest point is mostly rounding.
                is_close = is_inner & (squared < self._epsilon * p.norm_sqr())
                nearest.distance = ti.select(is_close, abs(above), ti.sqrt(squared)) / probe.unit
            height = ti.select(self._is_turned[face], -above, above) / probe.unit
        return nearest, height

    @ti.func
    def _nothing(self):
        zero = ti.Vector.zero(self.dtype, 3)
        distance = self.dtype(math.inf)
        return ti.Struct(face=ti.i32(-1), distance=distance, point=zero, normal=zero, weights=zero)

    @ti.func
    def _face_corners(self, face):
        return [ti.cast(self.vertices[corner], self.dtype) for corner in self.faces[face]]

    @ti.func
    def _slot_corners(self, slot):
        corners = self._corners[slot]
        return corners[0, :], corners[1, :], corners[2, :]

    @ti.func
    def _slot_bounds(self, slot):
        a, b, c = self._slot_corners(slot)
        return lesser(lesser(a, b), c), greater(greater(a, b), c)

    @ti.kernel
    def _fill_slots(self):
        for slot in range(self.count):
            a, b, c = self._face_corners(self._items[slot])
            if self._is_turned[self._items[slot]]:
                b, c = c, b
            self._corners[slot] = ti.Matrix.rows([a, b, c])


@ti.func
def _on_face(face, distance, weights, a, b, c):
    point = a + weights[1] * (b - a) + weights[2] * (c - a)
    normal = normal_of(a, b, c)
    return ti.Struct(face=face, distance=distance, point=point, normal=normal, weights=weights)


def _checked_faces(faces: Any, vertex_count: int) -> np.ndarray:
    array = interop.as_numpy(faces)
    if array.ndim <= 1 and array.size % 3 == 0:
        array = array.reshape(-1, 3)
    if array.ndim != 2 or array.shape[1] != 3:
        raise ValueError(f"faces must have the shape (n, 3), not {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"faces must be numbers of vertices, so integers, and not {array.dtype}")
    if array.size and not 0 <= array.min() <= array.max() < vertex_count:
        face = ((array < 0) | (array >= vertex_count)).any(axis=1).argmax()
        raise ValueError(
            f"face {face} is {array[face].tolist()}, but there are {vertex_count:,} vertices, "
            "numbered from 0"
        )
    return np.ascontiguousarray(array, np.int32)
