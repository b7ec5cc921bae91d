"""The interpreter that runs a kernel until it has machine code, and the ways to wait for that."""

import itertools
import os
import textwrap

import numpy as np
import pytest

import liangyi as ti
from liangyi import _core
from liangyi._base import programs

Array = ti.types.ndarray()


class Counts:
    """What has happened since `ti.init`."""

    def __init__(self):
        self.interpreted, self.parts, self.loops = _core.tier_counts(programs.current())


def start(tier="auto", **options):
    ti.init(cpu_tier=tier, offline_cache=False, cpu_max_num_threads=2, **options)


@pytest.fixture(autouse=True)
def _needs_the_interpreter(monkeypatch):
    monkeypatch.delenv("LIANGYI_CPU_TIER")
    start()
    double(np.ones(3))
    if Counts().interpreted == 0:
        pytest.skip("this processor has no first tier")
    start()


@ti.kernel
def double(x: Array):
    for i in x:
        x[i] *= 2


@ti.kernel
def collatz(first: ti.i64, count: ti.i64) -> ti.i64:
    seen = ti.Vector([0, 0, 0, 0], ti.i64)
    ti.loop_config(serialize=True)
    for start in range(first, first + count):
        x = start
        while x != 1:
            seen[x % 4] += 1
            x = x // 2 if x % 2 == 0 else 3 * x + 1
    return seen.dot(ti.Vector([1, 3, 5, 7]))


def test_a_kernel_that_runs_once_on_little_data_is_not_compiled():
    x = np.arange(100.0)
    double(x)
    ti.sync()
    assert x.tolist() == list(range(0, 200, 2))
    assert (Counts().interpreted, Counts().parts) == (1, 0)


def test_much_data_waits_for_machine_code():
    x = np.ones(20_000_000, np.int8)
    start(lanes=1)
    double(x)
    assert (Counts().interpreted, Counts().parts) == (0, 1)
    assert x.min() == 2


def test_a_kernel_that_is_called_again_and_again_is_compiled_in_the_background():
    x = np.zeros(10)
    for calls in itertools.count(1):
        double(x)
        if Counts().interpreted < calls:
            break
    assert calls > 3
    assert Counts().parts == 1


def test_a_loop_with_syncs_runs_machine_code_from_its_third_round():
    x = np.ones(10)
    for _ in range(5):
        double(x)
        ti.sync()
    assert Counts().interpreted == 2
    assert x[0] == 32


def test_waiting_for_the_compiler():
    x = np.ones(10)
    double(x)
    ti.wait_for_compiler()
    double(x)
    assert (Counts().interpreted, Counts().parts) == (1, 1)


@pytest.mark.parametrize("options", [{"tier": "compiled"}, {"kernel_profiler": True}])
def test_nothing_is_interpreted_on_request_or_under_the_profiler(options):
    start(**options)
    double(np.ones(10))
    assert (Counts().interpreted, Counts().parts) == (0, 1)


def test_machine_code_takes_over_a_long_serial_loop():
    start("compiled")
    expected = collatz(1, 2_000_000)
    start()
    assert collatz(1, 2_000_000) == expected
    assert Counts().interpreted == 1
    assert Counts().loops >= 1


def test_machine_code_takes_over_within_one_iteration_of_a_parallel_loop():
    @ti.kernel
    def chains(x: Array, steps: int):
        for i in x:
            state = x[i]
            for _ in range(steps):
                state = state * ti.u32(1664525) + ti.u32(1013904223)
            x[i] = state

    results = []
    for tier in ("compiled", "auto"):
        start(tier)
        results.append(np.arange(3, dtype=np.uint32))
        chains(results[-1], 200_000_000)
    assert results[0].tolist() == results[1].tolist()
    assert Counts().loops >= 1


