"""Sampling, and marching cubes."""

import numpy as np
import pytest
import trimesh
from scipy import ndimage

import liangyi as ti
from liangyi.geometry import marching_cubes, sample, sample_with_gradient

Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def program():
    ti.init(default_fp=ti.f64, debug=True)


def sampled(values, places, cubic=False, wrap=False):
    rank = places.shape[1]

    @ti.kernel
    def run(places: Array, out: Array):
        for i in range(out.shape[0]):
            place = ti.Vector([places[i, k] for k in range(rank)])
            out[i, 0], slope = sample_with_gradient(values, place, cubic, wrap)
            out[i, 1] = sample(values, place, cubic=cubic, wrap=wrap)
            for k in ti.static(range(rank)):
                out[i, 2 + k] = slope[k]

    out = np.zeros((len(places), 2 + rank))
    run(places, out)
    np.testing.assert_allclose(out[:, 0], out[:, 1], 0, 1e-14)
    return out[:, 0], out[:, 2:]


@pytest.mark.parametrize("shape", [(5,), (4, 1), (3, 4, 5)])
@pytest.mark.parametrize("wrap", [False, True])
def test_random_values(shape, wrap):
    rng = np.random.default_rng(len(shape))
    data, first = rng.normal(size=shape), np.array([-2, 3, 0][: len(shape)])
    values = ti.field(float, shape, offset=tuple(first))
    values.from_numpy(data)
    places, nodes = rng.uniform(-2, 7, (60, len(shape))), np.array(list(np.ndindex(shape)))
    turn = 1e-6 * rng.normal(size=places.shape)
    for cubic in False, True:
        asked = np.concatenate([places, places - turn, places + turn, nodes]) + first
        got, slopes = sampled(values, asked, cubic, wrap)
        np.testing.assert_allclose(got[180:], data.ravel(), 0, 1e-14)
        np.testing.assert_allclose(
            got[120:180] - got[60:120], 2 * (slopes[:60] * turn).sum(1), 0, 1e-13
        )
        if not cubic:
            mode = "grid-wrap" if wrap else "nearest"
            np.testing.assert_allclose(
                got[:60], ndimage.map_coordinates(data, places.T, order=1, mode=mode)
            )


def test_a_cubic_is_exact_for_a_quadratic_and_odd_positions_stay_in_bounds():
    i, j = np.indices((6, 6))
    values = ti.field(ti.i32, (6, 6))
    values.from_numpy(i * i - 3 * i * j)
    x, y = places = np.random.default_rng(0).uniform(1, 4, (2, 20))
    got, slopes = sampled(values, places.T, cubic=True)
    np.testing.assert_allclose(got, x * x - 3 * x * y)
    np.testing.assert_allclose(slopes, np.transpose([2 * x - 3 * y, -3 * x]))
    odd = np.array([[np.nan, 1], [np.inf, 1], [-1e300, 1], [2, 7], [2, np.inf]])
    got, _ = sampled(values, odd, wrap=(False, True))
    np.testing.assert_array_equal(got, [np.nan, 10, 0, -2, np.nan])


def test_vectors_and_matrices_in_an_array():
    @ti.kernel
    def jacobian(wind: ti.types.ndarray(dtype=ti.math.vec3)) -> ti.types.matrix(3, 2, float):
        return sample_with_gradient(wind, ti.Vector([0.5, 1.25]))[1]

    @ti.kernel
    def stress(table: ti.types.ndarray(dtype=ti.math.mat2)) -> ti.math.mat2:
        value, slopes = sample_with_gradient(table, 0.25)
        return value + 100 * slopes[0]

    matrix = np.arange(6.0).reshape(3, 2)
    np.testing.assert_allclose(
        jacobian(np.indices((3, 3)).transpose(1, 2, 0) @ matrix.T).to_numpy(), matrix
    )
    assert stress(np.array([np.zeros((2, 2)), 4 * np.eye(2)])).to_list() == [[401, 0], [0, 401]]
    with pytest.raises(ti.TaichiTypeError, match="needs 2 numbers"):
        stress(np.zeros((2, 2, 2, 2)))


def test_every_case_of_a_cube_joins_into_a_closed_surface():
    noise = np.pad(np.random.default_rng(1).normal(size=(16, 17, 18)), 1, constant_values=1)
    corners = np.lib.stride_tricks.sliding_window_view(noise < 0, (2, 2, 2)).reshape(-1, 8)
    assert len(np.unique(np.packbits(corners, axis=1))) == 256
    vertices, faces = marching_cubes(noise)
    surface = trimesh.Trimesh(vertices, faces, process=False)
    assert surface.is_watertight and surface.is_winding_consistent and surface.volume > 0
    assert len(vertices) == sum(np.diff(noise < 0, axis=k).sum() for k in range(3))
    np.testing.assert_allclose(ndimage.map_coordinates(noise, vertices.T, order=1), 0, 0, 1e-12)


def test_a_ball_in_a_field_with_an_offset():
    values = ti.field(ti.f32, (25, 25, 13), offset=(-12, -12, -6))
    values.from_numpy(np.linalg.norm(np.mgrid[-12:13, -12:13, -12:13:2] / 10, axis=0))
    vertices, faces = marching_cubes(values, 1.0, spacing=(0.1, 0.1, 0.2), origin=5)
    np.testing.assert_allclose(np.linalg.norm(vertices - 5, axis=1), 1, 0, 0.006)
    surface = trimesh.Trimesh(vertices, faces, process=False)
    assert surface.euler_number == 2 and surface.volume == pytest.approx(4 / 3 * np.pi, 0.02)


def test_no_surface_and_values_that_are_not_finite():
    for values in np.ones((3, 3, 3)), np.arange(-2.0, 2).reshape(2, 2, 1):
        assert [each.shape for each in marching_cubes(values)] == [(0, 3), (0, 3)]
    values = np.full((3, 3, 3), np.inf)
    values[1, 1, 1] = -1
    vertices, faces = marching_cubes(values)
    assert (vertices == 1).all() and len(faces) == 8
    values[0, 2, 1] = np.nan
    with pytest.raises(ValueError, match=r"\[0, 2, 1\] is NaN"):
        marching_cubes(values)
    with pytest.raises(ValueError, match="3 axes"):
        marching_cubes(np.ones((3, 3)))
