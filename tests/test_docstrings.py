"""Every public name has a docstring in the sources, where editors and the reference read it."""

import functools
import importlib
import inspect
import re
from pathlib import Path

import griffe
import pytest

import liangyi as ti

ROOT = Path(__file__).parent.parent


def public_names(module):
    own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    return [name for name in getattr(module, "__all__", own) if not name.startswith("_")]


def modules_under(module):
    yield module
    for name in public_names(module):
        if inspect.ismodule(member := getattr(module, name)):
            yield from modules_under(member)


@pytest.fixture(scope="module")
def modules():
    tops = ("liangyi", "liangyi.distributed", "liangyi.export")
    return [each for top in tops for each in modules_under(importlib.import_module(top))]


def has_words(found):
    return found is not None and bool(found.docstring and found.docstring.value)


def undocumented(module, source):
    """The names come from the running module, so one that no reader of source can find counts."""
    if not has_words(source):
        yield module.__name__
    for name in public_names(module):
        value = getattr(module, name)
        if not has_words(source.members.get(name)):
            yield f"{module.__name__}.{name}"
        for member in dir(value) if inspect.isclass(value) else ():
            found = getattr(value, member, None)
            is_code = callable(found) or isinstance(found, property | functools.cached_property)
            if is_code and not member.startswith("_") and not inspect.getdoc(found):
                yield f"{module.__name__}.{name}.{member}"


def test_every_public_name_has_a_docstring(modules):
    folder = Path(ti.__file__).parent.parent
    package = griffe.load("liangyi", search_paths=[folder], allow_inspection=False)
    sources = package.modules_collection
    assert [name for each in modules for name in undocumented(each, sources[each.__name__])] == []


def test_what_lacks_one_is_found(tmp_path, monkeypatch):
    (tmp_path / "sample.py").write_text(
        '__all__ = ["told", "bare", "hidden", "f", "C"]\n'
        'told = 1\n"""Told."""\nbare = 2\nglobals()["hidden"] = 3\ndef f(): pass\n'
        'class C:\n "Told."\n def g(self): pass\n @property\n def p(self): pass\n'
    )
    monkeypatch.syspath_prepend(tmp_path)
    found = undocumented(importlib.import_module("sample"), griffe.load("sample"))
    assert " ".join(found) == "sample sample.bare sample.hidden sample.f sample.C.g sample.C.p"


def test_the_reference_has_every_public_module(modules):
    """What is imported on first use needs an entry too, since no `__all__` spells it out."""
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs/reference.md").read_text(), re.M)
    wanted = {module.__name__ for module in modules} | {f"liangyi.{name}" for name in ti._LAZY}
    assert wanted - set(listed) == set()
