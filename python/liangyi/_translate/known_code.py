"""Code of libraries that gives the same in every process, and has no effect outside a kernel."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import os
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from liangyi import _core

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
#: The folders and files of the package that translation may run.
_OWN_PARTS = ("_base", "_translate", "_values", "types", "data", "math", "ad", "colors")
_OWN_MODULES = tuple(f"liangyi.{part}" for part in (*_OWN_PARTS, "_core", "runtime.arch"))
_WITH_EFFECTS = ("static_print",)

#: A kernel has its own version of these. In plain Python they print, or reach what is not followed.
KERNEL_BUILTINS = frozenset(("print", "getattr", "hasattr", "super", "type"))
_BUILTINS = """abs all any bool chr complex dict divmod enumerate filter float frozenset int
    isinstance issubclass iter len list map max min next object ord pow range reversed round set
    slice sorted str sum tuple zip"""
_NUMPY = """all allclose any arange argmax argmin argsort array asarray clip concatenate cross
    cumprod cumsum diag dot eye finfo full hstack identity iinfo isclose linspace max mean min ndim
    ones ones_like outer prod repeat reshape round shape sort stack sum tile trace transpose vstack
    where zeros zeros_like"""
_LINEAR_ALGEBRA = ("det", "inv", "norm", "solve")
_OPERATORS = """abs add and_ contains eq floordiv ge getitem gt index invert is_ is_not le lshift lt
    matmul mod mul ne neg not_ or_ pos pow rshift sub truediv xor"""


def is_own(definition: object) -> bool:
    """Whether a class or a function is of a part of this package that `stamp` covers."""
    module = getattr(definition, "__module__", None)
    return isinstance(module, str) and module.startswith(_OWN_MODULES)


def is_known_module(module: ModuleType) -> bool:
    """Whether it may be found again by its name, for `name_of` to judge what is read from it."""
    name = module.__name__
    is_known = name in ("builtins", "math", "numpy", "numpy.linalg") or (
        name.partition(".")[0] == "liangyi"
    )
    return is_known and sys.modules.get(name) is module


def name_of(value: Any) -> str | None:
    """None unless it is known to be harmless."""
    if (entry := _names().get(id(value))) is not None:
        return entry[0]
    if isinstance(value, np.ufunc) and vars(np).get(name := value.__name__) is value:
        return f"numpy:{name}"
    if type(value) is FunctionType and is_own(value) and value.__name__ not in _WITH_EFFECTS:
        is_alone = value.__closure__ is None and "<" not in value.__qualname__
        return f"{value.__module__}:{value.__qualname__}" if is_alone else None
    return None


def named(name: str) -> object:
    """The reverse of `name_of`."""
    module, _, path = name.partition(":")
    return operator.attrgetter(path)(sys.modules[module])


@functools.cache
def _names() -> dict[int, tuple[str, object]]:
    """By id, each with the object, so that the id stays its own."""
    found: dict[int, tuple[str, object]] = {}

    def add(
        module: ModuleType, names: Iterable[str], is_genuine: Callable[[Any, str], bool]
    ) -> None:
        for name in names:
            value = operator.attrgetter(name)(module)
            if is_genuine(value, name):
                found.setdefault(id(value), (f"{module.__name__}:{name}", value))

    def is_library(value: object, name: str) -> bool:
        """A program may have replaced it."""
        origin = getattr(value, "__module__", None) or ""
        return getattr(value, "__name__", None) == name and origin.partition(".")[0] in (
            "builtins", "math", "_operator", "numpy"
        )  # fmt: skip

    def is_made_here(value: object, name: str) -> bool:
        function = value.func if type(value) is functools.partial else value
        return type(function) is FunctionType and is_own(function) and name not in _WITH_EFFECTS

    add(builtins, (*_BUILTINS.split(), *KERNEL_BUILTINS), is_library)
    add(math, vars(math), is_library)
    add(operator, _OPERATORS.split(), is_library)
    add(np, _NUMPY.split(), is_library)
    add(np.linalg, _LINEAR_ALGEBRA, is_library)
    add(np, ["ndarray.tolist"], lambda *_: True)
    for name in ("liangyi._translate.ops", "liangyi.math"):  # Factories have made some of these.
        add(sys.modules[name], vars(sys.modules[name]), is_made_here)
    return found


@functools.cache
def stamp() -> str:
    """Changes with all that code, and with the translator. The cache sees to the native module."""
    files: list[os.DirEntry[str]] = []
    for entry in os.scandir(_PACKAGE):
        if entry.name.removesuffix(".py") in _OWN_PARTS:
            files += os.scandir(entry) if entry.is_dir() else [entry]
    states = sorted(
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.name.endswith(".py")
    )
    return _core.digest(repr((states, sys.version, np.__version__)).encode())
