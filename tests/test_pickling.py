"""Kernels, types, ndarrays and dense fields reach other processes."""

import copy
import pickle

import cloudpickle
import numpy as np
import pytest

import liangyi as ti

rng = np.random.default_rng(7)


@pytest.fixture(autouse=True)
def _program():
    ti.init()


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@ti.dataclass
class Grain:
    mass: ti.f64
    at: ti.math.vec2
    kind: ti.u8

    @ti.func
    def moment(self):
        return self.mass * self.at.x


@ti.func
def twice(x):
    return 2 * x


@ti.kernel
def total_moment(grains: ti.template()) -> ti.f64:
    total = ti.f64(0)
    for i in grains:
        total += twice(grains[i].moment())
    return total


@ti.data_oriented
class Counter:
    def __init__(self):
        self.count = ti.field(int, ())

    @ti.kernel
    def bump(self) -> int:
        self.count[None] += 1
        return self.count[None]


def test_a_copy_of_an_object_follows_its_own_attributes():
    @ti.data_oriented
    class Clock:
        @ti.kernel
        def read(self) -> float:
            return self.time

    clock = Clock()
    for clock.time in (1.0, 2.0):
        clock.read()
    other = pickle.loads(cloudpickle.dumps(clock))
    assert other.read() == 2
    other.time = 3.0
    assert (clock.read(), other.read()) == (2, 3)


def test_definitions_and_primitive_types_keep_their_identity():
    for thing in (total_moment, twice, Grain, Counter.bump, ti.u1, ti.f16, ti.i64):
        assert through_pickle(thing) is thing
        assert copy.deepcopy(thing) is thing


def test_compound_types_and_their_values():
    assert repr(through_pickle(ti.types.matrix(2, 3, ti.f64))) == "matrix(2, 3, f64)"
    pair = through_pickle(ti.types.struct(a=ti.i8, b=ti.math.ivec3))
    assert through_pickle(pair(3, [1, 2, 4])).to_dict() == {"a": 3, "b": [1, 2, 4]}
    assert through_pickle(ti.types.ndarray(ti.math.vec3, 2)).dtype.shape == (3,)
    vec3 = through_pickle(ti.math.vec3)
    ti.init(default_fp=ti.f64)
    assert vec3.dtype is ti.f64


@pytest.mark.parametrize(
    ("element", "tail"),
    [(ti.u1, ()), (ti.f16, ()), (ti.math.vec3, (3,)), (ti.types.matrix(2, 1, ti.i64), (2, 1))],
)
def test_ndarrays_are_copied(element, tail):
    array = ti.ndarray(element, (3, 4))
    array.from_numpy(rng.integers(0, 2, (3, 4, *tail)))
    twin = through_pickle(array)
    assert (type(twin), twin.dtype, twin.element_shape) == (type(array), array.dtype, tail)
    np.testing.assert_array_equal(twin.to_numpy(), array.to_numpy())
    twin.fill(0)
    assert array.to_numpy().any()


def test_an_ndarray_keeps_its_gradient_and_its_structs():
    array = ti.ndarray(ti.f32, 2, needs_grad=True)
    array.grad[1] = 5
    assert through_pickle(array).grad[1] == 5
    grains = ti.ndarray(Grain, 2)
    grains[1] = Grain(0.1, [1, 2], 9)
    assert through_pickle(grains)[1].to_dict() == {"mass": 0.1, "at": [1, 2], "kind": 9}


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_a_field_keeps_its_offset_order_layout_and_companions(layout):
    x = ti.Vector.field(2, ti.f64, (3, 5), "ji", "wind", (-1, 4), needs_grad=True, layout=layout)
    x.from_numpy(rng.random((3, 5, 2)))
    x.grad[0, 8] = [1, 2]
    twin = through_pickle(x)
    np.testing.assert_array_equal(twin.to_numpy(), x.to_numpy())
    assert twin[-1, 4].to_list() == x[-1, 4].to_list()
    assert twin.grad[0, 8].to_list() == [1, 2]
    strides = [f.get_scalar_field(1).to_numpy(copy=False).strides for f in (x, twin)]
    assert strides[0] == strides[1]
    with pytest.raises(RuntimeError, match="wind"):
        twin.dual.to_numpy()


