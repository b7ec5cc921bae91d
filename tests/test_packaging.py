"""The package builds with pip and the system's default compiler, and runs outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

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


def check_install(requirement, folder):
    """Installs into a new environment, and runs a kernel there with no compiler on the path."""
    run(sys.executable, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", requirement)
    (folder / "program.py").write_text(PROGRAM)
    bare = {"PATH": str(folder / "env/bin"), "HOME": str(folder)}
    answer, package = run("liangyi", "run", "program.py", cwd=folder, env=bare).split()
    assert int(answer) == sum(i * i for i in range(1000))
    assert Path(package).is_relative_to(folder)


def build_wheel(folder, *settings):
    options = [f"--config-settings={setting}" for setting in settings]
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, *options, ROOT)
    (wheel,) = folder.glob("liangyi-*.whl")
    return wheel


@pytest.mark.packaging
def test_the_wheel_stands_alone(tmp_path):
    # Unoptimised, which halves the longest step of CI.
    wheel = build_wheel(tmp_path, "cmake.build-type=None", "build-dir=build/unoptimised")
    with zipfile.ZipFile(wheel) as archive:
        (module,) = [name for name in archive.namelist() if name.endswith(".so")]
        module = archive.extract(module, tmp_path)
    needed = [line for line in run("readelf", "-d", module).splitlines() if "(NEEDED)" in line]
    system = ("[libc.", "[libm.", "[libstdc++.", "[libgcc_s.", "[libz.", "[ld-linux")
    assert [line for line in needed if not any(name in line for name in system)] == []
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module)
    assert exported.split() == ["PyInit__core"]
    check_install(wheel, tmp_path)


# One test, because the builds must not overlap: the first two share a folder.
@pytest.mark.long
def test_each_way_of_installing(tmp_path):
    wheel = build_wheel(tmp_path)
    assert wheel.stat().st_size < 35_000_000
    for name, requirement in [("wheel", wheel), ("folder", ROOT), ("git", f"git+file://{ROOT}")]:
        (tmp_path / name).mkdir()
        check_install(requirement, tmp_path / name)


def test_a_build_without_llvm_says_what_to_install(tmp_path):
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja"],
        env=os.environ | {"LLVM_CONFIG": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert "apt-get install llvm-19-dev" in " ".join(done.stderr.split())
