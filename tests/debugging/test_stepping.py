"""`breakpoint()` shows a debugger what it would see of the same code as plain Python."""

import bdb
import sys

import numpy as np
import pytest

import liangyi as ti
from liangyi import export

Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def _program(monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    ti.init(offline_cache=False, cpu_tier="interpreted")


@pytest.fixture
def stops(monkeypatch):
    """Has each breakpoint call `stops.look` on its frame, and lists what that gives."""

    class Stops(list):
        def look(self, frame):
            return dict(frame.f_locals)

    found = Stops()
    monkeypatch.setattr(sys, "breakpointhook", lambda: found.append(found.look(sys._getframe(1))))
    return found


def trace_of(monkeypatch, action):
    """Each event from the first breakpoint on, with the integers that the frame holds."""
    events = []

    def trace(frame, event, result):
        if frame.f_code.co_filename != __file__ or frame.f_code.co_name in ("hook", "same"):
            return None
        numbers = {k: v for k, v in frame.f_locals.items() if type(v) is int}
        line = None if event == "return" else frame.f_lineno
        events.append((event, frame.f_code.co_name, line, numbers, result))
        return trace

    def hook():
        frame = sys._getframe(1)
        while frame.f_code.co_name != "trace_of":
            frame.f_trace, frame = trace, frame.f_back
        sys.settrace(trace)

    monkeypatch.setattr(sys, "breakpointhook", hook)
    outer = sys.gettrace()
    try:
        action(3)
    finally:
        sys.settrace(outer)
    return events


def program(func, real_func, kernel, static):
    @func
    def clamp(v, top):
        if v > top:
            return top
        return v

    @real_func
    def triangle(n: int) -> int:
        if n == 0:
            return 0
        rest = triangle(n - 1)
        return n + rest

    @func
    def work(k):
        twice = 2 * k
        if k == 0:
            breakpoint()
        small = clamp(twice, 3)
        return small + clamp(k, 1)

    @kernel
    def run(n: int) -> int:
        """Not a line."""
        total = 0
        for i in range(n):
            done = work(i)
            if done == 3:
                continue
            elif done > 3:
                total += triangle(2)
            total += done
        while total > 5:
            total -= 1
        for j in static(range(5)):
            if total < 4:
                break
            total -= j
        return total

    return run


def test_the_events_are_those_of_plain_python(monkeypatch):
    def same(x):
        return x

    plain = trace_of(monkeypatch, program(same, same, same, same))
    ours = trace_of(monkeypatch, program(ti.func, ti.real_func, ti.kernel, ti.static))
    assert len(plain) > 60
    assert ours == plain


def test_values_keep_the_kernels_arithmetic(stops):
    @ti.kernel
    def run(x: float, n: ti.u8) -> float:
        lost = x + 1
        tenth = x / x / 10
        wrapped = n + n
        wave = ti.sin(tenth)
        breakpoint()
        return wave

    wave = run(2**24, 200)
    assert stops == [
        {
            "x": 2**24,
            "n": 200,
            "lost": 2**24,
            "tenth": float(np.float32(0.1)),
            "wrapped": 144,
            "wave": wave,
        }
    ]


def test_each_kind_of_variable_can_be_read(stops):
    @ti.dataclass
    class Ball:
        centre: ti.math.vec2
        mass: float

    field = ti.field(int, 4)
    balls = ti.ndarray(Ball, 2)

    @ti.kernel
    def run(a: Array, rows: ti.types.ndarray(ti.math.vec2), of: Array, f: ti.template()):
        for I in ti.grouped(a):
            ball = Ball([1, 2], a[I])
            m = ti.Matrix.identity(float, 2) * I[1]
            pair = (I[0], [ball.mass])
            field[I[1]] += 1
            of[1].mass = 7
            if I[0] == 1 and I[1] == 2:
                breakpoint()

    expressions = """I.to_list(), ball.centre.y, m[1, 1], pair, a[I], a.shape, rows[1].y,
        of[1].mass, field.to_numpy().tolist(), f[0], a"""
    stops.look = lambda frame: eval(f"({expressions})", frame.f_globals, frame.f_locals)
    a = np.arange(6, dtype=np.float32).reshape(3, 2).T
    run(a, np.array([[1, 2], [3, 4]], np.float32), balls, field)
    assert stops[0][:-1] == ([1, 2], 2, 2, (1, [5]), 5, (2, 3), 4, 7, [2, 2, 2, 0], 2)
    with pytest.raises(RuntimeError, match="has ended"):
        stops[0][-1][0, 0]


def test_the_stack_has_the_callers_with_their_lines_and_variables(stops):
    @ti.func
    def inner(k):
        if k == 20:
            breakpoint()

    @ti.data_oriented
    class Solver:
        @ti.kernel
        def step(self):
            for i in range(4):
                inner(10 * i)

    def look(frame):
        frames = frame, frame.f_back, frame.f_back.f_back
        lines = [each.f_lineno - each.f_code.co_firstlineno for each in frames[:2]]
        return [each.f_code.co_name for each in frames], lines, dict(frame.f_back.f_locals)

    stops.look, solver = look, Solver()
    solver.step()
    [(names, lines, variables)] = stops
    assert names == ["inner", "step", sys._getframe().f_code.co_name] and lines == [3, 3]
    assert variables["i"] == 2 and variables["self"] is solver


def test_results_are_those_of_the_compiled_kernel(stops):
    @ti.real_func
    def draw(n: int) -> float:
        if n == 0:
            return ti.random()
        return draw(n - 1) + ti.random()

    @ti.func
    def evens(n):
        for k in range(n):
            yield 2 * k

    @ti.kernel
    def run(x: ti.template(), items: ti.template(), out: Array, stop: ti.template()):
        for i in range(3):
            x[100 * i + 1] = ti.random() + draw(i)
        for i in x:
            if x[i] > 0:
                for k in evens(2):
                    ti.append(items.parent(), [], i + k)
                    if ti.static(stop):
                        breakpoint()
        for i in x:
            ti.atomic_max(out[i % 4], ti.svd(ti.Matrix([[x[i], 1], [2, 3]]))[1][0, 0])
        ti.deactivate(x.parent().parent(), 0)

    def outcome(stop):
        ti.init(random_seed=3, cpu_max_num_threads=1, fast_math=False, cpu_tier="interpreted")
        x, items, out = ti.field(float), ti.field(int), np.zeros(4, np.float32)
        ti.root.pointer(ti.i, 64).dense(ti.i, 4).place(x)
        ti.root.dynamic(ti.i, 16).place(items)
        stops.look = lambda frame: (frame.f_locals["i"], frame.f_locals["k"], x[101] > 0)
        run(x, items, out, stop)
        return x.to_numpy().tolist(), sorted(items.to_numpy()), out.tolist()

    assert outcome(True) == outcome(False)
    assert stops == [(i, k, True) for i in (1, 101, 201) for k in (0, 2)]


def test_a_captured_number_and_a_field_may_change(stops):
    @ti.kernel
    def run():
        alias = ti.static(field)
        step = ti.static(time)
        if step > 1:
            breakpoint()

    stops.look = lambda frame: (frame.f_locals["step"], frame.f_locals["alias"][None])
    for time in range(4):
        field = ti.field(int, ())
        field[None] = 10 * time
        run()
    assert stops == [(2, 20), (3, 30)]


def test_a_kernel_whose_launches_could_wait_stops_within_its_call(stops):
    ti.init(cpu_cache_bytes=1)
    x = ti.field(float, (64, 64))

    @ti.kernel
    def run():
        for i, j in x:
            x[i, j] += 1
            if i == 5 and j == 6:
                breakpoint()

    with ti.fuse():
        for count in range(1, 6):
            run()
            assert len(stops) == count


def test_errors_and_quitting_leave_the_program_whole(stops, capsys):
    x = ti.field(int, 3)

    @ti.kernel
    def run(n: int):
        for i in range(n):
            print(i)
            breakpoint()
            x[i] += 1

    stops.look = lambda frame: capsys.readouterr().out
    with pytest.raises(ti.TaichiAssertionError, match=r"index \[3\] is out of bounds for 'x'"):
        run(4)
    assert stops == ["0\n", "1\n", "2\n", "3\n"]

    def leave(frame):
        if frame.f_locals["i"] == 1:
            raise bdb.BdbQuit

    stops.look = leave
    with pytest.raises(bdb.BdbQuit):
        run(3)
    assert x.to_numpy().tolist() == [2, 1, 1]


def test_a_tape_stops_in_the_kernel_and_not_in_its_gradient(stops):
    x, loss = ti.field(float, 2, needs_grad=True), ti.field(float, (), needs_grad=True)
    x.fill(3)

    @ti.kernel
    def run():
        for i in x:
            square = x[i] ** 2
            breakpoint()
            loss[None] += square

    with ti.ad.Tape(loss):
        run()
    assert [each["square"] for each in stops] == [9, 9]
    assert x.grad.to_numpy().tolist() == [6, 6]


def test_the_variable_that_turns_breakpoints_off(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    ti.init(print_ir=True)

    @ti.kernel
    def run() -> int:
        breakpoint()
        return 1

    assert run() == 1
    assert "deep" in capsys.readouterr().out  # It was compiled.


def test_a_gpu_refuses_breakpoints_and_the_search_for_races(gpu):
    @ti.kernel
    def run():
        breakpoint()

    with pytest.raises(ti.TaichiCompilationError, match=r"(?s)\^+\n.*needs ti.init\(arch=ti.cpu\)"):
        run()
    with pytest.raises(ValueError, match=r"check_races=True needs arch=ti\.cpu"):
        ti.init(check_races=True)


def test_export_refuses(tmp_path):
    @ti.kernel
    def run():
        breakpoint()

    with pytest.raises(Exception, match=r"calls breakpoint\(\)"):
        export.write([run], tmp_path)
