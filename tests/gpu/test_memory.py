"""What crosses between the host and a GPU, and when."""

import os
import threading

import numpy as np
import pytest

import liangyi as ti
from liangyi import _core
from liangyi._base import programs

Array = ti.types.ndarray()


def traffic(action):
    """The bytes that go up and down, and the number of copies."""
    before = _core.transfers_of(programs.current())
    action()
    after = _core.transfers_of(programs.current())
    copies = after.up.count + after.down.count - before.up.count - before.down.count
    return after.up.bytes - before.up.bytes, after.down.bytes - before.down.bytes, copies


@ti.kernel
def double(x: ti.template()):
    for i in ti.grouped(x):
        x[i] *= 2


@ti.kernel
def assign(to: Array, source: Array):
    for i in ti.grouped(to):
        to[i] = source[i]


def test_host_arrays_go_only_the_ways_that_they_must(gpu):
    @ti.kernel
    def mixed(unused: Array, added: Array, some: Array):
        for i in added:
            added[i] += 1
            if i % 2:
                some[i] = 5

    @ti.kernel
    def pairs(whole: ti.types.ndarray(ti.math.ivec2), half: ti.types.ndarray(ti.math.ivec2)):
        for i in whole:
            whole[i] = [i, -i]
        for i in half:
            half[i][0] = i

    a, b, c = np.arange(300, dtype=np.int32).reshape(3, 100)
    assert traffic(lambda: assign(a, b)) == (400, 400, 2)
    assert a.tolist() == list(range(100, 200))
    assert traffic(lambda: mixed(a, b, c)) == (800, 800, 4)
    assert (b[:2].tolist(), c[:4].tolist()) == ([101, 102], [200, 5, 202, 5])
    whole, half = np.full((2, 50, 2), 9, np.int32)
    assert traffic(lambda: pairs(whole, half)) == (400, 800, 3)
    assert (whole[7].tolist(), half[7].tolist()) == ([7, -7], [7, 9])


def test_a_column_of_a_large_array_travels_alone(gpu):
    matrix = np.arange(200 * 4096, dtype=np.int32).reshape(200, 4096)
    wanted = matrix.copy()
    wanted[:, 5] = np.arange(200)
    assert traffic(lambda: assign(matrix[:, 5], np.arange(200, dtype=np.int32))) == (800, 800, 2)
    assert np.array_equal(matrix, wanted)


def test_fields_and_ndarrays_stay_on_the_device(gpu):
    x, y = ti.field(ti.f32, 5000), ti.field(ti.f32, 5000)
    a, b = ti.ndarray(ti.i16, 50), ti.ndarray(ti.i16, 50)

    def work():
        x.fill(1.5), double(x), y.copy_from(x), a.fill(3), assign(b, a)

    assert traffic(work) == (0, 0, 0)
    assert (set(y.to_numpy()), set(b.to_numpy())) == ({3}, {3})


def placed(node, dtype, **options):
    field = ti.Vector.field(2, dtype, **options)
    node.place(field, ti.field(ti.i16))
    return field


def quantised(_):
    field, word = ti.Vector.field(2, ti.types.quant.fixed(16, scale=0.5)), ti.BitpackedFields(32)
    word.place(field)
    ti.root.dense(ti.ij, SHAPE).place(word)
    return field


