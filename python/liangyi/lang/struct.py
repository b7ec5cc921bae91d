"""Structs. The one class serves both scopes: in a kernel its members are kernel values."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from types import MethodType
from typing import TYPE_CHECKING, Any

from liangyi.lang.exception import TaichiSyntaxError
from liangyi.lang.matrix import Matrix, Vector

if TYPE_CHECKING:
    from liangyi.types.compound import StructType


class Struct:
    """Named values, as in `ti.Struct(mass=1.0, velocity=[0.0, 0.0])`."""

    __slots__ = ("__weakref__", "_entries", "_methods", "_type")
    _entries: MutableMapping[str, Any]
    _methods: Mapping[str, Any]
    _type: StructType | None

    def __init__(self, /, *args: Any, **members: Any) -> None:
        if len(args) == 1 and not members and isinstance(args[0], dict):
            members = dict(args[0])
        elif args:
            raise TaichiSyntaxError("ti.Struct takes either one dict or members by keyword")
        methods = members.pop("__struct_methods", {})
        members.pop("__matrix_ndim", None)
        _initialize(self, {name: _member(value) for name, value in members.items()}, methods, None)

    def __getattr__(self, name: str) -> Any:
        if name not in Struct.__slots__:
            if name in self._entries:
                return self._entries[name]
            if name in self._methods:
                method = self._methods[name]
                if hasattr(method, "__get__"):
                    return method.__get__(self, type(self))
                return MethodType(method, self)
        raise AttributeError(self._lacks(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Struct.__slots__:
            object.__setattr__(self, name, value)
        elif name in self._entries:
            self[name] = value
        else:
            raise AttributeError(self._lacks(name))

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._entries:
            raise KeyError(self._lacks(name))
        member = self._entries[name]
        if isinstance(member, Struct):
            for inner in member._entries:
                member[inner] = value[inner]
        elif isinstance(member, Matrix):
            member._assign(value)
        else:
            self._entries[name] = value

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries.values())

    def __repr__(self) -> str:
        return str(self.to_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return struct_of, (dict(self._entries), self._methods, self._type)

    def __copy__(self) -> Struct:
        return struct_of(dict(self._entries), self._methods, self._type)

    def __deepcopy__(self, memo: dict[int, Any]) -> Struct:
        return struct_of(copy.deepcopy(dict(self._entries), memo), self._methods, self._type)

    def _lacks(self, name: str) -> str:
        if name in Struct.__slots__:
            return name
        return f"the struct has no member '{name}'; it has {', '.join(self._entries)}"

    @property
    def keys(self) -> Any:
        """The names of the members."""
        return self._entries.get("keys", list(self._entries))

    @property
    def items(self) -> Any:
        return self._entries.get("items", self._entries.items())

    @property
    def entries(self) -> Any:
        return self._entries.get("entries", self._entries)

    @property
    def methods(self) -> Any:
        return self._entries.get("methods", self._methods)

    def to_dict(self, include_methods: bool = False, include_ndim: bool = False) -> dict[str, Any]:
        """The members as a dict, in which structs are dicts and matrices are lists."""
        result: dict[str, Any] = {}
        for name, value in self._entries.items():
            if isinstance(value, Struct):
                value = value.to_dict(include_methods, include_ndim)
            result[name] = value.to_list() if isinstance(value, Matrix) else value
        if include_methods:
            result["__struct_methods"] = self._methods
        if include_ndim:
            result["__matrix_ndim"] = {
                name: value.ndim for name, value in self._entries.items() if hasattr(value, "ndim")
            }
        return result

    @staticmethod
    def field(members: dict[str, Any], methods: Any = None, *args: Any, **options: Any) -> Any:
        """A field of structs. Then come shape, name, offset, needs_grad, needs_dual and layout."""
        from liangyi import data

        return data.struct_field(members, methods or {}, *args, **options)


class StructView(Struct):
    """An element of a struct field, which reads and writes the field itself."""

    __slots__ = ()

    def __init__(self, struct_type: StructType, member_fields: Mapping[str, Any], key: Any) -> None:
        _initialize(self, _Element(member_fields, key), struct_type.methods, struct_type)


class _Element(MutableMapping[str, Any]):
    def __init__(self, fields: Mapping[str, Any], key: Any) -> None:
        self._fields = fields
        self._key = key

    def __getitem__(self, name: str) -> Any:
        return self._fields[name][self._key]

    def __setitem__(self, name: str, value: Any) -> None:
        self._fields[name][self._key] = value

    def __delitem__(self, name: str) -> None:
        raise TypeError("the members of a field cannot be removed")

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return repr(dict(self))


def struct_of(
    entries: dict[str, Any], methods: Mapping[str, Any], struct_type: StructType | None
) -> Struct:
    """A struct that holds exactly these entries."""
    result = object.__new__(Struct)
    _initialize(result, entries, methods, struct_type)
    return result


def _initialize(struct: Struct, entries: Any, methods: Any, struct_type: Any) -> None:
    object.__setattr__(struct, "_entries", entries)
    object.__setattr__(struct, "_methods", methods)
    object.__setattr__(struct, "_type", struct_type)


def _member(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return Vector(value)
    return Struct(value) if isinstance(value, dict) else value
