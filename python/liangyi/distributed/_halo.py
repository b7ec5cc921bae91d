"""Messages between ghosts and their owners, in either direction."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi.ad._recording import paused
from liangyi.distributed import _taping
from liangyi.distributed._journal import STAMP_BYTES, Call
from liangyi.distributed._memory import Block
from liangyi.distributed._partition import Box, extents, intersection
from liangyi.distributed._split import Offsets
from liangyi.distributed._taping import Port
from liangyi.distributed._team import HALO_TAG, Team

#: NumPy's function for each way in which a kernel combines values.
COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "minimum": np.minimum,
    "maximum": np.maximum,
}


class Sides(NamedTuple):
    """Some of a block's ghosts."""

    block: Block
    mask: int
    combine: str = "none"  # How owners take over what has been scattered into them.

    def boxes(self) -> list[Box]:
        """Those that other ranks own."""
        split = self.block.split
        return [
            split.layer(side, is_ghost=True)
            for side in split.each_of(self.mask)
            if split.partition.neighbour(split.rank, side) is not None
        ]


class _Message:
    """A stamp, and then room for some faces."""

    def __init__(self, boxes: list[tuple[Sides, Box]]) -> None:
        faces = [(sides, face) for sides, box in boxes for face in sides.block.faces(box)]
        starts = np.cumsum([STAMP_BYTES] + [-(-face.nbytes // 8) * 8 for _, face in faces])
        self.buffer = np.zeros(starts[-1], np.uint8)
        self.stamp = self.buffer.data[:STAMP_BYTES]
        self.slots = [
            (sides, face, self.buffer[k : k + face.nbytes].view(face.dtype).reshape(face.shape))
            for (sides, face), k in zip(faces, starts, strict=False)
        ]


_Faces = dict[int, list[tuple[Sides, Box]]]  # By the other rank.


def _faces_of(all_sides: Sequence[Sides], is_to_owners: bool) -> tuple[_Faces, _Faces]:
    """Those to send and those to receive, in an order that both ends share."""
    ghosts: _Faces = {}
    owned: _Faces = {}
    for sides in all_sides:
        split = sides.block.split
        for direction in split.each_of(sides.mask):
            # Each rank serves the opposite side to the one that it is served on.
            opposite = tuple(-step for step in direction)
            for faces, side in ((ghosts, direction), (owned, opposite)):
                other = split.partition.neighbour(split.rank, side)
                if other is not None:
                    faces.setdefault(other, []).append((sides, split.layer(side, faces is ghosts)))
    return (ghosts, owned) if is_to_owners else (owned, ghosts)


def _call_of(all_sides: Sequence[Sides], is_to_owners: bool) -> Call:
    kind = "the adding up of the ghosts" if is_to_owners else "an exchange"
    key = repr((kind, [(each.block.key, *each[1:]) for each in all_sides]))
    return Call(f"{kind} of {_names(each.block for each in all_sides)}", key.encode())


class _Route:
    """One message to each rank that is concerned, planned once."""

    def __init__(self, all_sides: Sequence[Sides], is_to_owners: bool) -> None:
        outgoing, incoming = _faces_of(all_sides, is_to_owners)
        rank = all_sides[0].block.split.rank
        pairs = zip(incoming.pop(rank, ()), outgoing.pop(rank, ()), strict=True)
        #: Round a periodic axis that is not cut: the ghosts, and their cells.
        self.wraps = [
            (sides, *views)
            for (sides, to), (_, source) in pairs
            for views in zip(sides.block.faces(to), sides.block.faces(source), strict=True)
        ]
        self.outgoing = {other: _Message(faces) for other, faces in outgoing.items()}
        self.incoming = {other: _Message(faces) for other, faces in sorted(incoming.items())}
        self.buffers = {other: message.buffer for other, message in self.incoming.items()}
        self.call = _call_of(all_sides, is_to_owners)


def _route_for(all_sides: Sequence[Sides], is_to_owners: bool) -> _Route:
    """It keeps no block alive, and ends with any of them."""
    key = is_to_owners, *[(each.block.serial, each.mask, each.combine) for each in all_sides]
    routes = all_sides[0].block.routes
    if key not in routes:
        weak = [each._replace(block=weakref.proxy(each.block)) for each in all_sides]
        routes[key] = _Route(weak, is_to_owners)
        first = weakref.ref(all_sides[0].block)
        for each in all_sides[1:]:
            weakref.finalize(each.block, _forget_route, first, key)
    return routes[key]


def _forget_route(block: weakref.ref[Block], key: object) -> None:
    if (living := block()) is not None:
        living.routes.pop(key, None)


def _record(team: Team, all_sides: Sequence[Sides], is_to_owners: bool) -> None:
    outgoing, incoming = (
        {
            other: [(Port(sides.block.held, box), sides.combine) for sides, box in faces]
            for other, faces in each.items()
        }
        for each in _faces_of(all_sides, is_to_owners)
    )
    team.journal.add(call := _call_of(all_sides, is_to_owners))
    _taping.send(team, call.text, outgoing, incoming)


def enter_recording(block: Block) -> None:
    """Sees to it that all derivatives of ghosts lead to their owners."""
    recorder = _core.recorder()
    if recorder is None:
        return
    if (dual := block.companion("dual")) is not None:
        dual.spoil()
    if block.recorder() is recorder:
        return
    block.land()
    block.spoil()
    block.recorder = weakref.ref(recorder)
    if (adjoint := block.companion("adjoint")) is not None:
        with paused():
            clear(Sides(adjoint, adjoint.split.all_directions, "add"))
        _taping.on_the_way_back(adjoint.spoil)


class Exchange:
    """Messages that are under way. As a context manager it waits at the end of the block."""

    def __init__(self, team: Team, all_sides: Sequence[Sides], is_to_owners: bool = False) -> None:
        self._team = team
        self._blocks = [sides.block for sides in all_sides]
        if not all_sides:
            return
        for sides in all_sides:
            sides.block.land()
            sides.block.held._storage.require_memory()
            if not is_to_owners:
                sides.block.note_fresh(sides.mask)
            if _core.recorder() is None:
                sides.block.recorder = _nothing
        if _taping.is_recording():
            _record(team, all_sides, is_to_owners)
            self._blocks = []
            return
        self._route = route = _route_for(all_sides, is_to_owners)
        team.journal.add(route.call)
        self._stamp = team.journal.stamp()
        self._requests: list[Any] = []
        for other, message in route.incoming.items():
            self._requests += team.receive(message.buffer, other, HALO_TAG)
        for other, message in route.outgoing.items():
            message.stamp[:] = self._stamp
            for sides, face, slot in message.slots:
                sides.block.copy(slot, face)
            self._requests += team.send(message.buffer, other, HALO_TAG)
        for sides, to, source in route.wraps:
            _deliver(sides, to, source)
        for sides in all_sides:
            sides.block.flight = self
        team.flights.add(self)

    def wait(self) -> None:
        """Returns once the ghosts hold what their owners had when the exchange began.

        A kernel that reads them waits by itself.
        """
        if not self._blocks:
            return
        self._team.wait_for_stamps(self._requests, self._route.buffers, self._stamp)
        self._team.flights.discard(self)
        for block in self._blocks:
            block.flight = None
        for message in self._route.incoming.values():
            for sides, face, slot in message.slots:
                _deliver(sides, face, slot)
        self._blocks = []

    def __enter__(self) -> Exchange:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind in (None, GeneratorExit):  # After an error, waiting could hide it.
            self.wait()


def _deliver(sides: Sides, face: np.ndarray, values: np.ndarray) -> None:
    block = sides.block
    if sides.combine == "none":
        return block.copy(face, values)
    operands = [face, values]
    if block.held._storage.is_on_device:
        operands = [np.empty(face.shape, face.dtype) for _ in operands]
        block.copy(operands[0], face)
        block.copy(operands[1], values)
    with np.errstate(all="ignore"):
        block.copy(face, COMBINERS[sides.combine](*operands))


def clear(sides: Sides) -> None:
    """Readies ghosts for a scatter."""
    block = sides.block
    block.land()
    block.spoil()
    identity = identity_of(sides.combine, block.dtype)
    if _taping.is_recording():
        for box in sides.boxes():
            shape = extents(box) + block.held._element_shape
            Port(block.held, box).assign(np.full(shape, identity))
        return
    if sides.mask not in block.routes:
        block.routes[sides.mask] = [face for box in sides.boxes() for face in block.faces(box)]
    for face in block.routes[sides.mask]:
        block.copy(face, np.broadcast_to(identity, face.shape))


def identity_of(combine: str, dtype: np.dtype) -> Any:
    if combine in ("add", "or", "xor", "mul"):
        return dtype.type(combine == "mul")
    if dtype.kind == "f":
        return dtype.type({"minimum": np.inf, "maximum": -np.inf}.get(combine, np.nan))
    if combine == "and" or dtype.kind == "b":
        return ~dtype.type(0) if combine != "max" else dtype.type(0)
    return dtype.type(np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min)


class Reading:
    """The ghosts of one block that a step of a kernel reads."""

    def __init__(self, block: Block, reaches: Iterable[tuple[Box, Offsets]]) -> None:
        self.block = block
        self._reaches = list(reaches)
        self._needs: dict[Box, int] = {}
        self.mask = self._needed_after(block.split.everywhere)

    def is_stale(self) -> bool:
        return any(mask & self._needed_after(cells) for cells, mask in self.block.stale.items())

    def is_in_doubt(self) -> bool:
        block = self.block
        block.catch_up()
        block.wanted |= self.mask
        unsure = block.unsure & self.mask
        if unsure and self.is_stale():
            unsure &= ~block.stale_directions()
        return block.is_new or unsure != 0

    def _needed_after(self, written: Box) -> int:
        if written not in self._needs:
            self._needs[written] = 0
            for cells, offsets in self._reaches:
                self._needs[written] |= self.block.split.toward(
                    intersection(cells, written), offsets
                )
        return self._needs[written]


def is_due(readings: Sequence[Reading]) -> bool:
    """Whether `refresh` may have anything to do."""
    return any(reading.is_in_doubt() or reading.is_stale() for reading in readings)


def refresh(team: Team, now: Sequence[Reading], later: Sequence[Reading] = ()) -> None:
    """Starts to fill the stale ghosts that are read `now`. Those read `later` go along."""
    readings = [*now, *later]
    _vote(team, [reading.block for reading in readings if reading.is_in_doubt()])
    if any(reading.is_stale() for reading in now):
        blocks = dict.fromkeys(reading.block for reading in readings if reading.is_stale())
        Exchange(team, [Sides(block, block.stale_directions() & block.wanted) for block in blocks])


def refresh_all(team: Team, blocks: Sequence[Block]) -> Exchange:
    """Starts to fill every stale ghost."""
    blocks = [block for block in dict.fromkeys(blocks) if block.split.directions]
    for block in blocks:
        block.held._storage.require_memory()
        if _taping.is_recording():
            enter_recording(block)
        block.land()
        block.catch_up()
    _vote(team, [each for each in blocks if each.is_new or each.unsure & ~each.stale_directions()])
    return Exchange(
        team, [Sides(each, mask) for each in blocks if (mask := each.stale_directions())]
    )


def _vote(team: Team, blocks: list[Block]) -> None:
    """Finds out whether all ranks have done the same to some blocks."""
    blocks = list(dict.fromkeys(blocks))
    if not blocks:
        return
    team.begin(f"an exchange of {_names(blocks)}")
    mine = [hash((block.edits, *sorted(block.stale.items()))) for block in blocks]
    everyones = np.frombuffer(b"".join(team.meet(np.array(mine).tobytes())), int)
    for block, votes in zip(blocks, everyones.reshape(team.size, -1).T, strict=True):
        block.is_new = False
        block.note_sure()
        if (votes != votes[0]).any():
            block.stale.clear()
            block.spoil()


def _nothing() -> None:
    pass


def _names(blocks: Iterable[Block]) -> str:
    return ", ".join(block.name for block in blocks)
