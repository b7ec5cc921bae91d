"""Neighbour search, against brute force."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.geometry import PointGrid

Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def program():
    ti.init(debug=True)


@ti.kernel
def mark(grid: ti.template(), places: Array, radii: Array, counts: Array):
    for i in radii:
        place = ti.Vector([places[i, k] for k in range(grid.dimension)])
        for j in grid.neighbours(place, radii[i]):
            counts[i, j] += 1


def found_by(grid, places, radius):
    counts = np.zeros((len(places), max(grid.capacity, 1)), np.int32)
    real = grid.dtype.numpy
    mark(grid, np.array(places, real), np.full(len(places), radius, real), counts)
    return counts[:, : grid.capacity]


def check(grid, points, places, radius):
    """Pairs whose distance is the radius, but for rounding, may go either way."""
    offsets = np.array(places, float)[:, None] - np.array(points, float)
    for axis, side in enumerate(grid.period):
        if side:
            offsets[..., axis] -= side * np.round(offsets[..., axis] / side)
    distances = np.linalg.norm(offsets, axis=2)
    doubt = 40 * np.finfo(grid.dtype.numpy).eps
    counts = found_by(grid, places, radius)
    assert not counts[:, len(points) :].any()
    counts = counts[:, : len(points)]
    assert (counts >= (distances <= radius - doubt)).all()
    assert (counts <= (distances <= radius + doubt)).all()
    return counts.sum()


@pytest.mark.parametrize(
    ("dimension", "real", "period"),
    [(2, "f4", None), (3, "f8", None), (3, "f4", 1.0), (2, "f8", (None, 0.75))],
)
def test_random_points(dimension, real, period):
    rng = np.random.default_rng(dimension)
    grid = PointGrid(np.zeros((300, dimension), real), 0.11, period)
    for spread in 0.2, 1, 3:
        points = rng.uniform(-spread, spread, (300, dimension)).astype(real)
        points[:40] = points[40]
        grid.build(points)
        places = np.concatenate([points[30:90], rng.uniform(-3, 3, (30, dimension)).astype(real)])
        found = [check(grid, points, places, radius) for radius in (0, 0.11, 0.3, 0.9, np.inf)]
        assert found == sorted(found) and found[1] >= 60 and found[-1] == 300 * 90
    grid.build(points, count=77)
    assert check(grid, points[:77], places, 0.5)


def test_a_lattice_has_its_neighbours_at_exactly_the_radius():
    points = np.indices((7, 6, 5), "f4").reshape(3, -1).T / 4
    grid = PointGrid(points, 0.25, period=(1.75, 1.5, 1.25))
    assert (found_by(grid, points, 0.25).sum(1) == 7).all()


@pytest.mark.parametrize("period", [None, 2.0**20])
def test_stray_points_do_not_crowd_the_rest_into_a_cell(period):
    points = np.random.default_rng(1).random((500, 3), "f4")
    points[:3] = [[1e30, 0.5, 0.5], [-3e38, 3e38, 1e9], [2e5, -2e5, 7e4]]
    grid = PointGrid(points, 0.1, period)
    assert np.diff(grid._starts.to_numpy()).max() < 12
    if period is None:
        assert check(grid, points, points[:50], 0.1) > 100
        assert found_by(grid, points[:3], 0.1).sum(1).tolist() == [1, 1, 1]


def test_points_far_from_the_origin():
    points = 1e9 + np.random.default_rng(2).random((200, 2)) / 100
    grid = PointGrid(points, 1e-3)
    assert np.diff(grid._starts.to_numpy()).max() < 12
    assert check(grid, points, points, 1e-3) > 400


def test_nothing_and_not_a_number():
    assert found_by(PointGrid(np.zeros((0, 2), "f4"), 1), [[0, 0]], 1).size == 0
    points = np.eye(2, dtype="f4")
    grid = PointGrid(points, 1)
    assert not found_by(grid, [[np.nan, 0], [np.inf, 0]], 5).any()
    assert not found_by(grid, points, np.nan).any() and not found_by(grid, points, -1e-9).any()
    with pytest.raises(ValueError, match=r"point 1 is \[5.0, nan\]"):
        grid.build([[0, 0], [5, np.nan]])
    assert found_by(grid, points, 0.5).tolist() == [[1, 0], [0, 1]]
    grid.build(points, 0)
    assert not found_by(grid, points, 5).any()


def test_reordering_moves_every_field_once():
    points = np.random.default_rng(3).random((100, 2), "f4")
    grains = ti.Struct.field({"at": ti.math.vec2, "name": ti.i32}, shape=100)
    spin = ti.Matrix.ndarray(2, 2, ti.f32, 100)
    grains.from_numpy({"at": points, "name": np.arange(100)})
    spin.from_numpy(np.arange(400).reshape(100, 2, 2))
    grid = PointGrid(grains.at, 0.2)
    grid.build(grains.at, 90)
    names = np.arange(100)
    grid.reorder(grains, spin, spin, names)
    np.testing.assert_array_equal(names, grains.name.to_numpy())
    assert sorted(names[:90]) == list(range(90)) and names[90:].tolist() == list(range(90, 100))
    np.testing.assert_array_equal(grains.at.to_numpy(), points[names])
    np.testing.assert_array_equal(spin.to_numpy()[:, 0, 0], 4 * names)
    assert (np.diff(np.floor(points[names[:90], 0] / 0.2)) >= 0).all()
    check(grid, points[names[:90]], points, 0.2)


def test_the_gradient_of_a_run_that_builds_the_grid_at_each_step():
    ti.init(default_fp=ti.f64)
    x, force = ti.Vector.field(2, float, 40, needs_grad=True), ti.Vector.field(2, float, 40)
    loss = ti.field(float, (), needs_grad=True)
    x.from_numpy(np.random.default_rng(4).random((40, 2)))
    grid = PointGrid(x, 0.25, period=1)

    @ti.kernel
    def step():
        for i in x:
            force[i] = 0
            for j in grid.neighbours(x[i]):
                offset = grid.separation(x[i], x[j])
                force[i] += offset * (0.25**2 - offset.norm_sqr()) ** 2
        for i in x:
            x[i] += 200 * force[i]
            loss[None] += ti.sin(x[i]).sum()

    def run():
        for _ in range(3):
            grid.build(x)
            step()
            grid.reorder()

    assert ti.ad.gradcheck(run, loss, [x])


def test_mistakes():
    points = np.zeros((4, 3))
    for make, complaint in [
        (lambda: PointGrid(np.zeros((4, 4)), 1), r"\(n, 2\) or \(n, 3\), not \(4, 4\)"),
        (lambda: PointGrid(ti.Vector.field(2, float, 4, offset=1), 1), "no offset"),
        (lambda: PointGrid(points, 0), "radius must be above 0"),
        (lambda: PointGrid(points, np.nan), "radius"),
        (lambda: PointGrid(points, 1, (1, 1)), "one side or 3"),
        (lambda: PointGrid(points, 1).build(np.zeros((5, 3))), "made for 4"),
        (lambda: PointGrid(points, 1).reorder(ti.field(int, 3)), "cannot reorder"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            make()