def test_the_tasks_of_a_kernel_are_compiled_apart():
    @ti.kernel
    def stages(small: Array, large: Array):
        for k in ti.static(range(3)):
            for i in small:
                for j in ti.static(range(30)):
                    small[i] = ti.sin(small[i] + j + k)
        for i in large:
            large[i] += 1

    stages(np.zeros(4, np.float32), np.zeros(4, np.float32))
    assert Counts().parts == 0
    ti.wait_for_compiler()
    assert Counts().parts == 4


def test_threads_share_the_functions_of_one_giant_task():
    @ti.kernel
    def giant(x: Array):
        for i in x:
            for k in ti.static(range(150)):
                x[i] = ti.sin(x[i] * 1e9 + k) + x[(i + 1) % 1]

    results = []
    for threads in (1, 5):
        ti.init(
            cpu_tier="compiled", cpu_max_num_threads=threads, offline_cache=False, unrolling_limit=0
        )
        results.append(np.array([0.5], np.float32))
        giant(results[-1])
    assert results[0] == results[1] != 0.5


def test_a_launch_that_proves_long_leaves_its_cores_to_the_compiler():
    @ti.kernel
    def lengths(x: Array):
        for i in x:
            n = x[i]
            x[i] = 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                x[i] += 1

    x = np.full(2_000_000, 27)
    lengths(x)
    assert (Counts().interpreted, Counts().parts) == (1, 1)
    assert (x == 111).all()


def special_values(dtype):
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, 31, 32, 33, 64, 100, -1, -2, -7]
        return np.array([*small, limits.min, limits.max, limits.max - 1], object) % 2**64
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2.5, 1 / 3, 300.7, 2**15, 2.0**31, 2.0**32, 2.0**63, 2.0**64]
    sizes += [float(limits.tiny), float(limits.tiny) / 4, float(limits.max), np.inf]
    return np.array([*sizes, *(-x for x in sizes), np.nan])


TYPES = [ti.i8, ti.i16, ti.i32, ti.i64, ti.u8, ti.u16, ti.u32, ti.u64, ti.f16, ti.f32, ti.f64]


