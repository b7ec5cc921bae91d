"""Arithmetic on one triangle, which may have no area."""

from liangyi import _language as ti
from liangyi.geometry._probes import greater, lesser, reciprocal, unit_for


@ti.func
def frame_across(heading):
    """Rows that take a vector to two axes across a ray, and to how far along it that lies."""
    x, y, z = heading
    across = ti.select(abs(x) > abs(z), ti.Vector([-y, x, 0]), ti.Vector([0, -z, y]))
    return ti.Matrix.rows([across, heading.cross(across), heading / heading.norm_sqr()])


@ti.func
def crossing(frame, a, b, c):
    """Whether a ray's line meets a triangle, how far along, and the weights of the corners there.

    The corners are relative to the ray's origin. Each is projected by itself, and two triangles get
    exactly opposite numbers for their common edge, so no ray slips between them.
    """
    p, q, r = frame @ a, frame @ b, frame @ c
    areas = ti.Vector([q.xy.cross(r.xy), r.xy.cross(p.xy), p.xy.cross(q.xy)])
    total = areas.sum()
    is_met = ((areas >= 0).all() | (areas <= 0).all()) & (total != 0)
    # Rounding alone may give the areas of a flat triangle one sign, far from its corners.
    low, high = lesser(lesser(p.xy, q.xy), r.xy), greater(greater(p.xy, q.xy), r.xy)
    is_met &= ((low <= 0) & (high >= 0)).all()
    weights = areas * reciprocal(total)
    return is_met, weights.dot(ti.Vector([p.z, q.z, r.z])), weights


@ti.func
def nearest_to_origin(a, b, c):
    """The nearest point's weights, its squared distance, and whether it is on no edge."""
    ab, bc, ca = b - a, c - b, a - c
    s, t, u = _share(a, ab), _share(b, bc), _share(c, ca)
    weights, least = ti.Vector([1 - s, s, 0]), (a + s * ab).norm_sqr()
    _keep_nearer(weights, least, ti.Vector([0, 1 - t, t]), (b + t * bc).norm_sqr())
    _keep_nearer(weights, least, ti.Vector([u, 0, 1 - u]), (c + u * ca).norm_sqr())

    normal = ca.cross(ab)
    aside, inverse = normal.cross(a), reciprocal(normal.norm_sqr())
    v, w = aside.dot(ca) * inverse, aside.dot(ab) * inverse
    # For a sliver these may be far off, but they still name a point of the triangle.
    inner = (a + v * ab - w * ca).norm_sqr()
    is_inner = (v >= 0) & (w >= 0) & (v + w <= 1) & (inner <= least)
    weights = ti.select(is_inner, ti.Vector([1 - v - w, v, w]), weights)
    return weights, ti.select(is_inner, inner, least), is_inner


@ti.func
def normal_of(a, b, c):
    """Of length 1, or 0 for a triangle with no area."""
    unit = unit_for(greater(abs(b - a), abs(c - a)).max())
    normal = ((b - a) * unit).cross((c - a) * unit)
    return ti.select(normal.norm_sqr() > 0, normal / normal.norm(), 0)


@ti.func
def solid_angle(a, b, c):
    """As seen from the origin, by Van Oosterom and Strackee's formula. The back is positive."""
    p, q, r = a.norm(), b.norm(), c.norm()
    volume = a.dot((b - a).cross(c - a))
    angle = 2 * ti.atan2(volume, p * q * r + a.dot(b) * r + b.dot(c) * p + c.dot(a) * q)
    return ti.select(volume == 0, 0, angle)


@ti.func
def _share(start, edge):
    """How much of an edge lies before its nearest point to the origin."""
    along, whole = -start.dot(edge), edge.norm_sqr()
    return ti.select(along <= 0, 0, ti.select(along >= whole, 1, along / whole))


@ti.func
def _keep_nearer(weights: ti.template(), least: ti.template(), other_weights, other):
    weights = ti.select(other < least, other_weights, weights)
    least = lesser(other, least)
