"""A kernel uses the present value of whatever it reads from Python, and seldom compiles for it."""

import collections
import dataclasses
import enum
import gc
import math
import sys
import types
import weakref

import numpy as np
import pytest

import liangyi as ti
from liangyi._base import programs
from liangyi._translate.kernel import Definition
from liangyi.math import vec2, vec3

GAIN = 1.0


@pytest.fixture
def translations(monkeypatch):
    """The names of the kernels that have been translated."""
    names, specialize = [], Definition.specialize

    def counted(self, *args):
        names.append(self.name)
        return specialize(self, *args)

    monkeypatch.setattr(Definition, "specialize", counted)
    return names


def filled(value, shape=4, **options):
    field = ti.field(float, shape, **options)
    field.fill(value)
    return field


class Slotted:
    __slots__ = ("value",)


class Doubled:
    half = 0.0

    @property
    def value(self):
        return 2 * self.half


class Fallback:
    def __getattr__(self, name):
        if name != "value":
            raise AttributeError(name)
        return self.hidden


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


Named = collections.namedtuple("Named", "value")
Weight = ti.types.struct(value=ti.f32, other=vec2)


def owners():
    """Each way to hold a `.value`, as a function from the last owner and a value to the next."""

    def in_place(make, name="value", scale=1):
        def change(owner, value):
            owner = make() if owner is None else owner
            setattr(owner, name, value * scale)
            return owner

        return change

    def through_its_class(owner, value):
        owner = owner or type("Settings", (), {})()
        type(owner).value = value
        return owner

    return {
        "instance": in_place(types.SimpleNamespace),
        "module": in_place(lambda: types.ModuleType("settings")),
        "class": in_place(lambda: type("Settings", (), {})),
        "inherited": through_its_class,
        "slot": in_place(Slotted),
        "property": in_place(Doubled, "half", 0.5),
        "__getattr__": in_place(Fallback, "hidden"),
        "struct": in_place(Weight),
        "new instance": lambda _, value: types.SimpleNamespace(value=value),
        "new dataclass": lambda _, value: Frozen(value),
        "new named tuple": lambda _, value: Named(value),
        "new struct": lambda _, value: Weight(value),
    }


@pytest.mark.parametrize("kind", owners())
def test_an_attribute_is_followed(kind, translations):
    @ti.func
    def of(settings):
        return settings.value

    @ti.data_oriented
    class Solver:
        settings = None

        @ti.kernel
        def run(self) -> float:
            alias = ti.static(self.settings)
            return self.settings.value + alias.value + of(self.settings)

    solver, change = Solver(), owners()[kind]
    for value in (1.0, 2.0, 3.5, 1.0, -7.0):
        solver.settings = change(solver.settings, value)
        assert solver.run() == 3 * value
    assert len(translations) == 2


def test_globals_and_cells_are_followed_into_functions(monkeypatch, translations):
    @ti.func
    def inlined():
        return GAIN * offset

    @ti.real_func
    def recursive(depth: int) -> float:
        if depth == 0:
            return offset
        return GAIN + recursive(depth - 1)

    @ti.kernel
    def run() -> vec3:
        return vec3(GAIN + offset, inlined(), recursive(3))

    for step in range(1, 6):
        monkeypatch.setitem(globals(), "GAIN", step / 2)
        offset = float(step)
        assert run().to_list() == [1.5 * step, step * step / 2, 2.5 * step]
    assert len(translations) == 2
    assert programs.current().executable_count == 2


def test_what_does_not_change_is_translated_once(translations):
    table, settings = [[1, 2], [3, 4]], {"sizes": np.arange(3.0), "name": "a"}

    @ti.kernel
    def run() -> float:
        return ti.Matrix(table).sum() + settings["sizes"][2] + ti.static(settings["name"] == "a")

    for _ in range(3):
        table, settings = [[1, 2], [3, 4]], {"sizes": np.arange(3.0), "name": "a"}
        assert run() == 13
    assert len(translations) == 1


