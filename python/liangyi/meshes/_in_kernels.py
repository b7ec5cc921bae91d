"""The elements of a mesh and their relations, as a kernel sees them.

An element is its number. A loop over elements is a loop over a range, and a relation is a read of a
table, so every back end and both modes of differentiation take them as they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from liangyi._base.errors import TaichiCompilationError, TaichiTypeError
from liangyi._core import Expr, LoopOptions
from liangyi._translate import ops
from liangyi._translate.containers import KernelArray, KernelPack, field_in_kernel
from liangyi._translate.translation import Translation, translation_for
from liangyi.meshes._metadata import ELEMENTS


class Element(KernelPack):
    """A vertex, an edge, a face or a cell."""

    def __init__(self, elements: Any, number: Expr, is_of_mesh_loop: bool = False) -> None:
        """`elements` is the `MeshElementField` that it is one of."""
        self._elements = elements
        self._is_of_mesh_loop = is_of_mesh_loop
        self.id = number

    def __getattr__(self, name: str) -> Any:
        elements = self._elements
        if name in ELEMENTS:
            return Related(self, name)
        if name not in elements.field_dict:
            raise AttributeError(f"the {ELEMENTS[elements._order]} have no attribute '{name}'")
        translation = translation_for("a mesh")
        captures = translation.captures
        field = captures.item(captures.attribute(elements, "field_dict"), name)
        return _array(translation, field, f"{ELEMENTS[elements._order]}.{name}")[self.id]

    def __getitem__(self, name: str) -> Any:
        raise TaichiTypeError("an element of a mesh cannot be indexed; name one of its attributes")

    def __eq__(self, other: object) -> bool:
        raise TaichiTypeError("elements of a mesh cannot be compared; compare their .id")

    __hash__ = object.__hash__

    def __dir__(self) -> list[str]:
        return ["id", *self._elements.field_dict]

    def __repr__(self) -> str:
        return f"one of a mesh's {ELEMENTS[self._elements._order]}, whose number is its .id"


class Related(KernelPack):
    """The elements of one order that an element is related to."""

    def __init__(self, element: Element, kind: str) -> None:
        translation = translation_for("a mesh")
        captures, source = translation.captures, element._elements
        topology = captures.attribute(source, "_topology")
        self._elements = captures.item(captures.attribute(topology, "elements"), kind)
        orders = source._order, ELEMENTS.index(kind)
        relation = captures.item(captures.attribute(topology, "relations"), orders)
        name = f"{ELEMENTS[orders[0]]}.{kind}"
        items, starts = (captures.attribute(relation, part) for part in ("items", "starts"))
        self._items = _array(translation, items, name)
        self._owner = element.id
        self._first: Any = None  # Among the items, if the lists differ in length.
        self.size: Any = items.shape[-1]
        if starts is not None:
            starts = _array(translation, starts, f"{name}.starts")
            self._first = translation.emitter.value(starts[element.id])
            self.size = starts[element.id + 1] - self._first

    def __getitem__(self, k: Any) -> Element:
        if self._first is None:
            return self._element(self._items[self._owner, k])
        # A place past this list is out of range, though the table goes on.
        return self._element(
            self._items[ops.select((k >= 0) & (k < self.size), self._first + k, -1)]
        )

    def __iter__(self) -> Iterator[Element]:
        if self._first is not None:
            raise TaichiCompilationError(
                "these lists differ in length, so they cannot be unrolled or unpacked; use a plain "
                "'for' loop"
            )
        return (self[k] for k in range(self.size))

    def _begin_loop(self, translation: Translation, options: LoopOptions) -> list[Element]:
        (k,) = translation.emitter.begin_for([[0, self.size]], options)
        return [self[k] if self._first is None else self._element(self._items[self._first + k])]

    def _element(self, number: Expr) -> Element:
        return Element(self._elements, translation_for("a mesh").emitter.value(number))


def _array(translation: Translation, field: Any, name: str) -> KernelArray:
    return field_in_kernel(translation, field, lambda: name)


def mesh_local(*args: object) -> None:
    """Taichi's hint that the next mesh loop should cache these attributes. It changes nothing."""


def mesh_patch_idx() -> Any:
    """In a loop over a mesh: the patch that owns the loop's element."""
    translation = translation_for("ti.mesh_patch_idx")
    captures = translation.captures
    for value in (value for frame in translation.frames for value in frame.names.values()):
        if type(value) is Element and value._is_of_mesh_loop:
            patches = captures.attribute(
                captures.attribute(value._elements, "_topology"), "patches"
            )
            field = captures.item(patches, value._elements._order)
            return translation.emitter.value(_array(translation, field, "patches")[value.id])
    raise TaichiCompilationError("ti.mesh_patch_idx works only in a loop over a mesh's elements")