@pytest.mark.parametrize("lanes", [1, 0])
@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_the_tiers_give_the_same_bits(dtype, fast_math, lanes):
    """Apart from which NaN a result is."""

    @ti.kernel
    def compute(a: Array, b: Array, out: Array, order: Array):
        for i in a:
            x, y = a[i], b[i]
            results = [x + y, x - y, x * y, -x, abs(x), min(x, y), max(x, y), min(0, y), max(0, y)]
            for k, result in ti.static(enumerate(results)):
                out[k, i] = result
            if ti.static(dtype.is_real):
                rounded = [ti.floor(x), ti.ceil(x), ti.round(x), ti.sqrt(x), x * y + x, x / y]
                more = [x % y, ti.sin(x), ti.exp(x), ti.log(x), x**y, ti.atan2(x, y)]
                for k, result in ti.static(enumerate([*rounded, *more])):
                    out[9 + k, i] = result
            else:
                z = y | ti.cast(y == 0, dtype)
                more = [x // z, x % z, ti.raw_div(x, z), x << y, x >> y, x ^ y, ~x]
                for k, result in ti.static(enumerate(more)):
                    out[9 + k, i] = result
            order[i] = (x < y) + 2 * (x <= y) + 4 * (x == y) + 8 * (x != y)

    @ti.kernel
    def convert(a: Array, out: Array):
        for i in a:
            out[i] = a[i]

    with np.errstate(over="ignore"):
        values = special_values(dtype.numpy)
        values = values.astype(np.uint64 if dtype.is_integral else float).astype(dtype.numpy)
    a, b = (each.ravel().copy() for each in np.meshgrid(values, values))
    seen = {}
    for tier in ("compiled", "interpreted"):
        start(tier, fast_math=fast_math, lanes=lanes, log_level="error")
        results = [np.zeros((21, len(a)), dtype.numpy), np.zeros(len(a), np.int32)]
        compute(a, b, *results)
        for target in TYPES if fast_math else ():
            results.append(np.zeros(len(a), target.numpy))
            convert(a, results[-1])
        seen[tier] = results
    assert Counts().interpreted > 0
    for compiled, interpreted in zip(*seen.values(), strict=True):
        bits = f"u{compiled.itemsize}"
        is_same = compiled.view(bits) == interpreted.view(bits)
        is_same |= (compiled != compiled) & (interpreted != interpreted)
        where = [(*at, a[at[-1]], b[at[-1]]) for at in np.argwhere(~is_same).tolist()]
        assert not where, (compiled.dtype, where[:8])


def test_a_deterministic_simulation_has_the_same_bits_in_each_tier():
    def simulate(tier):
        start(tier, deterministic=True, random_seed=3)
        x = ti.Vector.field(2, float, 3000)
        grid = ti.field(float)
        ti.root.pointer(ti.ij, 8).dense(ti.ij, 4).place(grid)

        @ti.kernel
        def step() -> float:
            for p in x:
                strain = ti.Matrix([[ti.random(), x[p].x], [x[p].y, ti.random()]])
                x[p] = ti.math.fract(x[p] + ti.svd(strain)[0] @ x[p] + ti.random())
                grid[int(x[p] * 31)] += ti.exp(x[p].norm())
            total = 0.0
            for cell in ti.grouped(grid):
                total += grid[cell]
            return total

        return [step() for _ in range(5)], x.to_numpy().tobytes(), grid.to_numpy().tobytes()

    assert simulate("compiled") == simulate("interpreted") == simulate("auto")
    assert simulate("taken_over") == simulate("compiled")


@ti.data_oriented
class Solver:
    def __init__(self):
        self.x = ti.field(int, 8)

    @ti.kernel
    def advance(self, by: int, times: int = 1):
        for i in self.x:
            self.x[i] += by * times

    @ti.kernel
    def total(self) -> int:
        return self.x[0] + self.x[7]

    @ti.kernel
    def load(self, source: Array):
        for i in source:
            self.x[i] = source[i]


def test_compiling_ahead_runs_nothing_and_leaves_nothing_to_compile():
    solver, x = Solver(), np.ones(8, np.int32)
    ti.precompile(solver, (solver.load, x), (double, x), collatz)
    assert x.tolist() == [1] * 8
    compiled = programs.current().executable_count
    assert compiled == 5
    parts = Counts().parts
    double(x)
    solver.load(x)
    solver.advance(3)
    assert (solver.total(), collatz(1, 2)) == (10, 5)
    assert programs.current().executable_count == compiled
    assert (Counts().interpreted, Counts().parts) == (0, parts)


def test_compiling_ahead_shows_its_progress(capsys):
    ti.precompile(Solver())
    assert capsys.readouterr().err == ""
    ti.precompile(Solver(), progress=True)
    shown = capsys.readouterr().err
    assert "advance" in shown
    assert "100% done" in shown


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (double, r"depends on its argument 'x'.*\(double, \.\.\.\)"),
        (Solver, "for each instance"),
        (len, "takes kernels"),
        ((), "takes kernels"),
    ],
)
def test_what_cannot_be_compiled_ahead(given, message):
    with pytest.raises(TypeError, match=message):
        ti.precompile(given)


LARGE = """
import os, signal, sys, time
import numpy as np
import liangyi as ti

ti.init(cpu_tier=sys.argv[1], offline_cache=False, unrolling_limit=0)
x = np.zeros(50, np.float32)

@ti.kernel
def large(x: ti.types.ndarray(), steps: ti.template()):
    for i in x:
        for k in ti.static(range(steps)):
            x[i] = ti.sin(x[(i + k) % 50] + k)  # Line 13.
"""


def run_large(python, tier, source):
    return python(LARGE + textwrap.dedent(source), "program.py", tier, env={"LIANGYI_VERIFY": ""})


def test_ctrl_c_stops_a_compilation_and_the_program_goes_on(python):
    source = """
        def interrupt(*_):
            if not sys._getframe(1).f_code.co_filename.endswith("program.py"):
                return  # It is still being translated.
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
            large(x, 3000)
        except KeyboardInterrupt:
            print("stopped", x.any())
        large(x, 1)
        large(x, 2)
        print(x.any())
    """
    assert run_large(python, "compiled", source).stdout == "stopped False\nTrue\n"


