"""Vector types and functions in the manner of GLSL. The functions work in Python scope too."""

from __future__ import annotations

import math as _math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from liangyi._base.numpy_habits import missing_from
from liangyi._base.primitives import DataType, default_unsigned, resolve_dtype
from liangyi._base.scope import kernel_scope
from liangyi._core import Unary
from liangyi._translate import ops
from liangyi._translate.ops import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    ceil,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    floor,
    hypot,
    log,
    log1p,
    log2,
    log10,
    max,
    min,
    pow,
    round,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from liangyi._values.matrix import Matrix, Operand, Vector
from liangyi.math.quaternions import (
    quat_between,
    quat_conj,
    quat_from_axis_angle,
    quat_from_matrix,
    quat_from_rotvec,
    quat_identity,
    quat_inv,
    quat_mul,
    quat_rotate,
    quat_slerp,
    quat_to_matrix,
    quat_to_rotvec,
)
from liangyi.types.compound import MatrixType, VectorType

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "cconj",
    "cdiv",
    "ceil",
    "cexp",
    "cinv",
    "clamp",
    "clog",
    "clz",
    "cmul",
    "cos",
    "cosh",
    "cpow",
    "cross",
    "csqrt",
    "degrees",
    "determinant",
    "distance",
    "dot",
    "e",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "eye",
    "floor",
    "fract",
    "hypot",
    "inf",
    "inverse",
    "isinf",
    "isnan",
    "ivec2",
    "ivec3",
    "ivec4",
    "length",
    "log",
    "log1p",
    "log2",
    "log10",
    "mat2",
    "mat3",
    "mat4",
    "max",
    "min",
    "mix",
    "mod",
    "nan",
    "normalize",
    "pi",
    "popcnt",
    "pow",
    "quat_between",
    "quat_conj",
    "quat_from_axis_angle",
    "quat_from_matrix",
    "quat_from_rotvec",
    "quat_identity",
    "quat_inv",
    "quat_mul",
    "quat_rotate",
    "quat_slerp",
    "quat_to_matrix",
    "quat_to_rotvec",
    "radians",
    "reflect",
    "refract",
    "rot_by_axis",
    "rot_yaw_pitch_roll",
    "rotation2d",
    "rotation3d",
    "round",
    "scale",
    "sign",
    "sin",
    "sinh",
    "smoothstep",
    "sqrt",
    "step",
    "tan",
    "tanh",
    "translate",
    "uvec2",
    "uvec3",
    "uvec4",
    "vdir",
    "vec2",
    "vec3",
    "vec4",
]


class _DefaultVectorType(VectorType):
    """A vector type whose entries follow the defaults of the latest `ti.init`."""

    def __init__(self, n: int, dtype: Callable[[], DataType]) -> None:
        super().__init__(n, None)
        self._default = dtype

    @property
    def dtype(self) -> DataType:
        return self._default()


class _DefaultMatrixType(MatrixType):
    """A square matrix type whose entries follow the defaults of the latest `ti.init`."""

    def __init__(self, n: int) -> None:
        super().__init__(n, n, 2, None)

    @property
    def dtype(self) -> DataType:
        return resolve_dtype(float)


if TYPE_CHECKING:
    from liangyi.types._for_checkers import MatrixValue as _MatrixValue

    vec2 = _MatrixValue
    """The type of a vector of 2 floats."""
    vec3 = _MatrixValue
    """The type of a vector of 3 floats."""
    vec4 = _MatrixValue
    """The type of a vector of 4 floats."""
    ivec2 = _MatrixValue
    """The type of a vector of 2 integers."""
    ivec3 = _MatrixValue
    """The type of a vector of 3 integers."""
    ivec4 = _MatrixValue
    """The type of a vector of 4 integers."""
    uvec2 = _MatrixValue
    """The type of a vector of 2 unsigned integers."""
    uvec3 = _MatrixValue
    """The type of a vector of 3 unsigned integers."""
    uvec4 = _MatrixValue
    """The type of a vector of 4 unsigned integers."""
    mat2 = _MatrixValue
    """The type of a 2 by 2 matrix of floats."""
    mat3 = _MatrixValue
    """The type of a 3 by 3 matrix of floats."""
    mat4 = _MatrixValue
    """The type of a 4 by 4 matrix of floats."""