@pytest.mark.filterwarnings("ignore:.*is plain Python")
def test_python_arithmetic_on_a_changing_number_keeps_pythons_meaning(translations):
    @ti.kernel
    def run() -> ti.types.vector(8, float):
        return [
            (dt + 1e9) - 1e9,  # An f32 would lose all of dt.
            (big * big) % 7,
            math.sin(dt) + ti.sqrt(dt) + np.exp(-dt),
            max(dt, 0.25) + abs(-dt) + round(dt * 10) + int(dt * 100),
            -big // 3 + (1 if dt > 0.25 else 2),
            ti.math.clamp(dt, 0.2, 0.3) + ti.select(dt > 0.25, dt, 0.0),
            ti.Vector([dt, 0]).norm() + vec2(dt).sum() + ti.cast(dt * 10, int),
            (not dt > 0.25) + (big in (100_001, 5)),
        ]

    for step in range(1, 6):
        dt, big = step / 8, 100_000 + step
        expected = [
            dt,
            big * big % 7,
            math.sin(dt) + math.sqrt(dt) + math.exp(-dt),
            max(dt, 0.25) + dt + round(dt * 10) + int(dt * 100),
            -big // 3 + (1 if dt > 0.25 else 2),
            min(max(dt, 0.2), 0.3) + dt * (dt > 0.25),
            3 * dt + int(dt * 10),
            (dt <= 0.25) + (step == 1),
        ]
        assert run().to_list() == pytest.approx(expected)
    assert len(translations) == 2


def test_a_changing_number_is_an_exact_literal():
    @ti.kernel
    def real() -> ti.f64:
        return ti.f64(dt)

    @ti.kernel
    def whole() -> ti.i64:
        return ti.i64(count)

    for dt, count in [(0.1, 1), (0.2, 2**40), (0.3, -(2**50))]:
        assert (real(), whole()) == (dt, count)
    assert real._specializations == whole._specializations == 2


def test_a_number_that_changes_its_type_or_outgrows_it():
    @ti.kernel
    def half() -> float:
        x = number
        x /= 2
        return x

    for number, expected in [(5, 2), (7, 3), (5.0, 2.5), (np.int64(9), 4), (np.float32(9), 4.5)]:
        assert half() == expected
    number = 2**31
    with pytest.raises(ti.TaichiTypeError, match=r"(?s)x = number.*does not fit in i32"):
        half()
    number = 11
    assert half() == 5


def test_zeros_and_nans_are_told_apart_by_their_bits(translations):
    @ti.kernel
    def bits() -> ti.u32:
        return ti.bit_cast(number, ti.u32)

    number = float("nan")
    bits()
    number = float("nan")
    assert (bits(), len(translations)) == (0x7FC00000, 1)
    ti.init(offline_cache=False)
    for number, expected in [(0.0, 0), (-0.0, 2**31)]:
        assert bits() == expected


def test_bounds_indices_and_conditions_become_arguments(translations):
    x = ti.field(int, 16)

    @ti.kernel
    def run() -> int:
        total = 0
        for i in range(1, n):
            total += i
        for i, j in ti.ndrange(n, (1, n + 1)):
            if n % 2 == 0:
                total += 1
            elif i + j < 0:
                total = -1
        x[n] = ti.Vector([k * k for k in range(16)])[n] + len(names)
        return total

    for n in range(1, 9):
        names = ["a"] * n
        assert (run(), x[n]) == (sum(range(n)) + n * n * (n % 2 == 0), n * n + n)
    assert len(translations) == 2


def test_static_code_compiles_once_for_each_value_that_it_needs(translations):
    @ti.kernel
    def run() -> float:
        total = ti.Vector.zero(float, size).n * time
        for k in ti.static(range(size)):
            total += k
        if ti.static(time > 4):
            total += 100
        return total

    for step in range(12):
        size, time = 2 + step % 2, float(step)
        assert run() == size * time + sum(range(size)) + 100 * (time > 4)
    assert len(translations) == 5  # The first, and then two sizes on either side of the test.


def test_a_branch_that_a_constant_rules_out_may_be_invalid(translations):
    x = filled(0)

    @ti.kernel
    def run():
        for i in x:
            if parts > 0:
                x[i] = time / parts

    for step in range(1, 9):
        time, parts = float(step), step % 2 * step
        run()
        assert x[0] == 1
    assert len(translations) <= 3


def test_a_loop_under_a_changing_condition_stays_parallel(capsys):
    ti.init(print_ir=True)
    x = filled(0)

    @ti.kernel
    def run():
        if count > 0:
            for i in x:
                x[i] += count

    for count in (1, 2):
        capsys.readouterr()
        run()
    assert x[0] == 3
    assert "parallel" in capsys.readouterr().out


