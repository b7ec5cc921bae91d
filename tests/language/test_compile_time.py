"""What runs while a kernel is compiled."""

import enum
import functools
import gc
import linecache
import math
import types
import weakref

import numpy as np
import pytest

import liangyi as ti
from liangyi._translate import translation


def test_python_values_keep_pythons_meaning():
    class Mode(enum.Enum):
        FAST = "fast"

    settings = {"mode": Mode.FAST, "taps": [(1, 0.5), (2, 0.25)], "missing": None}

    @ti.kernel
    def run(x: float) -> float:
        total = (2**70 >> 68) + ti.static(math.exp(0) + np.float32(1)) + ti.static(np.array(1))
        if ti.static(settings["mode"].value == "fast" and "taps" in settings):
            for tap, gain in ti.static(settings["taps"]):
                total += gain * tap * x
        if ti.static(settings["missing"] is not None):
            undefined(total)  # noqa: F821
        return total

    assert run(3) == 10


def test_static_loops():
    @ti.kernel
    def run() -> tuple[int, int, int]:
        a = b = c = 0
        for i in ti.static(range(9, 0, -1)):
            if ti.static(i % 2 == 0):
                continue
            if ti.static(i < 4):
                break
            a = a * 10 + i
        for i, j in ti.static(ti.ndrange(2, (1, 3))):
            b = b * 100 + i * 10 + j
        for offset in ti.static(ti.grouped(ti.ndrange(*(2, 2)))):
            if ti.static(offset[0] != offset[1]):
                c = c * 100 + offset.dot(ti.Vector([10, 1]))
        return a, b, c

    assert run() == [975, 1021112, 110]


def test_a_loop_over_a_compile_time_choice():
    weights = (1, 10, 100)
    x = ti.field(ti.i32, 5)

    @ti.kernel
    def total(n: ti.i32, way: ti.template()) -> ti.i32:
        s = 0
        for i in (
            ti.static(range(3)) if ti.static(way == 0) else range(n) if way == 1 else ti.grouped(x)
        ):
            s += weights[i] if ti.static(way == 0) else i if ti.static(way == 1) else 2 * i[0]
        return s

    @ti.kernel
    def undecided(n: ti.i32):
        for _ in range(3) if n > 0 else range(4):
            pass

    assert [total(4, way) for way in range(3)] == [111, 6, 20]
    with pytest.raises(ti.TaichiCompilationError, match="only on a compile-time condition"):
        undecided(1)


def test_a_static_loop_inside_a_run_time_one_keeps_their_exits_apart():
    @ti.kernel
    def run(n: int) -> int:
        count = 0
        for _ in ti.static(range(2)):
            ti.loop_config(serialize=True)
            for i in range(10):
                for k in ti.static(range(5)):
                    count += 1
                    if ti.static(k == 1):
                        break
                if i == n:
                    break
        return count

    assert run(2) == 12


def test_aliases_lists_and_comprehensions():
    u, w = ti.field(int, 2), ti.field(int, 2)

    @ti.kernel
    def run(t: int) -> ti.types.vector(4, int):
        left, right = ti.static(u, w)
        left[0] = right[1] = t
        weights = [1 - t, t]
        weights[0] += 10
        table = {name: t * k for k, name in enumerate("ab")}
        (first, second), *rest = (weights[0], table["b"]), 1, 2
        ids = ti.Vector([first, second * rest[0]])
        return [2 * c + d for c in ids for d in range(3) if d not in (1, 5)]

    assert (run(3).to_list(), u[0], w[1]) == ([16, 18, 6, 8], 3, 3)


def test_builtins():
    @ti.kernel
    def run(v: ti.math.vec2) -> tuple[ti.math.ivec2, float, float, int, int, float]:
        return (
            int(v),
            max(*v, 1) + min([v.x, 7]),
            pow(abs(v.y), 2),
            any(v > 0) + 2 * all(v > 0),
            len(v),
            float(bool(v.x)),
        )

    whole, *scalars = run(ti.Vector([2.5, -1.5]))
    assert (whole.to_list(), scalars) == ([2, -1], [5, 2.25, 1, 2, 1])


def test_static_print_runs_once(capsys):
    @ti.kernel
    def run(n: ti.template()):
        ti.static_print(f"shape {(n, n)}", end="!")

    run(3)
    run(3)
    assert capsys.readouterr().out == "shape (3, 3)!"


