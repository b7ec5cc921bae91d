"""The geometry of one rank's block and its ghosts. Nothing here communicates."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from liangyi.distributed._partition import Box, Partition

FAR = 2**40
"""Stands for no limit."""

Direction = tuple[int, ...]
#: On each axis, the least and the greatest distance from a rank's own cell.
Offsets = tuple[tuple[int, int], ...]


class Split:
    """How one field is spread over the ranks. Axes that are not the grid's have one part.

    A set of directions is a mask, with a bit for each of `directions`.
    """

    def __init__(self, partition: Partition, rank: int, corners: bool, checked: bool) -> None:
        self.partition = partition
        self.rank = rank
        self.corners = corners
        self.checked = checked
        axes = zip(partition.ghosts, partition.periodic, strict=True)
        #: Of the ghosts. On one rank, indices simply go round a periodic axis.
        self.widths = tuple(0 if wraps and max(partition.ranks) == 1 else w for w, wraps in axes)
        #: The thickness of the ghosts beyond the ends of the whole.
        self.walls = tuple(
            0 if wraps else w for w, wraps in zip(self.widths, partition.periodic, strict=True)
        )
        self.owned = partition.block(rank)
        self.held: Box = tuple(
            (begin - w, end + w) for (begin, end), w in zip(self.owned, self.widths, strict=True)
        )
        #: The owned cells, and the ghosts beyond a wall, which belong to the rank at the wall.
        self.domain: Box = tuple(
            (begin - w * (begin == 0), end + w * (end == n))
            for (begin, end), w, n in zip(self.owned, self.walls, partition.shape, strict=True)
        )
        self.everywhere: Box = ((-FAR, FAR),) * len(partition.shape)
        steps = [
            (-1, 0, 1) if w and (parts > 1 or wraps) else (0,)
            for w, parts, wraps in zip(
                self.widths, partition.ranks, partition.periodic, strict=True
            )
        ]
        self.directions: list[Direction] = [
            each
            for each in itertools.product(*steps)
            if any(each) and (corners or sum(map(abs, each)) == 1)
        ]
        self.all_directions = (1 << len(self.directions)) - 1
        self._full_reach = tuple((width, width) for width in self.widths)
        self._mirrored = functools.cache(functools.partial(_mirrored, partition, self.directions))

    def each_of(self, mask: int) -> Iterator[Direction]:
        return (each for k, each in enumerate(self.directions) if mask >> k & 1)

    def toward(self, cells: Box, offsets: Offsets) -> int:
        """The directions in which some rank finds some of these cells among its ghosts."""
        whole = self.partition
        reaches = []
        for k, (least, most) in enumerate(offsets):
            width = self.widths[k]
            longest = -(-whole.shape[k] // whole.ranks[k])
            is_ring = whole.periodic[k] and whole.ranks[k] > 1
            if is_ring and (least or most) and longest + 2 * width > whole.shape[k]:
                least, most = -width, width  # A cell may be a ghost on both sides.
            reaches.append((min(-least, width), min(most, width)))
        return self._mirrored(cells, tuple(reaches))

    def around(self, cells: Box, is_cached: bool = True) -> int:
        """The same for all ghosts."""
        find = self._mirrored if is_cached else self._mirrored.__wrapped__
        return find(cells, self._full_reach) if self.directions else 0

    def layer(self, direction: Direction, is_ghost: bool) -> Box:
        """The ghosts on one side of the block, or the owned cells next to them."""
        spans = []
        for k, ((begin, end), step) in enumerate(zip(self.owned, direction, strict=True)):
            width = self.widths[k]
            first = (begin - width * is_ghost) if step < 0 else (end - width * (not is_ghost))
            spans.append((first, first + width) if step else self.domain[k])
        return tuple(spans)

    def direction_of(self, index: Sequence[int]) -> Direction:
        pairs = zip(index, self.domain, strict=True)
        return tuple((i >= end) - (i < begin) for i, (begin, end) in pairs)

    def copies_of(self, index: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Where this rank holds a cell: in its block, among its ghosts, or across a seam."""
        whole = self.partition
        axes = zip(index, self.held, whole.shape, whole.periodic, strict=True)
        return itertools.product(
            *(
                [k for k in ((i, i - n, i + n) if wraps else (i,)) if begin <= k < end]
                for i, (begin, end), n, wraps in axes
            )
        )

    def for_compiler(self) -> list[tuple[Any, ...]]:
        whole = self.partition
        return [
            (whole.shape[k], *span, self.widths[k], whole.periodic[k], *whole.place_of(k))
            for k, span in enumerate(self.owned)
        ]


def _mirrored(whole: Partition, directions: list[Direction], cells: Box, reaches: Offsets) -> int:
    sides = []
    for k, ((begin, end), (below, above)) in enumerate(zip(cells, reaches, strict=True)):
        cuts = whole.cuts(k)
        seams = ([whole.shape[k]], [0]) if whole.periodic[k] else ([], [])
        sides.append(
            {
                -1: any(max(begin, cut - below) < min(end, cut) for cut in cuts + seams[0]),
                0: begin < end,
                1: any(max(begin, cut) < min(end, cut + above) for cut in cuts + seams[1]),
            }
        )
    return sum(
        all(side[step] for side, step in zip(sides, each, strict=True)) << k
        for k, each in enumerate(directions)
    )
