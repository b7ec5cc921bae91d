"""Optional packages, and the libraries that are imported on first use."""

import re
from pathlib import Path

import pytest

from liangyi._base.extras import MissingExtraError, require

ROOT = Path(__file__).parent.parent


def test_a_missing_package_names_its_extra():
    assert require("os.path", extra="files", purpose="ti.files").join("a", "b") == "a/b"
    message = r"ti\.files needs the package 'absent'.* pip install 'liangyi\[files\]'"
    with pytest.raises(MissingExtraError, match=message):
        require("absent.part", extra="files", purpose="ti.files")


def test_a_broken_package_keeps_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("import what_it_depends_on")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="what_it_depends_on"):
        require("broken", extra="files", purpose="ti.files")


def test_every_extra_that_an_error_names_can_be_installed():
    project = (ROOT / "pyproject.toml").read_text()
    table = project.partition("[project.optional-dependencies]")[2].partition("\n\n")[0]
    sources = "".join(path.read_text() for path in (ROOT / "python").rglob("*.py"))
    named = set(re.findall(r'\bextra="(\w+)"', sources))
    assert named <= set(re.findall(r"^(\w+) =", table, re.M))


def test_importing_the_package_imports_no_library(python):
    libraries = ("algorithms", "gui", "linalg", "tools", "ui")
    heavy = {"PIL", "scipy", "rich", *(f"liangyi.{name}" for name in libraries)}
    source = f"""
        import sys, liangyi as ti
        print({heavy} & sys.modules.keys(), "tools" in dir(ti), ti.tools.__name__)
    """
    assert python(source).stdout == "set() True liangyi.tools\n"
