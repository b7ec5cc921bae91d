"""Launches and copies from several Python threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import liangyi as ti

Array = ti.types.ndarray()
PATIENCE = 60


@pytest.fixture(autouse=True)
def _program():
    ti.init(offline_cache=False)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


class Pause:
    """Standard output that stops a kernel at its `print`, while it has its memory."""

    def __init__(self, monkeypatch):
        self.has_stopped, self.may_go_on = threading.Event(), threading.Event()
        monkeypatch.setattr(sys, "stdout", self)

    def write(self, _):
        self.has_stopped.set()
        assert self.may_go_on.wait(PATIENCE)

    def flush(self):
        pass


def test_no_update_is_lost():
    bins, counts = ti.field(int, 61), np.zeros(61, np.int32)

    @ti.kernel
    def count(counts: Array):
        for i in range(200_000):
            bins[i * 31 % 61] += 1
            counts[i * 17 % 61] += 1

    together(*[lambda: [count(counts) for _ in range(20)]] * 3)
    assert bins.to_numpy().sum() == counts.sum() == 60 * 200_000


def test_copies_never_see_half_a_step():
    pairs = ti.Struct.field({"a": int, "b": int}, shape=100_000, layout=ti.Layout.SOA)
    copy = ti.field(int, 100_000)

    @ti.kernel
    def step():
        for i in pairs:
            pairs[i].a += 1
        for i in pairs:
            pairs[i].b += 1

    def spreads():
        copy.copy_from(pairs.b)
        return np.ptp(list(pairs.to_numpy().values())), np.ptp(copy.to_numpy())

    *_, seen = together(
        lambda: [step() for _ in range(40)],
        lambda: [pairs.fill(k) for k in range(40)],
        lambda: {spreads() for _ in range(40)},
    )
    assert seen == {(0, 0)}


def accesses():
    @ti.kernel
    def read(x: ti.template()) -> float:
        return x[1]

    @ti.kernel
    def write(x: ti.template()):
        x[1] = 1

    return {
        "kernel reads": (read, False),
        "kernel writes": (write, True),
        "element read": (lambda x: x[1], False),
        "element write": (lambda x: x.__setitem__(1, 1), True),
        "to_numpy": (lambda x: x.to_numpy(), False),
        "from_numpy": (lambda x: x.from_numpy(np.ones(4)), True),
        "fill": (lambda x: x.fill(1), True),
    }


@pytest.mark.parametrize("name", accesses())
def test_only_work_that_conflicts_waits(name, monkeypatch):
    access, writes = accesses()[name]
    source, target, other = (ti.field(float, 4) for _ in range(3))

    @ti.kernel
    def hold():
        target[0] = source[0]
        print("here")

    for x in (source, target, other):
        access(x)
    pause = Pause(monkeypatch)
    with ThreadPoolExecutor(3) as pool:
        holding = pool.submit(hold)
        assert pause.has_stopped.wait(PATIENCE)
        for free in [other] if writes else [other, source]:
            access(free)
        waiting = [pool.submit(access, x) for x in ([source, target] if writes else [target])]
        threading.Event().wait(0.02)  # Time to go wrong in; the outcome does not depend on it.
        were_done = [future.done() for future in waiting]
        pause.may_go_on.set()
    assert not any(were_done)
    for future in (holding, *waiting):
        future.result()


def test_a_write_to_several_members_is_one_step(monkeypatch):
    pairs = ti.Struct.field({"a": int, "b": int}, shape=4, layout=ti.Layout.SOA)

    @ti.kernel
    def hold():
        pairs.b[0] = 1
        print("here")

    pause = Pause(monkeypatch)
    with ThreadPoolExecutor(3) as pool:
        pool.submit(hold)
        assert pause.has_stopped.wait(PATIENCE)
        pool.submit(pairs.fill, 7)
        threading.Event().wait(0.02)
        reading = pool.submit(lambda: pairs.a[0])
        threading.Event().wait(0.02)
        saw_half = reading.done() and reading.result() == 7
        pause.may_go_on.set()
    assert (saw_half, pairs[0].to_dict()) == (False, {"a": 7, "b": 7})


def test_a_paused_kernel_does_not_wait_for_itself(monkeypatch):
    x, seen = ti.field(int, ()), []

    @ti.kernel
    def speak():
        x[None] = 5
        print("here")

    class Reader:
        def write(self, _):
            seen.extend([x[None], x.to_numpy()])

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Reader())
        speak()
    assert seen == [5, 5]


def test_threads_that_would_wait_for_each_other_get_an_error(monkeypatch):
    fields, both_paused = [ti.field(int, ()), ti.field(int, ())], threading.Barrier(2)

    @ti.kernel
    def speak(k: ti.template()):
        fields[k][None] = 1
        print(1 - k)

    class Reader:
        def write(self, text):
            both_paused.wait(PATIENCE)
            fields[int(text)].to_numpy()

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Reader())
        with pytest.raises(ti.TaichiRuntimeError, match="wait for ever"):
            together(lambda: speak(0), lambda: speak(1))
    assert [field[None] for field in fields] == [1, 1]


PROGRAM = """
    import os, signal, threading, time
    import numpy as np
    import liangyi as ti

    ti.init(offline_cache=False)
    x = ti.field(float, 1_000_000 if ti.cfg.arch == ti.cpu else 64)  # The GPU may be emulated.
    has_started = threading.Event()

    @ti.kernel
    def step():
        for i in x:
            x[i] = ti.sin(x[i] + 1)

    @ti.kernel
    def endless():
        print("started")
        while x[0] < 2:
            x[0] = ti.sin(x[0])

    def compile_anew(count=iter(range(10**6))):
        @ti.kernel
        def unrolled(n: ti.template()):
            for i in x:
                for k in ti.static(range(30)):
                    x[i] = ti.sin(x[i] * k + n)
        unrolled(next(count))

    def in_the_background(work):
        def repeat():
            while True:
                work()
        threading.Thread(target=repeat, daemon=True).start()

    def start_endless():
        import sys
        class Output:
            write = staticmethod(lambda text: has_started.set())
            flush = staticmethod(lambda: None)
        sys.stdout = Output()
        in_the_background(endless)
        has_started.wait()
        sys.stdout = sys.__stdout__
