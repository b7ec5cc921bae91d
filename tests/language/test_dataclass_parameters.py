"""Plain dataclasses of arrays, as parameters of kernels and functions."""

import dataclasses
import enum
import gc
import weakref

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()


@dataclasses.dataclass(frozen=True)
class State:
    pos: Array
    vel: Array


@dataclasses.dataclass
class World:
    state: State
    dt: float = 1.0
    wind: ti.types.vector(2, ti.f32) = (0, 0)
    spare: Array = None


@ti.func
def move(state: State, i: ti.i32, dt):
    state.pos[i] += state.vel[i] * dt


@ti.kernel
def step(state: State):
    for i in range(state.pos.shape[0]):
        move(state, i, 1)


@ti.kernel
def advance(world: World):
    for i in world.state.pos:
        move(dt=world.dt, i=i, state=world.state)
        world.state.pos[i] += world.wind[i % 2]


def state_of(count, speed, dtype=ti.f32):
    state = State(ti.ndarray(dtype, count), ti.ndarray(dtype, count))
    state.vel.fill(speed)
    return state


def test_members_reach_kernels_and_functions():
    state = state_of(4, 2)
    step(state)
    assert state.pos.to_numpy().tolist() == [2] * 4


def test_other_instances_and_extents_share_one_translation():
    states = [state_of(count, count) for count in (5, 9, 300)]
    for state in states * 2:
        step(state)
    assert [set(each.pos.to_numpy()) for each in states] == [{10}, {18}, {600}]
    assert step._specializations == 1


def test_each_call_reads_nested_members_and_values_again():
    world = World(state_of(2, 1))
    first = world.state
    advance(world)
    world.dt, world.wind = 0.5, (10, 20)
    advance(world)
    world.state = state_of(2, 4)
    advance(world)
    assert first.pos.to_numpy().tolist() == [11.5, 21.5]
    assert world.state.pos.to_numpy().tolist() == [12, 22]
    assert advance._specializations == 1


def test_members_of_other_types_get_their_own_code():
    cases = [
        (state_of(3, 2), 2),
        (state_of(3, 3, ti.i32), 3),
        (State(np.zeros(6, np.float32)[::2], np.broadcast_to(np.float32(4), 3)), 4),
        (State(np.zeros(3, np.int16), np.full(3, 5, np.int16)), 5),
        (state_of(3, 6, ti.math.vec2), 6),
        (state_of(3, 7, ti.math.vec3), 7),
    ]
    for state, _ in cases * 2:
        step(state)
    for state, speed in cases:
        pos = state.pos if isinstance(state.pos, np.ndarray) else state.pos.to_numpy()
        assert (pos == 2 * speed).all()


def test_members_that_are_one_array_or_overlap():
    @ti.kernel
    def shift(state: State):
        ti.loop_config(serialize=True)
        for i in range(state.pos.shape[0]):
            state.pos[i] = state.vel[i] + 1

    a, b = np.zeros(40, np.int32), np.zeros(40, np.int32)
    shift(State(a[1:], b[:-1]))
    assert a.tolist() == [0] + [1] * 39
    shift(State(b[1:], b[:-1]))
    assert b.tolist() == list(range(40))
    shift(State(b, b))
    assert b.tolist() == list(range(1, 41))


def test_a_call_reads_only_the_members_that_its_kernel_uses():
    read = []

    @dataclasses.dataclass
    class Watched:
        used: Array
        measured: Array
        ruled_out: Array
        unused: Array

        def __getattribute__(self, name):
            read.append(name)
            return super().__getattribute__(name)

    @ti.func
    def extent(data: Watched):
        return data.measured.shape[0]

    @ti.kernel
    def note(data: Watched, both: ti.template()):
        data.used[0] = extent(data)
        if ti.static(both):
            data.ruled_out[0] = 1

    used = np.zeros(1, np.int32)
    data = Watched(used, np.zeros(7, np.int32), None, "no array")
    note(data, False)
    read.clear()
    note(data, False)
    assert sorted(read) == ["measured", "used"]
    assert used[0] == 7


def test_fields_and_compile_time_members():
    class Mode(enum.Enum):
        ADD = 0
        SET = 1

    @dataclasses.dataclass
    class Job:
        target: ti.template()
        source: np.ndarray
        mode: Mode
        repeats: ti.template()

    @ti.kernel
    def run(job: Job):
        for i in job.target:
            for _ in ti.static(range(job.repeats)):
                if ti.static(job.mode is Mode.ADD):
                    job.target[i] += job.source[i]
                else:
                    job.target[i] = job.source[i]

    first, second = ti.field(ti.i32, 2), ti.field(ti.i32, 2)
    job = Job(first, np.array([1, 2], np.int32), Mode.ADD, 2)
    run(job)
    job.target, job.repeats = second, 3
    run(job)
    assert (first[1], second[1]) == (4, 6)
    job.mode = Mode.SET
    run(job)
    assert second[1] == 2


