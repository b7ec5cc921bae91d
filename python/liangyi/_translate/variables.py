"""Copying and storing values of any kind: scalars, matrices, structs and containers of them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiSyntaxError, TaichiTypeError
from liangyi._base.numpy_habits import WholeArray, for_whole_array
from liangyi._core import Expr
from liangyi._translate.containers import KernelArray, KernelPack
from liangyi._translate.static import Grouped, NdRange
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct, struct_of
from liangyi.types.complex_type import is_complex, lifted, parts_of
from liangyi.types.compound import is_value_type

_NUMERIC = (Expr, int, float, Matrix, np.number, np.bool_)
_COMPILE_TIME = (NdRange, Grouped, KernelArray, KernelPack, enum.Enum, type(None))


def is_numeric(value: object) -> bool:
    """Whether it is, or can become, one kernel value."""
    return isinstance(value, _NUMERIC) or (isinstance(value, np.ndarray) and value.ndim == 0)


def map_leaves(function: Callable[[Any], Any], value: object) -> Any:
    """A copy of the structs, lists, tuples and dicts in `value`, with `function` of all else."""
    if type(value) is Expr:
        return function(value)
    value = lifted(value)
    if isinstance(value, Struct):
        return struct_of(
            map_leaves(function, dict(value.__entries__)), value.__methods__, value.__type__
        )
    if isinstance(value, list):
        return [map_leaves(function, item) for item in value]
    if isinstance(value, tuple):
        items = [map_leaves(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    return function(value)


def leaves_of(value: object) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def structure_of(value: object) -> Any:
    """What two values must have in common to be stored in the same variables."""
    if isinstance(value, Struct):
        return Struct, structure_of(dict(value.__entries__))
    if isinstance(value, dict):
        return dict, [(key, structure_of(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [structure_of(item) for item in value]
    return Expr if is_numeric(value) else id(value)


def declare(emitter: _core.Emitter, value: object) -> Any:
    """New variables that hold a copy of `value`, as in the first assignment to a name."""

    def declare_leaf(leaf: object) -> Any:
        is_object = (
            isinstance(leaf, _COMPILE_TIME)
            or is_value_type(leaf)
            or hasattr(leaf, "_data_oriented")
        )
        return leaf if is_object and not is_numeric(leaf) else emitter.declare(leaf)

    return emitter.declare(value) if type(value) is Expr else map_leaves(declare_leaf, value)


def pass_by_value(emitter: _core.Emitter, value: object) -> Any:
    """As `declare`, except that whatever is not numeric, such as a field, passes as it is."""
    if type(value) is Expr:
        return emitter.declare(value)
    return map_leaves(lambda leaf: emitter.declare(leaf) if is_numeric(leaf) else leaf, value)


def snapshot(emitter: _core.Emitter, value: object) -> Any:
    """`value` as it is now, which later stores do not change."""
    return map_leaves(lambda leaf: emitter.value(leaf) if type(leaf) is Expr else leaf, value)


def store(emitter: _core.Emitter, target: object, value: object) -> None:
    if type(target) is Expr:
        emitter.store(target, value)
    else:
        for place, part in paired(target, snapshot(emitter, value)):
            emitter.store(place, part)


def paired(target: object, value: object) -> Iterator[tuple[Expr, Any]]:
    """Each kernel value in `target`, with the part of `value` that it would be assigned."""
    if isinstance(target, Struct):
        members = parts_of(value) if is_complex(target) else value
        members = members.__entries__ if isinstance(members, Struct) else members
        if not isinstance(members, dict) or members.keys() != target.__entries__.keys():
            raise TaichiTypeError(
                "a struct takes a struct or a dict with its members: "
                + ", ".join(target.__entries__)
            )
        for name, member in target.__entries__.items():
            yield from paired(member, members[name])
    elif isinstance(target, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(target):
            raise TaichiSyntaxError(f"this names {len(target)} variables, and takes as many values")
        for part, item in zip(target, value, strict=True):
            yield from paired(part, item)
    elif type(target) is Expr:
        yield target, value
    else:
        raise not_assignable(target)


def not_assignable(target: object) -> TaichiSyntaxError:
    if isinstance(target, WholeArray):
        return TaichiSyntaxError(
            f"a whole field or array cannot be assigned; {for_whole_array(target)}"
        )
    repair = ""
    if is_numeric(target):
        repair = (
            "; keep a value that changes in a variable of the kernel, which it may return, or in a "
            "field of the shape ()"
        )
    return TaichiSyntaxError(
        f"this is a Python {type(target).__name__}, fixed at compile time, so it cannot be "
        f"assigned{repair}"
    )
