"""Structs. The one class serves both scopes: in a kernel its members are kernel values."""

from __future__ import annotations

import copy
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Protocol

from liangyi._base.errors import TaichiSyntaxError
from liangyi._values import factories
from liangyi._values.matrix import Matrix, Vector
from liangyi._values.operators import Overloading, bound


class StructDefinition(Protocol):
    """What a struct knows of its type, which `types.compound` defines."""

    methods: dict[str, Callable[..., Any]]
    #: The class that `ti.dataclass` made it from, if any.
    definition: type | None


class Struct(Overloading):
    """Named values, as in `ti.Struct(mass=1.0, velocity=[0.0, 0.0])`.

    A member or a method hides whatever this class has of the same name. So its own state has names
    of Python's reserved form, and the library calls its other methods through the class.
    """

    __slots__ = ("__entries__", "__methods__", "__type__", "__weakref__")
    __entries__: MutableMapping[str, Any]
    __methods__: Mapping[str, Any]
    __type__: StructDefinition | None

    def __init__(self, /, *args: object, **members: object) -> None:
        if len(args) == 1 and not members and isinstance(args[0], dict):
            members = dict(args[0])
        elif args:
            raise TaichiSyntaxError("ti.Struct takes either one dict or members by keyword")
        methods = members.pop("__struct_methods", {})
        members.pop("__matrix_ndim", None)
        check_member_names(members)
        _initialize(self, {name: _member(value) for name, value in members.items()}, methods, None)

    def __getattribute__(self, name: str) -> Any:
        if is_reserved(name):
            return object.__getattribute__(self, name)
        if name in self.__entries__:
            return self.__entries__[name]
        if name not in self.__methods__:
            return object.__getattribute__(self, name)
        return bound(self.__methods__[name], self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """That of a dataclass, so that `super()` works in its methods."""
        return (self.__type__ and self.__type__.definition) or type(self)

    def __getattr__(self, name: str) -> Any:
        if is_reserved(name):
            raise AttributeError(name)
        if name in self.__methods__:  # A property has failed, and its error is the one to show.
            return self.__methods__[name].__get__(self, type(self))
        return self.__entries__[_member_called(self, name)]

    def __setattr__(self, name: str, value: object) -> None:
        self[_member_called(self, name)] = value

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) and "__getitem__" in self.__methods__:
            return bound(self.__methods__["__getitem__"], self)(name)
        return self.__entries__[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self.__entries__:
            raise KeyError(_lacks(self, name))
        member = self.__entries__[name]
        if isinstance(member, Struct) and not isinstance(value, complex):
            for inner in member.__entries__:
                member[inner] = value[inner]
        elif isinstance(member, Matrix):
            member._assign(value)
        else:
            self.__entries__[name] = value

    def __len__(self) -> int:
        return len(self.__entries__)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__entries__.values())

    def __repr__(self) -> str:
        return str(Struct.to_dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return struct_of, (dict(self.__entries__), self.__methods__, self.__type__)

    def __copy__(self) -> Struct:
        return struct_of(dict(self.__entries__), self.__methods__, self.__type__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Struct:
        return struct_of(
            copy.deepcopy(dict(self.__entries__), memo), self.__methods__, self.__type__
        )

    @property
    def keys(self) -> list[str]:
        """The names of the members."""
        return list(self.__entries__)

    @property
    def items(self) -> ItemsView[str, Any]:
        """The name and the value of each member."""
        return self.__entries__.items()

    @property
    def entries(self) -> MutableMapping[str, Any]:
        """The members, by name."""
        return self.__entries__

    @property
    def methods(self) -> Any:
        """The methods, by name."""
        return self.__methods__

    def to_dict(self, include_methods: bool = False, include_ndim: bool = False) -> dict[str, Any]:
        """The members as a dict, in which structs are dicts and matrices are lists."""
        result: dict[str, Any] = {}
        for name, value in self.__entries__.items():
            if isinstance(value, Struct):
                value = Struct.to_dict(value, include_methods, include_ndim)
            result[name] = value.to_list() if isinstance(value, Matrix) else value
        if include_methods:
            result["__struct_methods"] = self.__methods__
        if include_ndim:
            result["__matrix_ndim"] = {
                name: value.ndim
                for name, value in self.__entries__.items()
                if hasattr(type(value), "ndim")
            }
        return result

    @staticmethod
    def field(
        members: dict[str, Any], methods: Any = None, *args: object, **options: object
    ) -> Any:
        """A field of structs. Then come shape, name, offset, needs_grad, needs_dual and layout."""
        return factories.struct_field(members, methods or {}, *args, **options)


class StructView(Struct):
    """An element of a struct field, which reads and writes the field itself."""

    __slots__ = ()

    def __init__(
        self, struct_type: StructDefinition, member_fields: Mapping[str, object], key: object
    ) -> None:
        _initialize(self, _Element(member_fields, key), struct_type.methods, struct_type)


class _Element(MutableMapping[str, Any]):
    def __init__(self, fields: Mapping[str, Any], key: object) -> None:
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
    entries: dict[str, Any], methods: Mapping[str, object], struct_type: StructDefinition | None
) -> Struct:
    """A struct that holds exactly these entries."""
    result = object.__new__(Struct)
    _initialize(result, entries, methods, struct_type)
    return result


def is_reserved(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_private(name: str) -> bool:
    return name.startswith("__") and not name.endswith("__")


def check_member_names(names: Iterable[object]) -> None:
    for name in names:
        if isinstance(name, str) and is_reserved(name):
            raise TaichiSyntaxError(
                f"a member cannot be called '{name}', since Python reserves names of that form"
            )


def _member_called(struct: Struct, name: str) -> str:
    """The member that an attribute stands for. In a class, `s.__n` comes as `s._Class__n`."""
    if name in struct.__entries__:
        return name
    for member in struct.__entries__:
        if is_private(member) and name.startswith("_") and name.endswith(member):
            return member
    raise AttributeError(_lacks(struct, name))


def _lacks(struct: Struct, name: str) -> str:
    return f"the struct has no member '{name}'; it has {', '.join(struct.__entries__)}"


def _initialize(
    struct: Struct, entries: Any, methods: Any, struct_type: StructDefinition | None
) -> None:
    object.__setattr__(struct, "__entries__", entries)
    object.__setattr__(struct, "__methods__", methods)
    object.__setattr__(struct, "__type__", struct_type)


def _member(value: object) -> Any:
    if isinstance(value, list | tuple):
        return Vector(value)
    return Struct(value) if isinstance(value, dict) else value