def test_strings_enums_types_and_none_choose_code(translations):
    Mode = enum.Enum("Mode", "add multiply")
    settings = types.SimpleNamespace()

    @ti.kernel
    def run(x: float) -> float:
        y = ti.cast(x, settings.dtype)
        if ti.static(settings.mode is Mode.add and settings.name == "a"):
            y += 1
        if ti.static(settings.extra is not None):
            y += settings.extra.value
        if ti.static(hasattr(settings, "late")):
            y += getattr(settings, "late") + getattr(settings, "later", 0)  # noqa: B009
        return y

    vars(settings).update(dtype=ti.i32, mode=Mode.add, name="a", extra=None)
    changes = [("name", "b", 1), ("name", "a", 2), ("mode", Mode.multiply, 1)]
    changes += [("dtype", ti.f32, 1.5), ("extra", Frozen(2), 3.5), ("late", 1, 4.5)]
    assert run(1.5) == 2
    for name, value, expected in [*changes, ("later", 2, 6.5)]:
        setattr(settings, name, value)
        assert run(1.5) == expected
    assert len(translations) == 7  # One change went back to what had been compiled.


def test_items_of_lists_and_dicts(translations):
    settings, weights = {"dt": 0.0, "label": ""}, [0.0, 0.0, 0.0]

    @ti.func
    def from_dict(values: ti.template()):
        return values["dt"]

    @ti.kernel
    def run() -> float:
        total = settings["dt"] + from_dict(settings) + weights[-1] + weights[which]
        for weight in ti.static(weights):
            total += weight
        if ti.static("dt" in settings and "other" not in settings):
            total += settings.get("dt") - settings["dt"] + settings.get("other", 0)
        a, _, _ = weights
        return total + a + ti.Vector(weights).sum() + sum(weights)

    for step in range(6):
        settings.update(dt=float(step), label=f"step {step}")
        weights[:], which = [step + 1.0, 2.0, 3.0 * step], step % 3
        assert run() == 2 * step + weights[2] + weights[which] + 3 * sum(weights) + weights[0]
    assert len(translations) == 2


def test_an_item_of_a_list_that_grows(translations):
    times = []

    @ti.kernel
    def elapsed() -> float:
        return times[-1] - times[0]

    for step in range(5):
        times.append(step + 1.0)
        assert elapsed() == step
    assert len(translations) == 2


def test_containers_that_grow():
    terms, names, flags = [1], {"a": 1}, {"x"}

    @ti.kernel
    def run() -> int:
        total = 0
        for term in ti.static(terms):
            total += term
        for name, value in ti.static(names.items()):
            total += value * len(name)
        return total + 100 * ti.static("y" in flags)

    assert run() == 2
    terms.append(5)
    assert run() == 7
    names["bb"] = 10
    assert run() == 27
    flags.add("y")
    assert run() == 127


def test_vectors_matrices_structs_and_arrays_that_change_in_place(translations):
    gravity, turn, weight = vec3(0), ti.Matrix([[1.0, 0.0], [0.0, 1.0]]), Weight()
    small, large = np.zeros((2, 2)).T, np.zeros(5000)
    scene = types.SimpleNamespace(gravity=gravity, turn=turn)

    @ti.kernel
    def run(v: vec2) -> ti.types.vector(7, float):
        copy = weight
        return [
            gravity.y + scene.gravity[1] + scene.gravity.y + (scene.gravity * 2).norm(),
            (scene.turn @ v).x + (turn @ v).x + scene.turn.transpose()[1, 0],
            scene.gravity.dot(vec3(v, 0)) + ti.abs(scene.gravity).sum(),
            copy.other.x + weight.other[0] + weight.entries["value"],
            small[0, 1] + small[0][1] + ti.Matrix(small).sum() + small.sum(),
            large[4000] + large.shape[0],
            ti.static(large.max()),
        ]

    for k in range(1, 6):
        gravity[1] = turn[0, 1] = weight.other.x = weight.value = small[0, 1] = large[4000] = k
        assert run([0, 1]).to_list() == [5 * k, 3 * k, 2 * k, 3 * k, 4 * k, k + 5000, k]
    assert len(translations) == 2


@ti.data_oriented
class Relay:
    def __init__(self, make):
        self.old, self.new = make(), make()
        self.buffers = [self.old, self.new]
        self.turn = 0

    @ti.func
    def advance(self, old, new):
        for i in old:
            new[i] = old[i] + 1

    @ti.kernel
    def by_attribute(self):
        self.advance(self.old, self.new)

    @ti.kernel
    def by_item(self):
        old, new = ti.static(self.buffers)
        self.advance(old, self.buffers[1])
        ti.static_assert(old.shape == new.shape)

    @ti.kernel
    def by_turn(self):
        self.advance(self.buffers[self.turn % 2], self.buffers[1 - self.turn % 2])


