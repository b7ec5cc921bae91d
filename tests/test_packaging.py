"""The package builds with pip, its wheels are portable, and it runs outside the checkout."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PYTHONS = os.environ.get("LIANGYI_TEST_PYTHONS", sys.executable).split(os.pathsep)
ARCH = platform.machine()
# From before the tests move the folder of caches, where ccache keeps its objects too.
STARTING_ENVIRONMENT = dict(os.environ)
ARM_PYTHON = ROOT / "build/aarch64/bin/python"
QUICKLY = "--config-settings=cmake.define.LIANGYI_QUICK=ON"
ONE_CASE = ["--device", "cpu", "--filter", "fma/f32/1t", "--runs", "2"]
# They need no compiler, driver or optional package.
QUICK_TESTS = [
    "language/test_control_flow.py", "language/test_exchange.py", "language/test_operators.py",
    "language/test_races.py", "sparse/test_nodes.py", "test_fields.py", "test_first_tier.py",
    "test_threads.py",
]  # fmt: skip

needs_micromamba = pytest.mark.skipif(
    not shutil.which("micromamba"), reason="there is no micromamba to fetch glibc 2.28 with"
)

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


def check_install(requirement, folder, python=sys.executable, options=()):
    """Installs into a new environment, and runs programs there with no compiler on the path."""
    run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", *options, requirement)
    (folder / "program.py").write_text(PROGRAM)
    bare = {"PATH": str(folder / "env/bin"), "HOME": str(folder)}
    answer, package = run("liangyi", "run", "program.py", cwd=folder, env=bare).split()
    assert int(answer) == sum(i * i for i in range(1000))
    assert Path(package).is_relative_to(folder)
    run("liangyi", "demo", "--frames", "10", cwd=folder, env=bare)
    assert (folder / "fluid.gif").read_bytes().startswith(b"GIF")


def source_archive(folder):
    make = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", make, folder, cwd=ROOT)
    (archive,) = folder.glob("liangyi-*.tar.gz")
    return archive


@pytest.mark.packaging
def test_the_source_archive_builds_with_the_default_compiler(tmp_path):
    check_install(source_archive(tmp_path), tmp_path, options=[QUICKLY])


@pytest.mark.long
@pytest.mark.parametrize("way", ["wheel", "archive", "git"])
@pytest.mark.parametrize("python", PYTHONS)
def test_each_way_of_installing(python, way, tmp_path):
    requirement = f"git+file://{ROOT}"
    if way == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("liangyi-*.whl")
    elif way == "archive":
        requirement = source_archive(tmp_path)
    check_install(requirement, tmp_path, python)


def manylinux_wheel(folder, arch=ARCH, *options):
    """As `./dev wheel` makes it. For this processor ccache has all objects from build/dev."""
    cache = (ROOT / "build/dev/CMakeCache.txt").read_text()
    llvm = re.search(r"llvm-config-(\d+)", cache)[1]
    with open(ROOT / f"build/wheel-{arch}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(ROOT / "tools/wheels/build", arch, llvm, folder, *options, env=STARTING_ENVIRONMENT)
    (wheel,) = folder.glob("liangyi-*.whl")
    return wheel


def needed_by(binary):
    return set(re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", binary)))


@pytest.mark.packaging
@needs_micromamba
def test_the_wheel_stands_alone(tmp_path):
    wheel = manylinux_wheel(tmp_path)
    assert wheel.name.endswith(f"-manylinux_2_28_{ARCH}.whl")
    assert wheel.stat().st_size < 30_000_000
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "unpacked")
    package = tmp_path / "unpacked/liangyi"
    assert (package / "_core.pyi").exists() and (package / "py.typed").exists()
    (module,) = package.parent.rglob("*.so*")
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module)
    assert set(exported.split()) == {
        "PyInit__core",
        "__jit_debug_descriptor",
        "__jit_debug_register_code",
    }
    system = {f"lib{name}" for name in ("c", "m", "dl", "rt", "pthread", "gcc_s", "z")}
    for binary in (module, package / "bin/liangyi-probe"):
        assert {name for name in needed_by(binary) if not name.startswith("ld-")} <= system
    assert needed_by(package / "bin/liangyi-probe-cpu") == set()
    check_install(wheel, tmp_path)
    assert "cpu/fma/f32" in run(tmp_path / "env/bin/liangyi", "probe", "--device", "cpu", "--list")


@pytest.mark.packaging
def test_a_wheel_that_wants_a_symbol_of_no_library_is_refused(tmp_path):
    (tmp_path / "a.c").write_text(
        "int too_new(), PyInit(); int f() { return too_new() + PyInit(); }"
    )
    run("cc", "-shared", "-fPIC", "a.c", "-o", "a.so", cwd=tmp_path)
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as archive:
        archive.write(tmp_path / "a.so", "a.so")
    audit = [sys.executable, ROOT / "tools/wheels/audit.py", tmp_path / "a.whl"]
    done = subprocess.run(audit, capture_output=True, text=True)
    assert done.returncode != 0 and "a.so wants too_new, which" in done.stderr


def test_no_source_uses_a_constant_that_only_a_new_glibc_can_supply():
    """From 2.34 these ask sysconf, and an older library answers -1."""
    sources = [*(ROOT / "src").rglob("*.cpp"), *(ROOT / "src").rglob("*.h")]
    assert sources and [path for path in sources if "SIGSTKSZ" in path.read_text()] == []


def install_for_tests(wheel, target, *options):
    wanted = [wheel, "pytest", "cloudpickle"]
    run(sys.executable, "-m", "pip", "install", "--target", target, *options, *wanted)


@pytest.mark.long
@needs_micromamba
def test_the_wheel_in_a_root_with_only_python_and_glibc_2_28(tmp_path):
    wheel = manylinux_wheel(tmp_path)
    root = tmp_path / "root"
    for prefix, *packages in [
        (root / "usr", "python={}.{}".format(*sys.version_info), "libstdcxx"),
        (tmp_path / "tools", "bubblewrap"),
    ]:
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages)
    (libraries,) = (ROOT / f"build/glibc-{ARCH}").glob("*/sysroot/lib64")
    install_for_tests(wheel, root / "packages")
    enter = [
        tmp_path / "tools/bin/bwrap", "--bind", root, "/", "--dev", "/dev", "--tmpfs", "/tmp",
        "--ro-bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys", "--chdir", "/tmp",
        "--ro-bind", libraries, "/lib64", "--ro-bind", libraries, "/lib",
        "--ro-bind", ROOT / "tests", "/tests",
        "--ro-bind", ROOT / "pyproject.toml", "/pyproject.toml",
        "--clearenv", "--setenv", "PYTHONPATH", "/packages", "--setenv", "HOME", "/tmp",
    ]  # fmt: skip
    python = [*enter, "/usr/bin/python"]
    assert (
        run(*python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.28\n"
    )
    assert "wrote" in run(*python, "-m", "liangyi", "demo")
    for program in ("liangyi-probe", "liangyi-probe-cpu"):
        assert "GFLOP/s" in run(*enter, f"/packages/liangyi/bin/{program}", *ONE_CASE)
        refusal = subprocess.run([*enter, f"/packages/liangyi/bin/{program}", "--absent"])
        assert refusal.returncode == 2  # An exception has been unwound.
    print(
        run(
            *python,
            "-m",
            "pytest",
            "-q",
            "--backend=cpu",
            *(f"/tests/{name}" for name in QUICK_TESTS),
        )
    )


# Each but PyTorch compiles with an LLVM of its own.
NEIGHBOURS = {
    "torch": "import torch; assert torch.arange(4).sum() == 6",
    "numba": "import numba; assert numba.njit(lambda x: x + 1)(1) == 2",
    "jax": "import jax; assert jax.jit(lambda x: x + 1)(1) == 2",
    "taichi": """