"""


@pytest.mark.parametrize("works", ["step, x.to_numpy, lambda: x[5]", "compile_anew, compile_anew"])
def test_the_process_exits_cleanly_while_daemon_threads_work(python, works):
    done = python(f"""{PROGRAM}
    step()
    for work in ({works}):
        in_the_background(work)
    time.sleep(0.15)
    """)
    assert done.stderr == ""


def test_the_process_exits_while_a_daemon_thread_is_in_an_endless_kernel(python):
    done = python(f"""{PROGRAM}
    start_endless()
    in_the_background(step)
    """)
    assert done.stderr == ""


def test_ctrl_c_ends_a_wait_and_a_forked_child_does_not_wait(python):
    done = python(f"""{PROGRAM}
    step()
    start_endless()
    if os.fork() == 0:
        step()
        os._exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        x.to_numpy()
    except KeyboardInterrupt:
        print("interrupted")
    """)
    assert done.stdout == "7\ninterrupted\n"


def test_a_signal_handler_cannot_use_the_sparse_field_of_a_paused_kernel(python):
    done = python(
        """
        import signal
        import liangyi as ti
        ti.init()
        x = ti.field(float)
        ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(x)

        @ti.kernel
        def endless(limit: float):
            x[0] = 1
            while x[0] < limit:
                x[0] = ti.sin(x[0])

        endless(0)
        signal.signal(signal.SIGALRM, lambda *_: x.to_numpy())
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            endless(2)
        except ti.TaichiRuntimeError as error:
            print(error, x[0] <= 1)
        """,
    )
    assert "paused" in done.stdout and done.stdout.endswith("True\n")
