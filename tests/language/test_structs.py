"""Structs and dataclasses, in kernels and in Python."""

import copy
import pickle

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


@pytest.mark.parametrize(
    "name",
    """_type _entries _methods _members _storage _arguments parent snode shape grad name keys items
    entries to_dict to_numpy fill field self __n""".split(),
)
def test_a_member_may_have_any_name(name):
    Pair = ti.types.struct(**{name: ti.f32, "other": ti.f32})
    Pack = ti.types.argpack(**{name: ti.f32})
    pairs = Pair.field(shape=2, needs_grad=True)
    nested = ti.Struct.field({"inner": Pair}, shape=2, needs_grad=True)

    @ti.kernel
    def work(given: Pair, pack: Pack) -> Pair:
        own = given
        own[name] += getattr(given, name) + getattr(pack, name)
        pairs[1] = nested[0].inner = own
        return own

    value, pack = Pair(**{name: 1}), Pack(**{name: 0})
    setattr(value, name, getattr(value, name) + 2)
    setattr(pack, name, getattr(pack, name) + 10)
    result = work(value, pack)
    pairs[0] = value
    assert [getattr(each, name) for each in (result, pairs[1], nested[0].inner)] == [16] * 3
    assert repr(value) == repr({name: 3.0, "other": 0.0})
    member = pairs.get_member_field(name)
    assert member.to_numpy().tolist() == [3, 16]
    assert nested.grad.inner.get_member_field(name) is nested.inner.get_member_field(name).grad
    assert getattr(pickle.loads(pickle.dumps(pairs))[1], name) == 16
    if name not in ("_members", "_storage", "snode", "shape", "keys"):
        assert getattr(pairs, name) is member


def test_private_names_in_methods():
    @ti.dataclass
    class Lamp:
        _type: ti.i32
        __watts: ti.i32

        @ti.func
        def cost(self, __hours):
            return self.__watts * __hours if self._type == 2 else 0

    Meter = ti.types.struct(__rate=ti.i32)

    @ti.data_oriented
    class _House:
        def __init__(self):
            self.__base = 1000

        @ti.func
        def __twice(self, __n: ti.i32):
            return sum([__n for __k in ti.static(range(2))])

        @ti.kernel
        def bill(self, __hours: ti.i32) -> ti.i32:
            __meter = Meter(__rate=5)
            return self.__base + self.__twice(Lamp(2, 40).cost(__hours)) + __meter.__rate

    assert _House().bill(3) == 1245


def test_a_member_cannot_have_a_name_that_python_reserves():
    for make in ti.types.struct, ti.types.argpack, ti.Struct:
        with pytest.raises(ti.TaichiSyntaxError, match="'__class__', since Python reserves"):
            make(__class__=ti.i32)
