"""Launches that wait, and then run band by band. A tiny cache makes small arrays count as large."""

import gc
import threading
import weakref

import numpy as np
import pytest

import liangyi as ti
from differential import sequences
from liangyi import _core
from liangyi._base import programs

N, M = 256, 64
Grid = ti.types.ndarray(ti.f32, 2)


def start(**options):
    ti.init(**{"cpu_cache_bytes": 1 << 16, "offline_cache": False} | options)


def deferred():
    return programs.current().fusion_counts[0]


def banded():
    return programs.current().fusion_counts[1]


def grids(make=ti.field, count=2):
    made = [make(ti.f32, (N, M)) for _ in range(count)]
    for seed, grid in enumerate(made):
        grid.from_numpy(np.random.default_rng(seed).random((N, M), np.float32))
    return made


@ti.kernel
def interior(y: ti.template(), x: ti.template()):
    for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
        y[i, j] = 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])


@ti.kernel
def clamped(y: ti.template(), x: ti.template()):
    for i, j in y:
        y[i, j] = 0.5 * (x[ti.max(i - 1, 0), j] + x[ti.min(i + 1, N - 1), j])


@ti.kernel
def periodic(y: ti.template(), x: ti.template()):
    for i, j in y:
        y[i, j] = 0.5 * (x[(i - 1) % N, j] + x[(i + 1) % N, (j + 1) % M])


