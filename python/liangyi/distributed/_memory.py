"""One rank's memory of distributed fields, and what it knows of their ghosts."""

from __future__ import annotations

import itertools
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from liangyi.ad._recording import paused
from liangyi.data import Field, MatrixField
from liangyi.data.claims import claim
from liangyi.data.companions import has_memory
from liangyi.distributed._partition import Box, extents, intersection, slices
from liangyi.distributed._split import FAR, Split
from liangyi.distributed._taping import copy_array, uncounted
from liangyi.distributed._team import Team

_serials = itertools.count()


class Flight(Protocol):
    def wait(self) -> None: ...


class _Lease:
    """Kernels that know where a field lies are dropped when this dies."""


class Holding:
    """The ordinary field in which a rank keeps its part of a distributed one.

    Args:
        make: Makes that field for a box, with the companions that it is told of.
        home: The grid's layout, or the set of particles.
    """

    def __init__(
        self, team: Team, split: Split, make: Callable[..., Field], name: str, home: Any
    ) -> None:
        self.team = team
        self.split = split
        self.home = home
        self.number = team.new_number()
        self.name = name or f"field {self.number}"
        self.held = make(split.held)
        self.lease = _Lease()
        self._make = make
        self._blocks: weakref.WeakValueDictionary[tuple[Any, ...], Block]
        self._blocks = weakref.WeakValueDictionary()

    def part(self, members: tuple[str, ...], kinds: tuple[str, ...]) -> Any:
        """A member, or a companion of one."""
        part: Any = self.held
        for name in members:
            part = part._members[name]
        for kind in kinds:
            part = part._companion(kind)
        return part

    def block(self, members: tuple[str, ...], kinds: tuple[str, ...] = ()) -> Block:
        block = self._blocks.get((members, kinds))
        if block is None:
            block = self._blocks[members, kinds] = Block(self, members, kinds)
            if kinds:
                self.block(members, kinds[:-1]).companions.append(block)
        return block

    def blocks(self) -> list[Block]:
        """All that have memory, in an order that the ranks share."""
        found = []
        for members in _paths(self.held):
            for kinds in ((), ("adjoint",), ("dual",)):
                if has_memory(self.part(members, kinds)):
                    found.append(self.block(members, kinds))
        return found

    def has_view(self) -> bool:
        return any(view() is not None for block in self._blocks.values() for view in block.views)

    def move_to(self, split: Split) -> None:
        """Takes memory with other ghosts, and keeps the values."""
        blocks = self.blocks()
        for block in blocks:
            block.land()
        kept = intersection(self.split.held, split.held)
        values = [block.read(kept) for block in blocks]
        kinds = {block.kinds for block in blocks}
        self.held = self._make(split.held, ("adjoint",) in kinds, ("dual",) in kinds)
        self.split, self.lease = split, _Lease()
        for block in list(self._blocks.values()):
            block.start_afresh()
        for block, array in zip(blocks, values, strict=True):
            if has_memory(block.held):
                block.write(kept, array)
                block.spoil()


