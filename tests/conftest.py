"""What all Python tests share."""

import os
import subprocess
import sys
import textwrap
from importlib import import_module
from importlib.util import find_spec

import pytest

import liangyi as ti

# Set here and not in a fixture, so that they also hold for modules and for child processes.
for _name in [name for name in os.environ if name.startswith("TI_")]:
    del os.environ[_name]
os.environ["LIANGYI_VERIFY"] = "1"
# Tests are so short that they would see little else than the interpreter, which is a back end here.
os.environ["LIANGYI_CPU_TIER"] = "compiled"

pytest_plugins = ["backends", "crashes", "ptxas"]

TIERS = {"--all": ("interop", "mpi", "packaging"), "--long": ("long", "mpi")}


def pytest_addoption(parser):
    for flag, markers in TIERS.items():
        parser.addoption(flag, action="store_true", help=f"also run tests marked {markers}")


def pytest_configure(config):
    # PyTorch may import Triton, which crashes if Mesa's OpenGL has made its own LLVM global first.
    if (config.getoption("--all") or config.getoption("markexpr")) and find_spec("triton"):
        import_module("triton")


def pytest_collection_modifyitems(config, items):
    """Leaves out the slow tiers, unless their flag or -m asks for them."""
    if config.getoption("markexpr"):
        return
    wanted = {m for flag, markers in TIERS.items() if config.getoption(flag) for m in markers}
    unwanted = {m for markers in TIERS.values() for m in markers} - wanted
    left_out = {item for item in items if unwanted & {mark.name for mark in item.iter_markers()}}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keeps the tests' kernels out of the user's disk cache, and the user's out of the tests."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    yield
    ti.reset()


@pytest.fixture
def python(tmp_path):
    """Runs a fresh interpreter in `tmp_path`, after writing `source` to program.py there.

    The arguments default to that file. Unless `check` is false, the exit status must be 0.
    """

    def run(source, *arguments, check=True, env=None):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, *(arguments or ["program.py"])],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run
