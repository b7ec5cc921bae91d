"""`liangyi example`, and the pattern that Taichi's examples import."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.cli import example, main

NAMES = list(example.sources())


def test_the_list_and_the_sources(capsys):
    assert main(["example"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == NAMES
    assert {"julia", "fluid"} <= set(NAMES)
    assert "patterns" not in NAMES
    assert all(line.endswith(".") for line in lines)
    assert main(["example", "julia", "--source"]) == 0
    assert "def distance_to_set(" in capsys.readouterr().out
    assert main(["example", "../cli/run"]) == 1
    assert "there is no example '../cli/run', only blobs, " in capsys.readouterr().err


@pytest.mark.parametrize("name", NAMES)
def test_an_example_stays_in_bounds_and_draws_a_picture(name, python, tmp_path):
    command = ["-m", "liangyi", "example", name, "--frames", "2", "--record", "last.png"]
    done = python("", *command, env={"LIANGYI_DISPLAY": "off", "TI_CHECK_OUT_OF_BOUND": "1"})
    warnings = [line for line in done.stderr.lower().splitlines() if "warning" in line]
    assert all("slow to compile" in line for line in warnings)  # That depends on the machine.
    pixels = ti.tools.imread(tmp_path / "last.png", 1)
    assert len(np.unique(pixels)) > 20


def test_the_yin_yang_pattern(python):
    source = """
        import taichi as ti
        from taichi.examples.patterns import taichi_logo

        @ti.kernel
        def at(x: float, y: float) -> int:
            return taichi_logo(ti.Vector([x, y]))

        ti.init()
        print(*(at(0.5, y) for y in (0.01, 0.04, 0.15, 0.27, 0.4, 0.6, 0.73, 0.85)))
        print(*(at(x, 0.5) for x in (0.01, 0.2, 0.8, 0.955)))
    """
    done = python(source, "-m", "liangyi", "run", "program.py")
    assert done.stdout == "1 0 1 0 1 0 1 0\n1 0 1 0\n"