def test_tiles_scalars_and_mixed_components():
    tiled = ti.field(ti.i32)
    ti.root.dense(ti.ij, 2).dense(ti.ij, 3).place(tiled)
    tiled.from_numpy(np.arange(36).reshape(6, 6))
    assert through_pickle(tiled).to_numpy().ravel().tolist() == list(range(36))
    mixed = ti.Vector.field(2, [ti.i8, ti.f64], ())
    mixed[None] = [3, 0.1]
    assert through_pickle(mixed)[None].to_list() == [3, 0.1]


def test_structs_keep_their_methods():
    grains = Grain.field(shape=3)
    grains[2] = Grain(1.5, [4, 0], 1)
    assert total_moment(through_pickle(grains)) == 12
    element = through_pickle(grains[2])
    grains[2].mass = 0
    assert element.mass == 1.5


def test_an_object_with_fields_and_kernels():
    counter = Counter()
    counter.bump()
    assert through_pickle(counter.bump)() == 2
    assert copy.deepcopy(counter).bump() == 2
    assert counter.count[None] == 1


def test_a_field_without_memory_says_why():
    freed = ti.field(int, 3)
    ti.init()
    with pytest.raises(ti.TaichiRuntimeError, match=r"ti\.init"):
        pickle.dumps(freed)
    with pytest.raises(RuntimeError, match="placed"):
        pickle.dumps(ti.field(int))


def test_a_sparse_field_is_refused():
    x = ti.field(int)
    ti.root.pointer(ti.i, 4).place(x)
    with pytest.raises(TypeError, match="sparse or quantised"):
        pickle.dumps(x)


def test_a_pool_of_workers_takes_the_senders_options(python):
    done = python(
        """
        import multiprocessing
        import liangyi as ti

        @ti.kernel
        def third(x: ti.types.ndarray()) -> float:
            return x[0] / 3.0

        def doubled(x):
            x[0] *= 2
            return x

        if __name__ == "__main__":
            ti.init(default_fp=ti.f64)
            one, two = ti.ndarray(int, 1), ti.field(int, 1)
            one[0], two[0] = 1, 2
            for method in ("spawn", "fork"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(third, [one]) == [1 / 3], pool.apply(doubled, [two])[0])
        """
    )
    assert done.stdout == "True 4\nTrue 4\n"


def test_cloudpickle_sends_a_scripts_kernel_to_a_worker_that_lacks_the_script(python):
    python(
        """
        from __future__ import annotations
        import cloudpickle
        import liangyi as ti

        ti.init()
        table = ti.field(int, 2)
        table[1] = 1000

        @ti.dataclass
        class Pair:
            a: int
            b: int

            @ti.func
            def swapped(self):
                return Pair(self.b, self.a)

        @ti.real_func
        def factorial(n: int) -> int:
            return 1 if n < 2 else n * factorial(n - 1)

        def make(bias):
            @ti.kernel
            def compute(n: ti.i32, p: Pair, scale: int = 2) -> int:
                return scale * factorial(n) + table[1] + p.swapped().a + bias

            return compute

        with open("sent", "wb") as file:
            cloudpickle.dump((make(30_000), Pair(1, 7)), file)
        """
    )
    done = python(
        """
        import pickle

        with open("sent", "rb") as file:
            compute, pair = pickle.load(file)
        print(compute(5, pair))
        """
    )
    assert done.stdout == "31247\n"


def test_parts_of_a_field_stay_its_parts():
    grains = ti.Struct.field({"at": ti.math.vec2, "kind": ti.i32})
    ti.root.dense(ti.i, 3).place(grains, offset=-1)
    ti.root.lazy_grad()
    grains.at.grad[1] = [5, 6]
    array = ti.ndarray(ti.f32, 2, needs_grad=True)
    sent = grains.at.get_scalar_field(1), grains.at.grad, grains, array.grad, array
    height, gradient, whole, array_gradient, array = through_pickle(sent)
    height[0] = 7
    assert whole[0].at.y == 7
    assert gradient is whole.at.grad and array_gradient is array.grad
    assert gradient[1].to_list() == [5, 6]


def test_workers_that_start_themselves_draw_their_own_numbers():
    @ti.kernel
    def draw() -> ti.u64:
        return ti.random(ti.u64)

    sent, drawn = pickle.dumps(ti.ndarray(ti.f32, 1)), set()
    for _ in range(2):
        ti.reset()
        pickle.loads(sent)
        drawn.add(draw())
    assert len(drawn) == 2
