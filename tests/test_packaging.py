"""The package builds with pip and the system's default compiler, and runs outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PYTHONS = os.environ.get("LIANGYI_TEST_PYTHONS", sys.executable).split(os.pathsep)

PROGRAM = """
import numpy as np
import taichi as ti

ti.init(arch=ti.cpu, offline_cache=False)

@ti.kernel
def total(x: ti.types.ndarray()) -> int:
    s = 0
    for i in x:
        s += x[i] * x[i]
    return s

print(total(np.arange(1000, dtype=np.int32)), ti.__file__)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_install(requirement, folder, python=sys.executable):
    """Installs into a new environment, and runs programs there with no compiler on the path."""
    run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", requirement)
    (folder / "program.py").write_text(PROGRAM)
    bare = {"PATH": str(folder / "env/bin"), "HOME": str(folder)}
    answer, package = run("liangyi", "run", "program.py", cwd=folder, env=bare).split()
    assert int(answer) == sum(i * i for i in range(1000))
    assert Path(package).is_relative_to(folder)
    run("liangyi", "demo", cwd=folder, env=bare)
    assert (folder / "fluid.gif").read_bytes().startswith(b"GIF")


def build_wheel(folder, *settings, python=sys.executable):
    options = [f"--config-settings={setting}" for setting in settings]
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, *options, ROOT)
    (wheel,) = folder.glob("liangyi-*.whl")
    return wheel


@pytest.mark.packaging
def test_the_wheel_stands_alone(tmp_path):
    # Unoptimised, which halves the longest step of CI.
    wheel = build_wheel(tmp_path, "cmake.build-type=None", "build-dir=build/unoptimised")
    with zipfile.ZipFile(wheel) as archive:
        (module,) = [name for name in archive.namelist() if name.endswith(".so")]
        module = archive.extract(module, tmp_path)
        assert {"liangyi/_core.pyi", "liangyi/py.typed"} <= set(archive.namelist())
    needed = [line for line in run("readelf", "-d", module).splitlines() if "(NEEDED)" in line]
    system = ("[libc.", "[libm.", "[libstdc++.", "[libgcc_s.", "[libz.", "[ld-linux")
    assert [line for line in needed if not any(name in line for name in system)] == []
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module)
    for_debuggers = {"__jit_debug_descriptor", "__jit_debug_register_code"}
    assert set(exported.split()) == {"PyInit__core", *for_debuggers}
    check_install(wheel, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("way", ["wheel", "archive", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_each_way_of_installing(python, way, tmp_path):
    requirement = f"git+file://{ROOT}"
    if way == "wheel":
        requirement = build_wheel(tmp_path, python=python)
        assert requirement.stat().st_size < 35_000_000
    elif way == "archive":
        make = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
        run(sys.executable, "-c", make, tmp_path, cwd=ROOT)
        (requirement,) = tmp_path.glob("liangyi-*.tar.gz")
    check_install(requirement, tmp_path, python)


def test_a_build_without_llvm_says_what_to_install(tmp_path):
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja"],
        env=os.environ | {"LLVM_CONFIG": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert "apt-get install llvm-19-dev" in " ".join(done.stderr.split())