import taichi
taichi.init(arch=taichi.cpu, offline_cache=False)
assert taichi.__version__[:2] == (1, 7) and "liangyi" not in taichi.__file__
@taichi.kernel
def theirs(x: int) -> int:
    return x + 1
assert theirs(1) == 2
""",
}
OURS = """
import liangyi as ti
assert "/packages/" in ti.__file__
ti.init(arch=ti.cpu, offline_cache=False, cpu_tier="compiled", debug=True)
@ti.kernel
def ours(x: int) -> int:
    assert x > 0
    return x + 1
assert ours(1) == 2
try:
    ours(0)
except ti.TaichiAssertionError:
    print("caught")
"""


@pytest.mark.long
def test_the_wheel_beside_other_compilers_in_either_order(tmp_path, python):
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--target",
        tmp_path / "packages",
    ]
    run(*pip, manylinux_wheel(tmp_path), *(name for name in NEIGHBOURS if not find_spec(name)))
    path = os.pathsep.join([str(tmp_path / "packages"), *sys.path])
    for theirs in NEIGHBOURS.values():
        for parts in ([OURS, theirs], [theirs, OURS]):
            done = python("\n".join(parts * 2), "-S", "program.py", env={"PYTHONPATH": path})
            assert done.stdout.count("caught") == 2


@pytest.mark.long
@needs_micromamba
@pytest.mark.skipif(not ARM_PYTHON.exists(), reason="./dev has not set up the emulation of Arm")
def test_the_wheel_for_arm_under_emulation(tmp_path):
    wheel = manylinux_wheel(tmp_path, "aarch64")
    assert int(re.search(r"-manylinux_2_(\d+)_aarch64", wheel.name)[1]) <= 28
    version = re.search(r"-cp(\d+)-", wheel.name)[1]
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "2014")]
    options = ["--only-binary=:all:", f"--python-version={version}", *platforms]
    install_for_tests(wheel, tmp_path / "packages", *options)
    there = {"cwd": ROOT / "tests", "env": os.environ | {"PYTHONPATH": str(tmp_path / "packages")}}
    run(ARM_PYTHON, "-m", "liangyi", "demo", "--frames=2", f"--output={tmp_path}/a.gif", **there)
    # The resident memory would be the emulator's.
    chosen = ["--backend=cpu", "-k", "not frees_memory and not memory_follows", *QUICK_TESTS]
    print(run(ARM_PYTHON, "-m", "pytest", "-q", *chosen, **there))
    print(run(ARM_PYTHON, "-m", "differential.hunt", "0", "2000", "--sample", "1", **there))


def test_a_build_without_llvm_says_what_to_install(tmp_path):
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja"],
        env=os.environ | {"LLVM_CONFIG": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert "apt-get install llvm-19-dev" in " ".join(done.stderr.split())
