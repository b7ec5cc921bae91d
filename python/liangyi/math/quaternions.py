"""Quaternions, as vectors `(x, y, z, w)` whose last entry is the scalar part, as in SciPy.

A rotation is a unit quaternion. It turns column vectors, anticlockwise about its axis.
"""

from __future__ import annotations

from typing import Any

from liangyi._base.errors import TaichiTypeError
from liangyi._base.primitives import PrimitiveLike
from liangyi._translate import ops
from liangyi._values.matrix import Matrix, Operand, Vector

# Below this square of an angle, a series takes over, whose derivatives have no 0 / 0.
_SMALL = 2.0**-20


def _entries(value: Any, shape: tuple[int, ...]) -> list[Any]:
    value = Vector(value) if not hasattr(value, "get_shape") else value
    if value.get_shape() != shape:
        raise TaichiTypeError(f"expected the shape {shape}, but got {value.get_shape()}")
    return list(value * 1.0 if _is_integral(value) else value)


def _is_integral(value: Any) -> bool:
    return isinstance(value, Matrix) or not value.element_type().is_real


def _vector(value: Operand) -> Any:
    return Vector(_entries(value, (3,)))


def _split(q: Operand) -> tuple[Any, Any]:
    x, y, z, w = _entries(q, (4,))
    return Vector([x, y, z]), w


def _joined(v: Any, w: Any) -> Any:
    return Vector([*v, w])


def quat_identity(dt: PrimitiveLike = float) -> Any:
    """The rotation that turns nothing."""
    return Vector.unit(4, 3, dt)


def quat_mul(p: Operand, q: Operand) -> Any:
    """Hamilton's product, which turns by `q` and then by `p`."""
    (u, a), (v, b) = _split(p), _split(q)
    return _joined(v * a + u * b + u.cross(v), a * b - u.dot(v))


def quat_conj(q: Operand) -> Any:
    """The conjugate, which for a rotation is its inverse."""
    v, w = _split(q)
    return _joined(-v, w)


def quat_inv(q: Operand) -> Any:
    """The inverse of a quaternion of any length but 0."""
    conjugate = quat_conj(q)
    return conjugate / conjugate.norm_sqr()


def quat_rotate(q: Operand, v: Operand) -> Any:
    """The vector `v`, turned by the rotation `q`."""
    (u, w), point = _split(q), _vector(v)
    twice = u.cross(point) * 2
    return point + twice * w + u.cross(twice)


def quat_from_axis_angle(axis: Operand, angle: Any) -> Any:
    """The rotation by an angle in radians about an axis of any length but 0."""
    return _joined(_vector(axis).normalized() * ops.sin(angle / 2), ops.cos(angle / 2))


def quat_from_rotvec(rotvec: Operand) -> Any:
    """The rotation about a vector by its length, which may be 0."""
    v = _vector(rotvec)
    square = v.norm_sqr()
    is_small = square < _SMALL
    angle = ops.sqrt(ops.select(is_small, 1, square))
    scale = ops.select(
        is_small, (1 - square * (1 - square / 80) / 24) / 2, ops.sin(angle / 2) / angle
    )
    w = ops.select(is_small, 1 - square * (1 - square / 48) / 8, ops.cos(angle / 2))
    return _joined(v * scale, w)


def quat_to_rotvec(q: Operand) -> Any:
    """The axis of a rotation times its angle, which is at most pi."""
    v, w = _split(q)
    v, w = ops.select(w < 0, -v, v), ops.select(w < 0, -w, w)
    is_small = v.norm_sqr() < _SMALL * w * w
    sine, cosine = ops.sqrt(ops.select(is_small, 1, v.norm_sqr())), ops.select(is_small, w, 1)
    square = v.norm_sqr() / (cosine * cosine)
    series = (1 - square / 3 + square * square / 5) / cosine
    return v * (2 * ops.select(is_small, series, ops.atan2(sine, w) / sine))


def quat_to_matrix(q: Operand) -> Any:
    """The 3x3 matrix of a rotation."""
    x, y, z, w = _entries(q, (4,))
    return Matrix(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )


def quat_from_matrix(m: Operand) -> Any:
    """The rotation of a 3x3 matrix, with a `w` that is not negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = _entries(m, (3, 3))
    # Each of these is the quaternion times four times one of its entries. The largest is surest.
    multiples = [
        Vector([1 + xx - yy - zz, xy + yx, xz + zx, zy - yz]),
        Vector([xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx]),
        Vector([xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy]),
        Vector([zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz]),
    ]
    best, largest = multiples[3], multiples[3][3]
    for k in range(3):
        best = ops.select(multiples[k][k] > largest, multiples[k], best)
        largest = ops.max(largest, multiples[k][k])
    return ops.select(best[3] < 0, -best, best).normalized()


def quat_between(a: Operand, b: Operand) -> Any:
    """The least rotation that turns the direction `a` into the direction `b`."""
    start, end = _vector(a).normalized(), _vector(b).normalized()
    middle = start + end  # It keeps its digits where 1 + cos would lose them.
    axis, w = start.cross(middle), middle.norm_sqr() / 2
    # Between opposite directions, any axis across them will do.
    x, y, z = start
    across = ops.select(abs(x) > abs(z), Vector([-y, x, 0]), Vector([0, -z, y]))
    is_opposite = (w < _SMALL) & (axis.norm_sqr() <= w)  # Their sum is then mostly rounding.
    return ops.select(is_opposite, _joined(across, 0), _joined(axis, w)).normalized()


def quat_slerp(p: Operand, q: Operand, t: Any) -> Any:
    """The rotation `p` where `t` is 0 and `q` where it is 1, by the shorter way and evenly."""
    return quat_mul(p, quat_from_rotvec(quat_to_rotvec(quat_mul(quat_conj(p), q)) * t))
