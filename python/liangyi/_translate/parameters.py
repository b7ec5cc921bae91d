"""What each parameter of a kernel stands for while its body is translated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from liangyi.types.compound import StructType, ValueType
from liangyi.types.packs import ArgPackType


@dataclass(frozen=True)
class Static:
    """A template argument."""

    value: Any
    position: int  # Among the arguments, with packs replaced by their members.


@dataclass(frozen=True)
class ByValue:
    """A scalar, vector, matrix or struct, whose scalars are in consecutive slots from `slot`."""

    type: ValueType
    slot: int


@dataclass(frozen=True)
class ByReference:
    """An array. `members` is an `Access`, or for structs a nested dict of them."""

    members: Any
    clamp: bool
    struct_type: StructType | None
    #: Declares the array's `.grad`, once, and gives it. None for a gradient itself.
    gradient: Callable[[], ByReference] | None = None


@dataclass(frozen=True)
class Pack:
    """An argpack, or a sparse matrix builder."""

    members: dict[str, Binding]
    type: ArgPackType


Binding = Static | ByValue | ByReference | Pack
