"""What the ranks of a job add to `ti.checkpoint`: each saves and loads its own blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from liangyi.checkpoint import CheckpointError
from liangyi.checkpoint._archive import Member, member_name
from liangyi.checkpoint._parts import Alone, Part, Session, Step
from liangyi.checkpoint._reader import Reader, box_of, slabs
from liangyi.data.container import Container
from liangyi.distributed._field import DistributedField
from liangyi.distributed._held_field import HeldField
from liangyi.distributed._particles import ParticleField
from liangyi.distributed._partition import Box, extents
from liangyi.distributed._team import Team

_Result = TypeVar("_Result")


class Ranks(Alone):
    takes_objects = False

    def __init__(self, team: Team) -> None:
        self._team, self.rank = team, team.rank

    def share(self, value: _Result) -> list[_Result]:
        return self._team.share(value)

    def together(self, action: Callable[[], _Result]) -> _Result:
        return self._team.together(action)

    def part_for(self, name: str, field: Container) -> Part:
        if not isinstance(field, HeldField):
            return super().part_for(name, field)
        if len(set(getattr(field, "_dtypes", ()))) > 1:
            raise TypeError(f"a checkpoint cannot hold '{name}', whose components differ in type")
        return _SplitPart(field)

    def make_room(self, name: str, field: Container, entry: dict[str, Any]) -> None:
        """Ghosts that may grow later must not lose what lay beyond the walls."""
        walls = entry.get("walls", ())
        if not isinstance(field, DistributedField) or len(walls) != len(field.shape):
            return
        layout = field._holding.home
        layout.widen_for(field._holding, [[width] for width in walls])
        pairs = zip(field._split.walls, walls, strict=True)
        if layout.is_inferred and any(0 < ours < saved for ours, saved in pairs):
            raise CheckpointError(
                f"'{name}' was saved with {tuple(walls)} layers beyond its walls, and this grid's "
                "ghosts cannot grow to that; make it with ghosts="
            )

    def gather(self, fields: list[Container]) -> None:
        """A file has particles in the order of their ids."""
        for swarm in dict.fromkeys(x._swarm for x in fields if isinstance(x, ParticleField)):
            swarm.go_home()


class _SplitPart:
    def __init__(self, field: HeldField) -> None:
        self._field = field
        self._shape = field.shape + field._exported_element(False)

    def describe(self) -> dict[str, Any]:
        entry = {"dtype": self._field.dtype.numpy.str, "shape": list(self._shape), "is_field": True}
        if isinstance(self._field, DistributedField):
            entry["walls"] = list(self._field._split.walls)
        return entry

    def save(self, name: str, session: Session) -> dict[str, Any]:
        box = self._box(has_walls=True)

        def pieces() -> Iterator[np.ndarray]:
            yield from slabs(self._field._read(self._held(box)))

        is_whole = list(map(list, box)) == box_of(self._shape) and 0 not in self._shape
        own_name = member_name(name, "" if is_whole else f"rank{session.rank}")
        member = Member(own_name, self._field.dtype.numpy, tuple(extents(box)), pieces())
        return {"blocks": [session.add(member) | {"box": box}]}

    def prepare(self, name: str, reader: Reader, session: Session) -> Step:
        box = self._box(has_walls="walls" in reader.arrays[name])
        block = reader.part(name, box)
        return lambda: self._field._set_block(self._held(box), block)

    def _box(self, has_walls: bool) -> Box:
        """This rank's, in the whole array."""
        field = self._field
        if isinstance(field, ParticleField):
            own = field._swarm.homes.block(field._swarm.team.rank)
        else:
            assert isinstance(field, DistributedField)
            own = field._split.domain if has_walls else field._split.owned
        return own + tuple((0, extent) for extent in self._shape[len(own) :])

    def _held(self, box: Box) -> Box:
        """Where this rank has it."""
        field = self._field
        return field._swarm.box if isinstance(field, ParticleField) else box[: len(field.shape)]
