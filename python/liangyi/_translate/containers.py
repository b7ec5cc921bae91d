"""Fields, array parameters and argument packs, as a kernel sees them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.numpy_habits import NOT_ITERABLE_IN_KERNELS, WholeArray
from liangyi._base.primitives import dtype_of_scalar
from liangyi._translate.parameters import ByReference
from liangyi._translate.sparse_nodes import DynamicList, list_node, scalars_of
from liangyi._translate.translation import Translation, translation_for
from liangyi._values.matrix import Operand
from liangyi._values.struct import struct_of
from liangyi.data import Field, Layout, SNode, StructField
from liangyi.data.arrays import NdarrayMetadata
from liangyi.types.compound import CallableShape, MatrixType, StructType, VectorType


class KernelArray(WholeArray):
    """A field or an array parameter: one native container, or one for each member of a struct."""

    def __init__(
        self, emitter: _core.Emitter, members: Any, struct_type: StructType | None = None
    ) -> None:
        self._emitter = emitter
        self._members = members
        self._struct_type = struct_type
        first = members if struct_type is None else next(iter(members.values()))._first
        self._first: Any = first
        self._gradient: Callable[[], KernelArray] | None = None
        self._list: SNode | None = None  # The dynamic node that it is in.

    def __getitem__(self, key: Any) -> Any:
        if self._list is not None and len(outer := scalars_of(key)) == self._first.rank - 1:
            return DynamicList(self._list, outer)
        if self._struct_type is None:
            return self._emitter.element(self._members, key)
        entries = {name: member[key] for name, member in self._members.items()}
        return struct_of(entries, self._struct_type.methods, self._struct_type)

    def __iter__(self) -> Any:
        raise TypeError(NOT_ITERABLE_IN_KERNELS)

    def _axis_count(self) -> int:
        return self._first.rank

    @property
    def shape(self) -> list[Any]:
        """The extent of each axis, without those of an element."""
        return self._emitter.extents(self._first)

    @property
    def grad(self) -> KernelArray:
        """The array of gradients. It is an error if there is none."""
        if self._gradient is None:
            raise TaichiTypeError("this array has no gradient")
        return self._gradient()

    @property
    def element_shape(self) -> tuple[int, ...]:
        """`(n,)` for vectors, `(n, m)` for matrices, and otherwise `()`."""
        return CallableShape(() if self._struct_type else self._first.element_shape)

    @property
    def dtype(self) -> Any:
        """The type of a scalar, or for structs that of an element."""
        return self._struct_type or dtype_of_scalar(self._first.element)

    @property
    def element_type(self) -> Any:
        """The primitive, vector, matrix or struct type of an element."""
        shape = self.element_shape
        if len(shape) == 2:
            return MatrixType(*shape, 2, self.dtype)
        return VectorType(shape[0], self.dtype) if shape else self.dtype

    def get_type(self) -> NdarrayMetadata:
        """What is known of the array at compile time, which is its element type."""
        return NdarrayMetadata(self.element_type, None, Layout.AOS, None)


class KernelPack:
    """An argument pack or the like, which is no value but has members as attributes."""

    def __init__(self, members: dict[str, Any]) -> None:
        vars(self).update(members)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def array_parameter(emitter: _core.Emitter, name: str, parameter: ByReference) -> KernelArray:
    array = _members_of(emitter, name, parameter.members, parameter.struct_type, parameter.clamp)
    if gradient := parameter.gradient:
        array._gradient = lambda: array_parameter(emitter, f"{name}.grad", gradient())
    return array


def _members_of(
    emitter: _core.Emitter, name: str, members: Any, of_type: Any, clamps: bool
) -> KernelArray:
    if not isinstance(members, dict):
        return KernelArray(emitter, _core.KernelContainer(members, name, False, clamps))
    parts = {
        key: _members_of(emitter, f"{name}.{key}", part, of_type.members[key], clamps)
        for key, part in members.items()
    }
    return KernelArray(emitter, parts, of_type)


def field_in_kernel(translation: Translation, field: Field, name: Callable[[], str]) -> KernelArray:
    """`name` gives the field's spelling in the source, and is called on first use only."""
    known = translation.fields.get(id(field))
    if known is None:
        known = translation.fields[id(field)] = field, _declare(translation, field, name())
        known[1]._list = list_node(field)
    return known[1]


def get_addr(f: Field | SNode, indices: Operand | None) -> Any:
    """The address of a field's element, as a u64."""
    current = translation_for("ti.get_addr")
    f = f._field if isinstance(f, SNode) else f
    if not isinstance(f, Field) or isinstance(f, StructField):
        raise TaichiTypeError(
            "ti.get_addr takes a field of scalars, vectors or matrices, or its snode"
        )
    return current.emitter.address_of(field_in_kernel(current, f, lambda: "field")[indices])


def note_block_local(translation: Translation, target: object) -> None:
    if not isinstance(target, Field | KernelArray):
        raise TaichiTypeError(f"ti.block_local takes fields, not {type(target).__name__}")
    for leaf in target._leaves() if isinstance(target, Field) else ():
        leaf._storage.require_memory()
    translation.block_local.append(target)


def mark_block_local(translation: Translation, target: Field | KernelArray) -> None:
    """Comes last, so that a field keeps the name by which the kernel uses it."""
    if isinstance(target, Field):
        target = field_in_kernel(translation, target, lambda: "block-local field")
    if target._struct_type is None:
        _core.mark_block_local(translation.emitter, target._members)
        return
    for member in target._members.values():
        mark_block_local(translation, member)


def _declare(translation: Translation, field: Field, name: str) -> KernelArray:
    if field._members:
        members = {
            key: _declare(translation, member, f"{name}.{key}")
            for key, member in field._members.items()
        }
        return KernelArray(translation.emitter, members, field._value_type)
    access = translation.draft.add_field(field._storage, name)
    container = _core.KernelContainer(access, name, True, False)
    if field._is_distributed:
        field._join(translation, container, name)  # type: ignore[attr-defined]
    return KernelArray(translation.emitter, container)
