"""A bounding-volume hierarchy over the user's own boxes."""

import math
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi.ad import no_grad
from liangyi.geometry import _points
from liangyi.geometry._box_tree import BoxTree
from liangyi.geometry._probes import box_probe, limit_of, point_probe, ray_probe


@ti.data_oriented
class Bvh(BoxTree):
    """A tree of boxes along the axes, in 2-D or 3-D.

    `lower` and `upper` are fields or arrays of vectors, with a corner of each box.
    """

    def __init__(self, lower: Any, upper: Any) -> None:
        super().__init__(*_points.describe(lower, "lower", (2, 3)))
        vector, room = ti.types.vector(self.dimension, self.dtype), max(self.count, 1)
        self._given = ti.field(vector, room), ti.field(vector, room)
        self._boxes = ti.Struct.field({"lower": vector, "upper": vector}, shape=room)
        self.rebuild(lower, upper)

    @no_grad
    def refit(self, lower: Any, upper: Any) -> None:
        """Takes new places for the boxes. It is quick, but queries slow as neighbours part."""
        self._take(lower, upper)
        self._fill_slots()
        self._refit_nodes()

    @no_grad
    def rebuild(self, lower: Any, upper: Any) -> None:
        """As `refit`, and groups the boxes anew."""
        self._take(lower, upper)
        self._arrange(*(np.asarray(each)[: self.count] for each in self._given))
        self._fill_slots()
        self._refit_nodes()

    @ti.func
    def overlapping(self, lower, upper):
        """Yields the number of each box that overlaps or touches this one."""
        probe = box_probe(self, lower, upper)
        limit = limit_of(self.dtype(0), (probe.lower <= probe.upper).all())
        for slot in self._walk(probe, limit):
            if probe.key(*self._slot_bounds(slot)) <= limit:
                yield self._items[slot]

    @ti.func
    def along(self, origin, direction, reach: ti.template() = math.inf):
        """Yields the number of each box that a ray meets within `reach` times its direction.

        Nearer boxes tend to come first. If `reach` is a variable, the loop's body may lower it.
        """
        probe = ray_probe(self, origin, direction)
        limit = limit_of(ti.cast(reach, self.dtype) / probe.unit, probe.is_sound)
        for slot in self._walk(probe, limit):
            lower, upper = self._slot_bounds(slot)
            margin = ti.max(-lower, upper).max() * self.dtype(2 * self._epsilon)
            if probe.key(lower - margin, upper + margin) <= limit:
                yield self._items[slot]
                limit = limit_of(ti.cast(reach, self.dtype) / probe.unit, True)

    @ti.func
    def near(self, position, reach: ti.template() = math.inf):
        """Yields the number of each box within `reach` of a position, as `along` does."""
        probe = point_probe(self, position)
        limit = probe.limit(reach)
        for slot in self._walk(probe, limit):
            if probe.key(*self._slot_bounds(slot)) <= limit:
                yield self._items[slot]
                limit = probe.limit(reach)

    @ti.func
    def nearest(self, position, reach=math.inf):
        """The number of the nearest box within `reach`, or -1."""
        probe = point_probe(self, position)
        limit, found = probe.limit(reach), ti.i32(-1)
        for slot in self._walk(probe, limit):
            key = probe.key(*self._slot_bounds(slot))
            if key <= limit:
                limit, found = key, self._items[slot]
        return found

    def _take(self, lower: Any, upper: Any) -> None:
        for name, corners, own in zip(("lower", "upper"), (lower, upper), self._given, strict=True):
            _points.require_shape(corners, name, self.count, self.dimension)
            _points.copy_into(own, corners, self.count)
            _points.require_finite(own, self.count, f"the {name} corner of box")
        if (box := self._first_inverted()) < self.count:
            corners = (each[box].to_list() for each in self._given)
            raise ValueError("box {} runs backwards, from {} to {}".format(box, *corners))

    @ti.kernel
    def _first_inverted(self) -> ti.i32:
        first = ti.i32(self.count)
        for box in range(self.count):
            if (self._given[0][box] > self._given[1][box]).any():
                ti.atomic_min(first, ti.i32(box))
        return first

    @ti.kernel
    def _fill_slots(self):
        for slot in range(self.count):
            self._boxes[slot].lower = self._given[0][self._items[slot]]
            self._boxes[slot].upper = self._given[1][self._items[slot]]

    @ti.func
    def _slot_bounds(self, slot):
        return self._boxes[slot].lower, self._boxes[slot].upper
