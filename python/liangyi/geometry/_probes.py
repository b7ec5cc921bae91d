"""What a walk through a tree looks for.

A probe's `key(lower, upper)` says how far a box is, or is infinite if the probe misses it. Limits
are finite, and an empty box has infinite bounds, the wrong way round.
"""

import functools
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi._base.primitives import DataType
from liangyi.geometry._points import is_finite, vector_in


@ti.func
def lesser(a, b):
    """Unlike `min`, it spends nothing on NaN."""
    return ti.select(a < b, a, b)


@ti.func
def greater(a, b):
    return ti.select(a > b, a, b)


@ti.func
def reciprocal(x):
    """In the type of `x`, where `1 / x` would have at least the default one."""
    return ti.cast(1, x.element_type()) / x


@ti.func
def limit_of(reach, is_sound):
    """A finite limit, which nothing is within if `reach` is NaN or the probe is not sound."""
    dtype = ti.static(reach.element_type())
    largest = dtype(ti.static(float(np.finfo(dtype.numpy).max)))
    return ti.select(is_sound & (reach >= 0), lesser(reach, largest), -1)


@ti.func
def unit_for(size):
    """A power of two that brings `size` near 1, so that its powers neither overflow nor vanish."""
    dtype = ti.static(size.element_type())
    info, word = ti.static(np.finfo(dtype.numpy), ti.i64 if dtype is ti.f64 else ti.i32)
    highest = ti.static(2 * info.maxexp - 2)
    exponent = ti.math.clamp(ti.bit_cast(size, word) >> info.nmant, 1, highest - 1)
    return ti.bit_cast(ti.cast((highest - exponent) << info.nmant, word), dtype)


@ti.func
def ray_probe(tree: ti.template(), origin, direction):
    """Its keys are in lengths of `direction * unit`."""
    start, given = vector_in(tree, origin), vector_in(tree, direction)
    unit = unit_for(abs(given).max())
    heading = given * unit
    least = tree.dtype(tree._epsilon / 4)
    slopes = reciprocal(ti.select(abs(heading) < least, least, heading))
    margin = abs(start).max() * tree.dtype(4 * tree._epsilon) * abs(slopes)
    Ray = ti.static(_types(tree.dimension, tree.dtype)[0])
    is_sound = is_finite(start) & is_finite(given) & (given != 0).any()
    return Ray(
        start, heading, unit, slopes, -margin - start * slopes, margin - start * slopes, is_sound
    )


@ti.func
def point_probe(tree: ti.template(), position):
    """Its keys are the squares of distances times `unit`."""
    centre = vector_in(tree, position)
    unit = unit_for(greater(abs(centre).max(), tree._extent[None]))
    Point = ti.static(_types(tree.dimension, tree.dtype)[1])
    return Point(centre * unit, unit, is_finite(centre))


@ti.func
def box_probe(tree: ti.template(), lower, upper):
    Box = ti.static(_types(tree.dimension, tree.dtype)[2])
    return Box(vector_in(tree, lower), vector_in(tree, upper))


@functools.cache
def _types(dimension: int, real: DataType) -> tuple[Any, Any, Any]:
    vector = ti.types.vector(dimension, real)

    @ti.dataclass
    class Ray:
        origin: vector
        heading: vector
        unit: real
        slopes: vector
        entry_shift: vector
        exit_shift: vector
        is_sound: ti.u1

        @ti.func
        def key(self, lower, upper):
            is_rising = self.slopes > 0
            entries = ti.select(is_rising, lower, upper) * self.slopes + self.entry_shift
            exits = ti.select(is_rising, upper, lower) * self.slopes + self.exit_shift
            enters, leaves = greater(entries[0], 0), exits[0]
            for axis in ti.static(range(1, dimension)):
                enters, leaves = greater(enters, entries[axis]), lesser(leaves, exits[axis])
            return ti.select(enters <= leaves, enters, real(ti.math.inf))

    @ti.dataclass
    class Point:
        scaled: vector
        unit: real
        is_sound: ti.u1

        @ti.func
        def key(self, lower, upper):
            nearest = lesser(greater(self.scaled, lower * self.unit), upper * self.unit)
            return (nearest - self.scaled).norm_sqr()

        @ti.func
        def relative(self, a, b, c):
            return [each * self.unit - self.scaled for each in (a, b, c)]

        @ti.func
        def limit(self, reach):
            scaled = ti.cast(reach, real) * self.unit
            return limit_of(scaled * scaled, self.is_sound & (scaled >= 0))

    @ti.dataclass
    class Box:
        lower: vector
        upper: vector

        @ti.func
        def key(self, lower, upper):
            overlaps = (greater(lower, self.lower) <= lesser(upper, self.upper)).all()
            return ti.select(overlaps, real(0), real(ti.math.inf))

    return Ray, Point, Box