def test_swapped_fields_are_rebound(translations):
    relay = Relay(lambda: ti.Vector.field(2, int, 4, layout=ti.Layout.SOA))
    for _ in range(4):
        relay.by_attribute()
        relay.old, relay.new = relay.new, relay.old
    for _ in range(4):
        relay.by_item()
        relay.buffers.reverse()
    for relay.turn in range(4):
        relay.by_turn()
    assert relay.old[3].to_list() == [12, 12]
    assert translations == ["by_attribute", "by_item", "by_turn", "by_turn"]


def interleaved():
    a, b = ti.field(int), ti.field(int)
    ti.root.dense(ti.i, 4).place(a, b)
    return [a, b]


def sparse():
    fields = [ti.field(int), ti.field(int)]
    for field in fields:
        ti.root.pointer(ti.i, 2).dense(ti.i, 2).place(field)
    for field in fields:
        field[3] = 0
    return fields


def components():
    both = ti.Vector.field(2, int, 4)
    return [both.get_scalar_field(0), both.get_scalar_field(1)]


@pytest.mark.parametrize(
    "make",
    [interleaved, sparse, components, lambda: [ti.field(ti.i32, 4), ti.field(ti.i16, 4)]],
    ids=["interleaved", "sparse", "components", "types"],
)
def test_fields_that_lie_differently_compile_once_each_way(make, translations):
    relay = Relay(make().pop)
    for _ in range(6):
        relay.by_attribute()
        relay.old, relay.new = relay.new, relay.old
    assert (relay.old[3], len(translations)) == (6, 2)


def test_two_names_that_come_to_mean_one_field_and_part_again():
    first, second = filled(1), filled(2)

    @ti.kernel
    def run() -> float:
        a[0] = 5
        b[0] = 6
        return a[0]

    for a, b in [(first, second), (first, first), (second, first), (second, second)]:
        assert run() == (6 if a is b else 5)


def test_a_member_that_is_also_reached_by_its_own_name():
    first, second = Weight.field(shape=1), Weight.field(shape=1)

    @ti.kernel
    def run() -> float:
        whole[0].value = 5
        member[0] = 6
        return whole[0].value

    for whole, owner in [(first, first), (second, first), (second, second), (first, second)]:
        member = owner.value
        assert run() == (6 if whole is owner else 5)


def test_a_field_of_another_shape_or_struct_type():
    @ti.dataclass
    class Light:
        value: float

        @ti.func
        def get(self):
            return 1

    @ti.dataclass
    class Heavy:
        value: float

        @ti.func
        def get(self):
            return 100

    @ti.kernel
    def run() -> int:
        return things[0].get() * things.shape[0] + sizer.shape[0]

    for kind, size, other in [(Light, 2, 1), (Light, 3, 1), (Heavy, 3, 1), (Heavy, 3, 7)]:
        things, sizer = kind.field(shape=size), ti.field(int, other)
        assert run() == (100 if kind is Heavy else 1) * size + other


def test_new_fields_need_no_translation_and_old_ones_are_freed(translations):
    @ti.kernel
    def run() -> float:
        return x[0] + weights[0].value

    watchers = []
    for step in range(5):
        x, weights = filled(step), Weight.field(shape=1)
        weights[0].value = 10
        assert run() == step + 10
        watchers += weakref.ref(x), weakref.ref(weights)
    assert [watcher() is not None for watcher in watchers] == [False] * 8 + [True] * 2
    assert len(translations) == 1


def test_captured_objects_are_not_kept_alive():
    @ti.data_oriented
    class Model:
        def __init__(self):
            self.x, self.dt = filled(1), 0.0

            @ti.func
            def closure():
                return self.x[0] * self.dt

            self.closure = closure

        def plain(self):
            return self.dt

        @ti.func
        def method(self):
            return self.closure() + ti.static(self.plain())

    @ti.kernel
    def run() -> float:
        return models[0].method()

    models = [Model()]
    for models[0].dt in (1.0, 2.0, 3.0):
        assert run() == 2 * models[0].dt
    watchers = weakref.ref(models[0]), weakref.ref(models[0].x)
    models.clear()
    gc.collect()
    assert [watcher() for watcher in watchers] == [None, None]


