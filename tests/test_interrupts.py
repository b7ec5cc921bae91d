"""Ctrl-C, and other signals with Python handlers, while a kernel runs."""

import textwrap

import pytest

PRELUDE = """
import os, random, signal, threading, time
import numpy as np
import liangyi as ti

ti.init(cpu_max_num_threads=2, always_share=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, signal.default_int_handler)

def is_stopped(kernel, *arguments, after=0.02):
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        kernel(*arguments)
    except KeyboardInterrupt:
        return True
    return False

@ti.func
def steps_to_one(x):
    steps = 0
    while x != 1:  # For ever, from 0.
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps += 1
    return steps

@ti.kernel
def serial(start: int) -> int:
    return steps_to_one(start)

assert serial(27) == 111
"""


@pytest.fixture
def run(python):
    return lambda source: python(PRELUDE + textwrap.dedent(source)).stdout


def test_a_long_launch_lets_other_threads_run_and_heeds_ctrl_c(python):
    source = """
        import os, signal, threading, time
        import numpy as np
        import liangyi as ti

        ti.init(cpu_max_num_threads=2)

        @ti.kernel
        def churn(started: ti.types.ndarray(), n: ti.i64) -> float:
            started[0] = 1
            s = 0.0
            for i in range(n // 100_000):
                x = float(i)
                for _ in range(1_000_000):
                    x = ti.sin(x)
                s += x
            return s

        def interrupt():
            while not started[0]:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        started = np.zeros(1, np.int32)
        threading.Thread(target=interrupt).start()
        try:
            churn(started, 10**14)  # Days of work.
        except KeyboardInterrupt:
            print("interrupted", churn(started, 0))
    """
    assert python(source).stdout == "interrupted 0.0\n"


def test_ctrl_c_stops_an_endless_loop_that_was_short_before(run):
    source = """
        for _ in range(100):
            serial(27)
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            serial(0)
        except KeyboardInterrupt:
            print(serial(27), np.float32(1e-40) * np.float32(2) > 0)
    """
    assert run(source) == "111 True\n"


def test_a_serial_loop_of_known_length_is_stopped(run):
    source = """
        @ti.kernel
        def long(x: float, runs: ti.u1) -> float:
            y = x
            if runs:
                ti.loop_config(serialize=True)
                for i in range(2_000_000_000):
                    for j in range(1000):
                        y = ti.sin(y)
            return y

        long(1, False)
        print(is_stopped(long, 1, True))
    """
    assert run(source) == "True\n"


@pytest.mark.parametrize("endless", ["0", "-1", ":"])
def test_an_endless_iteration_is_stopped_on_any_thread_and_leaves_no_private_sums(run, endless):
    source = f"""
        bins = ti.field(int, 112)

        @ti.kernel
        def count(starts: ti.types.ndarray()):
            for i in starts:
                bins[i * i % 7] += 1
                bins[steps_to_one(starts[i])] += 1

        good = np.full(100_000, 27, np.int32)
        bad = good.copy()
        bad[{endless}] = 0
        count(good)
        expected = bins.to_numpy()
        assert is_stopped(count, bad)
        bins.fill(0)
        count(good)
        print(expected[111], np.array_equal(bins.to_numpy(), expected))
    """
    assert run(source) == "100000 True\n"


def test_a_handler_that_returns_lets_the_kernel_go_on_with_its_registers(run):
    source = """
        @ti.kernel
        def spin(flag: ti.types.ndarray(), limit: ti.i64) -> ti.types.vector(2, ti.f64):
            n, x = ti.i64(0), ti.f64(0)
            while n != limit and ti.atomic_add(flag[0], 1) >= 0:
                n += 1
                x += 0.5
            return ti.Vector([n, x], ti.f64)

        flag, answers = np.zeros(1, np.int64), []

        def handler(*_):
            answers.append(serial(27))
            if len(answers) == 3:
                flag[0] = -(2**62)
            else:
                signal.setitimer(signal.ITIMER_REAL, 0.01)

        spin(flag, 1)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        n, x = spin(flag, -1)
        print(answers, n == 2 * x > 0)
    """
    assert run(source) == "[111, 111, 111] True\n"


def test_a_forked_child_and_a_program_back_from_other_work_are_stopped_too(run):
    source = """
        if os.fork() == 0:
            os._exit(7 if is_stopped(serial, 0) else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        end = time.thread_time() + 1.5  # The ticks have ceased by then.
        while time.thread_time() < end:
            pass
        print(is_stopped(serial, 0))
    """
    assert run(source) == "7\nTrue\n"


def test_the_programs_own_use_of_the_timers_signal_is_left_alone(python):
    source = """
        import signal
        import liangyi as ti

        seen = []
        signal.signal(signal.SIGURG, lambda *_: seen.append(1))
        ti.init()

        @ti.kernel
        def long(n: int) -> float:
            x = 1.0
            ti.loop_config(serialize=True)
            for _ in range(n):
                x = ti.sin(x)
            return x

        long(10_000_000)
        signal.raise_signal(signal.SIGURG)
        print(seen)
    """
    assert python(source).stdout == "[1]\n"


@pytest.mark.parametrize("rounds", [3, pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "rows",
    [
        "pointer(ti.j, N)",
        "pointer(ti.j, N // 2).bitmasked(ti.j, 2)",
        "dynamic(ti.j, N, chunk_size=1)",
    ],
)
def test_a_sparse_structure_is_sound_wherever_it_is_cut(run, rows, rounds):
    source = f"""
        N = 2**21  # So many that a thread is still activating blocks when it is stopped.
        x = ti.field(int)
        top = ti.root.pointer(ti.i, 2)
        top.{rows}.place(x)

        @ti.kernel
        def fill(passes: ti.i64):
            for i in range(2):
                for _ in range(passes):
                    for j in range(N):
                        x[i, j] = 1

        @ti.kernel
        def total() -> int:
            n = 0
            for i, j in x:
                n += x[i, j]
            return n

        fill(0)
        ti.wait_for_compiler()
        for _ in range({rounds}):
            top.deactivate_all()
            assert total() == 0
            # On a busy machine the signal may come while a version of the loop is compiled.
            delays = (0.02 * 2**k for k in range(10))
            assert any(is_stopped(fill, 10**15, after=t) and total() > 0 for t in delays)
            fill(1)  # It needs every block of the pool, and would wait for ever on a claimed cell.
            assert total() == 2 * N
        print("sound")
    """
    assert run(source) == "sound\n"
