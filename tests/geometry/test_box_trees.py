"""A tree of boxes, against brute force."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.geometry import Bvh

Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def program():
    ti.init(debug=True)


@ti.kernel
def ask(tree: ti.template(), places: Array, steps: Array, marks: Array, nearest: Array):
    for i in nearest:
        place = ti.Vector([places[i, k] for k in range(tree.dimension)])
        step = ti.Vector([steps[i, k] for k in range(tree.dimension)])
        for box in tree.overlapping(place, place + abs(step)):
            marks[0, i, box] += 1
        for box in tree.along(place, step, 2):
            marks[1, i, box] += 1
        for box in tree.near(place, 0.25):
            marks[2, i, box] += 1
        nearest[i] = tree.nearest(place)


def answers(tree, places, steps):
    marks = np.zeros((3, len(places), max(tree.count, 1)), np.int32)
    nearest = np.zeros(len(places), np.int32)
    ask(tree, np.array(places, tree.dtype.numpy), np.array(steps, tree.dtype.numpy), marks, nearest)
    return marks, nearest


def check(tree, lower, upper, places, steps):
    marks, nearest = answers(tree, places, steps)
    place, step = places[:, None].astype(float), steps[:, None].astype(float)
    np.testing.assert_array_equal(
        marks[0], ((lower <= place + abs(step)) & (upper >= place)).all(2)
    )
    with np.errstate(divide="ignore"):
        times = np.sort([(lower - place) / step, (upper - place) / step], axis=0)
    is_met = times[0].max(2).clip(0) <= times[1].min(2).clip(None, 2)
    np.testing.assert_array_equal(marks[1], is_met)
    distances = np.linalg.norm(place.clip(lower, upper) - place, axis=2)
    np.testing.assert_array_equal(marks[2], distances <= 0.25)
    np.testing.assert_allclose(distances[np.arange(len(places)), nearest], distances.min(1), 1e-6)
    return marks


@pytest.mark.parametrize(("dimension", "real"), [(2, "f8"), (3, "f4")])
def test_random_boxes(dimension, real):
    rng = np.random.default_rng(dimension)

    def boxes():
        lower = rng.uniform(-1, 1, (400, dimension)).astype(real)
        lower[:30] = lower[30]
        return lower, lower + (rng.random((400, dimension)) ** 3 / 2).astype(real)

    places, steps = rng.uniform(-1.2, 1.2, (2, 100, dimension)).astype(real)
    steps[:20, 0] = 0
    corners = boxes()
    tree = Bvh(*corners)
    assert check(tree, *corners, places, steps).any(axis=(1, 2)).all()
    for update in tree.refit, tree.rebuild:
        corners = boxes()
        update(*corners)
        check(tree, *corners, places, steps)


def test_boxes_that_tempt_a_tree_to_be_a_chain():
    lower = np.outer(1.5 ** np.arange(-600, 80), [1, 1.1])
    tree = Bvh(lower, 1.2 * lower)
    assert len(tree._levels) - 1 == tree._depth
    places = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    check(tree, lower, 1.2 * lower, places, np.tile([0.7, 0.8], (20, 1)))


def test_a_lower_reach_prunes_the_walk():
    centres = np.random.default_rng(1).random((2000, 3), "f4")
    points = ti.Vector.field(3, ti.f32, 2000)
    points.from_numpy(centres)
    tree = Bvh(points, points)

    @ti.kernel
    def nearest(place: ti.math.vec3) -> tuple[int, int]:
        reach, found, visits = ti.math.inf, -1, 0
        for i in tree.near(place, reach):
            reach, found = (points[i] - place).norm(), i
            visits += 1
        return found, visits

    found, visits = nearest([0.3, 0.4, 0.5])
    assert found == np.linalg.norm(centres - [0.3, 0.4, 0.5], axis=1).argmin() and visits < 12


def test_nothing_and_not_a_number():
    marks, nearest = answers(Bvh(np.zeros((0, 2)), np.zeros((0, 2))), [[0, 0]], [[1, 1]])
    assert not marks.any() and nearest.tolist() == [-1]
    tree = Bvh(np.zeros((1, 2)), np.ones((1, 2)))
    marks, nearest = answers(tree, [[np.nan, 0], [np.inf, 0], [1e300, 0]], [[1, 1]] * 3)
    assert not marks.any() and nearest.tolist() == [-1, -1, 0]
    for lower, complaint in [
        ([[0, np.nan]], "lower corner of box 0 is"),
        ([[0, 2]], "box 0 runs backwards"),
        (np.zeros((2, 2)), "must have 1 points"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            tree.refit(lower, np.ones((1, 2)))
    assert answers(tree, [[0.5, 0.5]], [[1, 0]])[0].all()