def test_a_function_or_a_method_that_is_rebound(translations):
    def returning(number):
        @ti.func
        def function(_=None):
            return number

        return function

    @ti.data_oriented
    class Model:
        method = returning(10)

    @ti.kernel
    def run() -> int:
        return chosen() + model.method()

    one, two, model = returning(1), returning(2), Model()
    for chosen, expected in [(one, 11), (two, 12), (one, 11)]:
        assert run() == expected
    assert len(translations) == 2
    Model.method = returning(20)
    assert run() == 21
    model.method = returning(30)
    assert run() == 31


def test_a_global_that_comes_to_hide_a_builtin(monkeypatch):
    @ti.kernel
    def run() -> int:
        return abs(-3)

    assert run() == 3
    monkeypatch.setitem(globals(), "abs", ti.cast)
    with pytest.raises(ti.TaichiTypeError, match="dtype"):
        run()


def test_what_has_been_deleted_is_an_error_with_its_line(monkeypatch):
    settings, number = types.SimpleNamespace(value=1), 1

    @ti.kernel
    def run() -> float:
        return GAIN + number + settings.value

    assert run() == 3
    del settings.value
    with pytest.raises(ti.TaichiCompilationError, match=r"(?s)return GAIN.*no attribute 'value'"):
        run()
    del number
    with pytest.raises(ti.TaichiNameError, match="'number'"):
        run()
    monkeypatch.delitem(globals(), "GAIN")
    with pytest.raises(ti.TaichiNameError, match="'GAIN'"):
        run()
    monkeypatch.undo()
    settings.value = number = 2
    assert run() == 5


def test_attributes_of_template_arguments_and_defaults(translations):
    first, second, default = (type("Settings", (), {})() for _ in range(3))
    direction = vec2(0)

    @ti.func
    def fallback(settings=default):
        return settings.value

    @ti.kernel
    def run(one: ti.template(), more: ti.template(), v: ti.template()) -> float:
        return one.value + more[1].value + fallback() + v[0]

    for k in range(5):
        first.value, second.value, default.value, direction[0] = k, 10 * k, 100 * k, 1000 * k
        assert run(first, (0, second), direction) == 1111 * k
    assert len(translations) == 2


def test_a_default_argument_freezes_a_value():
    dt = 1.0

    @ti.kernel
    def run(dt: ti.template() = dt) -> float:
        return dt

    dt = 2.0
    assert run() == 1


def test_properties_that_make_objects_or_kernel_values(translations):
    @ti.data_oriented
    class Base:
        @property
        def inherited(self):
            return self.dt

    class Model(Base):
        dt, size = 0.0, 2

        @property
        def settings(self):
            return types.SimpleNamespace(value=self.dt)

        @property
        def vector(self):
            return ti.types.vector(self.size, float)

        @property
        @ti.func
        def inlined(self):
            return self.dt

        @property
        def typed(self):
            return vec2(self.size)

        @ti.kernel
        def run(self) -> float:
            parts = self.settings.value + self.inlined + super().inherited
            return parts + self.vector(1).sum() + self.typed.x

    model = Model()
    for model.dt in (1.0, 2.0, 3.0, 4.0):
        assert model.run() == 3 * model.dt + 4
    assert len(translations) == 2
    model.size = 3
    assert model.run() == 18


def test_what_plain_python_reads_is_followed(translations, monkeypatch):
    class Settings:
        def scaled(self, by=1):
            inner = self.inner
            return GAIN * inner["dt"] * by

    def weighted(value, weight):
        return value * weight * settings.inner["fixed"]

    @ti.kernel
    def run(x: float) -> float:
        return ti.static(settings.scaled(by=2)) + weighted(x, GAIN)

    settings = Settings()
    settings.inner = {"fixed": 1}
    with pytest.warns(SyntaxWarning, match="weighted is plain Python"):
        settings.inner["dt"] = 1.0
        for step in range(1, 6):
            monkeypatch.setitem(globals(), "GAIN", float(step))
            assert run(1) == 3 * step
        assert len(translations) == 2
        settings.inner["fixed"] = 10
        assert run(1) == 60


def test_what_compile_time_code_changes_does_not_call_for_a_translation():
    log, counts, total = [], {"calls": 0}, 0

    def note(into):
        nonlocal total
        total += 1
        counts["calls"] += 1
        into.append("note")
        return 1

    def make():
        @ti.kernel
        def run() -> float:
            ti.static(log.append("direct"))
            return ti.static(note(log)) * dt

        return run

    kernels = make(), make()
    for dt in (1.0, 2.0, 3.0, 4.0):
        assert [run() for run in kernels] == [dt, dt]
    assert (total, counts, len(log)) == (4, {"calls": 4}, 8)


