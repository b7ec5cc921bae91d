"""Dataclasses that inherit, and the operators of structs and of data-oriented objects."""

import operator
import pickle

import numpy as np
import pytest

import liangyi as ti
from liangyi.math import vec2


@ti.dataclass
class Body:
    mass: ti.f32
    gravity: ti.f32 = 10

    @ti.func
    def weight(self):
        return self.gravity * self.mass

    @ti.func
    def twice(self):
        return 2 * self.weight()

    def describe(self):
        return "a body"


@ti.dataclass
class Ball(Body):
    radius: ti.f32

    @ti.func
    def weight(self):
        return super().weight() - self.radius

    def describe(self):
        return super().describe() + " that is round"


@ti.dataclass
class Span:
    low: ti.f32
    high: ti.f32

    @ti.func
    def __add__(self, other):
        if ti.static(isinstance(other, Span)):
            return Span(self.low + other.low, self.high + other.high)
        else:
            return Span(self.low + other, self.high + other)

    @ti.func
    def __radd__(self, other):
        return self + other

    @ti.func
    def __rsub__(self, other):
        return Span(other - self.high, other - self.low)

    @ti.func
    def __or__(self, other):
        return Span(ti.min(self.low, other.low), ti.max(self.high, other.high))

    @ti.func
    def __neg__(self):
        return 0 - self

    @ti.func
    def __abs__(self):
        return self.high - self.low

    @ti.func
    def __eq__(self, other):
        return self.low == other.low and self.high == other.high

    @ti.func
    def __lt__(self, other):
        return self.high < other

    @ti.func
    def __getitem__(self, k):
        return self.high if k else self.low

    @ti.func
    def exp(self):
        return Span(ti.exp(self.low), ti.exp(self.high))


def test_members_defaults_and_methods_are_inherited():
    balls = Ball.field(shape=2)

    @ti.kernel
    def weigh(given: Ball) -> ti.math.vec4:
        balls[1] = Ball(2, radius=3)
        is_body = ti.static(isinstance(balls[1], Body) and not isinstance(Body(), Ball))
        return [balls[1].weight(), balls[1].twice(), Body.weight(given), is_body]

    assert weigh(Ball(1, 5, 1)).to_list() == [17, 34, 5, 1]
    assert list(Ball.members) == ["mass", "gravity", "radius"]
    assert issubclass(Ball, Body) and not issubclass(Body, Ball)
    assert isinstance(balls[1], ti.Struct) and balls[1].describe() == "a body that is round"
    assert pickle.loads(pickle.dumps(Ball(1, 2, 3))).radius == 3


def test_several_bases_follow_pythons_order():
    Point = ti.types.struct(x=ti.i32)

    @ti.dataclass
    class Root(Point):
        @ti.func
        def digits(self):
            return self.x

    @ti.dataclass
    class Left(Root):
        left: ti.i32 = 2

        @ti.func
        def digits(self):
            return 10 * super().digits() + self.left

    @ti.dataclass
    class Right(Root):
        right: ti.i32 = 3

        @ti.func
        def digits(self):
            return 10 * super(Right, self).digits() + self.right  # noqa: UP008

    @ti.dataclass
    class Both(Left, Right):
        @ti.func
        def moved(self):
            return type(self)(x=self.x + 4)

    @ti.kernel
    def spell() -> int:
        return Both(x=1).moved().digits()

    assert spell() == 532
    assert isinstance(Both(), Point)


def test_operators_in_both_directions():
    offset = np.float32(100)

    @ti.kernel
    def compute(x: float, out: ti.types.ndarray(Span, 1)) -> ti.math.vec4:
        a = Span(1, 2)
        out[0] = a + Span(10, 30)
        out[1] = x + a
        out[2] = 1 - a
        out[3] = offset + -a
        out[4] = sum([a, a, a])
        out[5] = ti.exp(Span(0, 0)) if x > 0 else a
        out[6] = ti.select(x < 0, a, a + 1)
        return [abs(out[0]), a == Span(1, 2), a != a, (x > a) + a[int(x)]]

    out = ti.ndarray(Span, 7)
    assert compute(5, out).to_list() == [21, 1, 0, 3]
    expected = [(11, 32), (6, 7), (-1, 0), (98, 99), (3, 6), (1, 1), (2, 3)]
    assert out.to_numpy().tolist() == expected


