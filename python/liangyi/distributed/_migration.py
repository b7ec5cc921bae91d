"""Which particles a rank has, and moving them to other ranks."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import liangyi as ti
from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError
from liangyi.distributed import _taping
from liangyi.distributed._layout import GridLayout
from liangyi.distributed._memory import Block, Holding
from liangyi.distributed._partition import Box, Partition
from liangyi.distributed._split import Split
from liangyi.distributed._taping import Port

_Slots = np.ndarray
_MIGRATION = "a migration of particles"


class Move(NamedTuple):
    """How one migration has changed a rank's slots."""

    leaving: dict[int, _Slots]  # By the rank that they went to.
    arriving: dict[int, _Slots]
    shifted_from: _Slots  # Those that filled the remaining holes.
    shifted_to: _Slots
    held_before: int
    held_after: int


class Swarm:
    """A rank's particles, which fill the first slots of each field in no particular order."""

    def __init__(
        self,
        layout: GridLayout,
        count: int,
        capacity: int,
        cell_size: np.ndarray,
        origin: np.ndarray,
    ) -> None:
        self.team = team = layout.team
        self.count = count
        self.cell_size = cell_size
        self.split = Split(Partition((capacity,), (1,), (0,), (False,)), 0, True, True)
        self.holdings: list[Holding] = []
        self.position: Block | None = None
        ids = Holding(team, self.split, lambda box: ti.field(ti.i32, capacity), "ids", self)
        self.id_block = ids.block(())
        #: Where each id starts, and goes for a checkpoint.
        self.homes = Partition((count,), (team.size,), (0,), (False,))
        self._layout = layout
        self._capacity = capacity
        self._origin = origin
        self._has_moved = True
        self.moves = 0
        self._ids: np.ndarray | None = None
        self._table: tuple[int, np.ndarray] | None = None
        self._recorder: Callable[[], object] = lambda: None  # The open tape that follows them.
        self._recorded_moves: list[Move] = []
        first = np.arange(*self.homes.block(team.rank)[0], dtype=np.int32)
        self.id_block.write(((0, len(first)),), first)
        self.resize(len(first))

    @property
    def box(self) -> Box:
        return ((0, self.held),)

    @property
    def ids(self) -> np.ndarray:
        if self._ids is None:
            self._ids = self.id_block.read(self.box)
        return self._ids

    def resize(self, held: int) -> None:
        self.held = held
        self._ids = self._table = None

    def slot_table(self) -> tuple[int, np.ndarray]:
        """The lowest id here, and the slot of each from that on, or -1."""
        if self._table is None:
            lowest = int(self.ids.min()) if self.held else 0
            table = np.full(int(self.ids.max()) + 1 - lowest if self.held else 1, -1, np.int32)
            table[self.ids - lowest] = np.arange(self.held)
            self._table = lowest, table
        return self._table

    def blocks(self) -> list[Block]:
        return [self.id_block, *(block for each in self.holdings for block in each.blocks())]

    def is_position(self, block: Block) -> bool:
        return block is self.position

    def note_moved(self) -> None:
        self._has_moved = True

    def is_placed(self) -> bool:
        return not self._has_moved and not (self.position and self.position.views)

    def migrate(self) -> Move | None:
        """Sends each particle to the owner of its cell. Gives the move, if any rank's changed."""
        if self.position is None:
            raise TaichiRuntimeError(
                "particles need a position before they can reach the grid; make one of their "
                "fields with position=True"
            )
        self.position.catch_up()
        move = self._plan(*self._strays(self.position)) if self.team.size > 1 else None
        if move is not None:
            self._apply(move)
        self._has_moved = False
        return move

    def go_home(self) -> None:
        """Leaves each rank with one range of ids, in order."""
        if self.team.size == 1:
            return
        self._require_no_tape("the saving or loading of a checkpoint")
        ranks = np.searchsorted(self.homes.cuts(0), self.ids, "right")
        slots = np.flatnonzero(ranks != self.team.rank)
        if (move := self._plan(slots, ranks[slots])) is not None:
            self.carry(move, self.blocks())
            self.resize(move.held_after)
        self.moves += 1
        order = np.argsort(self.ids)
        for block in self.blocks():
            block.write(self.box, block.read(self.box)[order])
        self.resize(self.held)
        self.note_moved()

    def carry(self, move: Move, blocks: Sequence[Block]) -> None:
        """Moves what some blocks hold, with one message to each rank that gets any."""
        row = np.dtype([("", block.dtype, block.held._element_shape) for block in blocks])
        columns = list(zip(blocks, row.names or (), strict=True))

        def rows_of(slots: _Slots) -> np.ndarray:
            rows = np.empty(len(slots), row)
            for block, name in columns:
                rows[name] = block.take(slots)
            return rows

        arrivals = {other: np.empty(len(slots), row) for other, slots in move.arriving.items()}
        departures = {other: rows_of(slots) for other, slots in move.leaving.items()}
        self.team.swap(_MIGRATION, departures, arrivals)
        slots = np.concatenate([move.shifted_to, *move.arriving.values()])
        rows = np.concatenate([rows_of(move.shifted_from), *arrivals.values()])
        for block, name in columns:
            block.put(slots, rows[name])
            if block.kinds and move.held_after < move.held_before:  # A gradient may come back here.
                block.write(((move.held_after, move.held_before),), 0)

    def enter_recording(self) -> None:
        """A reverse pass leaves a gradient where its particle began, so they move again."""
        recorder = _core.recorder()
        is_new = recorder is not None and self._recorder() is not recorder
        if not is_new or self.team.size == 1 or _taping.is_forward_mode():
            return
        moves: list[Move] = []
        self._recorder, self._recorded_moves = weakref.ref(recorder), moves

        def catch_up() -> None:
            self._recorder = lambda: None
            gradients = [block for block in self.blocks() if block.kinds == ("adjoint",)]
            for move in moves if gradients else ():
                self.carry(move, gradients)

        _taping.on_the_way_back(catch_up)

    def _apply(self, move: Move) -> None:
        if _core.recorder() is None:
            self._require_no_tape("a step that the tape does not record")
        if not _taping.is_recording():
            self.carry(move, self.blocks())
        else:
            self.enter_recording()
            self._recorded_moves.append(move)
            values = [block for block in self.blocks() if not block.kinds]
            followed = ("dual",) if _taping.is_forward_mode() else ()

            def ports(slots: dict[int, _Slots], own: _Slots) -> _taping.Ports:
                slots = slots | {self.team.rank: own} if len(own) else slots
                return {k: [(Port(x.held, at), "none") for x in values] for k, at in slots.items()}

            outgoing = ports(move.leaving, move.shifted_from)
            _taping.send(self.team, _MIGRATION, outgoing, ports(move.arriving, move.shifted_to))
            if others := [each for each in self.blocks() if each.kinds not in ((), followed)]:
                self.carry(move, others)
        self.resize(move.held_after)
        self.moves += 1

    def _require_no_tape(self, what: str) -> None:
        if self._recorder() is not None:
            raise TaichiRuntimeError(
                f"particles that an open tape follows cannot move between ranks in {what}"
            )

    def _strays(self, position: Block) -> tuple[_Slots, np.ndarray]:
        """The slots of the particles in other ranks' cells, and those ranks."""
        whole, owned = self._layout.split.partition, self._layout.split.owned
        cut = [k for k, parts in enumerate(whole.ranks) if parts > 1]
        coordinates = position.components(self.box)
        is_outside = np.zeros(self.held, bool)
        for k in cut:
            low, high = (float(self._origin[k] + n * self.cell_size[k]) for n in owned[k])
            if whole.periodic[k] or owned[k][0] > 0:
                is_outside |= coordinates[k] < low
            if whole.periodic[k] or owned[k][1] < whole.shape[k]:
                is_outside |= coordinates[k] >= high
        slots = np.flatnonzero(is_outside)

        ranks = np.zeros(len(slots), int)
        for k in cut:
            cells = np.floor(
                (coordinates[k][slots].astype(float) - self._origin[k]) / self.cell_size[k]
            )
            cells = np.nan_to_num(cells) % whole.shape[k] if whole.periodic[k] else cells
            ranks += np.searchsorted(whole.cuts(k), cells, "right") * whole.place_of(k)[1]
        return slots[ranks != self.team.rank], ranks[ranks != self.team.rank]

    def _plan(self, slots: _Slots, ranks: np.ndarray) -> Move | None:
        team = self.team
        team.begin(_MIGRATION)
        targets, counts = np.unique(ranks, return_counts=True)
        mine = np.concatenate([[self.held], targets, counts]).astype(np.int32)
        reports = [np.frombuffer(each, np.int32) for each in team.meet(mine.tobytes())]
        if all(len(report) == 1 for report in reports):
            return None

        held = np.array([report[0] for report in reports], int)
        coming = {}
        for source, report in enumerate(reports):
            for target, count in report[1:].reshape(2, -1).T.tolist():
                held[source] -= count
                held[target] += count
                if target == team.rank:
                    coming[source] = count
        if held.max() > self._capacity:
            raise TaichiRuntimeError(
                f"{held.max()} particles lie in the cells of rank {held.argmax()}, which has room "
                f"for {self._capacity}; make the particles with a larger capacity="
            )

        after = int(held[team.rank])
        free = np.concatenate([slots[slots < after], np.arange(self.held, max(after, self.held))])
        *arriving, holes = np.split(free, np.cumsum(list(coming.values()), dtype=int))
        beyond = np.setdiff1d(np.arange(after, max(after, self.held)), slots, assume_unique=True)
        leaving = {target: slots[ranks == target] for target in targets.tolist()}
        return Move(
            leaving, dict(zip(coming, arriving, strict=True)), beyond, holes, self.held, after
        )
