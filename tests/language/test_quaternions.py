"""The quaternions of `ti.math`, in both scopes, against SciPy's rotations."""

import numpy as np
import pytest

import liangyi as ti
import liangyi.math as tm

transform = pytest.importorskip("scipy.spatial.transform")
Rotation, Slerp = transform.Rotation, transform.Slerp

pytestmark = pytest.mark.filterwarnings("ignore:.*is plain Python")

# Some turn by nothing, by next to nothing, and by half a turn about each axis.
ROTVECS = np.concatenate(
    [np.random.default_rng(0).uniform(-1.7, 1.7, (12, 3)), [[0, 0, 0], [1e-4, 0, -2e-4]]]
)
P = Rotation.from_rotvec(np.concatenate([ROTVECS, 3.14 * np.eye(3)]))
Q = Rotation.from_rotvec(np.random.default_rng(1).uniform(-1.7, 1.7, (len(P), 3)))
V = np.random.default_rng(2).normal(size=(len(P), 3))


def halfway(p, q):
    return Slerp([0, 1], Rotation.concatenate([p, q]))(0.3).as_rotvec()


CASES = {
    "rotate": (lambda p, q, v: tm.quat_rotate(p, v), P.apply(V)),
    "mul": (lambda p, q, v: tm.quat_rotate(tm.quat_mul(p, q), v), (P * Q).apply(V)),
    "inv": (lambda p, q, v: tm.quat_mul(tm.quat_inv(2 * p), p).wxy, [[0.5, 0, 0]] * len(P)),
    "identity": (lambda p, q, v: tm.quat_rotate(tm.quat_identity(), v), V),
    "to_matrix": (lambda p, q, v: tm.quat_to_matrix(p) @ v, P.apply(V)),
    "to_rotvec": (lambda p, q, v: tm.quat_to_rotvec(-p), P.as_rotvec()),
    "from_matrix": (
        lambda p, q, v: tm.quat_to_rotvec(tm.quat_from_matrix(tm.quat_to_matrix(p))),
        P.as_rotvec(),
    ),
    "from_rotvec": (
        lambda p, q, v: tm.quat_rotate(tm.quat_from_rotvec(tm.quat_to_rotvec(p)), v),
        P.apply(V),
    ),
    "from_axis_angle": (
        lambda p, q, v: tm.quat_rotate(tm.quat_from_axis_angle([0, 0, 2], v.x), [1, 0, 0]),
        np.stack([np.cos(V[:, 0]), np.sin(V[:, 0]), 0 * V[:, 0]], 1),
    ),
    "between": (
        lambda p, q, v: tm.quat_rotate(tm.quat_between(v, 2 * tm.quat_rotate(p, v)), v),
        P.apply(V),
    ),
    "opposite": (lambda p, q, v: tm.quat_rotate(tm.quat_between(v, -3 * v), v), -V),
    "slerp": (
        lambda p, q, v: tm.quat_to_rotvec(tm.quat_slerp(p, -q, 0.3)),
        [halfway(p, q) for p, q in zip(P, Q, strict=True)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_against_scipy(name):
    function, expected = CASES[name]
    Four, Three = ti.types.ndarray(tm.vec4), ti.types.ndarray(tm.vec3)

    @ti.kernel
    def apply(p: Four, q: Four, v: Three, out: Three):
        for i in out:
            out[i] = function(p[i], q[i], v[i])

    operands, out = (P.as_quat(), Q.as_quat(), V), np.zeros(V.shape, np.float32)
    apply(*map(np.float32, operands), out)
    np.testing.assert_allclose(out, expected, atol=1e-5)
    in_python = [function(*map(ti.Vector, each)) for each in zip(*operands, strict=True)]
    np.testing.assert_allclose(in_python, expected, atol=1e-12)


def test_a_vector_of_the_wrong_length_is_refused():
    with pytest.raises(ti.TaichiTypeError, match=r"shape \(4,\), but got \(3,\)"):
        tm.quat_conj([1, 2, 3])
