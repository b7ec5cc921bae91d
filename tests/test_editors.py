"""Editors complete the package's names, type checkers accept kernels, and those kernels run."""

import dataclasses
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Annotated, Any

import jedi
import numpy as np
import pytest

import liangyi as ti

PACKAGE = Path(ti.__file__).parent
MODULES = "ti ti.types ti.math ti.ad ti.linalg ti.geometry ti.ui ti.tools ti.simt.subgroup"

PROGRAM = """
from typing import Annotated, Any

import numpy as np

import liangyi as ti
import liangyi.math as tm

ti.init(arch=ti.cpu)


@ti.dataclass
class Ball:
    centre: tm.vec2
    radius: ti.f32


@ti.func
def moved(p: tm.vec2, by: float) -> tm.vec2:
    return -p + by


@ti.kernel
def total(a: ti.types.NDArray[ti.f32, 2], b: ti.types.NDArray, x: ti.Template, n: ti.i32) -> ti.f32:
    s = ti.f32(0)
    for i, j in a:
        s += a[i, j] + b[j] * a.shape[0] + x[i] * n
    return s + moved(tm.vec2(1, 2), 0 * ti.random()).x


@ti.kernel
def square(x: ti.Template, y: Annotated[Any, ti.template()]):
    for i in x:
        y[i] = x[i] ** 2


@ti.data_oriented
class Scaler:
    @ti.kernel
    def twice(self, v: tm.vec2) -> float:
        return 2 * v.x


x, y = (ti.field(ti.f32, 2, needs_grad=True) for _ in range(2))
points, balls, b = ti.field(tm.vec2, 3), ti.field(Ball, 3), ti.ndarray(ti.f32, 2)
x.fill(3)
b.fill(1)
square(x, y)
y.grad.fill(1)
square.grad(x, y)
print(total(np.ones((2, 2), np.float32), b, x, 2), Scaler().twice(tm.vec2(4, 0)), x.grad[0])
print(points.n, balls.radius.shape)
"""
MISTAKES = [
    'total(b, b, x, "two")',
    "square(x)",
    "square.grad(x)",
    "total(b, b, x, 2).upper()",
    "x.to_nunpy()",
    "b.to_nunpy()",
    "ti.sine(1.0)",
]
WITH_MISTAKES = PROGRAM + "\n".join(MISTAKES)
WRONG_LINES = {PROGRAM.count("\n") + 1 + k for k in range(len(MISTAKES))}


@pytest.fixture(params=["checkout", "wheel"])
def interpreter(request, tmp_path):
    """This Python, or one that has the package's files in site-packages, as a wheel puts them."""
    if request.param == "checkout":
        return sys.executable
    home = tmp_path / "env"
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": home}))
    shutil.copytree(
        PACKAGE, site / "liangyi", ignore=shutil.ignore_patterns("*.so", "*.pyc", "bin")
    )
    (site / "numpy").symlink_to(Path(np.__file__).parent)
    return str(home / "bin/python")


@pytest.mark.interop
def test_jedi_completes_every_name(interpreter, tmp_path, monkeypatch):
    if interpreter == sys.executable and hasattr(ti.__loader__, "rebuild"):
        pytest.skip("Jedi cannot see through the import hook of this editable install")
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path / "cache"))
    environment = jedi.create_environment(interpreter, safe=False)

    def after(text):
        code = f"import liangyi as ti\n{text}."
        script = jedi.Script(code, project=jedi.Project(tmp_path), environment=environment)
        return {each.name: each for each in script.complete()}

    for module in MODULES.split():
        assert set(eval(module).__all__) - set(after(module)) == set()
    assert ti.sin.__doc__ in after("ti")["sin"].docstring()
    assert {"to_numpy", "fill", "grad"} <= set(after("ti.field(ti.f32, 4)"))


def pyright(folder, interpreter, *files):
    """Its messages about these files, in the mode that Pyright has by default."""
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    command = [sys.executable, "-m", "basedpyright", "--outputjson", "--pythonpath", interpreter]
    done = subprocess.run([*command, *files], cwd=folder, capture_output=True, text=True)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert report["summary"]["filesAnalyzed"] == len(files)
    return [
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1, each["message"])
        for each in report["generalDiagnostics"]
    ]


@pytest.mark.interop
def test_pyright_knows_every_name_and_finds_only_the_mistakes(interpreter, tmp_path):
    (tmp_path / "program.py").write_text(WITH_MISTAKES)
    names = [f"_ = {module}.{name}" for module in MODULES.split() for name in eval(module).__all__]
    (tmp_path / "names.py").write_text("\n".join(["import liangyi as ti", *names]))
    found = pyright(tmp_path, interpreter, "program.py", "names.py")
    assert {each[:2] for each in found} == {("program.py", line) for line in WRONG_LINES}, found


@pytest.mark.interop
def test_the_examples_pass_pyright(tmp_path):
    copies = shutil.copytree(PACKAGE / "examples", tmp_path / "examples")
    assert pyright(tmp_path, sys.executable, *copies.glob("*.py")) == []


@pytest.mark.interop
def test_mypy_finds_only_the_mistakes(python):
    # With other packages in view, it would spend a minute on PyTorch and its like.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    arguments = ["-m", "mypy", "--check-untyped-defs", *options, "program.py"]
    said = python(
        WITH_MISTAKES, *arguments, check=False, env={"MYPYPATH": str(PACKAGE.parent)}
    ).stdout
    assert set(map(int, re.findall(r"^program.py:(\d+): error", said, re.M))) == WRONG_LINES, said


@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
def test_the_checked_program_runs(python, first_line):
    assert python(first_line + PROGRAM).stdout.splitlines()[-2:] == ["35.0 8.0 6.0", "2 (3,)"]


def test_annotated_holds_a_type_wherever_one_may_stand():
    ti.init(arch=ti.cpu)
    Byte = Annotated[int, ti.u8]

    @ti.dataclass
    class Pixel:
        level: Byte

    @dataclasses.dataclass
    class Row:
        cells: Annotated[Any, ti.types.ndarray(boundary="clamp")]

    @ti.func
    def wrapped(n: Byte):
        return n

    @ti.kernel
    def run(n: Annotated[int, "a note"], row: Row) -> tuple[Byte, int, int, int]:
        return n, wrapped(n + 1), Pixel(n + 2).level, row.cells[n]

    assert list(run(300, Row(np.array([5, 7], np.int32)))) == [44, 45, 46, 7]


def test_annotated_with_no_type_for_kernels_is_refused():
    with pytest.raises(ti.TaichiSyntaxError, match="'x' must have a type that kernels know"):

        @ti.kernel
        def run(x: Annotated[str, "a note"]):
            pass
