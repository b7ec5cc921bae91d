"""A field of which each rank holds one block and its ghosts."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from liangyi.ad._followed import plain
from liangyi.distributed._halo import enter_recording
from liangyi.distributed._held_field import HeldField
from liangyi.distributed._partition import Box, extents, intersection, slices
from liangyi.distributed._split import Split
from liangyi.distributed._taping import Port, is_recording


class DistributedField(HeldField):
    """A field that `Grid.field` makes. Its shape and its indices are those of the whole."""

    _members: Mapping[str, DistributedField]

    @property
    def owned(self) -> tuple[slice, ...]:
        """Selects this rank's block from an array of the whole."""
        return slices(self._split.owned)

    def local(self, *, copy: bool = True) -> Any:
        """This rank's block as an array. Structs give a dict.

        With `copy=False` it is a view, which counts as a write, so all ranks must ask for it.
        """
        return self._each(lambda leaf: leaf._local(copy))

    def _own_box(self) -> Box:
        return self._split.owned

    def _share_of_whole(self) -> Any:
        return self.owned

    def _take(self, whole: np.ndarray) -> None:
        split, block = self._split, self._block
        if self._kinds:  # The gradient of a ghost is added to its owner's, so it must be zero.
            self._set_block(split.owned, whole[self.owned])
            return
        block.land()
        box, cells = [], []
        for (begin, end), n, wraps in zip(
            split.held, self.shape, split.partition.periodic, strict=True
        ):
            box.append((begin, end) if wraps else (max(begin, 0), min(end, n)))
            cells.append(np.arange(*box[-1]) % n)
        self._write(tuple(box), whole[np.ix_(*cells)])
        summary = _near_cuts(split, plain(whole))
        block.note_edit(summary) if self._component else block.note_filled(summary)

    def _set_block(self, box: Box, values: np.ndarray) -> None:
        self._block.land()
        self._write(box, values)
        self._block.spoil()

    def _shares_cells_with(self, other: HeldField) -> bool:
        ours, theirs = self._split.partition, other._split.partition
        is_alike = (ours.shape, ours.ranks) == (theirs.shape, theirs.ranks)
        return isinstance(other, DistributedField) and is_alike

    def _copy_alike(self, source: HeldField) -> None:
        block, other = self._block, source._block
        if is_recording():
            enter_recording(block)
            enter_recording(other)
        block.land()
        other.land()
        other.catch_up()
        if (
            self._split.held != source._split.held
            or self._split.directions != source._split.directions
        ):
            box = intersection(self._split.domain, source._split.domain)
            if is_recording():
                Port(self._held, box).write(Port(source._held, box).read())
                block.spoil()
            else:
                self._set_block(box, source._read(box))
            return
        self._held._copy_from(source._held)
        if self._component or self._split.partition != source._split.partition:
            block.spoil()
        else:
            block.stale, block.unsure, block.edits = dict(other.stale), other.unsure, other.edits
            block.is_new |= other.is_new
            block.is_doubted, block.doubts = other.is_doubted, other.doubts

    def _copies_of(self, index: tuple[int, ...]) -> list[tuple[int, ...]]:
        return list(self._split.copies_of(index))

    def _current_copy(self, index: tuple[int, ...]) -> tuple[int, ...]:
        copies = self._copies_of(index)
        for copy in copies:
            if self._block.is_current(index, copy):
                return copy
        if not copies:
            raise IndexError(
                f"the cell {index} is not on rank {self._split.rank}; test the grid's owns(...) "
                "first, or gather the field"
            )
        raise IndexError(
            f"rank {self._split.rank} has the cell {index} only as a ghost, which may be stale; "
            "call the grid's exchange on all ranks first, test its owns(...), or gather the field"
        )

    def _note_assignment(self, index: tuple[int, ...], what: object) -> None:
        if self._split.around(tuple((i, i + 1) for i in index), is_cached=False):
            self._block.land()
            self._block.note_edit(repr((index, self._component, what)).encode())

    def _gathered(self, root: int | None) -> np.ndarray | None:
        team, partition = self._holding.team, self._split.partition
        element = self._exported_element(False)
        block = self._read(self._split.owned)
        team.meet()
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
        team, partition = self._holding.team, self._split.partition
        dtype = self._dtype.numpy
        block = np.empty(extents(self._split.owned) + self._element_shape, dtype)
        if whole is None:
            team.wait(team.receive(block, root))
        else:
            block[...] = whole[self.owned]
            for target in (other for other in range(team.size) if other != root):
                part = np.ascontiguousarray(whole[slices(partition.block(target))], dtype)
                team.wait(team.send(part, target))
        self._set_block(self._split.owned, block)


def _near_cuts(split: Split, whole: np.ndarray) -> bytes:
    """A digest of the cells that are any rank's ghosts."""
    whole = whole[tuple(slice(None if stride else 1) for stride in whole.strides)]
    digest = 0
    for axis, width in enumerate(split.widths):
        cuts = split.partition.cuts(axis)
        cuts += [0] if cuts and split.partition.periodic[axis] else []
        near = [k % whole.shape[axis] for cut in cuts for k in range(cut - width, cut + width)]
        digest = zlib.crc32(whole.take(near, axis).tobytes(), digest)
    return digest.to_bytes(4, "little")
