"""`ti.math`. The figures that are not evident were printed by Taichi 1.7.4."""

import cmath
import math

import numpy as np
import pytest

import liangyi as ti
from liangyi import math as tm


def parts(z):
    return [z.real, z.imag]


Z, W = complex(-1, -2), complex(0.5, 3)

# Each function takes 1.0, so that its operands are run-time values in a kernel.
CASES = [
    (lambda x: tm.mix(x, 3, 0.25), 1.5),
    (lambda x: tm.clamp(tm.vec3(-x, x / 2, 5), 0, 1), [0, 0.5, 1]),
    (lambda x: tm.clamp(0, 9, tm.vec2(x, 12)), [1, 9]),
    (lambda x: tm.step(x, tm.vec3(0, 1, 2)), [0, 1, 1]),
    (lambda x: tm.smoothstep(0, x, tm.vec3(-1, 0.25, 2)), [0, 0.15625, 1]),
    (lambda x: tm.fract(-1.25 * x), 0.75),
    (lambda x: tm.sign(tm.vec3(-3, 0, 2) * x), [-1, 0, 1]),
    (lambda x: tm.mod(tm.vec2(-x, 7.5), 3), [2, 1.5]),
    (lambda x: tm.log2(8 * x), 3),
    (lambda x: tm.degrees(x), math.degrees(1)),
    (lambda x: tm.radians(90 * x), math.pi / 2),
    (lambda x: tm.isinf(tm.vec3(x, -tm.inf, tm.nan)), [0, 1, 0]),
    (lambda x: tm.isnan(tm.vec3(x, -tm.inf, tm.nan)), [0, 0, 1]),
    (lambda x: tm.dot(tm.vec2(x, 2), [3, 4]), 11),
    (lambda x: tm.cross(tm.vec3(x, 0, 0), tm.vec3(0, 1, 0)), [0, 0, 1]),
    (lambda x: tm.length(tm.vec2(3, 4) * x), 5),
    (lambda x: tm.distance(tm.vec2(4, 5), tm.vec2(x)), 5),
    (lambda x: tm.normalize(tm.vec2(3, 4) * x), [0.6, 0.8]),
    (lambda x: tm.reflect(tm.vec2(x, -2), tm.vec2(0, 1)), [1, 2]),
    (lambda x: tm.refract(tm.vec2(0.6, -0.8), tm.vec2(0, x), 0.7), [0.42, -0.907524]),
    (lambda x: tm.refract(tm.vec2(0.6, -0.8), tm.vec2(0, x), 2.7), [0, 0]),
    (lambda x: tm.determinant(tm.mat2(x, 2, 3, 4)), -2),
    (lambda x: tm.inverse(tm.mat2(x, 2, 3, 4)) + tm.eye(2), [[-1, 1], [1.5, 0.5]]),
    (lambda x: tm.vdir(0.3 * x), [0.955337, 0.295520]),
    (lambda x: tm.rotation2d(0.3 * x), [[0.955337, -0.295520], [0.295520, 0.955337]]),
    (lambda x: tm.translate(x, 2, 3) @ tm.scale(4, 5, 6) @ tm.vec4(1), [5, 7, 9, 1]),
    (
        lambda x: tm.rotation3d(0.1 * x, 0.2, 0.3) @ tm.vec4(1, 2, 3, 4),
        [0.525463, 2.246011, 2.946070, 4],
    ),
    (
        lambda x: tm.rot_yaw_pitch_roll(0.1 * x, 0.2, 0.3) @ tm.vec4(1, 2, 3, 4),
        [1.424812, 2.252543, 2.626015, 4],
    ),
    (
        lambda x: tm.rot_by_axis(tm.vec3(x, 2, 3), 0.4) @ tm.vec4(3, 2, 1, 4),
        [3.235872, 1.122281, 1.506521, 4],
    ),
    (lambda x: tm.cconj(tm.vec2(-x, -2)), parts(Z.conjugate())),
    (lambda x: tm.cmul(tm.vec2(-x, -2), tm.vec2(0.5, 3)), parts(Z * W)),
    (lambda x: tm.cdiv(tm.vec2(-x, -2), tm.vec2(0.5, 3)), parts(Z / W)),
    (lambda x: tm.cinv(tm.vec2(-x, -2)), parts(1 / Z)),
    (lambda x: tm.cexp(tm.vec2(-x, -2)), parts(cmath.exp(Z))),
    (lambda x: tm.clog(tm.vec2(-x, -2)), parts(cmath.log(Z))),
    (lambda x: tm.csqrt(tm.vec2(-x, -2)), parts(cmath.sqrt(Z))),
    (lambda x: tm.cpow(tm.vec2(-x, -2), 2.5), parts(Z**2.5)),
    (lambda x: tm.cpow(tm.vec2(x - 1), 2), [0, 0]),
]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_functions_in_both_scopes():
    makers = [lambda: float, lambda n: ti.types.vector(n, float), lambda *_: tm.mat2]
    result_types = tuple(makers[np.ndim(each)](*np.shape(each)) for _, each in CASES)

    @ti.kernel
    def run(x: float) -> result_types:
        return [function(x) for function, _ in CASES]

    for in_kernel, (function, expected) in zip(run(1), CASES, strict=True):
        np.testing.assert_allclose(np.array(in_kernel), expected, atol=1e-5)
        np.testing.assert_allclose(np.array(function(1.0)), expected, atol=1e-5)


def test_constants_have_the_precision_of_the_operand():
    @ti.kernel
    def run(x: ti.f64) -> ti.f64:
        return tm.degrees(x) + tm.radians(x) + tm.log2(x)

    assert run(3) == pytest.approx(math.degrees(3) + math.radians(3) + math.log2(3), rel=1e-15)


def test_types_follow_the_defaults():
    ti.init(default_fp=ti.f64, default_ip=ti.i64)
    assert [t.dtype for t in (tm.vec3, tm.mat3, tm.ivec3, tm.uvec3)] == [ti.f64] * 2 + [
        ti.i64,
        ti.u64,
    ]
