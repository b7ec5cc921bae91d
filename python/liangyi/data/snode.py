"""SNode trees, which say how fields lie in memory."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError
from liangyi.data.container import Container, require_python_scope
from liangyi.runtime import log

_ROOT = 0


@dataclasses.dataclass(frozen=True)
class Axis:
    number: int


def axes(*numbers: int) -> list[Axis]:
    """The axes with these numbers, from 0 to 11: `ti.axes(0, 1)` is `ti.ij`."""
    return [Axis(operator.index(number)) for number in numbers]


i = axes(0)
"""Axis 0, for a node of a layout."""
j = axes(1)
"""Axis 1, for a node of a layout."""
k = axes(2)
"""Axis 2, for a node of a layout."""
l = axes(3)  # noqa: E741
"""Axis 3, for a node of a layout."""
ij = axes(0, 1)
"""Axes 0 and 1, for a node of a layout."""
ik = axes(0, 2)
"""Axes 0 and 2, for a node of a layout."""
il = axes(0, 3)
"""Axes 0 and 3, for a node of a layout."""
jk = axes(1, 2)
"""Axes 1 and 2, for a node of a layout."""
jl = axes(1, 3)
"""Axes 1 and 3, for a node of a layout."""
kl = axes(2, 3)
"""Axes 2 and 3, for a node of a layout."""
ijk = axes(0, 1, 2)
"""Axes 0, 1 and 2, for a node of a layout."""
ijl = axes(0, 1, 3)
"""Axes 0, 1 and 3, for a node of a layout."""
ikl = axes(0, 2, 3)
"""Axes 0, 2 and 3, for a node of a layout."""
jkl = axes(1, 2, 3)
"""Axes 1, 2 and 3, for a node of a layout."""
ijkl = axes(0, 1, 2, 3)
"""Axes 0, 1, 2 and 3, for a node of a layout."""


#: A shape, an offset or an index: one integer, or one for each axis.
Integers = SupportsIndex | Iterable[SupportsIndex]


def integers(value: Any, what: str) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    try:
        is_one = getattr(value, "ndim", 0) == 0 and not hasattr(value, "__len__")
        is_one = is_one or getattr(value, "shape", None) == ()
        numbers = tuple(map(operator.index, [value] if is_one else value))
    except TypeError:
        parts = value if isinstance(value, tuple | list) else [value]
        has_float = any(isinstance(part, float) for part in parts)
        repair = "; write int(n), or divide with //" if has_float else ""
        raise TypeError(f"{what} must be an integer or integers, not {value!r}{repair}") from None
    if any(abs(number) >= 2**62 for number in numbers):
        raise MemoryError(f"{what} {numbers} is too large to be addressed")
    return numbers


class _Branch:
    """What a node, `ti.root` and a builder all offer."""

    _tree: Any
    _node: int

    def dense(
        self,
        axes: Sequence[Axis] | None = None,
        dimensions: Integers | None = None,
        *,
        indices: Sequence[Axis] | None = None,
    ) -> SNode:
        """A child whose cells all exist, with a size for each axis or one size for all."""
        return self._branch("dense", indices if axes is None else axes, dimensions)

    def pointer(
        self,
        axes: Sequence[Axis] | None = None,
        dimensions: Integers | None = None,
        *,
        indices: Sequence[Axis] | None = None,
    ) -> SNode:
        """A child whose cells get memory one by one, when they are first written."""
        return self._branch("pointer", indices if axes is None else axes, dimensions)

    def bitmasked(
        self,
        axes: Sequence[Axis] | None = None,
        dimensions: Integers | None = None,
        *,
        indices: Sequence[Axis] | None = None,
    ) -> SNode:
        """A child whose cells all have memory, but of which loops visit only the active ones."""
        return self._branch("bitmasked", indices if axes is None else axes, dimensions)

    def dynamic(
        self,
        axis: Sequence[Axis] | None = None,
        dimension: Integers | None = None,
        chunk_size: Integers | None = None,
        *,
        index: Sequence[Axis] | None = None,
    ) -> SNode:
        """A list of up to `dimension` cells. `chunk_size` is a hint of how many to add at once."""
        (chunk,) = integers(dimension if chunk_size is None else chunk_size, "a size")
        return self._branch("dynamic", index if axis is None else axis, dimension, chunk)

    def quant_array(
        self,
        axes: Sequence[Axis] | None = None,
        dimensions: Integers | None = None,
        max_num_bits: int = 32,
        *,
        indices: Sequence[Axis] | None = None,
    ) -> SNode:
        """A child whose cells, of one quantised number each, share a word of `max_num_bits`."""
        return self._branch("packed", indices if axes is None else axes, dimensions, max_num_bits)

    def lazy_grad(self) -> None:
        """Places the `.grad` of each real field under this node, beside the field itself."""
        self._tree.place_companions(self._node, False)

    def lazy_dual(self) -> None:
        """Places the `.dual` of each real field under this node, beside the field itself."""
        self._tree.place_companions(self._node, True)

    def deactivate_all(self) -> None:
        """Deactivates every cell of this node and of those below it. Dense ones stay active."""
        require_python_scope("deactivate_all")
        _core.deactivate_all(programs.current(), self._tree, self._node)

    def _branch(
        self, kind: str, axes: Sequence[Axis] | None, dimensions: Integers | None, detail: int = 0
    ) -> SNode:
        if not isinstance(axes, Sequence) or not all(isinstance(axis, Axis) for axis in axes):
            raise TypeError(f"a node takes axes such as ti.i or ti.ij first, not {axes!r}")
        tree, numbers = self._tree, [axis.number for axis in axes]
        sizes = integers(dimensions, "a size")
        return SNode(tree, tree.branch(_core.NodeKind[kind], self._node, numbers, sizes, detail))

    def _place(self, fields: Sequence[object], offset: Integers | None) -> None:
        first = () if offset is None else integers(offset, "an offset")
        tree = self._tree
        for storage in list(_storages(fields)):
            if isinstance(storage, BitpackedFields):
                word = self._branch("packed", [], (), storage._bits)
                for member in storage._storages:
                    tree.place(word._node, member, first)
            else:
                tree.place(self._node, storage, first)


class SNode(_Branch):
    """A node of a layout: a grid of cells, each of which holds all of the node's children."""

    _field: Any = None  # Of a leaf, for ti.get_addr.

    def __init__(self, tree: _core.FieldTree, node: int) -> None:
        self._tree = tree
        self._node = node

    @property
    def shape(self) -> tuple[int, ...]:
        """On each axis, the product of the sizes from the root down to this node."""
        return tuple(self._tree.shape(self._node))

    @property
    def _kind(self) -> _core.NodeKind:
        return self._tree.kind(self._node)

    def parent(self, n: int = 1) -> SNode | None:
        """The node `n` levels up: `ti.root` at the top, and None above that."""
        node = self._node
        for _ in range(n):
            if node == _ROOT:
                return None
            node = self._tree.parent(node)
        return node_of(self._tree, node)

    def place(self, *fields: object, offset: Integers | None = None) -> SNode:
        """Puts one element of each field in every cell. `offset` is the lowest index."""
        self._place(fields, offset)
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is SNode and other._tree is self._tree and other._node == self._node

    def __hash__(self) -> int:
        return hash((id(self._tree), self._node))

    def __repr__(self) -> str:
        return f"<ti.SNode of the shape {self.shape}>"