def test_long_unrolling_draws_a_warning():
    @ti.kernel
    def run() -> int:
        total = 0
        for i in ti.static(range(40)):
            total += i
        return total

    with pytest.warns(SyntaxWarning, match="unrolled more than 32 times"):
        assert run() == 780


@pytest.mark.parametrize("limit", ["MAX_EXPANSIONS", "MAX_INSTRUCTIONS"])
def test_runaway_unrolling_names_the_loop(monkeypatch, limit):
    monkeypatch.setattr(translation, limit, 1000)

    @ti.kernel
    def run(x: float):
        total = x
        for _ in ti.static(range(10**12)):
            for _ in ti.static(range(3)):
                total = total * x + 1

    with pytest.raises(ti.TaichiCompilationError, match="limit of 1,000") as raised:
        run(1)
    assert "range(10**12)" in str(raised.value).partition("make it a run-time loop")[2]


def test_runaway_inlining_stops():
    @ti.func
    def forever(n):
        return forever(n + 1)

    @ti.kernel
    def run():
        forever(0)

    with pytest.raises(ti.TaichiCompilationError, match=r"(?s)more calls.*ti\.real_func"):
        run()


def test_a_kernel_value_cannot_outlive_its_block_or_its_kernel():
    kept = types.SimpleNamespace()

    @ti.kernel
    def leak(x: int) -> int:
        if x > 0:
            ti.static(setattr(kept, "value", x * x))
        return kept.value

    with pytest.raises(ti.TaichiCompilationError, match="outside the block"):
        leak(1)
    with pytest.raises(ti.TaichiCompilationError, match="outside"):
        kept.value + 1


def test_translation_leaves_no_cycle_that_holds_the_arguments():
    @ti.real_func
    def first(field: ti.template()) -> float:
        return field[0]

    @ti.kernel
    def run(field: ti.template(), array: ti.types.ndarray()) -> float:
        return first(field) + array[0]

    arguments = [ti.field(float, 1), np.ones(1, np.float32)]
    watchers = [weakref.ref(argument) for argument in arguments]
    gc.disable()
    try:
        assert run(*arguments) == 1
        arguments.clear()
        assert [watcher() for watcher in watchers] == [None, None]
    finally:
        gc.enable()


def test_source_of_any_layout():
    def passing_through(function):
        return functools.wraps(function)(lambda *args: function(*args))

    # fmt: off
    @ti.func
    @passing_through
    def odd(
        x,
    ):
        """A docstring
that leaves the margin.
"""
    # A comment that does too.
        return (x +
    1)

    @ti.kernel
    def run(größe: int) -> int: return odd(größe)
    # fmt: on

    assert run(1) == 2


PROGRAM = """
from __future__ import annotations
import liangyi as ti
ti.init()

def make(real):
    @ti.dataclass
    class Line:
        slope: real
        shift: float

        @ti.func
        def above(self, other: Line) -> bool:
            return self.shift > other.shift

    @ti.func
    def height(line: Line, x: real) -> real:
        return line.slope * x + line.shift + line.above(Line())

    @ti.kernel
    def run(x: real, slope: float = 3) -> real:
        return height(Line(slope=slope, shift=0.5), x)

    return run

print(make(ti.f64)(2))
"""


@pytest.mark.parametrize("arguments", [(), ("-c", PROGRAM, "an argument")], ids=["file", "command"])
def test_postponed_annotations_in_a_file_or_a_command(python, arguments):
    assert python(PROGRAM, *arguments).stdout.splitlines()[-1] == "7.5"


def test_source_that_a_shell_has_registered(monkeypatch):
    """IPython and Jupyter keep each cell in linecache, under a name that is no file."""
    cell = "@ti.kernel\ndef run() -> int:\n    return 5"
    entry = (len(cell), None, cell.splitlines(keepends=True), "<cell-1>")
    monkeypatch.setitem(linecache.cache, "<cell-1>", entry)
    names = {"ti": ti}
    exec(compile(cell, "<cell-1>", "exec"), names)
    assert names["run"]() == 5


def test_missing_source_is_explained():
    names = {"ti": ti}
    exec("@ti.kernel\ndef run():\n    pass", names)
    with pytest.raises(ti.TaichiSyntaxError, match="source of 'run' cannot be read"):
        names["run"]()
