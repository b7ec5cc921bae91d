"""What each parameter of a kernel stands for while its body is translated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from liangyi.types.compound import StructType, ValueType
from liangyi.types.packs import ArgPackType


class Static(NamedTuple):
    """A template argument."""

    value: Any
    position: int  # Among the arguments, with packs replaced by their members.


class ByValue(NamedTuple):
    """A scalar, vector, matrix or struct, whose scalars are in consecutive slots from `slot`."""

    type: ValueType
    slot: int


class ByReference(NamedTuple):
    """An array. `members` is an `Access`, or for structs a nested dict of them."""

    members: Any
    clamp: bool
    struct_type: StructType | None
    #: Declares the array's `.grad`, once, and gives it. None for a gradient itself.
    gradient: Callable[[], ByReference] | None = None


class Pack(NamedTuple):
    """An argpack, or a sparse matrix builder."""

    members: dict[str, Binding]
    type: ArgPackType


class ByMember(NamedTuple):
    """A dataclass, each of whose members becomes an argument when the body first uses it."""

    value: Any
    position: int
    #: Takes the `signature.Parameter` of a member, and its value.
    declare: Callable[[Any, Any], ByValue | ByReference]


Binding = Static | ByValue | ByReference | Pack | ByMember
