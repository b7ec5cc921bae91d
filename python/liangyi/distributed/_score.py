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
class Bar:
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
class Score:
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
        self.bars = _bars_of(self.plan, self.blocks, self.particles)
        self.has_totals = any(bar.totals for bar in self.bars)
        #: Whether all ranks must launch it.
        self.is_shared = bool(self.plan.agreement.lines) or any(
            bar.totals or bar.readings or bar.clears or bar.placed for bar in self.bars
        )
        #: What `kernel.grad` needs of recent calls, by their scalars.
        self.recent: dict[bytes, Any] = {}
        self.fork_buffers: dict[Any, Any] = {}


def _bars_of(plan: Plan, blocks: Sequence[Block], particles: Sequence[Any]) -> list[Bar]:
    """One for each step, and one for the end."""
    bars = []
    pending: dict[Block, Sides] = {}
    for step in plan.steps:
        bar = Bar(groups_of(step.totals), placed=[particles[k] for k in step.placed])
        scatters = bar.scatters = _scatters_of(step.scatters, blocks)
        changes = any(pending.get(each.block, each).combine != each.combine for each in scatters)
        if changes or any(blocks[k] in pending for k in step.uses):
            bar.folds, pending = list(pending.values()), {}
        for each in scatters:
            cleared = pending[each.block].mask if each.block in pending else 0
            bar.clears.append(each._replace(mask=each.mask & ~cleared))
            pending[each.block] = each._replace(mask=each.mask | cleared)
        for number in dict.fromkeys(each.field for each in step.reads):
            reaches = [(each.cells, each.offsets) for each in step.reads if each.field == number]
            if (reading := Reading(blocks[number], reaches)).mask:
                bar.readings.append(reading)
        for each in step.writes:
            block = blocks[each.field]
            if not each.cells:
                bar.moves += [block.holding.home] if block.holding.home.is_position(block) else []
            elif block.split.around(each.cells):
                bar.writes.append((block, each.cells))
        bar.parts = range(1, 2 + step.rims) if step.overlaps else range(0)
        bars.append(bar)

    for first, bar in enumerate(bars):
        changed: set[Block] = set()
        for before, after in zip(bars[first:], bars[first + 1 :], strict=False):
            changed |= {block for block, _ in before.writes} | {s.block for s in before.clears}
            changed |= {sides.block for sides in after.folds}
            bar.later += [reading for reading in after.readings if reading.block not in changed]
    return [*bars, Bar(folds=list(pending.values()))]


def _scatters_of(reaches: Iterable[Reach], blocks: Sequence[Block]) -> list[Sides]:
    found: dict[Block, Sides] = {}
    for reach in reaches:
        block = blocks[reach.field]
        if mask := block.split.toward(reach.cells, reach.offsets):
            earlier = found[block].mask if block in found else 0
            found[block] = Sides(block, mask | earlier, reach.combine)
    return list(found.values())
