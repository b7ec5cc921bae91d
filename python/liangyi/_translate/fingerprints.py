"""Describes Python values as plain data, which is equal in two processes if no kernel can differ.

Within a process, a translation knows functions, classes and fields by their identity. Here they are
numbered in the order in which they are met, so that two descriptions agree on which are the same.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import typing
from collections.abc import Iterable
from types import CodeType, FunctionType, GenericAlias, MethodType, ModuleType
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.primitives import DataType
from liangyi._translate import known_code
from liangyi._translate.plain_python import (
    SPECIAL_METHODS,
    has_users_code,
    is_language_function,
)
from liangyi._translate.source import Source, constants_of
from liangyi._translate.steps import BY_EQUALITY, is_number
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct
from liangyi.data import Field, SNode, root
from liangyi.runtime import state
from liangyi.runtime.config import Config
from liangyi.types.compound import StructType
from liangyi.types.packs import SparseMatrixBuilderType
from liangyi.types.quant import QuantType

#: No kernel can call these on an object that it has captured.
_IDLE_METHODS = frozenset(
    """__init__ __post_init__ __init_subclass__ __new__ __del__ __setattr__ __delattr__ __setitem__
    __getstate__ __setstate__ __reduce__ __copy__ __deepcopy__ __enter__ __exit__ __annotate__
    __annotate_func__ __replace__""".split()  # noqa: SIM905
)
_ACCESSORS = (property, functools.cached_property)


class UnknownError(Exception):
    """A translation depends on something that another process cannot vouch for."""


def of_data(value: Any) -> object:
    """None unless it is a number, text or the like."""
    kind = type(value)
    if kind is int or kind is str or kind is bytes:
        return value
    if kind is float:
        return "float", value.hex() if value == value else np.float64(value).tobytes()
    if kind is bool or value is None or kind in (range, complex) or value is Ellipsis:
        return ("repr", repr(value))
    if issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy":
        return kind.__name__, value.tobytes()
    if kind is np.ndarray and not value.dtype.hasobject:
        return "array", repr(value.dtype), value.shape, _core.digest(value.tobytes())
    return ("dtype", repr(value)) if issubclass(kind, np.dtype) else None


def of_options(config: Config, leaving_out: Iterable[str] = ()) -> str:
    """Those that are not listed have the defaults of this release."""
    options = dict(vars(config))
    for name in leaving_out:
        options.pop(name, None)
    return repr(options)


@functools.lru_cache(4096)
def _of_code(code: CodeType) -> str:
    inner = [_of_code(each) for each in code.co_consts if type(each) is CodeType]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    handlers = getattr(code, "co_exceptiontable", None)
    described = code.co_code, handlers, names, counts, constants_of(code), inner
    return _core.digest(ascii(described).encode())


class Fingerprints:
    """The descriptions of one translation's values.

    Args:
        package: That of the kernel, whose plain functions are the user's wherever it is installed.
    """

    def __init__(self, package: str) -> None:
        self.objects: list[Any] = []
        """By number."""
        self.sources: dict[Source, int] = {}
        self.source_list: list[Source] = []
        self.plain_members: dict[str, bool] = {}
        """The plain methods of structs, and whether each runs as soon as it is named."""
        self._package = package
        self._numbers: dict[int, int] = {}
        self._described: set[int] = set()

    def copy(self) -> Fingerprints:
        other = Fingerprints(self._package)
        other.objects, other._numbers = self.objects.copy(), self._numbers.copy()
        other.sources, other._described = self.sources.copy(), self._described.copy()
        other.plain_members, other.source_list = self.plain_members.copy(), self.source_list.copy()
        return other

    def number_of(self, value: object) -> int:
        """Of an object that has been met."""
        number = self._numbers.get(id(value))
        if number is None:
            raise UnknownError(f"{type(value).__name__} was reached in a way that has no step")
        return number

    def has_met(self, value: object) -> bool:
        return id(value) in self._numbers

    def is_described(self, value: object) -> bool:
        return self._numbers.get(id(value)) in self._described

    def of_kind(self, value: Any) -> object:
        """For an object that only leads to others."""
        if isinstance(value, Field):
            return self._meet(value), self._of_layout(value)
        return self._meet(value), self.of(type(value))

    def of(self, value: Any) -> object:
        """For a value that may have been put to any use."""
        if (data := of_data(value)) is not None:
            return data
        kind = type(value)
        if kind is tuple or kind is list:
            return kind.__name__, *map(self.of, value)
        number = self._meet(value)
        if number in self._described:
            return (number,)
        self._described.add(number)
        return number, self._of_object(value)

    def _meet(self, value: object) -> int:
        number = self._numbers.setdefault(id(value), len(self.objects))
        if number == len(self.objects):
            self.objects.append(value)
        return number

    def _of_object(self, value: Any) -> object:
        kind = type(value)
        if kind is DataType:
            return value.name
        if (name := known_code.name_of(value)) is not None:
            return name
        if issubclass(kind, type):
            return self._of_class(value)
        if kind is FunctionType:
            return self._of_function(value)
        if is_language_function(value):
            defaults = self._of_defaults(value.defaults.values())
            annotations = self.of(tuple(value.annotations.items()))
            return kind.__name__, self.of_source(value.source), defaults, annotations
        if kind is ModuleType:
            return "module", value.__name__
        if issubclass(kind, Field):
            return self._of_field(value)
        if issubclass(kind, SNode):
            return "root" if value is root else self._of_node(value._tree, value._node)
        if issubclass(kind, enum.Enum):
            return self.of(kind), value.name, self.of(value.value)
        return self._of_holder(value)

    def _of_holder(self, value: Any) -> object:
        kind = type(value)
        if kind in (dict, set, frozenset):
            return kind.__name__, self.of(tuple(value.items() if kind is dict else value))
        if kind is slice:
            return "slice", self.of((value.start, value.stop, value.step))
        if kind is functools.partial:
            return (
                "partial",
                self._meet(value.args),
                self.of((value.func, value.args, value.keywords)),
            )
        if kind is MethodType:
            return "method", self.of(value.__func__), self.of(value.__self__)
        if kind is property or kind is functools.cached_property:
            return kind.__name__, self.of(value.fget if kind is property else value.func)
        if kind is staticmethod or kind is classmethod:
            return kind.__name__, self.of(value.__func__)
        if kind is GenericAlias or typing.get_origin(value) is tuple:
            return "alias", self.of(typing.get_origin(value)), self.of(typing.get_args(value))
        if issubclass(kind, Matrix):
            return self.of(kind), self.of(value.entries)
        if issubclass(kind, Struct):
            self._note_methods(value.__methods__)
            return "struct", self.of((value.__entries__, value.__methods__, value.__type__))
        if kind is Config:
            return of_options(value)
        if not known_code.is_own(kind):
            return self._of_instance(value)
        if issubclass(kind, QuantType):
            return "quantised", self.of((value.compute, value.encoding))
        if issubclass(kind, SparseMatrixBuilderType) or not hasattr(value, "__dict__"):
            raise UnknownError(f"a {kind.__name__} cannot be described")
        if issubclass(kind, StructType):
            self._note_methods(value.methods)
        return self.of(kind), self._of_attributes(value)

    def _of_attributes(self, value: object) -> object:
        kind = type(value)
        return tuple(
            (name, self.of(each))
            for name, each in vars(value).items()
            if name != "__doc__"
            and type(getattr(kind, name, None)) is not functools.cached_property
        )

    def _note_methods(self, methods: Any) -> None:
        for name, method in methods.items():
            is_accessor = isinstance(method, _ACCESSORS)
            function = getattr(method, "fget", None) or getattr(method, "__func__", method)
            if not is_language_function(function):
                if name.startswith("__") and not known_code.is_own(function):
                    raise UnknownError(f"plain Python may apply {name} to a struct, unseen")
                self.plain_members[name] = is_accessor or self.plain_members.get(name, False)

    def of_source(self, source: Source) -> object:
        if self.sources.setdefault(source, len(self.sources)) == len(self.source_list):
            self.source_list.append(source)
        return source.digest, self._of_scopes(source.function)

    def _of_scopes(self, function: Any) -> object:
        """Steps read globals and cells, and name them by these numbers."""
        cells = map(self._meet, function.__closure__ or ())
        module = function.__globals__.get("__name__")
        scopes = self._meet(function), self._meet(function.__globals__), *cells
        return str(module), function.__qualname__, scopes

    def _of_function(self, function: FunctionType) -> object:
        if (function.__module__, function.__name__) == ("liangyi.compat.internals", "current_cfg"):
            return self.of(state.config())
        if not has_users_code(function, self._package):
            raise UnknownError(f"{function.__qualname__} is code of a library")
        defaults = self._of_defaults(function.__defaults__ or ())
        held = self.of((function.__kwdefaults__, tuple(vars(function).items())))
        return _of_code(function.__code__), self._of_scopes(function), defaults, held

    def _of_defaults(self, defaults: Iterable[object]) -> object:
        """A step starts from each that is used and is not plain data."""
        return tuple(
            self.of(each) if is_number(each) or isinstance(each, BY_EQUALITY) else self._meet(each)
            for each in defaults
        )

    def _of_class(self, kind: type) -> object:
        name = kind.__module__, kind.__qualname__
        if issubclass(kind, np.ndarray) and kind is not np.ndarray:
            raise UnknownError(f"a {kind.__name__} may come from a file")
        if known_code.is_own(kind) or kind.__module__ in ("builtins", "numpy"):
            return name
        members = [
            (key, self.of(member))
            for key, member in vars(kind).items()
            if self._runs_unseen(key, member)
        ]
        if issubclass(kind, enum.Enum):
            members += [(key, self.of(each.value)) for key, each in kind.__members__.items()]
        return name, "_data_oriented" in vars(kind), self.of(kind.__bases__), tuple(members)

    def _runs_unseen(self, name: str, member: object) -> bool:
        """Whether it is the user's code, and may run with no step that reads it."""
        if type(member) is property:
            member = member.fget
        elif type(member) is functools.cached_property:
            member = member.func
        elif not name.startswith("__") or name in _IDLE_METHODS:
            return False
        if type(member) is FunctionType:
            return has_users_code(member, self._package) and not _is_generated(member)
        return is_language_function(member)

    def _of_instance(self, value: object) -> object:
        """Steps have read all that its class's known methods can. Those of a dataclass read all."""
        kind = type(value)
        reads_all = False
        for base in kind.__mro__[:-1]:
            is_native = "__dict__" not in dir(base) and "__slots__" not in vars(base)
            if is_native or "__new__" in vars(base):
                raise UnknownError(f"a {kind.__name__} may hold anything")
            for name, member in vars(base).items():
                if type(member) is not FunctionType or name in _IDLE_METHODS:
                    continue
                if _is_generated(member) and dataclasses.is_dataclass(base):
                    reads_all = True
                elif not has_users_code(member, self._package) or (
                    name.endswith("__") and name not in SPECIAL_METHODS
                ):
                    raise UnknownError(f"{kind.__name__}.{name} is not followed")
        if kind is object:
            raise UnknownError("an object() is nothing but its identity")
        fields = dataclasses.fields(value) if reads_all else ()  # type: ignore[arg-type]
        return self.of(kind), self.of([getattr(value, each.name) for each in fields])

    def _of_layout(self, field: Field) -> object:
        """The draft's tables say how it lies in memory. This is what Python can see besides."""
        if field._is_distributed:
            raise UnknownError("a distributed field")
        if field._members:
            members = [(name, self.of_kind(each)) for name, each in field._members.items()]
            return self.of(type(field)), self.of(field._value_type), tuple(members)
        storage = field._storage
        place = self._meet(storage), _core.first_component(storage), tuple(storage.shape)
        return self.of(type(field)), place, tuple(field._element_shape), self.of(field._dtype)

    def _of_field(self, field: Field) -> object:
        layout = self._of_layout(field)
        storages = [leaf._storage for leaf in field._leaves()]
        nodes = [each.tree and self._of_node(each.tree, each.node) for each in storages]
        added = [
            (name, self.of(each))
            for name, each in vars(field).items()
            if name[0] != "_" and name not in ("grad", "dual") and name not in field._members
        ]
        return layout, tuple(nodes), tuple(added)

    def _of_node(self, tree: _core.FieldTree, node: int) -> object:
        chain: list[object] = [self._meet(tree)]
        while node > 0:
            chain += node, tree.kind(node).value, tuple(tree.shape(node))
            node = tree.parent(node)
        return tuple(chain)


def _is_generated(function: Any) -> bool:
    """Whether `dataclasses` has written it."""
    return getattr(function, "__wrapped__", function).__code__.co_filename == "<string>" and (
        function.__name__.startswith("__")
    )
