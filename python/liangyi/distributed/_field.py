"""A field of which each rank holds one block and its ghosts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from liangyi.data import Field, MatrixField
from liangyi.data.container import require_python_scope
from liangyi.data.snode import integers
from liangyi.distributed._partition import Box, Partition, extents, slices
from liangyi.distributed._team import Team

if TYPE_CHECKING:
    from liangyi.distributed._halo import Halo


class Split:
    """How one field is spread over a team. Axes that are not the grid's have one part."""

    def __init__(self, team: Team, partition: Partition, corners: bool, checked: bool) -> None:
        self.team = team
        self.partition = partition
        self.corners = corners
        self.checked = checked
        self.owned = partition.block(team.rank)
        self.held: Box = tuple(
            (begin - width, end + width)
            for (begin, end), width in zip(self.owned, partition.ghosts, strict=True)
        )

    def copies_of(self, index: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Where this rank holds a cell: in its block, among its ghosts, or across a seam."""
        whole = self.partition
        axes = zip(index, self.held, whole.shape, whole.periodic, strict=True)
        return itertools.product(
            *(
                [k for k in ((i - n, i, i + n) if wraps else (i,)) if begin <= k < end]
                for i, (begin, end), n, wraps in axes
            )
        )

    def for_compiler(self) -> tuple[Any, ...]:
        whole = self.partition
        axes = zip(whole.shape, self.owned, whole.ghosts, whole.periodic, strict=True)
        flat = [(n, *span, *rest) for n, span, *rest in axes]
        return flat, self.team.rank, self.checked, self.corners


class DistributedField(Field):
    """A field that `Grid.field` makes. Its shape and its indices are those of the whole."""

    _members: Mapping[str, DistributedField]

    def __init__(self, held: Field, split: Split, tag: int | None = None) -> None:
        super().__init__(held._storage, False)
        self._held = held
        self._split = split
        self._subdomain = split.for_compiler()
        self._tag = split.team.new_tag() if tag is None else tag
        self._halos: list[Halo] | None = None
        self._element_shape = held._element_shape
        self._members = {key: DistributedField(m, split) for key, m in held._members.items()}
        if self._members:
            self._value_type = held._value_type
            self._show_members()
        else:
            self._dtype = held._dtype
        if isinstance(held, MatrixField):
            self.n, self.m, self.ndim = held.n, held.m, held.ndim
            self.get_scalar_field = functools.cache(self._component)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._split.partition.shape

    @property
    def owned(self) -> tuple[slice, ...]:
        """Selects this rank's block from an array of the whole."""
        return slices(self._split.owned)

    def local(self, *, copy: bool = True) -> Any:
        """This rank's block as an array, or with `copy=False` as a view. Structs give a dict."""
        return self._each(lambda leaf: leaf._block(copy))

    def fill(self, val: ArrayLike) -> None:
        """Sets the cells and their ghosts, apart from those beyond a wall."""
        require_python_scope("fill")
        self._take_all([(leaf, leaf._repeated(val)) for leaf in self._leaves()])

    def from_numpy(self, arr: ArrayLike | Mapping[str, object]) -> None:
        """Takes this rank's cells and ghosts from an array of the whole, which each rank has."""
        require_python_scope("loading an array")
        self._take_all(list(self._matched(arr, "")))

    def copy_from(self, other: Field) -> None:
        """Copies a field that is split in the same way, or an ordinary one of the whole shape."""
        if not isinstance(other, Field):
            raise TypeError(f"copy_from takes a field, not {type(other).__name__}")
        if isinstance(other, DistributedField) and other._split.partition == self._split.partition:
            self._held._copy_from(other._held)
        else:
            DistributedField.from_numpy(self, type(other).to_numpy(other))

    def __getitem__(self, key: object) -> Any:
        index = self._index(key)
        if not _contains(self._split.held, index):
            raise IndexError(
                f"the cell {index} is not on rank {self._split.team.rank}; test the grid's "
                "owns(...) first, or gather the field"
            )
        return self._held[index]

    def __setitem__(self, key: object, value: object) -> None:
        """Every rank may make the same assignment, and those that hold the cell carry it out."""
        for index in self._split.copies_of(self._index(key)):
            self._held[index] = value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return super().__array__(dtype, copy is not False)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a distributed field cannot be pickled; use its local(), or a checkpoint")

    def __repr__(self) -> str:
        return f"<distributed field of the shape {self.shape}>"

    __str__ = __repr__

    def _component(self, i: int, j: int = 0) -> DistributedField:
        assert isinstance(self._held, MatrixField)
        return DistributedField(self._held.get_scalar_field(i, j), self._split, self._tag)

    def _companion(self, which: str) -> None:
        """Like a field of integers, it has no derivatives and is a constant to them."""

    def _index(self, key: object) -> tuple[int, ...]:
        index = integers(key, "an index")
        whole = self._split.partition
        walls = [0 if wraps else g for g, wraps in zip(whole.ghosts, whole.periodic, strict=True)]
        if not _contains(tuple((-g, n + g) for g, n in zip(walls, self.shape, strict=True)), index):
            raise IndexError(f"a field of the shape {self.shape} has no cell {index}")
        return index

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
        self._split.team.begin("to_numpy of a distributed field")
        whole = self._gathered(None)
        assert whole is not None
        whole = whole.reshape(self.shape + self._exported_element(keep_dims))
        return whole if dtype is None else whole.astype(getattr(dtype, "numpy", dtype), copy=False)

    # The rest is for fields that have no members.

    def _block(self, copy: bool) -> np.ndarray:
        held = np.asarray(self._held) if copy else self._held.to_numpy(copy=False)
        block = held[slices(self._split.owned, self._split.held)]
        return block.copy() if copy else block

    def _write(self, place: tuple[slice, ...], part: np.ndarray) -> None:
        """Sets some of what this rank holds."""
        held = np.asarray(self._held)
        held[place] = part.reshape(held[place].shape)
        if not self._storage.may_share_memory(held):
            self._held.from_numpy(held)

    def _set_block(self, block: np.ndarray) -> None:
        self._write(slices(self._split.owned, self._split.held), block)

    def _take_all(self, arrays: list[tuple[Any, np.ndarray]]) -> None:
        whole = self._split.partition
        place, cells = [], []
        for (begin, end), n, wraps in zip(
            self._split.held, self.shape, whole.periodic, strict=True
        ):
            first, last = (begin, end) if wraps else (max(begin, 0), min(end, n))
            place.append(slice(first - begin, last - begin))
            cells.append(np.arange(first, last) % n)
        for leaf, part in [(leaf, array[np.ix_(*cells)]) for leaf, array in arrays]:
            leaf._write(tuple(place), part)

    def _gathered(self, root: int | None) -> np.ndarray | None:
        """The whole on `root`, or on every rank for None."""
        team, partition = self._split.team, self._split.partition
        element = self._exported_element(False)
        block = self._block(True)
        collector = root or 0
        if team.rank != collector:
            team.wait(team.send(block, collector))
            if root is not None:
                return None
        whole = np.empty(self.shape + element, block.dtype)
        for source in range(team.size if team.rank == collector else 0):
            box = partition.block(source)
            part = block if source == collector else np.empty(extents(box) + element, block.dtype)
            if source != collector:
                team.wait(team.receive(part, source))
            whole[slices(box)] = part
        if root is None:
            team.broadcast(whole, collector)
        return whole

    def _scatter(self, whole: np.ndarray | None, root: int) -> None:
        team, partition = self._split.team, self._split.partition
        dtype = self._dtype.numpy
        block = np.empty(extents(self._split.owned) + self._element_shape, dtype)
        if whole is None:
            team.wait(team.receive(block, root))
        else:
            block[...] = whole[self.owned]
            for target in (other for other in range(team.size) if other != root):
                part = np.ascontiguousarray(whole[slices(partition.block(target))], dtype)
                team.wait(team.send(part, target))
        self._set_block(block)


def _contains(box: Box, index: tuple[int, ...]) -> bool:
    return len(index) == len(box) and all(b <= i < e for (b, e), i in zip(box, index, strict=True))
