"""The exchange of ghost layers between ranks, planned once for each field."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import liangyi as ti
from liangyi.ad._recording import recording_to
from liangyi.data import Field, MatrixField
from liangyi.distributed._field import DistributedField, Split
from liangyi.distributed._partition import Box, slices
from liangyi.distributed._team import Team, pieces

_Copy = tuple[np.ndarray, np.ndarray]  # To, from.
_Array = ti.types.ndarray()


class Halo:
    """The buffers and copies for a field without members: one message to each other rank."""

    def __init__(self, field: Field, split: Split, tag: int) -> None:
        self.tag = tag
        self.is_in_flight = False
        self._field = field
        self._team = split.team
        self._wraps: list[_Copy] = []
        self._packs: list[_Copy] = []
        self._unpacks: list[_Copy] = []
        self._sends: list[tuple[np.ndarray, int]] = []
        self._receives: list[tuple[np.ndarray, int]] = []

        # Memory that has no view is exchanged through copies of the whole block.
        parts = list(_viewable_parts(field))
        self._staged = None if parts else field.to_numpy()
        arrays: list[Any] = [_memory_of(part) for part in parts] or [self._staged]
        self._copy = _copy_by_kernel if parts and field._storage.is_on_device else np.copyto

        outgoing: dict[int, list[np.ndarray]] = {}
        incoming: dict[int, list[np.ndarray]] = {}
        for direction in _directions(split):
            # What is sent in a direction arrives from the opposite one, so the two orders agree.
            for faces, toward, is_ghost in (
                (outgoing, direction, False),
                (incoming, tuple(-step for step in direction), True),
            ):
                other = split.partition.neighbour(split.team.rank, toward)
                if other is not None:
                    place = slices(_layer(split, toward, is_ghost), split.held)
                    faces.setdefault(other, []).extend(array[place] for array in arrays)
        for other, faces_out in outgoing.items():
            self._connect(other, faces_out, incoming[other])

    def _connect(self, other: int, outgoing: list[np.ndarray], incoming: list[np.ndarray]) -> None:
        if other == self._team.rank:  # Round a periodic axis that is not cut.
            self._wraps += zip(incoming, outgoing, strict=True)
            return
        sent, slots = _buffer_for(outgoing)
        self._packs += zip(slots, outgoing, strict=True)
        self._sends += [(piece, other) for piece in pieces(sent)]
        received, slots = _buffer_for(incoming)
        self._unpacks += zip(incoming, slots, strict=True)
        self._receives += [(piece, other) for piece in pieces(received)]

    def require_ready(self) -> None:
        self._field._storage.require_memory()
        if self.is_in_flight:
            raise RuntimeError("this field is still being exchanged; wait() for that first")

    def start(self) -> list[Any]:
        comm, tag = self._team.comm, self.tag
        requests = [comm.Irecv(buffer, other, tag) for buffer, other in self._receives]
        if self._staged is not None and (self._packs or self._wraps):
            self._staged[...] = self._field.to_numpy()
        for slot, face in self._packs:
            self._copy(slot, face)
        requests += [comm.Isend(buffer, other, tag) for buffer, other in self._sends]
        for ghosts, face in self._wraps:
            self._copy(ghosts, face)
        if self._staged is not None and self._wraps:
            self._field.from_numpy(self._staged)
        self.is_in_flight = True
        return requests

    def finish(self, may_have_changed: bool) -> None:
        self.is_in_flight = False
        staged = self._staged if self._unpacks else None
        if staged is not None and may_have_changed:
            staged[...] = self._field.to_numpy()
        for ghosts, slot in self._unpacks:
            self._copy(ghosts, slot)
        if staged is not None:
            self._field.from_numpy(staged)


class Exchange:
    """An exchange that is under way. The ghosts must not be read until `wait` has returned.

    As a context manager it waits at the end of the block.
    """

    def __init__(self, team: Team, fields: Sequence[DistributedField]) -> None:
        self._team = team
        self._halos = list(dict.fromkeys(halo for field in fields for halo in _halos_of(field)))
        for halo in self._halos:
            halo.require_ready()
        team.begin(f"an exchange of the fields numbered {[halo.tag for halo in self._halos]}")
        self._requests = [request for halo in self._halos for request in halo.start()]

    def wait(self) -> None:
        """Returns once the ghosts hold what their owners had when the exchange began."""
        self._finish(may_have_changed=True)

    def _finish(self, may_have_changed: bool) -> None:
        self._team.wait(self._requests)
        for halo in self._halos:
            halo.finish(may_have_changed)
        self._halos, self._requests = [], []

    def __enter__(self) -> Exchange:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind in (None, GeneratorExit):  # After an error, waiting could hide it.
            self.wait()


def _halos_of(field: DistributedField) -> list[Halo]:
    if field._halos is None:
        of_members = [halo for member in field._members.values() for halo in _halos_of(member)]
        field._halos = of_members or [Halo(field._held, field._split, field._tag)]
    return field._halos


def _memory_of(field: Field) -> np.ndarray:
    return field._host_memory(field._full_shape(), field.dtype.numpy)


@ti.kernel
def _copy_cells(to: _Array, source: _Array):  # type: ignore[valid-type, no-untyped-def]
    for index in ti.grouped(to):
        to[index] = source[index]  # type: ignore[index]


def _copy_by_kernel(to: np.ndarray, source: np.ndarray) -> None:
    """A kernel takes a view of a field for its memory on the GPU, so only the faces travel."""
    with recording_to(None):
        _copy_cells(to, source)


def _viewable_parts(field: Field) -> Iterator[Field]:
    if field._storage.export() is not None:
        yield field
    elif isinstance(field, MatrixField):
        parts = [field.get_scalar_field(i, j) for i in range(field.n) for j in range(field.m)]
        if all(part._storage.export() is not None for part in parts):
            yield from parts


def _directions(split: Split) -> Iterator[tuple[int, ...]]:
    steps = [(-1, 0, 1) if width else (0,) for width in split.partition.ghosts]
    for direction in itertools.product(*steps):
        axes = sum(map(abs, direction))
        if axes == 1 or (axes > 1 and split.corners):
            yield direction


def _layer(split: Split, direction: Sequence[int], is_ghost: bool) -> Box:
    """The ghosts on one side of the block, or the owned cells next to them."""
    spans = []
    for (begin, end), width, step in zip(
        split.owned, split.partition.ghosts, direction, strict=True
    ):
        first = (begin - width * is_ghost) if step < 0 else (end - width * (not is_ghost))
        spans.append((first, first + width) if step else (begin, end))
    return tuple(spans)


def _buffer_for(faces: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """One array with room for all faces, and the part of it for each."""
    sizes = [face.size for face in faces]
    buffer = np.empty(sum(sizes), faces[0].dtype)
    parts = np.split(buffer, np.cumsum(sizes[:-1], dtype=int))
    return buffer, [part.reshape(face.shape) for part, face in zip(parts, faces, strict=True)]
