"""Structs and dataclasses, in kernels and in Python."""

import copy

import pytest

import liangyi as ti
from liangyi.math import vec2


@ti.dataclass
class Ball:
    centre: vec2
    r: float
    m: ti.i32 = 3

    @ti.func
    def grow(self, by):
        self.r += by

    @ti.pyfunc
    def reach(self):
        return self.centre.norm() + self.r

    def describe(self):
        return f"radius {self.r}"


Pair = ti.types.struct(first=Ball, second=Ball, tag=ti.u8)


@pytest.mark.filterwarnings("error")
def test_making_a_dataclass_is_not_taken_for_plain_python():
    @ti.kernel
    def radius(x: float) -> float:
        return Ball(r=x).r

    assert radius(2) == 2


def test_construction_casts_and_fills_in():
    @ti.kernel
    def make(x: float) -> Pair:
        parts = {"r": x, "m": x}
        return Pair(Ball(x, **parts), tag=257)

    expected = {
        "first": {"centre": [2.5, 2.5], "r": 2.5, "m": 2},
        "second": {"centre": [0, 0], "r": 0, "m": 0},
        "tag": 1,
    }
    assert make(2.5).to_dict() == Pair(Ball(2.5, 2.5, 2.5), tag=1).to_dict() == expected
    assert Ball().m == 3


def test_elements_are_places_and_variables_are_copies():
    pairs = Pair.field(shape=4)

    @ti.kernel
    def run(seed: Ball) -> float:
        for i in pairs:
            pairs[i].first = seed
            pairs[i].first.grow(i)
            spare = pairs[i]
            spare.first.m *= 2
            pairs[i].second = spare.first
            pairs[i].second["centre"].y = -4
            pairs.tag[i] = i
        seed.grow(100)
        return pairs[3].second.reach() + seed.r

    assert run(Ball([3, 0], 1)) == 5 + 4 + 101
    assert pairs[2].to_dict() == {
        "first": {"centre": [3, 0], "r": 3, "m": 3},
        "second": {"centre": [3, -4], "r": 3, "m": 6},
        "tag": 2,
    }


def test_assignment_reads_all_members_before_it_writes():
    @ti.kernel
    def run() -> int:
        s = ti.Struct(a=1, b=2, inner={"v": [3, 4]})
        s = {"a": s.b, "b": s.a, "inner": {"v": s.inner.v.yx}}
        return s.a * 100 + s.b * 10 + s.inner.v[0]

    assert run() == 214


def test_python_scope():
    ball = Ball(centre=[3, 4], r=1)
    ball.centre.x = 0
    ball["r"] = 2.0
    twin = copy.deepcopy(ball)
    twin.centre = [1, 1]
    assert (ball.reach(), ball.describe(), ball.keys) == (6, "radius 2.0", ["centre", "r", "m"])
    assert str(ball) == "{'centre': [0.0, 4.0], 'r': 2.0, 'm': 3}"
    assert isinstance(ball, Ball) and not isinstance(ball, Pair)
    assert isinstance(ti.Struct(centre=[1, 2], r=1.0, m=2), Ball)
    assert not isinstance(ti.Struct(centre=[1, 2], r=1.0, m=2.5), Ball)
    with pytest.raises(AttributeError, match="no member 'radius'"):
        ball.radius = 1


def test_elements_are_live_views():
    pairs = Pair.field(shape=2)
    view = pairs[1].first
    pairs[1].first.centre.y = 4
    pairs[1].first.r = 2
    pairs[0].second = view
    assert (view.reach(), pairs.second.r[0]) == (6, 2)


def test_members_can_be_added_to_a_type():
    Grain = ti.types.struct(n=int)
    Grain.members.update(heat=float)
    grains = Grain.field(shape=1)

    @ti.kernel
    def run():
        grains[0] = Grain(2, heat=0.5)

    run()
    assert grains[0].to_dict() == {"n": 2, "heat": 0.5}
