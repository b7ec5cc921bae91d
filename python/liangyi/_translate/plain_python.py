"""Finds the Python values that a plain function, which a kernel calls at compile time, may read."""

from __future__ import annotations

import dis
import functools
import inspect
import os
from collections.abc import Iterable
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from liangyi._translate.source import Source
from liangyi._translate.stand_ins import StandIn
from liangyi._values.struct import Struct
from liangyi.data import Field

if TYPE_CHECKING:
    from liangyi._translate.captures import Captures

_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_WITHOUT_USERS_CODE = (
    *("builtins", "nanobind", "liangyi._base.", "liangyi._values.", "liangyi.types."),
    *("liangyi._translate.", "liangyi.simt.", "liangyi.math"),
)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
SPECIAL_METHODS = (
    *("__call__", "__getattr__", "__getitem__", "__iter__", "__len__", "__contains__"),
    *("__bool__", "__index__", "__int__", "__float__", "__neg__", "__lt__", "__le__", "__gt__"),
    *("__ge__", "__str__", "__format__"),
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
)


def is_language_function(value: object) -> bool:
    """Whether it is a `ti.func` or the like."""
    return type(value).__module__.startswith("liangyi._translate.") and isinstance(
        getattr(value, "source", None), Source
    )


def has_users_code(value: object, package: str) -> bool:
    """Whether calling it, or applying an operator, runs Python that is not a library's."""
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is FunctionType:
        return _is_users(value.__globals__.get("__name__"), value.__code__.co_filename, package)
    if isinstance(value, functools.partial):
        return has_users_code(value.func, package)
    module = type(value).__module__
    if isinstance(value, type | ModuleType) or module.startswith(_WITHOUT_USERS_CODE):
        return False
    if module == "functools" and hasattr(value, "__wrapped__"):
        return has_users_code(value.__wrapped__, package)
    return any(has_users_code(method, package) for method in _special_methods(type(value)))


def constructor_of(value: object) -> Any:
    """None unless it is a class."""
    return value.__init__ if isinstance(value, type) else None  # type: ignore[misc]


@functools.lru_cache(1024)
def _is_users(module: str | None, file: str, package: str) -> bool:
    top = (module or "").partition(".")[0]
    if top in ("liangyi", package):
        return top != "liangyi"
    return "-packages" + os.sep not in file and not file.startswith(_STANDARD_LIBRARY)


def _special_methods(kind: type) -> list[FunctionType]:
    found = (vars(base).get(name) for base in kind.__mro__[:-1] for name in SPECIAL_METHODS)
    return [method for method in found if type(method) is FunctionType]


@functools.lru_cache(1024)
def names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that some code reads, and the attributes that it may."""
    names: dict[str, None] = {}
    attributes: dict[str, None] = {}
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names[value] = None
        elif isinstance(value, CodeType):
            for found, more in zip((names, attributes), names_in(value), strict=True):
                found.update(dict.fromkeys(more))
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "LOAD_CONST"):
            attributes.update({value: None} if isinstance(value, str) else {})
    return tuple(names), tuple(attributes)


class Reachable:
    """Captures all that can be reached from some values, by the names that their code mentions."""

    def __init__(self, captures: Captures, start: object, names: Iterable[str] = ()) -> None:
        self.stand_ins: list[StandIn] = []
        self.containers: list[object] = []
        self._captures = captures
        self._names = dict.fromkeys(names)
        self._owners: list[object] = []
        self._seen: dict[int, object] = {}
        self._pending = [start]
        tried: set[tuple[int, str]] = set()
        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            for owner in self._owners:
                for name in self._names:
                    if (id(owner), name) not in tried:
                        tried.add((id(owner), name))
                        self._follow(owner, name)

    def fix(self) -> None:
        self._captures.fix(self.stand_ins)

    def _visit(self, value: object) -> None:
        captures = self._captures
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, type):
            captures.unchecked.classes.append(value)
        whole = captures.unfold(value)
        if isinstance(whole, StandIn):
            self.stand_ins.append(whole)
        elif isinstance(value, str):
            self._names[value] = None  # It may be meant for getattr.
        elif isinstance(value, Struct):
            self._pending += whole.__entries__.values()
        elif isinstance(value, list | tuple | dict | set):
            self.containers.append(value)
            self._pending += whole.values() if isinstance(value, dict) else whole
        elif type(value) is MethodType:
            self._pending += value.__func__, value.__self__
        elif isinstance(value, functools.partial):
            captures.pin(value)
            self._pending.append(value.func)
            self._pending += (captures.held_by(value, x) for x in (value.args, value.keywords))
        elif type(value) is FunctionType:
            captures.pin(value)
            if has_users_code(value, captures.package):
                self._enter(value)
        elif captures.tracks(value):
            captures.pin(value)
            if type(value).__module__ == "functools" and hasattr(value, "__wrapped__"):
                self._pending.append(value.__wrapped__)
            elif self._has_attributes_to_follow(value):
                self._owners.append(value)
                self._pending += _special_methods(type(value))
            elif isinstance(value, ModuleType):
                captures.unchecked.skipped_modules.add(id(value))

    def _has_attributes_to_follow(self, value: object) -> bool:
        if isinstance(value, ModuleType):
            file = getattr(value, "__file__", None)
            return file is not None and _is_users(value.__name__, file, self._captures.package)
        return not isinstance(value, Field) and not is_language_function(value)

    def _enter(self, function: FunctionType) -> None:
        captures = self._captures
        captures.unchecked.plain_functions[function] = None
        names, attributes = names_in(function.__code__)
        self._names.update(dict.fromkeys(attributes))
        self._pending += (captures.global_(function, name) for name in names)
        self._pending += (captures.held_by(function, x) for x in function.__defaults__ or ())
        for cell in function.__closure__ or ():
            try:
                self._pending.append(captures.cell(function, cell))
            except ValueError:  # It has not been assigned yet.
                continue

    def _follow(self, owner: object, name: str) -> None:
        """Runs no code of the user's: a property is followed as a function."""
        found = inspect.getattr_static(owner, name, self)
        if isinstance(found, property):
            self._pending.append(found.fget)
        elif isinstance(found, functools.cached_property):
            self._pending.append(found.func)
        elif found is not self and not name.startswith("__"):
            if type(found) is MemberDescriptorType and not hasattr(owner, name):
                return
            self._pending.append(self._captures.attribute(owner, name))
