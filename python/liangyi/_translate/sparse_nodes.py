"""Operations on sparse SNodes in a kernel: `ti.activate`, `ti.append` and the like."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiTypeError
from liangyi._translate.translation import Translation, current_translation, translation_for
from liangyi._values.matrix import Operand, Vector
from liangyi._values.struct import Struct
from liangyi.data import Field, SNode, root

_Kind = _core.NodeKind


def is_active(node: SNode, indices: Operand | None) -> Any:
    """Whether a cell of a pointer or bitmasked node is active, whatever those above it are."""
    return _state("is_active", node, indices, _Kind.pointer, _Kind.bitmasked) != 0


def activate(node: SNode, indices: Operand | None) -> None:
    """Activates a cell, and those above it. A dense node's always are."""
    emitter = translation_for("ti.activate").emitter
    kind = _kind_of("activate", node)
    if kind is _Kind.dynamic:
        *outer, last = scalars_of(indices)
        emitter.atomic(_core.Binary.max, _state("activate", node, outer, kind), last + 1)
    elif kind in (_Kind.pointer, _Kind.bitmasked):
        emitter.store(_state("activate", node, indices, kind), 1)


def deactivate(node: SNode, indices: Operand | None) -> None:
    """Deactivates a cell. For a dynamic node, empties the list in its parent's cell `indices`."""
    emitter = translation_for("ti.deactivate").emitter
    kind = _kind_of("deactivate", node)
    if kind in (_Kind.pointer, _Kind.bitmasked, _Kind.dynamic):
        emitter.store(_state("deactivate", node, indices, kind), 0)


def length(node: SNode, indices: Operand | None) -> Any:
    """The length of the list of a dynamic node in its parent's cell `indices`."""
    return translation_for("ti.length").emitter.value(
        _state("length", node, indices, _Kind.dynamic)
    )


def append(node: SNode, indices: Operand | None, val: object) -> Any:
    """Adds a cell to the list in the parent's cell `indices`, and returns the old length."""
    current = translation_for("ti.append")
    lengths = _states("append", node, _Kind.dynamic)
    key, values = tuple(scalars_of(indices)), list(_members(val))
    emitter, draft = current.emitter, current.draft
    length = _core.append(emitter, draft, node._tree, node._node, lengths, key, values)
    shapes = (value.get_shape() if hasattr(value, "get_shape") else () for value in values)
    draft.add_members(node._tree, node._node, sum(map(math.prod, shapes)))
    return length


def no_activate(*nodes: object) -> None:
    """Promises that this kernel writes only to cells of these nodes that are active already."""
    current = translation_for("ti.no_activate")
    for node in nodes:
        if isinstance(node, SNode):
            programs.current().materialize()
            current.draft.forbid_activation(node._tree, node._node)


def rescale_index(a: Field | SNode, b: Field | SNode, I: Operand | None) -> Any:  # noqa: E741
    """Turns an index of the field or node `a` into that of the same place in `b`."""
    if not isinstance(a, Field | SNode) or not isinstance(b, Field | SNode):
        raise TaichiTypeError("ti.rescale_index takes two fields or SNodes, and then an index")
    index = scalars_of(I)
    for axis, (old, new) in enumerate(zip(a.shape[: len(index)], b.shape, strict=False)):
        index[axis] = index[axis] // (old // new) if old > new else index[axis] * (new // old)
    current = current_translation()
    return Vector(index) if current is None else current.emitter.tensor(index, None)


class DynamicList:
    """`x[i]`, for a field `x` whose further, last axis is that of a dynamic node."""

    def __init__(self, node: SNode, indices: list[Any]) -> None:
        self._node = node
        self._indices = indices

    def append(self, val: object) -> _core.Expr:
        return append(self._node, self._indices, val)

    def length(self) -> _core.Expr:
        return length(self._node, self._indices)

    def deactivate(self) -> None:
        deactivate(self._node, self._indices)


def list_node(field: Field) -> SNode | None:
    """The dynamic node that a field is placed in, if it is."""
    node = field.snode.parent() if field._first._storage.tree is not None else None
    while node is not None and node._kind is _Kind.packed:
        node = node.parent()
    return node if node is not None and node._kind is _Kind.dynamic else None


def cells_of(current: Translation, node: SNode) -> _core.KernelContainer:
    """A node as a container to loop over."""
    if node is root:
        raise TaichiTypeError("ti.root has no axes to loop over; loop over a field or a node in it")
    programs.current().materialize()
    return _core.KernelContainer(
        current.draft.add_node(node._tree, node._node), "node", True, False
    )


def scalars_of(indices: Any) -> list[Any]:
    """The numbers of an index, which may be one, a vector, or a sequence of both."""
    if isinstance(indices, _core.Expr) and not indices.get_shape():
        return [indices]
    if not hasattr(indices, "__iter__") and not isinstance(indices, _core.Expr):
        return [] if indices is None else [indices]
    return [scalar for part in indices for scalar in scalars_of(part)]


def _members(value: object) -> Iterator[Any]:
    if isinstance(value, Struct):
        for member in value:
            yield from _members(member)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _members(part)
    else:
        yield value


def _kind_of(name: str, node: object) -> _core.NodeKind:
    if not isinstance(node, SNode):
        repair = "; pass its parent()" if isinstance(node, Field) else ""
        raise TaichiTypeError(f"ti.{name} takes an SNode, not a {type(node).__name__}{repair}")
    return node._kind


def _states(name: str, node: SNode, *kinds: _core.NodeKind) -> _core.KernelContainer:
    kind = _kind_of(name, node)
    if kind not in kinds:
        wanted = " or ".join(each.name for each in kinds)
        raise TaichiTypeError(f"ti.{name} takes a {wanted} node, but got a {kind.name} one")
    programs.current().materialize()
    access = translation_for(f"ti.{name}").draft.add_activity(node._tree, node._node)
    called = "the parent of the dynamic node" if kind is _Kind.dynamic else f"{kind.name} node"
    return _core.KernelContainer(access, called, True, False)


def _state(name: str, node: SNode, indices: Operand | None, *kinds: _core.NodeKind) -> _core.Expr:
    emitter = translation_for(f"ti.{name}").emitter
    return emitter.element(_states(name, node, *kinds), tuple(scalars_of(indices)))
