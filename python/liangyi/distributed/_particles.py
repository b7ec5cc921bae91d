"""Particles that keep their numbers, and move to the owner of the cell that each is in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from liangyi.data import Layout, field
from liangyi.data.container import require_python_scope
from liangyi.distributed._held_field import HeldField
from liangyi.distributed._layout import GridLayout
from liangyi.distributed._memory import Holding
from liangyi.distributed._migration import Swarm
from liangyi.distributed._partition import Box

_ROOM_FOR_ALL = 2**22  # With no more than this, each rank could hold every particle.
_CROWDING = 4  # Or else this many times its share.


class Particles:
    """A set of particles on a grid, which `Grid.particles` makes.

    A particle keeps its id, by which kernels and Python index its fields. Before a loop over
    particles reaches the grid, each is sent to the rank that owns its cell.
    """

    def __init__(
        self,
        layout: GridLayout,
        count: int,
        cell_size: float | Sequence[float],
        origin: float | Sequence[float],
        capacity: int | None,
    ) -> None:
        axes = len(layout.split.partition.shape)
        share = -(-count // layout.team.size)
        if not 0 < count < 2**31:
            raise ValueError(f"a set has from 1 to {2**31 - 1} particles, not {count}")
        if capacity is not None and capacity < share:
            raise ValueError(
                f"{count} particles need a capacity of {share} or more, not {capacity}"
            )
        sizes, corner = np.asarray(cell_size, float), np.asarray(origin, float)
        if {sizes.shape, corner.shape} - {(), (axes,)} or not np.isfinite(sizes + corner).all():
            raise ValueError(f"cell_size and origin each take one number, or {axes}")
        if (sizes <= 0).any():
            raise ValueError(f"cell_size must be positive, not {cell_size}")
        capacity = min(count, capacity or max(_ROOM_FOR_ALL, _CROWDING * share))
        layout.widen([[2]] * axes)  # Enough for quadratic and cubic B-splines.
        self._swarm = Swarm(
            layout, count, capacity, np.broadcast_to(sizes, axes), np.broadcast_to(corner, axes)
        )
        #: On all ranks together.
        self.count = count

    @property
    def ids(self) -> np.ndarray:
        """Those that this rank has now, in the order of each field's `local()`."""
        return self._swarm.ids.copy()

    def field(
        self,
        dtype: Any,
        *,
        position: bool | str = False,
        layout: Layout = Layout.AOS,
        name: str = "",
        needs_grad: bool = False,
        needs_dual: bool = False,
    ) -> ParticleField:
        """A field of zeros with an element for each particle.

        Args:
            position: True for the one field that says where particles are, or the name of the
                member of a struct that does.
            layout, name, needs_grad, needs_dual: As for `ti.field`.
        """

        def make(box: Box) -> Any:
            return field(dtype, box[0][1], None, name, None, needs_grad, needs_dual, layout)

        swarm = self._swarm
        made = ParticleField(Holding(swarm.team, swarm.split, make, name, swarm))
        if position is not False:
            self._take_position(made, position)
        swarm.holdings.append(made._holding)
        return made

    def migrate(self) -> None:
        """Sends each particle to the owner of its cell now. Kernels do so when they need to."""
        require_python_scope("migrate")
        if not self._swarm.is_placed():
            self._swarm.migrate()

    def __repr__(self) -> str:
        return f"<{self.count} distributed particles>"

    def _take_position(self, made: ParticleField, position: bool | str) -> None:
        if self._swarm.position is not None:
            raise ValueError("these particles have a position already")
        if isinstance(position, str) and position not in made._members:
            raise ValueError(f"the position '{position}' is not among {list(made._members)}")
        chosen = made._members[position] if isinstance(position, str) else made
        axes = len(self._swarm.cell_size)
        if chosen._members or (chosen._element_shape or (1,)) != (axes,):
            raise ValueError(f"on a grid of {axes} axes, a position is a vector of {axes} numbers")
        self._swarm.position = chosen._block


class ParticleField(HeldField):
    """A field that `Particles.field` makes. Its index is a particle's id."""

    _members: Mapping[str, ParticleField]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._swarm.count,)

    def local(self, *, copy: bool = True) -> Any:
        """The elements of the set's `ids` on this rank. Structs give a dict.

        With `copy=False` it is a view, which holds until particles next move between ranks. It
        counts as a write, so all ranks must ask for it.
        """
        return self._each(lambda leaf: leaf._local(copy))

    @property
    def _swarm(self) -> Swarm:
        return self._holding.home

    def _own_box(self) -> Box:
        return self._swarm.box

    def _share_of_whole(self) -> Any:
        return self._swarm.ids

    def _followed(self, array: np.ndarray, own: Any) -> np.ndarray:
        self._swarm.enter_recording()
        return super()._followed(array, own)

    def _note_write(self) -> None:
        """Comes before the write."""
        self._swarm.enter_recording()
        if self._swarm.is_position(self._block):
            self._swarm.note_moved()

    def _take(self, whole: np.ndarray) -> None:
        self._set_block(self._swarm.box, whole[self._swarm.ids])

    def _set_block(self, box: Box, values: np.ndarray) -> None:
        self._note_write()
        self._write(box, values)

    def _shares_cells_with(self, other: HeldField) -> bool:
        return other._holding.home is self._swarm

    def _copy_alike(self, source: HeldField) -> None:
        self._note_write()
        self._held._copy_from(source._held)

    def _copies_of(self, index: tuple[int, ...]) -> list[tuple[int, ...]]:
        lowest, table = self._swarm.slot_table()
        slot = table[index[0] - lowest] if 0 <= index[0] - lowest < len(table) else -1
        return [(int(slot),)] if slot >= 0 else []

    def _current_copy(self, index: tuple[int, ...]) -> tuple[int, ...]:
        for copy in self._copies_of(index):
            return copy
        raise IndexError(
            f"the particle {index[0]} is not on rank {self._holding.team.rank}; look for it among "
            "the set's ids first, or use the field's to_numpy()"
        )

    def _note_assignment(self, index: tuple[int, ...], what: object) -> None:
        self._note_write()

    def _gathered(self, root: int | None) -> np.ndarray | None:
        swarm, team = self._swarm, self._holding.team
        mine = self._read(swarm.box)
        counts = team.share(swarm.held)
        collector = root or 0
        if team.rank != collector:
            team.wait(team.send(swarm.ids, collector) + team.send(mine, collector))
            if root is not None:
                return None
        whole = np.empty(self.shape + mine.shape[1:], mine.dtype)
        for source, count in enumerate(counts if team.rank == collector else ()):
            ids, part = swarm.ids, mine
            if source != collector:
                ids, part = np.empty(count, ids.dtype), np.empty_like(whole[:count])
                team.wait(team.receive(ids, source) + team.receive(part, source))
            whole[ids] = part
        if root is None:
            team.broadcast(whole, collector)
        return whole
