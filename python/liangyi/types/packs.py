"""Argument packs: several arguments of a kernel that are passed as one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiRuntimeTypeError, TaichiSyntaxError
from liangyi._base.primitives import resolve_dtype
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct, check_member_names, is_reserved
from liangyi.types.annotations import without_alias
from liangyi.types.complex_type import ComplexType
from liangyi.types.compound import MatrixType, StructType, is_value_type
from liangyi.types.ndarray_type import NdarrayType


class ArgPack:
    """Named arguments, which can be changed between calls. An argpack type makes one.

    As in a struct, a member hides whatever this class has of the same name.
    """

    __slots__ = ("__arguments__", "__type__")
    __arguments__: dict[str, Any]
    __type__: ArgPackType

    def __init__(self, pack_type: ArgPackType, arguments: dict[str, Any]) -> None:
        object.__setattr__(self, "__type__", pack_type)
        object.__setattr__(self, "__arguments__", {})
        for name in pack_type.members:
            self[name] = arguments[name]

    @property
    def keys(self) -> list[str]:
        """The names of the members."""
        return list(self.__arguments__)

    @property
    def items(self) -> Any:
        """The name and the value of each member."""
        return self.__arguments__.items()

    def to_dict(self) -> dict[str, Any]:
        """The members as a dict, in which packs and structs are dicts and matrices are lists."""
        return {name: _plain(value) for name, value in self.__arguments__.items()}

    def __getitem__(self, name: str) -> Any:
        return self.__arguments__[name]

    def __setitem__(self, name: str, value: object) -> None:
        self.__arguments__[name] = _converted(name, self.__type__.members[name], value)

    def __getattribute__(self, name: str) -> Any:
        if not is_reserved(name) and name in self.__arguments__:
            return self[name]
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name if is_reserved(name) else _lacks(self, name))

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__arguments__:
            raise AttributeError(_lacks(self, name))
        self[name] = value

    def __len__(self) -> int:
        return len(self.__arguments__)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__arguments__.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return ArgPack, (self.__type__, self.__arguments__)

    def __repr__(self) -> str:
        return str(_plain(self))


class ArgPackType:
    """Annotates a parameter that takes an argpack, and makes one when it is called."""

    def __init__(self, /, **members: object) -> None:
        check_member_names(members)
        self.members = {
            name: NdarrayType() if member is NdarrayType else without_alias(member)
            for name, member in members.items()
        }
        for name, member in self.members.items():
            if not is_value_type(member) and not isinstance(member, NdarrayType | ArgPackType):
                raise TaichiSyntaxError(
                    f"the member '{name}' of an argpack must be a number, a vector, a matrix, a "
                    f"struct, an array, a texture or another argpack, not {member!r}"
                )

    def __call__(self, /, *args: object, **keywords: object) -> ArgPack:
        given = keywords | dict(zip(self.members, args, strict=False))
        if given.keys() != self.members.keys() or len(args) + len(keywords) != len(given):
            raise TaichiRuntimeTypeError(
                f"the argpack needs one value for each of {list(self.members)}, but got "
                f"{len(args)} by position and {list(keywords)} by name"
            )
        return ArgPack(self, given)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, ArgPack) and list(value.__arguments__) == list(self.members)

    def __repr__(self) -> str:
        return f"argpack({', '.join(f'{name}={member}' for name, member in self.members.items())})"


class SparseMatrixBuilderType(ArgPackType):
    """Annotates a parameter that takes a `ti.linalg.SparseMatrixBuilder`."""

    def __init__(self) -> None:
        super().__init__(count=NdarrayType, places=NdarrayType, values=NdarrayType)

    def __repr__(self) -> str:
        return "ti.types.sparse_matrix_builder()"


def argpack(**members: object) -> ArgPackType:
    """The type of a pack of arguments with these names and annotations."""
    return ArgPackType(**members)


def _converted(name: str, member: Any, value: object) -> Any:
    if isinstance(member, NdarrayType):
        return value
    if isinstance(member, MatrixType | ComplexType):
        return member(value)
    if isinstance(member, ArgPackType):
        if isinstance(value, dict):
            return member(**value)
        if member.__instancecheck__(value):
            return value
    elif isinstance(member, StructType):
        if isinstance(value, Struct | dict):
            return member.cast(value)
    elif resolve_dtype(member).is_real:
        if isinstance(value, int | float | np.integer | np.floating):
            return float(value)
    elif isinstance(value, int | np.integer | np.bool_):
        return int(value)
    raise TaichiRuntimeTypeError(f"the member '{name}' must be {member}, but got {value!r}")


def _lacks(pack: ArgPack, name: str) -> str:
    return f"the argpack has no member '{name}'; it has {list(pack.__arguments__)}"


def _plain(value: object) -> Any:
    if isinstance(value, ArgPack | Struct):
        return type(value).to_dict(value)  # type: ignore[arg-type]
    return value.to_list() if isinstance(value, Matrix) else value
