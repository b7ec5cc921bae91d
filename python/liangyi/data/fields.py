"""Fields of scalars, vectors, matrices and structs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeTypeError
from liangyi._base.primitives import DataType
from liangyi._base.scope import kernel_scope
from liangyi._values.matrix import matrix_element
from liangyi.data.container import Container, assign_struct, struct_element
from liangyi.data.snode import SNode, node_of
from liangyi.types.compound import StructType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class Field(Container):
    """An array of fixed shape that kernels reach by name, laid out by an SNode tree."""

    _members: Mapping[str, Field]

    @property
    def snode(self) -> SNode:
        """The node of the first scalar."""
        storage = self._first._storage
        if storage.tree is None:
            raise AttributeError(f"{storage.description} has no SNode, since it is not placed yet")
        leaf = node_of(storage.tree, storage.node)
        leaf._field = self._first
        return leaf

    def parent(self, n: int = 1) -> SNode | None:
        """The node that the field was placed in, or the one `n` levels above the field."""
        return self.snode.parent(n)

    @functools.cached_property
    def grad(self) -> Any:
        """The field for gradients, which must be placed before use. None for integers."""
        return self._companion("adjoint")

    @functools.cached_property
    def dual(self) -> Any:
        """As `grad`, for derivatives in forward mode."""
        return self._companion("dual")

    def copy_from(self, other: Field) -> None:
        """Copies a field of the same shape, whatever its type, layout and offset."""
        if not isinstance(other, Field):
            raise TypeError(f"copy_from takes a field, not {type(other).__name__}")
        self._copy_from(other)

    def append(self, val: object) -> Any:
        """In a kernel: adds to a field that is one dynamic list, and returns its old length."""
        kernel_scope("append")

    def length(self) -> Any:
        """In a kernel: the length of a field that is one dynamic list."""
        kernel_scope("length")

    def deactivate(self) -> None:
        """In a kernel: empties a field that is one dynamic list."""
        kernel_scope("deactivate")

    def __str__(self) -> str:
        try:
            return str(type(self).to_numpy(self))
        except RuntimeError:  # It is not placed, or it has been freed.
            return repr(self)

    @functools.cached_property
    def _companions(self) -> dict[str, Any]:
        return {}

    def _companion(self, which: str) -> Any:
        """`.grad` or `.dual`, which a member of that name may hide."""
        if which not in self._companions:
            made = self._new_companion(which)
            self._companions[which] = self._add_part(made, methodcaller("_companion", which))
        return self._companions[which]

    def _new_companion(self, which: str) -> Any:
        raise NotImplementedError

    def _show_members(self) -> None:
        """Makes members attributes, which hide all but properties and our own private names."""
        for name, member in self._members.items():
            is_ours = name in vars(self) or hasattr(type(self), name)
            if not (is_ours and name.startswith("_")):
                self.__dict__[name] = member

    def _as_argument(self, name: str) -> Any:
        raise TaichiRuntimeTypeError(
            f"the argument '{name}' must be an array, but got a field; annotate it as "
            f"{name}: ti.template(), or pass the field's to_numpy(copy=False)"
        )


class ScalarField(Field):
    """A field of numbers."""

    def __init__(self, storage: _core.Storage, dtype: DataType) -> None:
        super().__init__(storage, False)
        self._dtype = dtype

    def __repr__(self) -> str:
        return "<ti.field>"

    def _new_companion(self, which: str) -> ScalarField | None:
        storage = getattr(self._storage, which)
        return storage and ScalarField(storage, self._dtype)


class MatrixField(Field):
    """A field of vectors or matrices."""

    def __init__(
        self, storage: _core.Storage, dtypes: Sequence[DataType], shape: tuple[int, ...]
    ) -> None:
        super().__init__(storage, False)
        self._dtypes = dtypes
        self._dtype = dtypes[0]
        self._element_shape = shape
        self._components: dict[int, ScalarField] = {}
        self.n, self.m = (*shape, 1)[:2]
        self.ndim = len(shape)

    __getitem__ = matrix_element

    def get_scalar_field(self, i: int, j: int = 0) -> ScalarField:
        """One component of every element, as a field that shares this one's memory."""
        if not (0 <= i < self.n and 0 <= j < self.m):
            raise IndexError(f"an element of the shape {self._element_shape} has no entry {(i, j)}")
        k = i * self.m + j
        if k not in self._components:
            made = ScalarField(self._storage.part(k), self._dtypes[k])
            self._components[k] = self._add_part(made, methodcaller("get_scalar_field", i, j))
        return self._components[k]

    def to_numpy(  # type: ignore[override]
        self,
        keep_dims: bool = False,
        dtype: DTypeLike | DataType | None = None,
        *,
        copy: bool = True,
    ) -> np.ndarray:
        """An array of `shape + (n, m)`, where an `m` of 1 is dropped unless `keep_dims`."""
        return self._each(lambda leaf: leaf._followed_array(dtype, keep_dims, copy))

    def __repr__(self) -> str:
        return f"<{self.n}x{self.m} ti.Matrix.field>"

    def _exported_element(self, keep_dims: bool) -> tuple[int, ...]:
        return (self.n,) if self.m == 1 and not keep_dims else (self.n, self.m)

    def _loadable_elements(self) -> list[tuple[int, ...]]:
        is_one_line = 1 in (self.n, self.m)  # A row and a column then mean the same.
        return super()._loadable_elements() + ([(self.m, self.n)] if is_one_line else [])

    def _new_companion(self, which: str) -> MatrixField | None:
        storage = getattr(self._storage, which)
        return storage and MatrixField(storage, self._dtypes, self._element_shape)


class StructField(Field):
    """A field of structs. Each member is a field too, and an attribute of this one."""

    def __init__(
        self, members: Mapping[str, Field], struct_type: StructType, name: str = ""
    ) -> None:
        super().__init__(None, False)
        self._members = members
        self._value_type = struct_type
        self.name = self._field_name = name or "<Struct>"
        self.struct_methods = struct_type.methods
        for key, member in members.items():
            self._add_part(member, functools.partial(StructField.get_member_field, key=key))
        self._show_members()

    __getitem__ = struct_element
    __setitem__ = assign_struct

    if TYPE_CHECKING:

        def __getattr__(self, member: str) -> Any: ...

    @property
    def keys(self) -> list[str]:
        """The names of the members."""
        return list(self._members)

    @property
    def field_dict(self) -> Mapping[str, Field]:
        """The field of each member, by name."""
        return self._members

    def get_member_field(self, key: str) -> Field:
        """One member of every element, as a field that shares this one's memory."""
        return self._members[key]

    def from_numpy(self, array_dict: ArrayLike | Mapping[str, object]) -> None:
        """Copies in a dict of arrays by member, or a structured array."""
        super().from_numpy(array_dict)

    def from_torch(self, array_dict: ArrayLike | Mapping[str, object]) -> None:
        """Copies in a dict of PyTorch tensors by member."""
        super().from_numpy(array_dict)

    def from_paddle(self, array_dict: ArrayLike | Mapping[str, object]) -> None:
        """Copies in a dict of Paddle tensors by member."""
        super().from_numpy(array_dict)

    def __repr__(self) -> str:
        return f"<ti.Struct.field of {', '.join(self._members)}>"

    def _new_companion(self, which: str) -> StructField | None:
        members = {key: member._companion(which) for key, member in self._members.items()}
        members = {key: member for key, member in members.items() if member is not None}
        if len(members) == len(self._members):
            return StructField(members, self._value_type)
        real_members = StructType(**{key: self._value_type.members[key] for key in members})
        return StructField(members, real_members) if members else None