def test_a_changing_number_meets_an_operator_with_no_new_translation():
    @ti.kernel
    def top() -> float:
        return (shift + Span(0, 1)).high + (Span(0, 1) + shift).low

    for shift in map(float, range(6)):
        assert top() == 2 * shift + 1
    assert top._specializations == 2


def test_a_plain_method_is_an_operator_in_both_scopes():
    @ti.dataclass
    class Length:
        metres: ti.f32

        def __mul__(self, other):
            return Length(self.metres * other * unit)

    @ti.kernel
    def triple(x: float) -> Length:
        return Length(x) * 3

    for unit in (1, 10, 100):
        assert triple(2).metres == (Length(2) * 3).metres == 6 * unit


def test_a_derived_type_has_the_first_say_and_an_operator_may_decline():
    @ti.dataclass
    class Base:
        n: ti.i32

        @ti.func
        def __mul__(self, other):
            if ti.static(not isinstance(other, Base)):
                return NotImplemented
            return 1

    @ti.dataclass
    class Derived(Base):
        @ti.func
        def __rmul__(self, other):
            return 2

    @ti.kernel
    def choose() -> ti.math.ivec3:
        return [Base() * Base(), Base() * Derived(), Derived() * Base()]

    @ti.kernel
    def decline():
        print(Base() * 2)

    assert choose().to_list() == [1, 2, 1]
    with pytest.raises(ti.TaichiTypeError, match=r"(?s)Base\(\) \* 2.*struct Base.*__mul__"):
        decline()


def test_a_comparison_that_is_not_defined_is_no_test_of_identity():
    @ti.dataclass
    class Sum:
        n: ti.i32

        @ti.func
        def __add__(self, other):
            return Sum(self.n + other.n)

    @ti.kernel
    def compare() -> bool:
        return Sum(1) == Sum(1)

    with pytest.raises(ti.TaichiTypeError, match="__eq__"):
        compare()


def test_an_augmented_assignment_loses_no_update():
    ti.init(always_share=True, cpu_max_num_threads=2)
    totals = Span.field(shape=3)

    @ti.kernel
    def gather(n: int) -> Span:
        total = Span(0, 0)
        for i in range(n):
            total += Span(1, 2)
            totals[i % 3] += Span(i % 2, 1)
        return total

    assert gather(6000).to_dict() == {"low": 6000, "high": 12000}
    assert totals.high.to_numpy().tolist() == [2000] * 3 and totals.low.to_numpy().sum() == 3000


def test_an_update_that_has_no_atomic_form_runs_in_order_or_is_refused():
    ti.init(always_share=True, cpu_max_num_threads=2)
    hulls = Span.field(shape=2)

    @ti.kernel
    def widen(n: int):
        for i in range(n):
            hulls[0] |= Span(-(i * 7 % n), i * 11 % n)

    @ti.kernel
    def widen_any(choices: ti.types.ndarray()):
        for i in choices:
            hulls[choices[i]] |= Span(-(i * 7 % 6000), i * 11 % 6000)

    widen(6000)
    assert hulls[0].to_dict() == {"low": -5999, "high": 5999}
    if ti.cfg.arch in ti.gpu:
        with pytest.raises(ti.TaichiCompilationError, match="no atomic form"):
            widen_any(np.ones(6000, np.int32))
    else:
        widen_any(np.ones(6000, np.int32))
        assert hulls[1].to_dict() == hulls[0].to_dict()


def test_operators_of_a_data_oriented_object():
    @ti.data_oriented
    class Frame:
        def __init__(self, scale):
            self.scale = scale
            self.total = ti.field(float, ())

        @ti.func
        def __matmul__(self, v):
            return v * self.scale

        @ti.func
        def __rmatmul__(self, v):
            return v / self.scale

        @ti.func
        def __gt__(self, x):
            return self.scale > x

        @ti.func
        def __iadd__(self, x):
            self.total[None] += x
            return self

    frame = Frame(2.0)

    @ti.kernel
    def use(v: vec2, own: ti.template()) -> ti.math.vec3:
        for i in range(5):
            own += i
        return [(frame @ v).x, (v @ frame).y, v.x < frame]

    assert use(vec2(1, 8), frame).to_list() == [2, 4, 1]
    assert frame.total[None] == 10
    frame.scale = 0.5
    assert use(vec2(1, 8), frame).to_list() == [0.5, 16, 0]


def test_a_struct_with_no_operators_stays_hashable_and_refuses_them():
    body = Body(1)
    assert {body: 1}[body] == 1 and body != Body(1)
    with pytest.raises(TypeError):
        operator.add(body, body)
