"""How a grid is cut, and the widening of its ghosts when a kernel turns out to need more."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from liangyi import _core
from liangyi.data import Field
from liangyi.data.companions import has_memory
from liangyi.distributed._memory import Holding
from liangyi.distributed._partition import Partition
from liangyi.distributed._split import Split
from liangyi.distributed._team import Team


class GridLayout:
    """What the fields of a grid share."""

    def __init__(
        self, team: Team, partition: Partition, is_inferred: bool, corners: bool, checked: bool
    ) -> None:
        self.team = team
        self.split = Split(partition, team.rank, corners, checked)
        self.is_inferred = is_inferred
        #: Each with the axes that are the grid's.
        self._holdings: weakref.WeakKeyDictionary[Holding, tuple[int, ...]]
        self._holdings = weakref.WeakKeyDictionary()

    def add(
        self, shape: tuple[int, ...], axes: tuple[int, ...], make: Callable[..., Field], name: str
    ) -> Holding:
        holding = Holding(self.team, self._split_for(shape, axes), make, name, self)
        self._holdings[holding] = axes
        return holding

    def widen_for(self, holding: Holding, widths: Sequence[Iterable[int]]) -> bool:
        """As `widen`, for each axis of a field."""
        return self.widen([widths[axis] for axis in self._holdings[holding]])

    def widen(self, widths: Sequence[Iterable[int]]) -> bool:
        """Takes the widest of the ghosts offered for each axis that a neighbour can fill.

        Says whether anything has changed.
        """
        whole = self.split.partition
        ghosts = tuple(
            max([now, *(width for width in offered if width <= extent // parts)])
            for now, offered, extent, parts in zip(
                whole.ghosts, widths, whole.shape, whole.ranks, strict=True
            )
        )
        if not self.is_inferred or ghosts == whole.ghosts:
            return False
        holdings = [each for each in self._holdings if has_memory(each.held)]
        if any(map(self._is_pinned, holdings)):
            return False  # An access that does go too far will say so.
        partition = dataclasses.replace(whole, ghosts=ghosts)
        self.split = Split(partition, self.team.rank, self.split.corners, self.split.checked)
        for holding in sorted(holdings, key=lambda each: each.number):
            holding.move_to(self._split_for(holding.split.partition.shape, self._holdings[holding]))
        return True

    def _is_pinned(self, holding: Holding) -> bool:
        """Whether a view or an open tape holds on to the memory."""
        recorder = _core.tape_for(holding.held._first._storage)
        is_known = recorder is not None and any(
            recorder.minds(leaf._storage) for leaf in holding.held._leaves()
        )
        return is_known or holding.has_view()

    def _split_for(self, shape: tuple[int, ...], axes: tuple[int, ...]) -> Split:
        whole = self.split.partition
        if shape == whole.shape:
            return self.split

        def spread(values: tuple[Any, ...], other: object) -> tuple[Any, ...]:
            return tuple(values[axes.index(k)] if k in axes else other for k in range(len(shape)))

        partition = Partition(
            shape, spread(whole.ranks, 1), spread(whole.ghosts, 0), spread(whole.periodic, False)
        )
        return Split(partition, self.team.rank, self.split.corners, self.split.checked)
