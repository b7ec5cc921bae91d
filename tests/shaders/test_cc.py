"""The C that is written, and the dealings with the system's compiler."""

import subprocess

import numpy as np
import pytest

import liangyi as ti

SCRIPT = """
    import liangyi as ti
    ti.init()
    x = ti.field(ti.f16, 100, name="*/ #error\\n x__")
    counts = ti.field(ti.u8, 4)

    @ti.kernel
    def größe(n: ti.i32, flag: ti.u1) -> ti.f32:
        total = 0.0
        for i in x:
            x[i] = ti.sin(ti.random()) if flag else -ti.math.inf
            counts[ti.atomic_add(counts[0], 1) % 4] += 1
            total += ti.f32(ti.i64(i) // n)
        print('"); #error', total)
        return total

    print(größe(3, True))
"""


def listing(python, backend, stage):
    text = python(SCRIPT, "-m", "liangyi", "ir", "--arch", backend, "--stage", stage, "program.py")
    return text.stdout.split(f"größe: {stage} ===\n")[1].split('"); #error')[0]


def test_the_source_is_strict_c99(python):
    source = listing(python, "cc", "c")
    strict = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", "-fsyntax-only"]
    done = subprocess.run(["cc", *strict, "-xc", "-"], input=source, text=True, capture_output=True)
    assert "void run1(" in source and done.returncode == 0, done.stderr


@pytest.mark.parametrize("backend", ["vulkan", "opengl"])
def test_the_command_shows_shaders(python, backend):
    source = listing(python, backend, "glsl")
    assert source.startswith("#version") and "void main()" in source and "#error" not in source


@ti.kernel
def double(a: ti.types.ndarray()):
    for i in a:
        a[i] *= 2


def test_recursion(start):
    start("cc")

    @ti.real_func
    def fibonacci(n: ti.i32) -> ti.i32:
        if n < 2:
            return n
        return fibonacci(n - 1) + fibonacci(n - 2)

    @ti.kernel
    def run(n: ti.i32) -> ti.i32:
        return fibonacci(n)

    assert run(20) == 6765


def test_a_failing_compiler_is_quoted_and_leaves_nothing(start, tmp_path, monkeypatch):
    compiler = tmp_path / "odd name; cc"
    compiler.write_text("#!/bin/sh\necho the licence has expired\nexit 1\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("LIANGYI_CC", str(compiler))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    start("cc")
    a = np.ones(3)
    with pytest.raises(ti.TaichiCompilationError, match="the licence has expired"):
        double(a)
    monkeypatch.delenv("LIANGYI_CC")
    double(a)
    assert a.tolist() == [2, 2, 2] and list(tmp_path.iterdir()) == [compiler]


@pytest.mark.parametrize(
    ("variable", "reason"),
    [("LIANGYI_CC", "which is not a program"), ("PATH", "none of cc, gcc and clang")],
)
def test_a_missing_compiler_is_named(start, tmp_path, monkeypatch, variable, reason):
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(RuntimeError, match=reason):
        start("cc")
