"""A kernel's plan in terms of this rank's blocks, with all worked out that no call changes."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from liangyi.distributed._agreement import Terms
from liangyi.distributed._halo import Reading, Sides
from liangyi.distributed._memory import Block
from liangyi.distributed._partition import Box
from liangyi.distributed._plan import Plan, Reach
from liangyi.distributed._team import Team
from liangyi.distributed._totals import Group, Workspaces, groups_of


@dataclass
class Stop:
    """What goes before one step, in this order, and what the step does to ghosts."""

    totals: list[Group] = field(default_factory=list)
    folds: list[Sides] = field(default_factory=list)  # Scatters that the owners now take over.
    placed: list[Any] = field(default_factory=list)  # Sets of particles.
    clears: list[Sides] = field(default_factory=list)
    scatters: list[Sides] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    later: list[Reading] = field(default_factory=list)  # Whose cells will not change till then.
    writes: list[tuple[Block, Box]] = field(default_factory=list)
    moves: list[Any] = field(default_factory=list)  # Sets whose positions it writes.
    parts: range = range(0)  # Unless it must wait for its ghosts, the interior and then the rims.


@dataclass
class Agenda:
    """All that the calls of a kernel on distributed fields have in common."""

    name: str
    team: Team
    plan: Plan
    blocks: list[Block]
    particles: list[Any]
    workspaces: Workspaces
    terms: Terms
    make_result: Callable[[list[Any]], Any]
    #: The kernel's ordinary fields, and those that may end up with a total.
    fields: list[weakref.ref[Any]]
    fields_given_totals: list[weakref.ref[Any]]
    arguments_given_totals: list[int]
    has_gradient: bool  # One of its fields.

    def __post_init__(self) -> None:
        self.stops = _stops_of(self.plan, self.blocks, self.particles)
        self.has_totals = any(stop.totals for stop in self.stops)
        #: Whether all ranks must launch it.
        self.is_shared = bool(self.plan.agreement.lines) or any(
            stop.totals or stop.readings or stop.clears or stop.placed for stop in self.stops
        )
        #: What `kernel.grad` needs of recent calls, by their scalars.
        self.recent: dict[bytes, Any] = {}


def _stops_of(plan: Plan, blocks: Sequence[Block], particles: Sequence[Any]) -> list[Stop]:
    """One for each step, and one for the end."""
    stops = []
    pending: dict[Block, Sides] = {}
    for step in plan.steps:
        stop = Stop(groups_of(step.totals), placed=[particles[k] for k in step.placed])
        scatters = stop.scatters = _scatters_of(step.scatters, blocks)
        changes = any(pending.get(each.block, each).combine != each.combine for each in scatters)
        if changes or any(blocks[k] in pending for k in step.uses):
            stop.folds, pending = list(pending.values()), {}
        for each in scatters:
            cleared = pending[each.block].mask if each.block in pending else 0
            stop.clears.append(each._replace(mask=each.mask & ~cleared))
            pending[each.block] = each._replace(mask=each.mask | cleared)
        for number in dict.fromkeys(each.field for each in step.reads):
            reaches = [(each.cells, each.offsets) for each in step.reads if each.field == number]
            if (reading := Reading(blocks[number], reaches)).mask:
                stop.readings.append(reading)
        for write in step.writes:
            block = blocks[write.field]
            if not write.cells:
                stop.moves += [block.holding.home] if block.holding.home.is_position(block) else []
            elif block.split.around(write.cells):
                stop.writes.append((block, write.cells))
        stop.parts = range(1, 2 + step.rims) if step.overlaps else range(0)
        stops.append(stop)

    for first, stop in enumerate(stops):
        changed: set[Block] = set()
        for before, after in zip(stops[first:], stops[first + 1 :], strict=False):
            changed |= {block for block, _ in before.writes} | {s.block for s in before.clears}
            changed |= {sides.block for sides in after.folds}
            stop.later += [reading for reading in after.readings if reading.block not in changed]
    return [*stops, Stop(folds=list(pending.values()))]


def _scatters_of(reaches: Iterable[Reach], blocks: Sequence[Block]) -> list[Sides]:
    found: dict[Block, Sides] = {}
    for reach in reaches:
        block = blocks[reach.field]
        if mask := block.split.toward(reach.cells, reach.offsets):
            earlier = found[block].mask if block in found else 0
            found[block] = Sides(block, mask | earlier, reach.combine)
    return list(found.values())