class Block:
    """A rank's memory of a field that has no members.

    The ranks must agree, without talking, on when to exchange. So `stale` follows only from calls
    that all of them make, and what Python may have done on one rank alone leaves a block `unsure`,
    which a vote settles.
    """

    def __init__(self, holding: Holding, members: tuple[str, ...], kinds: tuple[str, ...]) -> None:
        self.holding = holding
        self.members, self.kinds = members, kinds
        self.name = ".".join((holding.name, *members, *kinds)).replace(".adjoint", ".grad")
        self.key = zlib.crc32(repr((holding.number, members, kinds)).encode())
        self.companions: list[Block] = []
        self.flight: Flight | None = None
        self.views: list[weakref.ref[np.ndarray]] = []
        #: The recorder that has seen every change to the ghosts since it first met them.
        self.recorder: Callable[[], object] = lambda: None
        self.is_new = True  # It has not been voted on, so the ranks may have set it up unalike.
        self.edits = 0  # A digest of what Python has written near a cut.
        self.doubts = holding.team.doubts
        self.is_doubted = False  # Some rank may have written without this one's knowing.
        self.start_afresh()

    def start_afresh(self) -> None:
        self.held: Field = self.holding.part(self.members, self.kinds)
        self.split = self.holding.split
        self.serial = next(_serials)
        #: For boxes that have been written, the directions in which ghosts have not heard of it.
        self.stale: dict[Box, int] = {}
        self.unsure = 0
        self.wanted = 0  # The directions that kernels have read.
        self.routes: dict[Any, Any] = {}
        self._arrays: list[tuple[np.ndarray, Any]] = []

    def companion(self, kind: str) -> Block | None:
        """The "adjoint" or the "dual", if it has memory."""
        if not has_memory(self.held._companion(kind)):
            return None
        return self.holding.block(self.members, (*self.kinds, kind))

    # Memory.

    @property
    def dtype(self) -> np.dtype:
        return self.held._dtype.numpy

    def faces(self, box: Box) -> list[np.ndarray]:
        """Views that together hold a box. Only `copy` may use them, as they may be a GPU's."""
        return [array[slices(box, self.split.held)] for array, _ in self._memory()]

    def copy(self, to: np.ndarray, source: np.ndarray) -> None:
        if not self.held._storage.is_on_device:
            to[...] = source
        elif to.size:
            # A kernel takes a view of a field for its memory on the GPU, so only the faces travel.
            with paused(), uncounted():
                copy_array(to, source)

    def read(self, box: Box) -> np.ndarray:
        result = np.empty(extents(box) + self.held._element_shape, self.dtype)
        with claim(reads=[self.held] * 2):
            for face, (_, component) in zip(self.faces(box), self._memory(), strict=True):
                self.copy(result[component], face)
        return result

    def write(self, box: Box, values: Any) -> None:
        """`values` is broadcast."""
        values = np.broadcast_to(values, extents(box) + self.held._element_shape)
        if self.held._storage.is_on_device:
            values = np.ascontiguousarray(values, self.dtype)
        with claim(writes=[self.held] * 2):
            for face, (_, component) in zip(self.faces(box), self._memory(), strict=True):
                self.copy(face, values[component])

    def components(self, box: Box) -> list[np.ndarray]:
        """Those of a vector field, to be read at once."""
        arrays = [self.read(box)] if self.held._storage.is_on_device else self.faces(box)
        if len(arrays) > 1 or not self.held._element_shape:
            return arrays
        return list(np.moveaxis(arrays[0], -1, 0))

    def take(self, slots: np.ndarray) -> np.ndarray:
        """Some elements of a field of one axis."""
        if self.held._storage.is_on_device:
            return self.read(((0, int(slots.max(initial=-1)) + 1),))[slots]
        result = np.empty(slots.shape + self.held._element_shape, self.dtype)
        for array, component in self._memory():
            result[component] = array[slots]
        return result

    def put(self, slots: np.ndarray, values: np.ndarray) -> None:
        if self.held._storage.is_on_device:
            whole = self.read(box := ((0, int(slots.max(initial=-1)) + 1),))
            whole[slots] = values
            self.write(box, whole)
            return
        for array, component in self._memory():
            array[slots] = values[component]

    def view(self, box: Box) -> np.ndarray:
        """For the program to keep. Any cell may change for as long as it lives."""
        whole = self.held.to_numpy(copy=False)
        view = root = whole[slices(box, self.split.held)]
        while isinstance(root.base, np.ndarray):
            root = root.base
        self.views = [each for each in self.views if each() is not None] + [weakref.ref(root)]
        return view

    def _memory(self) -> list[tuple[np.ndarray, Any]]:
        """Views of all that is held, each with the index of its part of an array of elements."""
        self.held._storage.require_memory()
        if not self._arrays:
            parts: list[tuple[Field, tuple[int, ...]]] = [(self.held, ())]
            if self.held._storage.export() is None and isinstance(self.held, MatrixField):
                components = np.ndindex(self.held._element_shape)
                parts = [(self.held.get_scalar_field(*each), each) for each in components]
            self._arrays = [
                (
                    part._host_memory(part._full_shape(), part.dtype.numpy, is_lent=False),
                    (..., *component),
                )
                for part, component in parts
            ]
        return self._arrays

    # Ghosts.

    def land(self) -> None:
        if self.flight is not None:
            self.flight.wait()

    def spoil(self, cells: Box | None = None) -> None:
        """Notes that owners have written these cells, or any."""
        self.stale[cells or self.split.everywhere] = self.split.all_directions

    def catch_up(self) -> None:
        """Takes account of what may have happened behind its back."""
        if self.views:
            self.spoil()
            self.views = [each for each in self.views if each() is not None]
        if self.doubts != self.holding.team.doubts:
            self.doubts, self.is_doubted = self.holding.team.doubts, True
            self.unsure = self.split.all_directions

    def stale_directions(self) -> int:
        mask = 0
        for cells, directions in self.stale.items():
            mask |= directions & self.split.around(cells)
        return mask

    def note_fresh(self, mask: int) -> None:
        self.stale = {cells: left for cells, old in self.stale.items() if (left := old & ~mask)}
        self.unsure &= ~mask
        if not self.unsure:
            self.note_sure()

    def note_sure(self) -> None:
        self.unsure, self.edits, self.is_doubted = 0, 0, False

    def note_edit(self, data: bytes) -> None:
        """Python has set cells and their ghosts, which is right if every rank did the same."""
        self.edits = zlib.crc32(data, self.edits)
        self.unsure = self.split.all_directions

    def note_filled(self, data: bytes) -> None:
        """The same for all cells. What lies beyond a wall is as it was."""
        self.catch_up()
        self.is_doubted = False
        stale, self.stale = self.stale, {}
        for cells, mask in stale.items():
            for k, extent in enumerate(self.split.partition.shape):
                for wall in ((-FAR, 0), (extent, FAR)) if self.split.walls[k] else ():
                    if max(cells[k][0], wall[0]) < min(cells[k][1], wall[1]):
                        beyond = (*cells[:k], wall, *cells[k + 1 :])
                        self.stale[beyond] = self.stale.get(beyond, 0) | mask
        self.note_edit(data)

    def is_current(self, cell: tuple[int, ...], copy: tuple[int, ...]) -> bool:
        """Whether one of this rank's copies of a cell is known to hold what its owner has."""
        direction = self.split.direction_of(copy)
        if not any(direction):
            return True
        is_doubted = self.is_doubted or self.doubts != self.holding.team.doubts
        if direction not in self.split.directions or self.flight or self.views or is_doubted:
            return False
        bit = 1 << self.split.directions.index(direction)
        return not any(mask & bit and contains(cells, cell) for cells, mask in self.stale.items())


def contains(box: Box, index: tuple[int, ...]) -> bool:
    return len(index) == len(box) and all(b <= i < e for (b, e), i in zip(box, index, strict=True))


def _paths(field: Field) -> Iterator[tuple[str, ...]]:
    if not field._members:
        yield ()
    for name, member in field._members.items():
        yield from ((name, *rest) for rest in _paths(member))
