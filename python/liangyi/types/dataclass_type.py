"""A plain Python dataclass as the annotation of a parameter."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import weakref
from types import SimpleNamespace
from typing import Annotated, Any, TypeGuard, get_origin

from liangyi._base.errors import TaichiSyntaxError
from liangyi.types.annotations import annotations_of, without_alias

_known: weakref.WeakKeyDictionary[type, dict[str, Any]] = weakref.WeakKeyDictionary()


def is_dataclass_type(annotation: object) -> TypeGuard[type]:
    return isinstance(annotation, type) and dataclasses.is_dataclass(annotation)


def member_annotations(kind: type) -> dict[str, Any]:
    """Those of a dataclass's fields. One that is postponed and cannot be evaluated stays a string.

    Call it while a definition is being decorated, for the reason that `annotations_of` gives.
    """
    if kind not in _known:
        members = {each.name: _annotation_of(kind, each) for each in dataclasses.fields(kind)}
        _known[kind] = members
        for nested in filter(is_dataclass_type, members.values()):
            member_annotations(nested)
    return _known[kind]


def _annotation_of(kind: type, member: dataclasses.Field[Any]) -> object:
    if isinstance(member.type, str):
        owner = next(base for base in kind.__mro__ if member.name in inspect.get_annotations(base))
        alone = SimpleNamespace(
            __annotations__={member.name: member.type},
            __module__=owner.__module__,
            __name__=owner.__name__,
            __qualname__=owner.__qualname__,
            __globals__=getattr(inspect.getmodule(owner), "__dict__", None),
        )
        with contextlib.suppress(TaichiSyntaxError):
            return annotations_of(alone, {owner.__name__: owner})[member.name]
    return without_alias(member.type) if get_origin(member.type) is Annotated else member.type
