"""Finds the fields and the plain values in what a program saves or loads, by dotted names."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from liangyi._values.struct import Struct
from liangyi.checkpoint import _sparse, _values
from liangyi.data import MatrixField
from liangyi.data.container import Container
from liangyi.types.quant import QuantType


@dataclasses.dataclass
class Value:
    item: Any
    replace: Callable[[Any], None] | None
    """None if whoever holds it cannot be given another."""
    is_optional: bool
    """An object's attribute that is not data, such as a window, is left out."""


class Contents:
    def __init__(self, given: Mapping[str, object]) -> None:
        self.fields: dict[str, Container] = {}
        """None has members. One may come under several names."""
        self.values: dict[str, Value] = {}
        self.holders: dict[str, Any] = {}
        """The objects, and the lists and dicts that lead to fields."""
        self._entered: set[int] = set()
        for name, item in given.items():
            self._add(name, Value(item, None, False))

    def _add(self, name: str, found: Value) -> None:
        item = found.item
        if name in self.fields or name in self.values or name in self.holders:
            raise ValueError(f"two things would have the name '{name}' in a checkpoint")
        if isinstance(item, Container):
            parts = _parts_of(item)
            for key, part in parts.items():
                self._add(f"{name}.{key}", Value(part, None, False))
            if not parts:
                self.fields[name] = item
        elif not (_leads_on(item, set()) or (found.is_optional and _is_partly_data(item))):
            self.values[name] = found
        elif id(item) not in self._entered:
            self._entered.add(id(item))
            self.holders[name] = item
            replace, is_optional = _replacer(found), found.is_optional or is_object(item)
            for key, inner in _items_of(item):
                put = replace and functools.partial(replace, key)
                self._add(f"{name}.{key}", Value(inner, put, is_optional))


def is_object(item: object) -> bool:
    """Whether its attributes are part of a program's state."""
    kind = type(item)
    if isinstance(item, type | Struct | dict | list | tuple) or hasattr(kind, "_member_map_"):
        return False
    is_plain_record = dataclasses.is_dataclass(kind) and not kind.__module__.startswith("liangyi.")
    if is_plain_record or hasattr(kind, "_data_oriented") or kind is types.SimpleNamespace:
        return True
    return kind.__module__ == "__main__" or _is_users(kind.__module__)


def assign(holder: Any, key: Any, value: object) -> None:
    if isinstance(holder, list | dict):
        holder[key] = value
    else:
        object.__setattr__(holder, key, value)  # A frozen dataclass has a state too.


def _replacer(holder: Value) -> Callable[[Any, Any], None] | None:
    if not isinstance(holder.item, tuple):
        return functools.partial(assign, holder.item)
    items, put = list(holder.item), holder.replace
    if put is None:
        return None

    def rebuild(key: int, value: object) -> None:
        items[key] = value
        put(getattr(holder.item, "_make", tuple)(items))

    return rebuild


def _is_partly_data(item: object) -> bool:
    """Whether it is a list or the like in which something, such as a function, is no data."""
    if not isinstance(item, list | tuple | dict):
        return False
    try:
        _values.encode(item, lambda _: "")
    except _values.NotPlainError:
        return True
    return False


@functools.cache
def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or module.partition(".")[0] == "liangyi":
        return False
    return f"-packages{os.sep}" not in file and not file.startswith(sysconfig.get_path("stdlib"))


def _leads_on(item: object, seen: set[int]) -> bool:
    """Whether it is, or holds, a field or an object."""
    if item is None or type(item) in (int, float, str, bool) or id(item) in seen:
        return False
    if isinstance(item, list | tuple | dict):
        seen.add(id(item))
        return any(_leads_on(inner, seen) for _, inner in _items_of(item))
    return isinstance(item, Container) or is_object(item)


def _items_of(holder: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(holder, list | tuple | dict):
        yield from holder.items() if isinstance(holder, dict) else enumerate(holder)
        return
    attributes = dict(getattr(holder, "__dict__", {}))
    for base in type(holder).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    attributes[name] = slot.__get__(holder)
    unsaved = {
        name for base in type(holder).__mro__ for name in vars(base).get("unsaved_attributes", ())
    }
    yield from ((name, attributes[name]) for name in sorted(attributes.keys() - unsaved))


def _parts_of(container: Container) -> Mapping[Any, Container]:
    """Its members, or its components if they do not make one array."""
    if container._members or not isinstance(container, MatrixField):
        return container._members
    container._storage.require_memory()
    if container._is_distributed:
        return {}
    parts = _sparse.components_of(container)
    kinds = {
        (each.dtype.numpy, isinstance(each.dtype, QuantType), *_sparse.sparse_nodes_of(each))
        for each in parts
    }
    return dict(enumerate(parts)) if len(kinds) > 1 else {}