SHAPE = (4, 6)
LAYOUTS = {
    "plain": lambda t: ti.Vector.field(2, t, SHAPE),
    "transposed": lambda t: ti.Vector.field(2, t, SHAPE, order="ji", offset=(-1, 2)),
    "apart": lambda t: ti.Vector.field(2, t, SHAPE, layout=ti.Layout.SOA),
    "beside another": lambda t: placed(ti.root.dense(ti.ij, SHAPE), t),
    "blocked": lambda t: placed(ti.root.dense(ti.ij, 2).dense(ti.ij, (2, 3)), t),
    "sparse": lambda t: placed(ti.root.pointer(ti.ij, 2).dense(ti.ij, (2, 3)), t),
    "member": lambda t: ti.Struct.field({"v": ti.types.vector(2, t), "n": ti.u8}, shape=SHAPE).v,
    "quantised": quantised,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nothing_between_fields_crosses_the_bus(gpu, layout):
    values = np.arange(48).reshape(*SHAPE, 2)
    source, x = LAYOUTS["plain"](ti.i32), LAYOUTS[layout](ti.f32)
    twin, filled, result = LAYOUTS[layout](ti.f32), LAYOUTS[layout](ti.i16), LAYOUTS["apart"](ti.u8)
    source.from_numpy(values), double(source)

    def work():
        x.copy_from(source), twin.copy_from(x), twin.copy_from(twin), result.copy_from(twin)
        filled.copy_from(twin), filled.fill([3, -4]), x.fill(0)

    assert traffic(work) == (0, 0, 0)
    assert np.array_equal(result.to_numpy(), 2 * values)
    assert (filled.to_numpy() == [3, -4]).all() and not x.to_numpy().any()


def test_structs_ndarrays_and_single_values_do_not_cross_the_bus(gpu):
    particle = ti.types.struct(x=ti.math.vec3, kind=ti.u8)
    a, b = particle.field(shape=5), particle.field(shape=5, layout=ti.Layout.SOA)
    c, d = ti.ndarray(ti.math.vec2, 3), ti.ndarray(ti.math.ivec2, 3)
    e, f = ti.field(ti.u8, ()), ti.field(ti.f32, ())

    def work():
        a.fill(7), b.copy_from(a), c.fill([1.5, -2]), d.copy_from(c), e.fill(9), f.copy_from(e)

    assert traffic(work) == (0, 0, 0)
    assert (b[4].x[2], b[4].kind, d.to_numpy()[2].tolist(), f[None]) == (7, 7, [1, -2], 9)
    with pytest.raises(ValueError, match=r"shape \(5, 3\)"):
        ti.Vector.field(2, ti.f32, 5).copy_from(a.x)


def test_a_tape_clears_and_undoes_copies_on_the_device(gpu):
    x, y, loss = ti.field(ti.f32), ti.field(ti.f32), ti.field(ti.f32)
    ti.root.dense(ti.i, 50).place(x, y)
    ti.root.place(loss)
    ti.root.lazy_grad()

    @ti.kernel
    def squares():
        for i in y:
            loss[None] += y[i] ** 2

    def work():
        with ti.ad.Tape(loss):
            y.copy_from(x)
            squares()

    x.fill(3), x.grad.fill(100)
    assert traffic(work) == (0, 0, 0)
    assert set(x.grad.to_numpy()) == {6}


def test_a_member_with_wide_gaps_is_read_where_it_lies(gpu):
    wide = ti.ndarray(ti.types.struct(n=ti.i32, rest=ti.types.vector(9, ti.i32)), 3000)

    @ti.kernel
    def number(a: Array):
        for i in a:
            a[i].n += i

    assert traffic(lambda: (number(wide), number(wide))) == (0, 0, 0)
    assert wide[2999].n == 5998


def test_dlpack_shares_memory_or_refuses(gpu):
    x = ti.field(int, 4)
    x.fill(2)
    with pytest.raises(BufferError, match="copy=True"):
        x.__dlpack__(dl_device=(1, 0), max_version=(1, 0))
    with pytest.raises((BufferError, RuntimeError)):
        np.from_dlpack(x)
    assert np.from_dlpack(x, device="cpu", copy=True).tolist() == [2] * 4


def test_a_python_loop_over_elements_costs_few_copies(gpu):
    x = ti.field(int, 100_000)

    def work():
        for i in range(50_000, 51_000):
            x[i] = i
        double(x)
        assert [x[i] for i in range(49_999, 51_001)] == [0, *range(100_000, 102_000, 2), 0]

    up, down, copies = traffic(work)
    assert copies == 2
    assert up == down < 20_000


def test_the_host_and_the_device_take_turns_at_random(gpu):
    rng = np.random.default_rng(3)
    size = 9000
    x, neighbour, y = ti.field(int), ti.field(int), ti.field(int, size)
    ti.root.dense(ti.i, size).place(x, neighbour)
    models = {id(field): np.zeros(size, np.int32) for field in (x, neighbour, y)}
    for step in range(120):
        field = (x, neighbour, y)[rng.integers(3)]
        model, i, action = models[id(field)], int(rng.integers(size)), rng.integers(12)
        if action < 4:
            field[i] = model[i] = step
        elif action < 8:
            assert field[i] == model[i]
        elif action == 8:
            double(field)
            model *= 2
        elif action == 9:
            model[:] = rng.integers(0, 99, size)
            field.from_numpy(model.astype(rng.choice([np.int32, np.int64])))
        elif action == 10:
            field.fill(step)
            model[:] = step
        else:
            assert np.array_equal(field.to_numpy(), model)


def test_transfers_larger_than_the_staging_memory(gpu):
    values = np.arange(3_500_001, dtype=np.int32)
    x, y = ti.ndarray(ti.i32, len(values)), ti.ndarray(ti.i32, len(values))
    x.from_numpy(values)
    y.from_numpy(-values)
    assert np.array_equal(x.to_numpy(), values)
    assert np.array_equal(y.to_numpy(), -values)


def test_memory_that_is_used_again_starts_as_zeros(gpu):
    for _ in range(3):
        a = ti.ndarray(ti.i32, 1000)
        assert not a.to_numpy().any()
        a.fill(7)


def test_the_host_gets_copies_and_no_views(gpu):
    x = ti.field(int, 4)
    x.fill(2)
    assert np.asarray(x).tolist() == [2] * 4
    with pytest.raises(ValueError, match="GPU's memory"):
        x.to_numpy(copy=False)


def test_threads_share_the_device(gpu):
    @ti.kernel
    def total(a: Array) -> int:
        result = 0
        for i in a:
            result += a[i]
        return result

    results = {}

    def work(k):
        results[k] = {total(np.full(200, k, np.int32)) for _ in range(10)}

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert results == {k: {200 * k} for k in range(4)}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_that_the_device_is_its_parents(gpu):
    x = ti.field(int, 4)
    x.fill(1), double(x)
    if (child := os.fork()) == 0:
        status = 1
        try:
            double(x)
        except RuntimeError as error:
            ti.reset()
            status = 0 if "spawn" in str(error) else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert x[0] == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_any_length_and_pitch(gpu, dtype):
    @ti.kernel
    def add(to: ti.types.ndarray(), source: ti.types.ndarray()):
        for i in ti.grouped(to):
            to[i] += source[i]

    shapes = [(5, 8), (5, 10), (5, 7), (3, 2, 8), (3, 3, 6)]
    cuts = [np.s_[...], np.s_[..., :5], np.s_[::-1], np.s_[..., 4:], np.s_[1:2], np.s_[..., ::2]]
    for shape in shapes:
        for cut in cuts:
            source = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
            to, expected = np.ones_like(source), np.ones_like(source)
            add(to[cut], source[cut])
            expected[cut] += source[cut]
            assert np.array_equal(to, expected), (shape, cut)


def test_calls_on_the_same_ndarrays_again_and_again(gpu):
    @ti.kernel
    def add(total: ti.types.ndarray(), term: ti.types.ndarray()):
        for i in total:
            total[i] += term[i]

    total, term = ti.ndarray(ti.i32, 100), ti.ndarray(ti.i32, 100)
    for value in range(1, 6):
        term.fill(value)
        add(total, term)
    assert set(total.to_numpy()) == {15}