def test_a_slow_compilation_says_what_is_large(python):
    source = """
        def linger(*_):
            if sys._getframe(1).f_code.co_filename.endswith("program.py"):  # Past translating.
                signal.setitimer(signal.ITIMER_REAL, 0)
                time.sleep(2)
                signal.signal(signal.SIGALRM, lambda *_: sys.exit())
                signal.setitimer(signal.ITIMER_REAL, 0.2)

        signal.signal(signal.SIGALRM, linger)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        large(x, 3000)
    """
    said = run_large(python, "compiled", source).stderr
    assert "the kernel large is slow to compile" in said
    assert "program.py:13, in large" in said


def test_a_slow_translation_names_the_loop(monkeypatch, capfd):
    monkeypatch.setattr("liangyi._translate.translation.LONG_SECONDS", 0)

    @ti.kernel
    def unrolled() -> int:
        total = 0
        for k in ti.static(range(5)):
            total += k
        return total

    assert unrolled() == 10
    said = capfd.readouterr().err
    assert said.count("the kernel unrolled is slow to compile") == 1
    assert "for k in ti.static(range(5))" in said


@pytest.mark.parametrize("ending", ["", "ti.reset()", "sys.exit()"])
def test_the_process_may_end_while_the_compiler_works(python, ending):
    source = f"""
        for _ in range(3):
            large(x, 300)
        {ending}
    """
    assert run_large(python, "auto", source).stderr == ""


def test_a_compilation_may_be_dropped_at_any_moment(python):
    """Code that has been written may call functions that now never will be."""
    source = """
        import time

        for milliseconds in range(10, 130, 15):
            ti.init(cpu_tier="auto", cpu_max_num_threads=2, offline_cache=False, unrolling_limit=0)
            for _ in range(3):
                large(x, 150)
            others = time.process_time() - time.thread_time()
            give_up = time.monotonic() + 1
            while time.process_time() - time.thread_time() < others + milliseconds / 1000:
                if time.monotonic() > give_up:
                    break
                time.sleep(0.002)
    """
    assert run_large(python, "auto", source).stderr == ""


def test_a_forked_child_compiles_what_its_parent_had_only_asked_for():
    @ti.kernel
    def many(x: Array):
        for k in ti.static(range(8)):
            for i in x:
                for j in ti.static(range(20)):
                    x[i] = ti.sin(x[i] + j + k)

    x = np.zeros(4, np.float32)
    for _ in range(3):
        many(x)
    if (child := os.fork()) == 0:
        ti.wait_for_compiler()
        before = Counts().interpreted
        many(x)
        os._exit(Counts().interpreted - before)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tier", ["interpreted", "taken_over"])
def test_the_interpreter_has_queues(tier, dtype, capfd):
    @ti.kernel
    def near(x: Array, ends: Array, total: Array, count: Array):
        for i in total:
            for j in range(ends[i]):
                gap = ti.abs(x[j] - x[i])
                if j != i and gap < 9:
                    total[i] += ti.floor(ti.sqrt(gap)) * x[j]
                    count[j] += 1

    x = np.random.default_rng(0).integers(0, 50, 3000).astype(dtype)
    ends = np.arange(40, dtype=np.int32) * 75
    total, count = np.zeros(40, dtype), np.zeros(3000, np.int32)
    start("compiled", print_ir=True)
    near(x, ends, total.copy(), count.copy())
    assert "enqueue" in capfd.readouterr().out
    start(tier)
    near(x, ends, total, count)
    gaps = abs(x - x[:40, None])
    found = (gaps < 9) & ~np.eye(40, 3000, dtype=bool) & (np.arange(3000) < ends[:, None])
    assert np.array_equal(total, (found * np.floor(np.sqrt(gaps)) * x).sum(1))
    assert np.array_equal(count, found.sum(0))
    assert Counts().interpreted > 0
