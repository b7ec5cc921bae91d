"""What fields on a grid and fields of particles have in common."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError
from liangyi._values.matrix import Matrix, matrix_element
from liangyi.ad._followed import followed, gathered, node_of, plain
from liangyi.ad._nodes import derived, unknown
from liangyi.ad._recorder import open_tape
from liangyi.data import Field, MatrixField
from liangyi.data.companions import has_companion
from liangyi.data.container import Container, assign_struct, require_python_scope, struct_element
from liangyi.data.snode import integers
from liangyi.distributed._distributor import distributor_of
from liangyi.distributed._memory import Holding, contains
from liangyi.distributed._partition import Box, extents, slices
from liangyi.distributed._replicas import shared_out
from liangyi.distributed._split import Split
from liangyi.distributed._taping import Port, is_forward_mode, is_recording

if TYPE_CHECKING:
    from liangyi._translate.translation import Translation

_Self = TypeVar("_Self", bound="HeldField")


class HeldField(Field):
    """Has the shape and indices of the whole, and keeps a rank's part in an ordinary field."""

    _members: Mapping[str, HeldField]
    _is_distributed = True

    def __init__(
        self,
        holding: Holding,
        members: tuple[str, ...] = (),
        kinds: tuple[str, ...] = (),
        component: tuple[int, ...] = (),
    ) -> None:
        super().__init__(None, False)
        self._holding = holding
        self._path, self._kinds, self._component = members, kinds, component
        held = self._held
        self._element_shape = held._element_shape
        self._members = {key: type(self)(holding, (*members, key), kinds) for key in held._members}
        if self._members:
            self._value_type = held._value_type
            self._show_members()
        else:
            self._dtype = held._dtype
            self._block = holding.block(members, kinds)
        if isinstance(held, MatrixField):
            self.n, self.m, self.ndim = held.n, held.m, held.ndim
        self._components: dict[tuple[int, int], Any] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        return self._split.partition.shape

    def get_scalar_field(self: _Self, i: int, j: int = 0) -> _Self:
        """One component of every element, as a field that shares this one's memory."""
        if (i, j) not in self._components:
            self._components[i, j] = type(self)(self._holding, self._path, self._kinds, (i, j))
        return self._components[i, j]

    def fill(self, val: ArrayLike) -> None:
        """Sets every element. Ghosts beyond a wall stay as they are."""
        require_python_scope("fill")
        for leaf, array in [(leaf, leaf._repeated(val)) for leaf in self._leaves()]:
            leaf._take(shared_out(self._holding.team, array))

    def from_numpy(self, arr: ArrayLike | Mapping[str, object]) -> None:
        """Takes this rank's part from an array of the whole, which each rank has."""
        require_python_scope("loading an array")
        matched: list[tuple[Any, np.ndarray]] = list(self._matched(arr, ""))
        for leaf, array in matched:
            leaf._take(shared_out(self._holding.team, array))

    def copy_from(self, other: Field) -> None:
        """Copies a field that is split in the same way, or any other of the whole shape."""
        if not isinstance(other, Field):
            raise TypeError(f"copy_from takes a field, not {type(other).__name__}")
        require_python_scope("copy_from")
        pairs: list[tuple[Any, Any]] = list(self._paired_leaves(other))
        if all(leaf._lies_like(source) for leaf, source in pairs):
            for leaf, source in pairs:
                leaf._copy_alike(source)
            return
        _copy_whole(self, other)

    def __getitem__(self, key: object) -> Any:
        """The present value, if this rank has it. A vector or a struct is a view, as ever."""
        for leaf in self._leaves():
            leaf._current_copy(leaf._index(key))
        if self._members:
            return struct_element(self, key)
        return matrix_element(self, key) if self._element_shape else self._element(key).get(0)

    def __setitem__(self, key: object, value: object) -> None:
        """Every rank may make the same assignment, and those that hold the element carry it out."""
        if self._members:
            assign_struct(self, key, value)
        else:
            _Element(self, self._index(key)).set_all(value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return super().__array__(dtype, copy is not False)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a distributed field cannot be pickled; use its local(), or a checkpoint")

    def __repr__(self) -> str:
        return f"<distributed field of the shape {self.shape}>"

    __str__ = __repr__

    @property
    def _held(self) -> Any:
        part = self._holding.part(self._path, self._kinds)
        return part.get_scalar_field(*self._component) if self._component else part

    @property
    def _storage(self) -> Any:
        return self._held._storage

    @property
    def _split(self) -> Split:
        return self._holding.split

    def _join(self, translation: Translation, container: _core.KernelContainer, name: str) -> None:
        distributor_of(translation).add_field(self._block, container, name)

    def _copy_to(self, target: Container) -> None:
        _copy_whole(target, self)

    def _new_companion(self, which: str) -> Any:
        if self._held._companion(which) is None:
            return None
        return type(self)(self._holding, self._path, (*self._kinds, which), self._component)

    def _element(self, key: object) -> Any:
        return _Element(self, self._index(key))

    def _full_shape(self) -> tuple[int, ...]:
        self._storage.require_memory()
        return (*self.shape, *self._element_shape)

    def _exported_element(self, keep_dims: bool) -> tuple[int, ...]:
        return self._held._exported_element(keep_dims)

    def _export(self, on_device: bool = False) -> NoReturn:
        raise ValueError("no rank has all of a distributed field; use its local(copy=False)")

    def _array(self, dtype: Any, keep_dims: bool, copy: bool) -> np.ndarray:
        if not copy:
            self._export()
        self._holding.team.begin(f"to_numpy of {self._block.name}")
        whole = self._gathered(None)
        assert whole is not None
        whole = whole.reshape(self.shape + self._exported_element(keep_dims))
        return whole if dtype is None else whole.astype(getattr(dtype, "numpy", dtype), copy=False)

    # The rest is for fields that have no members.

    def _selector(self) -> tuple[Any, ...]:
        """Picks this field out of an array of its block."""
        return (..., *self._component[: len(self._block.held._element_shape)])

    def _read(self, box: Box) -> np.ndarray:
        cells = self._block.read(box)[self._selector()]
        return np.ascontiguousarray(cells).reshape(extents(box) + self._exported_element(False))

    def _followed_array(self, dtype: Any, keep_dims: bool, copy: bool) -> np.ndarray:
        whole = self._array(dtype, keep_dims, copy)
        tape = open_tape()
        if tape is None or not any(self._holding.team.share(tape.follows(self._storage))):
            return whole
        tape.vary(self._storage)
        return self._followed(whole, self._share_of_whole())

    def _followed(self, array: np.ndarray, own: Any) -> np.ndarray:
        """Gives a copy its gradient on an open tape. `own` selects this rank's elements in it."""
        tape, held, box = open_tape(), self._held, self._own_box()
        if tape is None or not tape.follows(self._storage):
            return array
        shape, place = held._full_shape(), slices(box, self._split.held)

        def pull(gradient: np.ndarray) -> np.ndarray:
            padded = np.zeros(shape)
            padded[place] = gradient[own].reshape(padded[place].shape)
            return padded

        source = node_of(tape.follow_export(held, np.zeros(0, self._dtype.numpy)))
        return followed(array, derived([(source, pull)]))

    def _local(self, copy: bool) -> np.ndarray:
        box = self._own_box()
        if copy:
            return self._followed(self._read(box), ...)
        view = self._block.view(box)
        selector: Any = (..., *self._component[: view.ndim - len(box)])
        return view[selector]

    def _write(self, box: Box, values: np.ndarray) -> None:
        values = values.reshape(extents(box) + self._element_shape)
        if is_recording():
            Port(self._held, box).assign(values)
            return
        if self._component:
            whole = self._block.read(box)
            whole[self._selector()] = values
            values = whole
        self._block.write(box, values)

    def _index(self, key: object) -> tuple[int, ...]:
        index = integers(key, "an index")
        walls = self._split.walls
        if not contains(tuple((-w, n + w) for w, n in zip(walls, self.shape, strict=True)), index):
            raise IndexError(f"a field of the shape {self.shape} has no element {index}")
        return index

    def _lies_like(self, other: object) -> bool:
        return (
            isinstance(other, HeldField)
            and self._holding.team is other._holding.team
            and self._element_shape == other._element_shape
            and self._shares_cells_with(other)
        )

    def _own_box(self) -> Box:
        """Where the field that is held has this rank's own elements."""
        raise NotImplementedError

    def _share_of_whole(self) -> Any:
        """Selects those from an array of the whole."""
        raise NotImplementedError

    def _take(self, whole: np.ndarray) -> None:
        raise NotImplementedError

    def _set_block(self, box: Box, values: np.ndarray) -> None:
        """Sets what only this rank is given."""
        raise NotImplementedError

    def _gathered(self, root: int | None) -> np.ndarray | None:
        """The whole on `root`, or on every rank for None."""
        raise NotImplementedError

    def _shares_cells_with(self, other: HeldField) -> bool:
        raise NotImplementedError

    def _copy_alike(self, source: HeldField) -> None:
        raise NotImplementedError

    def _copies_of(self, index: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Where the field that is held has an element."""
        raise NotImplementedError

    def _current_copy(self, index: tuple[int, ...]) -> tuple[int, ...]:
        """Raises unless this rank has the present value."""
        raise NotImplementedError

    def _note_assignment(self, index: tuple[int, ...], what: object) -> None:
        raise NotImplementedError


class _Element:
    """As a `_core.Element`. It finds the element afresh for each use, since a view may be kept."""

    def __init__(self, field: HeldField, index: tuple[int, ...]) -> None:
        self._field = field
        self.index = index

    def __getattr__(self, name: str) -> Any:
        """What is the same for all elements."""
        held = self._field._held
        return getattr(held._element(tuple(held._storage.lowest_index)), name)

    def get(self, component: int) -> Any:
        value = self._field._held._element(self._field._current_copy(self.index)).get(component)
        if node_of(value) is None or self._field._holding.team.size == 1:
            return value
        return followed(plain(value), unknown([node_of(value)], "a distributed element"))

    def get_all(self) -> Any:
        return [self.get(k) for k in range(math.prod(self._field._element_shape))]

    def set(self, component: int, value: object) -> None:
        self._require_constant(value)
        self._field._note_assignment(self.index, (component, np.asarray(value).tolist()))
        for copy in self._field._copies_of(self.index):
            self._field._held._element(copy).set(component, value)

    def set_all(self, value: object) -> None:
        self.check(value)
        self._require_constant(value)
        value = value.entries.copy() if isinstance(value, Matrix) else value  # It may be a view.
        self._field._note_assignment(self.index, np.asarray(value).tolist())
        for copy in self._field._copies_of(self.index):
            self._field._held[copy] = value

    def _require_constant(self, value: Any) -> None:
        if open_tape() is None or self._field._holding.team.size == 1:
            return
        if node_of(gathered(value, np.array(value, float))) is not None:
            raise TaichiRuntimeError(
                "on several ranks, Python cannot assign a value that has a gradient to one element "
                "of a distributed field; do it in a kernel, or make it a constant with float()"
            )


def _copy_whole(target: Container, source: Field) -> None:
    if is_forward_mode() and any(has_companion(leaf, "dual") for leaf in source._leaves()):
        raise TaichiRuntimeError(
            "copy_from has a dual only between fields that are split alike; copy in a kernel"
        )
    type(target).from_numpy(target, type(source).to_numpy(source))