def test_printing_a_changing_number(translations, capsys):
    @ti.kernel
    def show():
        print(step, f"{step} {step:3d}")

    for step in range(4):
        show()
    assert capsys.readouterr().out == "".join(f"{k} {k} {k:3d}\n" for k in range(4))
    assert len(translations) == 2


def test_a_tape_replays_the_numbers_and_fields_of_each_call(translations):
    frames = [filled(0, needs_grad=True) for _ in range(5)]
    loss = ti.field(float, (), needs_grad=True)
    frames[0].fill(1)

    @ti.kernel
    def step():
        for i in old:
            new[i] = rate * old[i]

    @ti.kernel
    def total():
        loss[None] += new[0]

    with ti.ad.Tape(loss):
        for k in range(4):
            old, new, rate = frames[k], frames[k + 1], k + 2.0
            step()
        total()
        old = new = rate = None
    assert (loss[None], frames[0].grad[0]) == (120, 120)
    assert translations == ["step", "step", "total"]


def test_gradient_kernels_use_present_values():
    @ti.kernel
    def scale():
        y[0] = rate * x[0]

    for rate in (2.0, 3.0, 4.0):
        x, y = (filled(1, needs_grad=True, needs_dual=True) for _ in range(2))
        y.grad[0] = 1
        scale.grad()
        with ti.ad.FwdMode(y, x, seed=[1] * 4):
            scale()
        assert (x.grad[0], y.dual[0]) == (rate, rate)


def test_an_interrupt_in_a_property_is_not_swallowed():
    class Settings:
        error = None

        @property
        def value(self):
            if self.error:
                raise self.error
            return 1

    @ti.kernel
    def run() -> int:
        return settings.value

    settings = Settings()
    assert run() == 1
    settings.error = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        run()
    settings.error = ValueError("out of order")
    with pytest.raises(ti.TaichiCompilationError, match=r"(?s)settings\.value.*out of order"):
        run()


@pytest.mark.filterwarnings("ignore:.*is plain Python")
def test_a_call_runs_no_python_for_its_captures():
    @ti.data_oriented
    class Model:
        def __init__(self):
            self.x, self.y, self.dt = filled(0), filled(0), 0.0
            self.settings, self.gravity = {"weights": [1, 2]}, vec2(1)

        @ti.func
        def part(self):
            return (
                math.cos(self.dt * 2) + self.gravity.x + ti.Vector(self.settings["weights"]).sum()
            )

        @ti.kernel
        def run(self):
            for i in range(self.x.shape[0]):
                self.x[i] = self.y[i] + ti.sin(self.dt * i) + self.part()

    def advance():
        model.run()
        model.x, model.y, model.dt = model.y, model.x, model.dt + 1

    model, calls = Model(), []
    for _ in range(4):
        advance()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        advance()
    finally:
        sys.setprofile(None)
    assert calls == ["advance"]


def test_static_values_without_end_keep_a_bounded_number_of_translations(capsys):
    @ti.kernel
    def run() -> int:
        return ti.static(len(str(number)) > 0)

    for number in range(80):
        assert run() == 1
    assert run._specializations == 64
    assert capsys.readouterr().err.count("run has been compiled 20 times") == 1


def test_a_name_that_was_found_often_can_still_move_or_be_hidden():
    class Base:
        LIMIT = 1

    class Settings(Base):
        pass

    settings = Settings()
    settings.first, settings.gain = 7, 10

    @ti.kernel
    def read() -> int:
        return settings.gain + Settings.LIMIT

    def move():
        vars(settings).clear()
        settings.gain, settings.first = 20, 7

    for change, wanted in [
        (lambda: None, 11),
        (move, 21),
        (lambda: setattr(settings, "__dict__", {"gain": 30}), 31),
        (lambda: setattr(Base, "LIMIT", 2), 32),
        (lambda: setattr(Settings, "LIMIT", 3), 33),
        (lambda: setattr(Base, "gain", property(lambda self: 40)), 43),
        (lambda: delattr(Base, "gain"), 33),
        (
            lambda: setattr(
                Base,
                "__getattribute__",
                lambda self, name: 50 if name == "gain" else object.__getattribute__(self, name),
            ),
            53,
        ),
    ]:
        change()
        assert [read() for _ in range(3)] == [wanted] * 3