def test_methods_properties_and_subclasses():
    @dataclasses.dataclass
    class Grid:
        cells: Array
        BIAS = 100

        @property
        def count(self):
            return self.cells.shape[0]

        @ti.func
        def value(self, i):
            return i + self.BIAS

    @dataclasses.dataclass
    class Scaled(Grid):
        scale: int

        @ti.func
        def value(self, i):
            return super().value(i) * self.scale

    @ti.kernel
    def fill(grid: Grid):
        same = grid
        for i in range(grid.count):
            same.cells[i] = grid.value(i)

    cells = np.zeros(2, np.int32)
    fill(Grid(cells))
    assert cells.tolist() == [100, 101]
    fill(Scaled(cells, 2))
    assert cells.tolist() == [200, 202]
    Grid.BIAS = 0
    fill(Scaled(cells, 3))
    assert cells.tolist() == [0, 3]


def test_postponed_annotations_and_arrays_of_structs():
    Grain = ti.types.struct(mass=ti.f32, count=ti.i32)

    @dataclasses.dataclass(slots=True)
    class Heap:
        grains: "ti.types.ndarray(dtype=Grain, ndim=1)"
        below: "Heap" = None
        note: "NotDefinedAnywhere" = None  # noqa: F821

    @ti.real_func
    def mass_of(heap: Heap, i: ti.i32) -> ti.f32:
        return heap.grains[i].mass

    @ti.kernel
    def weigh(heap: Heap) -> ti.f32:
        return mass_of(heap, 0) + mass_of(heap.below, 1)

    upper, lower = ti.ndarray(Grain, 2), ti.ndarray(Grain, 2)
    upper[0].mass, lower[1].mass = 1, 2
    assert weigh(Heap(upper, Heap(lower))) == 3


def test_gradients_reach_members():
    @dataclasses.dataclass
    class Problem:
        x: Array
        loss: Array
        weight: float

    @ti.kernel
    def measure(problem: Problem):
        for i in problem.x:
            problem.loss[None] += problem.weight * problem.x[i] ** 2

    problem = Problem(ti.ndarray(ti.f32, 2, True), ti.ndarray(ti.f32, (), True), 3.0)
    problem.x.from_numpy(np.array([1, 2]))
    with ti.ad.Tape(problem.loss):
        measure(problem)
        problem.weight = 5.0
    assert problem.x.grad.to_numpy().tolist() == [6, 12]
    measure.grad(problem)
    assert problem.x.grad.to_numpy().tolist() == [16, 32]


def test_a_kernel_keeps_no_member_alive():
    state = state_of(3, 1)
    references = [weakref.ref(each) for each in (state, state.pos, state.vel)]
    gc.disable()
    try:
        step(state)
        del state
        assert [each() for each in references] == [None] * 3
    finally:
        gc.enable()


def test_wrong_arguments_are_named_and_change_nothing():
    state = state_of(2, 1)
    advance(World(state))
    for world, error, words in [
        (state, TypeError, "'world' must be a World, but got State"),
        (World(None), TypeError, "'world.state' must be a State, but got NoneType"),
        (World(State(state.pos, [1, 2])), TypeError, "'world.state.vel' must be an array"),
        (World(state, "fast"), TypeError, "'world.dt' must be f32"),
        (World(state, wind=(1,)), TypeError, "'world.wind' must be"),
    ]:
        with pytest.raises((error, ti.TaichiCompilationError), match=words):
            advance(world)
    assert state.pos[0] == 1


def test_mistakes_in_the_body():
    @ti.kernel
    def misspelt(world: World):
        world.state.poss[0] = 1

    @ti.kernel
    def assigns_a_value(world: World):
        world.dt = 2.0

    @ti.kernel
    def assigns_a_component(world: World):
        world.wind[0] += 2.0

    @ti.kernel
    def assigns_an_array(world: World):
        world.state.pos = world.state.vel

    @ti.kernel
    def passes_another(world: World):
        move(world, 0, 1)

    for kernel, words in [
        (misspelt, "did you mean 'pos'"),
        (assigns_a_value, "assign"),
        (assigns_a_component, "assign|variable"),
        (assigns_an_array, "cannot be assigned"),
        (passes_another, "takes a State, but got World"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=f"(?s)in {kernel.__name__}.*{words}"):
            kernel(World(state_of(2, 1)))


def test_a_call_like_the_last_notices_each_change():
    x, y, other = (state_of(3, 1) for _ in range(3))
    world = World(x)
    for change, state, moved in [
        (lambda: None, x, 3),
        (lambda: setattr(world, "dt", 2.0), x, 9),
        (lambda: setattr(world, "state", y), y, 6),
        (lambda: object.__setattr__(y, "pos", other.pos), other, 6),
        (lambda: object.__setattr__(y, "vel", other.pos), other, 6 * 27),
    ]:
        change()
        for _ in range(3):
            advance(world)
        assert state.pos[0] == moved


def test_a_new_ndarray_at_the_address_of_a_dead_one():
    for count in range(5, 25):
        state = state_of(count, count, ti.f32 if count % 3 else ti.i32)
        for _ in range(3):
            step(state)
        assert set(state.pos.to_numpy()) == {3 * count}
        del state


def test_a_call_like_the_last_is_taped_and_ends_with_its_program():
    state = State(ti.ndarray(ti.f32, (), True), ti.ndarray(ti.f32, (), True))

    @ti.kernel
    def triple(state: State):
        state.pos[None] += 3 * state.vel[None]

    for _ in range(3):
        triple(state)
    with ti.ad.Tape(state.pos):
        triple(state)
    assert state.vel.grad[None] == 3
    ti.init(offline_cache=False)
    with pytest.raises(RuntimeError, match=r"reset|init"):
        triple(state)
