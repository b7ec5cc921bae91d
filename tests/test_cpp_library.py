"""The checkout's build installs a library that projects elsewhere can use."""

import collections
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import liangyi as ti

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs/cpp.md").read_text()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", MANUAL, re.M | re.S).group(1)


def operations(text):
    """How often each operation occurs in deep IR, with the type that it gives."""
    return collections.Counter(re.findall(r"^ +(?:%.* = )?([a-z_.]+(?: [fiu]\d\w*)?)", text, re.M))


@ti.kernel
def decay(x: ti.types.ndarray(), rate: float) -> float:
    total = 0.0
    for i in x:
        if x[i] > 1:
            x[i] = x[i] * ti.exp(-rate)
        total += x[i]
    return total


# One test, so that it installs and builds once however the tests are shared out.
def test_a_project_outside_the_checkout(tmp_path, capsys):
    prefix, project, build = tmp_path / "prefix", tmp_path / "project", tmp_path / "build"
    run("cmake", "--install", ROOT / "build/dev", "--prefix", prefix)
    (library,) = prefix.glob("lib*/libliangyi.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    assert [symbol for symbol in symbols if not re.search("liangyi::|__jit_debug_", symbol)] == []
    assert "LLVM" not in run("readelf", "-d", library)
    for file in [*prefix.rglob("*.h"), *prefix.rglob("*.cmake")]:
        assert not re.search(rf"#include .*llvm|{re.escape(str(ROOT))}", file.read_text()), file

    shutil.copytree(ROOT / "examples/cpp", project)
    showing = 'ti::Program program({.print_stages = {"deep"}});'
    (project / "app.cpp").write_text(block("cpp").replace("ti::Program program;", showing))
    with open(project / "CMakeLists.txt", "a") as file:
        file.write("add_executable(app app.cpp)\n" + block("cmake"))
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-S", project, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    run("cmake", "--build", build, "--parallel", "1")

    area = float(run(build / "mandelbrot", cwd=tmp_path, env={}).split()[1])
    assert area == pytest.approx(1.5066, abs=0.03)
    picture = np.asarray(Image.open(tmp_path / "mandelbrot.pgm"))
    assert (picture[375, 675], picture[0, 0]) == (255, 0)

    before, after = map(float, re.findall(r"-?\d\.\d+", run(build / "orbits", env={})))
    assert before < -0.1
    assert after == pytest.approx(before, abs=1e-3)

    from_cpp = run(build / "app")
    assert from_cpp.endswith(block("console"))
    ti.init(print_ir=True)
    decay(np.ones(3, np.float32), 0.5)
    from_python = capsys.readouterr().out.split(": deep ===")[1]
    assert any(name.startswith("vwrite") for name in operations(from_cpp))
    assert operations(from_cpp) == operations(from_python)


@pytest.mark.long
def test_the_library_builds_and_installs_without_python(tmp_path):
    cache = (ROOT / "build/dev/CMakeCache.txt").read_text()
    same = re.findall(r"^((?:CMAKE_CXX_COMPILER|LLVM_CONFIG):\w+=.*)", cache, re.M)
    options = ["-DLIANGYI_PYTHON=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"]
    # Beside build/dev and with its tools, so that ccache has every object already.
    library, prefix, build = ROOT / "build/cpp", tmp_path / "prefix", tmp_path / "build"
    run("cmake", "-S", ROOT, "-B", library, "-G", "Ninja", *options, *(f"-D{x}" for x in same))
    run("cmake", "--build", library)
    run("cmake", "--install", library, "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build, "--target", "orbits")
    assert run(build / "orbits", env={}).startswith("energy -0.")
