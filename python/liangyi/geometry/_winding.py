"""How often a mesh winds round a point, which is near 1 inside it even if it has holes.

Far triangles count in groups, by the first two terms of a series, after Barill and others (2018).
"""

import math
from typing import Any

from liangyi import _language as ti
from liangyi._base.primitives import DataType
from liangyi.geometry._box_tree import WIDTH, slots_of
from liangyi.geometry._probes import greater, reciprocal, unit_for
from liangyi.geometry._triangles import solid_angle

_FAR = 2  # In radii of a group.


def groups_for(nodes: int, real: DataType) -> Any:
    """A field with the series of each child of each node. Its lengths are times `_unit`."""
    vector = ti.types.vector(3, real)
    members = {"centre": vector, "far_sqr": real, "flux": vector, "area": real}
    return ti.Struct.field(members | {"spread": ti.types.matrix(3, 3, real)}, shape=(nodes, WIDTH))


@ti.kernel
def sum_level(mesh: ti.template(), begin: ti.i32, end: ti.i32):
    ti.loop_config(unordered=True)  # Children lie in later levels.
    for node in range(begin, end):
        for k in range(WIDTH):
            lower, upper = (
                ti.Vector([mesh._nodes[node].lower[k, axis] for axis in range(3)]) * _unit(mesh),
                ti.Vector([mesh._nodes[node].upper[k, axis] for axis in range(3)]) * _unit(mesh),
            )
            middle = ti.select(lower <= upper, (lower + upper) / ti.f32(2), 0)
            area, flux, moment = mesh.dtype(0), ti.zero(middle), ti.zero(middle)
            spread = ti.Matrix.zero(mesh.dtype, 3, 3)
            for centre, own_area, own_flux, own in _parts(mesh, mesh._nodes[node].children[k]):
                area += own_area
                flux += own_flux
                moment += (centre - middle) * own_area
                spread += own + (centre - middle).outer_product(own_flux)
            shift = ti.select(area > 0, moment / area, 0)
            radius = greater(greater(middle + shift - lower, upper - middle - shift), 0)
            group = ti.static(mesh._groups[node, k])
            group.centre, group.far_sqr = middle + shift, _FAR**2 * radius.norm_sqr()
            group.area, group.flux, group.spread = area, flux, spread - shift.outer_product(flux)


@ti.func
def winding_number(mesh: ti.template(), position):
    centre, angle = position * _unit(mesh), mesh.dtype(0)
    pending, top = ti.Vector.zero(ti.i32, mesh._stack_size), ti.i32(1)
    while top > 0:
        top -= 1
        child = pending[top]
        if child >= 0:
            for k in range(WIDTH):
                group = mesh._groups[child, k]
                offset = group.centre - centre
                if offset.norm_sqr() > group.far_sqr:
                    inverse = reciprocal(offset.norm())
                    towards = offset * inverse
                    second = group.spread.trace() - 3 * towards.dot(group.spread @ towards)
                    angle += (group.flux.dot(towards) + second * inverse) * inverse * inverse
                elif group.area > 0:
                    pending[top] = mesh._nodes[child].children[k]
                    top += 1
        else:
            for slot in slots_of(child):
                a, b, c = _corners(mesh, slot)
                angle += solid_angle(a - centre, b - centre, c - centre)
    return angle / mesh.dtype(4 * math.pi)


@ti.func
def _unit(mesh: ti.template()):
    return unit_for(mesh._extent[None])


@ti.func
def _corners(mesh: ti.template(), slot):
    corners = mesh._corners[slot] * _unit(mesh)
    return corners[0, :], corners[1, :], corners[2, :]


@ti.func
def _parts(mesh: ti.template(), child):
    """Yields the centre, area, flux and spread of each group or triangle right under a child."""
    if child >= 0:
        for k in range(WIDTH):
            group = mesh._groups[child, k]
            yield group.centre, group.area, group.flux, group.spread
    else:
        for slot in slots_of(child):
            a, b, c = _corners(mesh, slot)
            flux = (b - a).cross(c - a) / ti.f32(2)
            yield (a + b + c) / ti.f32(3), flux.norm(), flux, ti.Matrix.zero(mesh.dtype, 3, 3)
