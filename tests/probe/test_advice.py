"""Each slow program of the benchmarks gets its advice, at its line, and its repair does not."""

import importlib.util
import inspect
import json
import re
from pathlib import Path

import made_up
import numpy as np
import pytest

import liangyi as ti

_FILE = Path(__file__).parents[2] / "benchmarks" / "slow_programs.py"
_spec = importlib.util.spec_from_file_location("slow_programs", _FILE)
slow_programs = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(slow_programs)
slow_programs.OPTIONS.update(cpu_max_num_threads=2, cpu_cache_bytes=2**20)

WORDS = {
    "column_major_reads": ["`x` is read with a stride of 512 B", 'order="ji"'],
    "one_member_of_many": ["`particles.age`", "stride of 64 B", "ti.Layout.SOA"],
    "relaxation_in_place": ["in order", "an element of 'x'", "second field"],
    "steps_inside_the_kernel": ["one thread", "move the outer loop to Python"],
    "short_outer_loop": ["for 2 threads", "ti.ndrange"],
    "scattered_work": ["lanes have work", "Sort the data"],
    "sum_in_f64": ["The number 0.01 is f64", "default_fp"],
    "number_as_template": ["`shift` was compiled 8 times", "template argument `by`"],
    "chain_of_passes": ["12 in a row, of `mix`", "with ti.fuse():", "fuse_launches", "--fuse"],
    "copy_at_every_step": ["524 kB out of", "32 times", "copy=False"],
    "loop_in_python": ["about 131 k elements", "into a kernel"],
    "launch_for_each_element": ["`set_one` is launched 32,768 times"],
}


@pytest.fixture(autouse=True)
def _on_the_made_up_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    made_up.remember()
    yield
    ti.reset()


def advice_for(action):
    """All of it, however little it would save, and what the action returns."""
    ti.reset()
    with ti.profile(show=False) as profile:
        ti.init(**slow_programs.OPTIONS)
        result = action()
    profile.write_json("profile.json")
    return json.loads(Path("profile.json").read_text())["advice"], result


@pytest.mark.parametrize("program", slow_programs.PROGRAMS, ids=lambda each: each.__name__)
def test_advice_names_the_line_and_its_repair_ends_it(program):
    lines, first = inspect.getsourcelines(program)
    marks = [(re.search(r"# advice: (\w+)", text), first + k) for k, text in enumerate(lines)]
    ((kind, line),) = [(mark[1], number) for mark, number in marks if mark]

    advice, result = advice_for(lambda: program(4, False))
    (found,) = [each for each in advice if each["kind"] == kind]
    assert (found["file"], found["line"]) == (str(_FILE), line)
    for words in WORDS[program.__name__]:
        assert words in found["reason"] + found["repair"]

    advice, repaired = advice_for(lambda: program(4, True))
    assert kind not in [each["kind"] for each in advice]
    np.testing.assert_allclose(result, repaired, rtol=1e-3, atol=1e-3)


def passes(between=lambda x: None, rows=512):
    x, y = ti.field(float, (rows, 512)), ti.field(float, (rows, 512))

    @ti.kernel
    def blur(old: ti.template(), new: ti.template()):
        for i, j in ti.ndrange((1, rows - 1), 512):
            new[i, j] = old[i - 1, j] + old[i + 1, j]

    for _ in range(2):
        blur(x, y)
        between(x)
        blur(y, x)
        between(x)


def add_up(x):
    @ti.kernel
    def total() -> float:
        s = 0.0
        for i, j in x:
            s += x[i, j]
        return s

    total()


@pytest.mark.parametrize(
    ("program", "would_fuse"),
    [
        (passes, True),
        (lambda: passes(rows=200), False),
        (lambda: passes(lambda x: x[0, 0]), False),
        (lambda: passes(lambda x: x.to_numpy()), False),
        (lambda: passes(add_up), False),
    ],
    ids=["stencils", "within the caches", "element", "copy", "result"],
)
def test_launches_would_fuse_only_if_large_and_unobserved(program, would_fuse):
    assert ("fuse" in [each["kind"] for each in advice_for(program)[0]]) == would_fuse


def test_a_literal_that_makes_a_sum_f64_is_named_where_it_stands():
    def program():
        ti.init(default_fp=ti.f64, offline_cache=False)
        x, y = ti.field(ti.f32, (64, 64)), ti.field(ti.f64, 64)

        @ti.kernel
        def add_rows():
            for i in y:
                s = 0.0
                for j in range(64):
                    s += x[i, j]
                y[i] = s

        @ti.kernel
        def all_in_f64():
            for i in y:
                y[i] *= 0.5

        add_rows()
        all_in_f64()

    (found,) = [each for each in advice_for(program)[0] if each["kind"] == "f64"]
    assert Path(found["file"]).read_text().splitlines()[found["line"] - 1].strip() == "s = 0.0"
    assert f"test_advice.py:{found['line'] + 2} widens" in found["reason"]


def test_a_captured_value_that_recompiles_is_told_from_a_template():
    def program():
        x = ti.field(float, 8)
        for count in range(6):
            settings["count"] = count
            repeat(x)

    settings = {}

    @ti.kernel
    def repeat(x: ti.template()):
        for _ in ti.static(range(settings["count"])):
            x[0] += 1

    (found,) = [each for each in advice_for(program)[0] if each["kind"] == "compiles"]
    assert "6 times" in found["reason"] and "captured value" in found["reason"]


def test_explain_says_once_that_a_kernel_compiles_at_every_call(python):
    source = """
        import liangyi as ti
        ti.init()
        x = ti.field(float, 100)
        @ti.kernel
        def shift(by: ti.template()):
            for i in x:
                x[i] += by
        for k in range(1, 7):
            shift(0.1 * k)
    """
    report = python(source, "-m", "liangyi", "explain", "program.py").stdout
    assert "compiled 6 times, once for each value of the template argument `by`" in report
    assert report.count("for i in x") == 1