else:
    vec2, vec3, vec4 = (_DefaultVectorType(n, partial(resolve_dtype, float)) for n in (2, 3, 4))
    ivec2, ivec3, ivec4 = (_DefaultVectorType(n, partial(resolve_dtype, int)) for n in (2, 3, 4))
    uvec2, uvec3, uvec4 = (_DefaultVectorType(n, default_unsigned) for n in (2, 3, 4))
    mat2, mat3, mat4 = (_DefaultMatrixType(n) for n in (2, 3, 4))

e = _math.e
"""The base of the natural logarithm."""
inf = _math.inf
"""Positive infinity."""
nan = _math.nan
"""The float that is not a number."""
pi = _math.pi
"""Half a turn, in radians."""


def _tensor(x: Operand) -> Any:
    return Vector(x) if isinstance(x, list | tuple) else x


def mix(x: Any, y: Any, a: Any) -> Any:
    """`x` where `a` is 0, `y` where it is 1, and linear between."""
    return _tensor(x) * (1.0 - a) + _tensor(y) * a


def clamp(x: Operand, xmin: Operand, xmax: Operand) -> Any:
    """Where the bounds cross, the upper one wins, as in GLSL."""
    return min(xmax, max(xmin, x))


def step(edge: Operand, x: Operand) -> Any:
    """1.0 where `x >= edge`, and 0.0 elsewhere."""
    return ops.cast(_tensor(x) >= edge, float)


