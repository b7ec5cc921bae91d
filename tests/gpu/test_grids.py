"""Loops on a grid: every iteration runs once, and reductions, tiles and reports come out right."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.runtime import inspection

Array = ti.types.ndarray()
RNG = np.random.default_rng(7)


@pytest.mark.parametrize("block_dim", [None, 1, 48, 5000])
def test_each_iteration_runs_once(gpu, block_dim):
    @ti.kernel
    def line(a: Array, begin: int, end: int):
        ti.loop_config(block_dim=block_dim)
        for i in range(begin, end):
            a[i + 50] += 1

    a = np.zeros(900, np.int32)
    for begin, end in (-50, 777), (5, 5), (9, -3):
        line(a, begin, end)
    assert a.tolist() == [1] * 827 + [0] * 73


def test_boxes_and_bounds_that_only_the_device_knows(gpu):
    count = ti.field(int, ())

    @ti.kernel
    def box(a: Array, n: int):
        for i, j, k in ti.ndrange((1, n), a.shape[1], (2, count[None])):
            a[i, j, k] += 100 * i + 10 * j + k

    @ti.kernel
    def near_the_limit() -> int:
        total = 0
        for i in range(2**31 - 3000, 2**31 - 1):
            total += i % 7
        return total

    count[None] = 70
    a = np.zeros((9, 5, 72), np.int32)
    box(a, 8)
    i, j, k = np.indices(a.shape)
    assert np.array_equal(a, (100 * i + 10 * j + k) * (i > 0) * (i < 8) * (k > 1) * (k < 70))
    assert near_the_limit() == sum(i % 7 for i in range(2**31 - 3000, 2**31 - 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_streams_of_any_length_and_alignment(gpu, dtype):
    @ti.kernel
    def add(to: Array, source: Array):
        for i in to:
            to[i] += source[i]

    source = RNG.integers(0, 9, 600).astype(dtype)
    for start, length in (0, 0), (0, 3), (0, 515), (1, 514), (16, 512):
        a = np.ones(600, dtype)
        add(a[start : start + length], source[:length])
        wanted = np.ones(600, dtype)
        wanted[start : start + length] += source[:length]
        assert np.array_equal(a, wanted)


@pytest.mark.parametrize("block_dim", [None, 40, 512])
def test_reductions(gpu, block_dim):
    totals = ti.field(ti.f32, 3)

    @ti.kernel
    def reduce(a: Array, missing: int) -> ti.i32:
        bits = 0
        ti.loop_config(block_dim=block_dim)
        for i in a:
            totals[0] += a[i]
            ti.atomic_min(totals[1], a[i])
            ti.atomic_max(totals[2], a[i] * 2)
            ti.atomic_xor(bits, i * i)
            if a[i] > 1000:
                totals[missing] += 1
        return bits

    a = RNG.integers(-99, 99, 5003).astype(np.float32)
    totals.from_numpy(np.array([1, 0, -np.inf], np.float32))
    assert reduce(a, 10**8) == np.bitwise_xor.reduce(np.arange(5003) ** 2)
    assert totals.to_numpy().tolist() == [1 + a.sum(), a.min(), 2 * a.max()]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.float32])
def test_atomics_that_collide(gpu, dtype):
    @ti.kernel
    def histogram(keys: Array, counts: Array, highest: Array):
        for i in keys:
            counts[keys[i]] += ti.cast(1, counts.dtype)
            ti.atomic_max(highest[keys[i]], ti.cast(i % 100, counts.dtype))

    keys = RNG.integers(0, 7, 600).astype(np.int32)
    counts, highest, wanted = np.zeros((3, 7), dtype)
    histogram(keys, counts, highest)
    np.maximum.at(wanted, keys, (np.arange(600) % 100).astype(dtype))
    assert (counts.tolist(), highest.tolist()) == (np.bincount(keys).tolist(), wanted.tolist())


@pytest.mark.parametrize("shape", [(300,), (37, 21), (9, 7, 11)])
def test_block_local_stencils(gpu, shape, monkeypatch):
    loops = []
    watcher = inspection.Watcher(["deep"], lambda kernel, stage, text: loops.append(text))
    monkeypatch.setattr(inspection, "_override", watcher)
    ti.init()
    rank = len(shape)
    x, gathered = ti.field(ti.f32, shape), ti.field(ti.f32, shape)
    scattered = ti.Vector.field(2, ti.i32, shape)

    @ti.kernel
    def stencil():
        ti.block_local(x, scattered)
        for cell in ti.grouped(ti.ndrange(*[(2, n - 1) for n in ti.static(shape)])):
            gathered[cell] = x[cell - 2] + 3 * x[cell + 1]
            for step in ti.grouped(ti.ndrange(*ti.static([(-1, 2)] * rank))):
                scattered[cell + step] += ti.Vector([1, int(x[cell])])

    values = RNG.integers(0, 99, shape)
    x.from_numpy(values)
    stencil()

    def shifted(*steps):
        return tuple(slice(2 + s, n - 1 + s) for s, n in zip(steps, shape, strict=True))

    inner = shifted(*[0] * rank)
    sums, spread = np.zeros(shape), np.zeros((*shape, 2))
    sums[inner] = values[shifted(*[-2] * rank)] + 3 * values[shifted(*[1] * rank)]
    for step in np.ndindex(*[3] * rank):
        spread[shifted(*(s - 1 for s in step))] += np.stack([values * 0 + 1, values], -1)[inner]
    assert np.array_equal(gathered.to_numpy(), sums)
    assert np.array_equal(scattered.to_numpy(), spread)
    assert loops[0].count(" shared") == 2


def test_every_thread_prints_whole_lines(gpu, capsys):
    @ti.kernel
    def speak():
        print("first")
        for i in range(300):
            print(i, ti.i64(i) << 33, i * 0.5, ti.i8(-1))
        print("last")

    speak()
    first, *lines, last = capsys.readouterr().out.splitlines()
    assert (first, last) == ("first", "last")
    assert sorted(lines) == sorted(f"{i} {i << 33} {i / 2:f} -1" for i in range(300))


@pytest.mark.long
def test_a_flood_of_output_says_that_it_was_cut_and_keeps_the_failure(gpu, capsys):
    ti.init(debug=True)

    @ti.kernel
    def flood():
        for i in range(2**19):
            print(ti.Vector([ti.i64(1)] * 4))
            assert i != 2**19 - 1, "the last"

    with pytest.raises(ti.TaichiAssertionError, match="the last"):
        flood()
    *lines, note = capsys.readouterr().out.splitlines()
    assert set(lines) == {"[1, 1, 1, 1]"}
    assert "the rest is lost" in note


def test_a_failure_names_its_line_and_stops_later_loops(gpu):
    ti.init(debug=True)
    x = ti.field(int, 500)

    @ti.kernel
    def overrun(end: int):
        for i in range(end):
            x[i] = 1
        for i in x:
            x[i] = 2

    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)test_grids\.py.*index \[500\]"):
        overrun(501)
    assert set(x.to_numpy()) == {1}
    overrun(500)
    assert set(x.to_numpy()) == {2}


def test_random_numbers_are_those_of_the_cpu(gpu, monkeypatch):
    @ti.kernel
    def draw(a: Array):
        for i, j in a:
            a[i, j] = ti.random()

    here, there = np.zeros((2, 9, 30), np.float32)
    draw(there)
    monkeypatch.setenv("TI_ARCH", "cpu")
    ti.init()
    draw(here)
    assert np.array_equal(here, there)
    assert len(np.unique(here)) == here.size


def test_the_profiler_times_each_task(gpu):
    ti.init(kernel_profiler=True)
    x = ti.field(ti.f32, 3000)

    @ti.kernel
    def work():
        for i in x:
            x[i] += ti.sin(x[i])

    work(), work()
    record = ti.profiler.query_kernel_profiler_info("work")
    assert record.counter == 2
    assert 0 < record.min <= record.max


def test_a_kernel_comes_back_from_the_disk_cache(gpu, tmp_path):
    @ti.kernel
    def total(a: Array) -> int:
        result = 0
        for i in a:
            result += a[i]
        return result

    def run():
        ti.init(offline_cache_file_path=tmp_path)
        assert total(np.arange(1000, dtype=np.int32)) == 499500
        return {path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}

    assert run() == run() != {}


def test_gradients(gpu):
    x, loss = ti.field(ti.f32, 200, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def energy(steps: int):
        for i in x:
            power = 1.0
            for _ in range(steps):
                power *= x[i]
            loss[None] += power

    values = np.linspace(-1, 1, 200, dtype=np.float32)
    x.from_numpy(values)
    with ti.ad.Tape(loss):
        energy(3)
    assert np.allclose(x.grad.to_numpy(), 3 * values**2, atol=1e-6)


@pytest.mark.parametrize("wait", ["sync", "element", "to_numpy", "result"])
def test_without_debug_the_next_wait_reports_a_failure(gpu, wait):
    x, other = ti.field(int, 500), ti.field(int, 2)

    @ti.kernel
    def divide(by: int):
        for i in x:
            x[i] = i // by

    @ti.kernel
    def first() -> int:
        return other[0]

    divide(0), divide(2), other.fill(3)
    waits = {"sync": ti.sync, "element": lambda: other[0], "to_numpy": x.to_numpy, "result": first}
    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)test_grids\.py.*by zero.*'divide'"):
        waits[wait]()
    assert (x[499], first()) == (249, 3)


def test_a_failure_that_nothing_waits_for_is_printed_at_the_end(gpu, capfd):
    x = ti.field(int, 1)

    @ti.kernel
    def divide():
        x[0] = 1 // x[0]

    divide()
    ti.init()
    assert "division by zero" in capfd.readouterr().err
    ti.sync()
