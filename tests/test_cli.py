"""The help of every command, and `liangyi ir`, `explain` and `demo`."""

import contextlib
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import liangyi as ti
from liangyi.cli import main
from liangyi.examples import fluid

SCRIPT = """\
    import sys
    import taichi as ti

    ti.init(arch=ti.cpu, cpu_max_num_threads=2)
    x = ti.field(float, 4096)
    y = ti.field(float, 4096)
    order = ti.field(int, 4096)

    @ti.kernel
    def shuffle():
        for i in y:
            y[i] = x[order[i]]

    @ti.kernel
    def shift():
        for i in range(1, 4096):
            x[i] = x[i - 1]

    shuffle()
    shift()
    print("arguments:", sys.argv[1:])
"""


@pytest.fixture
def liangyi(python):
    def run(command, *arguments, source=SCRIPT, check=True):
        return python(source, "-m", "liangyi", command, "program.py", *arguments, check=check)

    return run


def headings(done):
    return re.findall(r"^=== (.*) ===$", done.stdout, re.M)


def test_ir_shows_layouts_and_three_stages_and_keeps_the_script_apart(liangyi):
    done = liangyi("ir", "--", "--kernel")
    stages = ("layout", "frontend", "shallow", "deep")
    assert headings(done) == [f"{k}: {stage}" for k in ("shuffle", "shift") for stage in stages]
    assert "dense" in done.stdout
    assert done.stderr == "arguments: ['--kernel']\n"


def test_ir_picks_a_kernel_and_stages(liangyi):
    done = liangyi("ir", "--kernel", "shift", "--stage", "llvm", "--stage", "asm")
    assert headings(done) == ["shift: layout", "shift: llvm", "shift: asm"]
    assert "define " in done.stdout


def test_explain_says_the_same_of_fresh_and_cached_kernels(liangyi):
    report = liangyi("explain").stdout
    shuffle, shift = report.split("kernel shift\n")
    assert re.search(r"program.py:11: for i in y:\n +\d+ lanes", shuffle)
    assert "program.py:12: gather from x" in shuffle
    assert re.search(r"program.py:16: .*\n +.*; iterations run in order, .*\n.*\bx\b", shift)
    assert liangyi("explain").stdout == report


def test_explain_keeps_the_books_of_a_sparse_field_to_itself(liangyi):
    source = """import liangyi as ti
ti.init(lanes=8)
x, order = ti.field(float), ti.field(int, 4096)
blocks = ti.root.pointer(ti.i, 64)
blocks.dense(ti.i, 64).place(x)

@ti.kernel
def visit():
    for i in x:
        x[i] += 1
    for i in order:
        order[i] = int(x[order[i]])
    for i in blocks:
        ti.deactivate(blocks, i)

@ti.kernel
def drop():
    ti.deactivate(blocks, 0)

visit()
drop()
"""
    report = liangyi("explain", source=source).stdout
    assert re.findall(r"^  program.py:(\d+): for", report, re.M) == ["9", "11", "13"]
    assert re.search(r"12: gather from the activity of the node pointer\(i, 64\)", report)
    assert not re.search(r"\b(state|list|owners|pool)\b|from cells", report)
    assert "kernel drop\n  no parallel loop" in report


def test_the_manuals_report_is_true(liangyi):
    manual = (Path(__file__).parent.parent / "docs/cli.md").read_text()
    source, expected = re.search(r"```py\n(.*?)```.*?```text\n(.*?)```", manual, re.S).groups()
    source = source.replace("ti.cpu", "ti.cpu, lanes=16, cpu_max_num_threads=2")
    report = liangyi("explain", source=source).stdout
    assert report.replace("program.py", "sim.py") == expected + "\n"


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        (SCRIPT, ["--kernel", "shfit"], "compiled no 'shfit', only shuffle, shift"),
        ("import liangyi", [], "compiled no kernel"),
        ("1 / 0", [], 'Traceback (most recent call last):\n  File "program.py", line 1'),
    ],
)
def test_a_script_with_nothing_to_show_fails(source, arguments, words, liangyi):
    done = liangyi("explain", *arguments, source=source, check=False)
    assert done.returncode == 1
    assert words in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent.py"], "no file 'absent.py'"),
        (["ir", "absent.py"], "no file 'absent.py'"),
        (["run", "."], "'.' is a folder"),
        (["explain", "."], "'.' is a folder"),
        (["profile", "."], "'.' is a folder"),
        (["export", ".", "--kernel", "k", "-o", "."], "'.' is a folder"),
        (["demo", "--frames", "0"], "at least 1"),
        (["demo", "--output", "absent/a.gif"], "no folder 'absent'"),
    ],
)
def test_bad_arguments_are_named(arguments, words, python):
    done = python("", "-m", "liangyi", *arguments, check=False)
    assert done.returncode == 1
    assert words in done.stderr


def test_a_folder_with_a_main_module_is_a_script(python, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(textwrap.dedent(SCRIPT) + "1 / 0")
    done = python("", "-m", "liangyi", "explain", "app", check=False)
    assert "kernel shift" in done.stdout
    assert re.search(r'last\):\n  File ".*app/__main__.py", line 22', done.stderr)


def test_every_command_and_argument_has_help(capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    manual = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    pending, seen = [()], []
    while pending:
        seen.append(command := pending.pop())
        with contextlib.suppress(SystemExit):
            assert main([*command, "--help"]) == 0
        text, errors = capfd.readouterr()
        assert text.lower().startswith("usage: liangyi") and not errors, command
        assert " ".join(["liangyi", *command]) in manual

        # A long heading has its text on the next line.
        entries = re.findall(r"^( {2,4})(\S+(?: \S+)*)(?:(?:\n {6,}| {2,})(.*))?$", text, re.M)
        assert entries, command
        for indent, heading, meaning in entries:
            if not heading.endswith("COMMAND"):
                assert len(meaning.partition("default:")[0].split()) >= 2, (command, heading)
            if len(indent) == 4:
                pending.append((*command, heading))
    assert {("probe",), ("cache",), ("bench", "apps")} < set(seen)


def test_demo_writes_a_gif_and_its_figures(python, tmp_path):
    output = python("", "-m", "liangyi", "demo", "--frames", "3").stdout
    assert re.search(r"[\d,]+ steps a second", output)
    assert re.search(r"^lanes +\d+, .*\nthreads +\d+$", output, re.M)
    with Image.open(tmp_path / "fluid.gif") as gif:
        assert gif.n_frames == 3


def test_the_fluid_falls_freely_then_agrees_with_scalar_code():
    def simulate(**options):
        ti.init(**options)
        simulation = fluid.Fluid(particles=3001, cells=32)
        simulation.step()
        high = simulation.position.to_numpy()[:, 1] > 0.2
        fall = simulation.velocity.to_numpy()[high, 1]
        np.testing.assert_allclose(fall, -fluid.GRAVITY * simulation.dt, rtol=1e-4)
        for _ in range(100):
            simulation.step()
        assert simulation.grid_mass.to_numpy().sum() == pytest.approx(3001, rel=1e-4)
        return simulation.position.to_numpy()

    scalar = simulate(lanes=1, cpu_max_num_threads=1, fast_math=False)
    np.testing.assert_allclose(
        simulate(always_share=True, cpu_max_num_threads=3), scalar, atol=1e-4
    )