class _Root(SNode):
    """Stands for the tree that is now being built, which running a new kernel completes."""

    def __init__(self) -> None:
        self._node = _ROOT

    @property
    def _tree(self) -> _core.FieldTree:
        return programs.current().root()

    def deactivate_all(self) -> None:
        """The same as `ti.deactivate_all_snodes()`."""
        deactivate_all_snodes()

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "ti.root"


root: SNode = _Root()
"""The top of the tree of nodes that lays fields out: `ti.root.dense(ti.ij, 8).place(x)`."""


def node_of(tree: _core.FieldTree, node: int) -> SNode:
    return root if node == _ROOT else SNode(tree, node)


class FieldsBuilder(_Branch):
    """The root of a tree that `finalize` allocates, and that can be destroyed on its own."""

    def __init__(self) -> None:
        self._program = programs.current()
        self._tree = self._program.new_tree(True)
        self._node = _ROOT

    def place(self, *fields: object, offset: Integers | None = None) -> None:
        """Places fields of no axes."""
        self._place(fields, offset)

    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        """Allocates the tree, after which nothing can be added to it."""
        self._tree.allocate()
        if raise_warning and self._tree.is_empty:
            log.warn("a FieldsBuilder was finalized with nothing in it")
        return SNodeTree(self._program, self._tree)


class SNodeTree:
    """A tree that `FieldsBuilder.finalize` has allocated."""

    def __init__(self, program: _core.Program, tree: _core.FieldTree) -> None:
        self._program = program
        self._tree: _core.FieldTree | None = tree

    @property
    def id(self) -> int:
        return self._living().serial

    def destroy(self) -> None:
        """Frees the tree's fields. Every kernel compiles again on its next call."""
        if not self._program.is_closed:
            self._program.destroy(self._living())
            self._tree = None

    def _living(self) -> _core.FieldTree:
        if self._tree is None:
            raise TaichiRuntimeError("this SNode tree has been destroyed")
        return self._tree


def _storages(fields: Sequence[object]) -> Iterator[Any]:
    for field in fields:
        if isinstance(field, list | tuple):
            yield from _storages(field)
        elif isinstance(field, BitpackedFields):
            yield field
        elif isinstance(field, Container) and not field._is_ndarray:
            yield from (leaf._storage for leaf in field._leaves())
        else:
            raise ValueError(f"only fields can be placed, not {type(field).__name__}")


def deactivate_all_snodes() -> None:
    """Deactivates every cell of every sparse node."""
    require_python_scope("deactivate_all_snodes")
    program = programs.current()
    for tree in program.allocated_trees():
        _core.deactivate_all(program, tree, _ROOT)


class BitpackedFields:
    """Quantised fields that share one word in each cell of the node that this is placed in."""

    def __init__(self, max_num_bits: int) -> None:
        _core.word_type(max_num_bits)
        self._bits = max_num_bits
        self._used = 0
        self._storages: list[Any] = []

    def place(self, *args: object, shared_exponent: bool = False) -> None:
        """Adds fields, from the lowest free bit. Floats may share one exponent."""
        storages = list(_storages(args))
        if any(isinstance(storage, BitpackedFields) for storage in storages):
            raise ValueError("a BitpackedFields holds fields, not another BitpackedFields")
        self._used = _core.pack_fields(storages, self._bits, self._used, shared_exponent)
        self._storages += storages