def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """Rises smoothly from 0 at `edge0` to 1 at `edge1`."""
    t = clamp((_tensor(x) - edge0) / (edge1 - edge0), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def fract(x: Operand) -> Any:
    """`x - floor(x)`."""
    return x - floor(x)


def sign(x: Operand) -> Any:
    """1.0, 0.0 or -1.0."""
    return step(0, x) - step(x, 0)


def mod(x: Operand, y: Operand) -> Any:
    """The remainder as a float, with the sign of `y`."""
    return (_tensor(x) * 1.0) % y


def degrees(x: Operand) -> Any:
    """An angle in radians, as degrees."""
    return _tensor(x) * ops.exact(180 / pi, x)


def radians(x: Operand) -> Any:
    """An angle in degrees, as radians."""
    return _tensor(x) * ops.exact(pi / 180, x)


def isinf(x: Operand) -> Any:
    """Whether it is an infinity, entry by entry."""
    return ops.abs(x) == inf


def isnan(x: Operand) -> Any:
    """Whether it is NaN, entry by entry."""
    x = _tensor(x)
    return x != x


def popcnt(x: Operand) -> Any:
    """How many bits are set."""
    return kernel_scope("ti.math.popcnt").emitter.unary(Unary.popcnt, x)


def clz(x: Operand) -> Any:
    """How many zero bits come before the highest one."""
    return kernel_scope("ti.math.clz").emitter.unary(Unary.clz, x)


def dot(x: Operand, y: Operand) -> Any:
    """The inner product of two vectors."""
    return _tensor(x).dot(y)


def cross(x: Operand, y: Operand) -> Any:
    """The cross product: a vector for 3 entries, and a number for 2."""
    return _tensor(x).cross(y)


def length(x: Operand) -> Any:
    """The Euclidean length of a vector."""
    return _tensor(x).norm()


def distance(x: Operand, y: Operand) -> Any:
    """The length of `x - y`."""
    return length(_tensor(x) - y)


def normalize(v: Operand) -> Any:
    """The vector of length 1 in the same direction."""
    return _tensor(v).normalized()


def reflect(x: Operand, n: Operand) -> Any:
    """The direction `x`, after bouncing off a surface whose unit normal is `n`."""
    return x - 2.0 * dot(x, n) * _tensor(n)


def refract(x: Operand, n: Operand, eta: Any) -> Any:
    """The unit direction `x`, bent by the ratio of indices `eta`; zero if it is all reflected."""
    cosine = dot(x, n)
    k = 1.0 - eta * eta * (1.0 - cosine * cosine)
    bent = eta * _tensor(x) - (eta * cosine + sqrt(max(k, 0.0))) * _tensor(n)
    return ops.select(k >= 0.0, bent, 0.0)


def determinant(m: Operand) -> Any:
    """The determinant of a square matrix."""
    return _tensor(m).determinant()


def inverse(mat: Operand) -> Any:
    """The inverse of a square matrix."""
    return _tensor(mat).inverse()


def eye(n: int) -> Any:
    """The `n` by `n` identity matrix."""
    return Matrix.identity(float, n)


def vdir(ang: Operand) -> Any:
    """The unit vector at an angle from the x axis."""
    return vec2(cos(ang), sin(ang))


def rotation2d(ang: Operand) -> Any:
    """The 2x2 matrix that turns a column vector anticlockwise."""
    c, s = cos(ang), sin(ang)
    return mat2(c, -s, s, c)


def translate(dx: Operand, dy: Operand, dz: Operand) -> Any:
    """The 4x4 matrix that moves a column vector `(x, y, z, 1)`."""
    return mat4([1, 0, 0, dx], [0, 1, 0, dy], [0, 0, 1, dz], [0, 0, 0, 1])


def scale(sx: Operand, sy: Operand, sz: Operand) -> Any:
    """The 4x4 matrix that stretches along each axis."""
    return mat4([sx, 0, 0, 0], [0, sy, 0, 0], [0, 0, sz, 0], [0, 0, 0, 1])


def rot_by_axis(axis: Operand, ang: Operand) -> Any:
    """The 4x4 matrix that turns a row vector about an axis."""
    x, y, z = normalize(axis)
    c, s = cos(ang), sin(ang)
    t = 1 - c
    return mat4(
        [t * x * x + c, t * x * y + s * z, t * x * z - s * y, 0],
        [t * x * y - s * z, t * y * y + c, t * y * z + s * x, 0],
        [t * x * z + s * y, t * y * z - s * x, t * z * z + c, 0],
        [0, 0, 0, 1],
    )


def rot_yaw_pitch_roll(yaw: Operand, pitch: Operand, roll: Operand) -> Any:
    """The 4x4 matrix that turns a row vector by `roll` about z, `pitch` about x, `yaw` about y."""
    (cy, sy), (cp, sp), (cr, sr) = ((cos(angle), sin(angle)) for angle in (yaw, pitch, roll))
    return mat4(
        [cy * cr + sy * sp * sr, cp * sr, cy * sp * sr - sy * cr, 0],
        [sy * sp * cr - cy * sr, cp * cr, sy * sr + cy * sp * cr, 0],
        [sy * cp, -sp, cy * cp, 0],
        [0, 0, 0, 1],
    )


def rotation3d(ang_x: Operand, ang_y: Operand, ang_z: Operand) -> Any:
    """`rot_yaw_pitch_roll(ang_z, ang_x, ang_y)`."""
    return rot_yaw_pitch_roll(ang_z, ang_x, ang_y)


# A complex number is a vector of its real and imaginary parts.


def cconj(z: Any) -> Any:
    """The complex conjugate."""
    return Vector([z[0], -z[1]])


def cmul(z1: Any, z2: Any) -> Any:
    """The complex product."""
    return Vector([z1[0] * z2[0] - z1[1] * z2[1], z1[0] * z2[1] + z1[1] * z2[0]])


def cdiv(z1: Operand, z2: Operand) -> Any:
    """The complex quotient."""
    return cmul(z1, cconj(z2)) / dot(z2, z2)


def cinv(z: Operand) -> Any:
    """The complex reciprocal."""
    return cconj(z) / dot(z, z)


def _polar(radius: Operand, angle: Operand) -> Any:
    return Vector([radius * cos(angle), radius * sin(angle)])


def cexp(z: Any) -> Any:
    """The complex exponential."""
    return _polar(exp(z[0]), z[1] * 1.0)


def clog(z: Any) -> Any:
    """The principal logarithm."""
    return Vector([log(dot(z, z)) / 2, atan2(z[1], z[0])])


def csqrt(z: Any) -> Any:
    """The principal square root."""
    return _polar(sqrt(length(z)), atan2(z[1], z[0]) / 2)


def cpow(z: Any, n: Any) -> Any:
    """The principal power, for a real `n`. Any power of zero is zero."""
    square = dot(z, z)
    return ops.select(square == 0, 0.0, _polar(pow(square, n / 2), atan2(z[1], z[0]) * n))


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise missing_from(__name__, name)