@ti.kernel
def walled(y: ti.template(), x: ti.template()):
    for i, j in ti.ndrange((1, N - 1), (1, M - 1)):
        y[i, j] = 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])
    for j in range(M):
        y[0, j], y[N - 1, j] = y[1, j], y[N - 2, j]
    for i in range(N):
        y[i, 0], y[i, M - 1] = y[i, 1], y[i, M - 2]
    y[N // 3, 5] += 1


@ti.kernel
def noisy(y: ti.template(), x: ti.template()):
    for i, j in y:
        y[i, j] = 0.5 * x[i, j] + ti.random()


@ti.kernel
def on_arrays(y: Grid, x: Grid):
    for i, j in y:
        y[i, j] = 0.5 * (x[(i + 1) % y.shape[0], j] + x[ti.max(i - 1, 0), j])


def sweep(kernel, x, y, times=6):
    for _ in range(times):
        kernel(y, x)
        kernel(x, y)


def unfused(kernel, make=ti.field, times=6):
    start(cpu_cache_bytes=1 << 40)
    x, y = grids(make)
    sweep(kernel, x, y, times)
    return x.to_numpy()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kernel", [interior, clamped, periodic, walled, noisy, on_arrays])
def test_sweeps_run_in_bands_to_the_same_bits(kernel, threads):
    make = ti.ndarray if kernel is on_arrays else ti.field
    expected = unfused(kernel, make)
    start(cpu_max_num_threads=threads, always_share=True)
    x, y = grids(make)
    with ti.fuse():
        sweep(kernel, x, y)
        assert _core.has_deferred_launches()
    assert not _core.has_deferred_launches()
    assert banded() >= 10
    assert np.array_equal(x.to_numpy(), expected)


def test_nothing_waits_outside_a_block_or_on_small_data():
    start()
    sweep(interior, *grids())
    assert deferred() == 0
    start(cpu_cache_bytes=1 << 20, fuse_launches=True)
    sweep(interior, *grids())
    assert deferred() == 0


def by_result(x):
    @ti.kernel
    def get() -> float:
        return x[100, 30]

    return get()


def by_external_array(x):
    @ti.kernel
    def get(out: ti.types.ndarray()):
        for i, j in x:
            out[i, j] = x[i, j]

    out = np.zeros((N, M), np.float32)
    get(out)
    return out[100, 30]


def by_another_thread(x):
    found = []
    thread = threading.Thread(target=lambda: found.append(x[100, 30]))
    thread.start(), thread.join()
    return found[0]


def by_tape(x):
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def get():
        loss[None] += x[100, 30]

    with ti.ad.Tape(loss):
        get()
    return loss[None]


@pytest.mark.parametrize(
    "look",
    [
        lambda x: x[100, 30],
        lambda x: x.to_numpy()[100, 30],
        lambda x: x.to_numpy(copy=False)[100, 30],
        lambda x: np.from_dlpack(x)[100, 30],
        by_result,
        by_external_array,
        by_another_thread,
        by_tape,
    ],
)
def test_whatever_could_tell_runs_the_queue(look):
    expected = unfused(interior)
    start(fuse_launches=True)
    x, y = grids()
    sweep(interior, x, y)
    assert _core.has_deferred_launches()
    assert look(x) == expected[100, 30]


def test_printing_and_sync_run_the_queue(capsys):
    expected = unfused(interior)
    start(fuse_launches=True)
    x, y = grids()

    @ti.kernel
    def show():
        print(ti.bit_cast(x[100, 30], ti.i32))

    sweep(interior, x, y)
    show()
    assert int(capsys.readouterr().out) == expected[100, 30].view(np.int32)
    sweep(interior, x, y)
    assert _core.has_deferred_launches()
    ti.sync()
    assert not _core.has_deferred_launches()


def test_other_data_leave_the_queue_alone():
    start(fuse_launches=True)
    x, y = grids()
    counter = ti.ndarray(int, 1)
    sweep(interior, x, y)
    counter[0] += 1
    assert _core.has_deferred_launches()


def test_a_field_with_a_view_does_not_wait():
    expected = unfused(interior)
    start(fuse_launches=True)
    x, y = grids()
    view = x.to_numpy(copy=False)
    sweep(interior, x, y)
    assert deferred() == 0 and np.array_equal(view, expected)
    del view
    sweep(interior, x, y)
    assert deferred() == 12


def test_fills_and_copies_join_the_chain():
    def solve():
        x, y, z = grids(count=3)
        for _ in range(5):
            clamped(y, x)
            x.copy_from(y)
            z.fill(3)
        return [each.to_numpy() for each in (x, z)]

    start()
    expected = solve()
    start(fuse_launches=True)
    assert np.array_equal(solve(), expected)
    assert banded() >= 10


@pytest.mark.parametrize("fault", ["index", "division"])
def test_an_error_comes_from_its_own_call(fault):
    @ti.kernel
    def risky(y: Grid, x: Grid, shift: int, divisor: int):
        for i, j in x:
            y[i + shift, j] = x[i, j] + i // divisor

    start(fuse_launches=True)
    x, y = grids(ti.ndarray)
    for _ in range(3):
        risky(y, x, 0, 1)
    assert deferred() == 2
    arguments = (1, 1) if fault == "index" else (0, 0)
    with pytest.raises(
        ti.TaichiAssertionError, match=r"(?s)line \d+, in risky.*y\[i \+ shift|risky"
    ):
        risky(y, x, *arguments)
    assert not _core.has_deferred_launches()


def test_the_queue_is_bounded():
    start(fuse_launches=True)
    sweep(interior, *grids(), times=200)
    assert banded() >= 400 - 128


def test_the_queue_does_not_hoard_dropped_arrays():
    start(fuse_launches=True)
    [x] = grids(ti.ndarray, 1)
    runs = 0
    for _ in range(20):
        x, old = ti.ndarray(ti.f32, (N, M)), x
        on_arrays(x, old)
        runs += not _core.has_deferred_launches()
    assert deferred() == 19 and runs >= 6


def test_a_dropped_field_and_a_reset_are_safe():
    expected = unfused(interior)
    start(fuse_launches=True)
    x, y = grids()
    sweep(interior, x, y)
    gone = weakref.ref(y)
    del y
    gc.collect()
    assert gone() is None and np.array_equal(x.to_numpy(), expected)
    sweep(interior, x, grids()[0])
    ti.reset()
    assert not _core.has_deferred_launches()


def test_ctrl_c_loses_no_launch(python):
    program = """
        import signal
        import numpy as np
        import liangyi as ti
        from liangyi import _core

        ti.init(cpu_cache_bytes=1 << 16)
        x = ti.field(ti.f32, (512, 512))

        @ti.kernel
        def count():
            for i, j in x:
                slow = x[i, j]
                for _ in range(200):
                    slow = ti.sin(slow)
                x[i, j] += 1 + (slow > 2)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        count()
        calls = 1
        try:
            with ti.fuse():
                for _ in range(20):
                    count()
                    calls += 1
                signal.setitimer(signal.ITIMER_REAL, 0.001)
        except KeyboardInterrupt:
            print(_core.has_deferred_launches())
        print(calls, np.unique(x.to_numpy()))
    """
    assert python(program).stdout == "True\n21 [21.]\n"


def test_the_profiler_counts_each_launch():
    start(fuse_launches=True, kernel_profiler=True)
    sweep(interior, *grids())
    info = ti.profiler.query_kernel_profiler_info("interior")
    assert banded() >= 10 and info.counter == 12 and info.min > 0


def test_the_loops_of_one_kernel_run_in_bands_with_no_block():
    @ti.kernel
    def step(x: Grid, y: Grid) -> int:
        for i, j in y:
            y[i, j] = x[ti.max(i - 1, 0), j] + 1
        for i, j in x:
            x[i, j] = 0.5 * y[ti.min(i + 1, x.shape[0] - 1), j]
        return 7

    start()
    x, y = np.ones((N, M), np.float32), np.zeros((N, M), np.float32)
    x[::3] = 2
    expected, rows = x.copy(), np.arange(N)
    for _ in range(3):
        assert step(x, y) == 7
        expected = 0.5 * (expected[np.maximum(rows - 1, 0)] + 1)[np.minimum(rows + 1, N - 1)]
    assert banded() >= 4 and deferred() == 0
    assert np.array_equal(x, expected)


def test_a_graph_runs_on_the_queue():
    expected = unfused(on_arrays, ti.ndarray)
    start()
    x, y = (ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, ti.f32, 2) for name in "xy")
    builder = ti.graph.GraphBuilder()
    for _ in range(6):
        builder.dispatch(on_arrays, y, x)
        builder.dispatch(on_arrays, x, y)
    arrays = dict(zip("xy", grids(ti.ndarray), strict=True))
    builder.compile().run(arrays)
    assert banded() >= 10 and np.array_equal(arrays["x"].to_numpy(), expected)


def test_the_command_fuses_an_unchanged_program(python):
    program = "import taichi as ti\nti.init()\nprint(ti.cfg.fuse_launches)"
    assert python(program, "-m", "liangyi", "run", "--fuse", "program.py").stdout == "True\n"


@pytest.mark.parametrize("first", range(0, 24, 8))
def test_random_sequences(first, tmp_path):
    assert sum(sequences.check(seed, tmp_path) for seed in range(first, first + 8)) > 0


@pytest.mark.long
@pytest.mark.parametrize("first", range(100, 1100, 100))
def test_many_random_sequences(first, tmp_path):
    assert sum(sequences.check(seed, tmp_path) for seed in range(first, first + 100)) > 0
