"""Follows the translation of a kernel on distributed fields, and sets up its calls."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError
from liangyi._translate.arguments import Planner
from liangyi._translate.captures import Captures
from liangyi._translate.containers import KernelArray
from liangyi._translate.parameters import Binding
from liangyi._translate.translation import Translation
from liangyi.data import Field
from liangyi.data.companions import has_companion
from liangyi.distributed._agenda import Agenda
from liangyi.distributed._agreement import Terms
from liangyi.distributed._derivatives import conduct_call
from liangyi.distributed._layout import GridLayout
from liangyi.distributed._memory import Block
from liangyi.distributed._plan import plan_of
from liangyi.distributed._team import Team
from liangyi.distributed._totals import Workspaces


class Distributor:
    """What a translation has met of grids."""

    def __init__(self, draft: _core.KernelDraft) -> None:
        self.native = _core.Distribution()
        self._draft = draft
        self._team: Team | None = None
        self._blocks: dict[Block, str] = {}
        self._particles: list[Any] = []

    def add_field(self, block: Block, container: _core.KernelContainer, name: str) -> None:
        holding, split = block.holding, block.split
        self._blocks.setdefault(block, name)
        self.join(holding.team)
        axes, particles = split.for_compiler(), -1
        if not isinstance(holding.home, GridLayout):
            if holding.team.size == 1:  # Each particle lies at its id.
                return
            if holding.home not in self._particles:
                ids = self._draft.add_field(holding.home.id_block.held._storage, "particle ids")
                self.native.add_particles(len(self._particles), ids)
                self._particles.append(holding.home)
            count = holding.home.count
            axes, particles = (
                [(count, 0, count, 0, False, 1, 1)],
                self._particles.index(holding.home),
            )
        number = list(self._blocks).index(block)
        self.native.add_field(
            container, number, particles, axes, split.rank, split.checked, split.corners
        )

    def add_loop(self, container: _core.KernelContainer, indices: list[_core.Expr]) -> None:
        self.native.add_loop_over_field(container, indices)

    def join(self, team: Team) -> None:
        if team.size > 1 and self._team not in (None, team):
            raise TaichiCompilationError("a kernel cannot reach the grids of two communicators")
        self._team = team if team.size > 1 else self._team

    def finish(self, translation: Translation) -> None:
        self._plan = plan_of(self.native.distribute(translation.emitter, self._draft))
        self._ordinary: list[tuple[Field, _core.KernelContainer]] = []
        for field, array in translation.fields.values():
            if self._team is not None and not field._is_distributed:
                translation.captures.pin(field)  # Its totals and its gradient are followed.
                self._ordinary += _leaves_of(field, array)

    def widen(self) -> bool:
        blocks = list(self._blocks)
        changes = [
            blocks[number].holding.home.widen_for(blocks[number].holding, widths)
            for number, widths in self._plan.widths
        ]
        return any(changes)

    def conduct(
        self,
        name: str,
        planner: Planner,
        parameters: list[tuple[str, Binding]],
        captures: Captures,
        make_result: Callable[[list[Any]], Any],
    ) -> None:
        plan = self._plan
        for block in self._blocks:
            captures.depend_on(block.holding.lease)
        if self._team is None:
            return
        positions = planner.array_positions
        workspaces = Workspaces(plan, positions)
        followed = workspaces.followed_arguments()
        ordinary = [field for field, _ in self._ordinary]
        placing = self._among(plan.agreement.placing_arrays)
        agenda = Agenda(
            name,
            self._team,
            plan,
            list(self._blocks),
            self._particles,
            workspaces,
            Terms(
                name, plan.agreement, self._blocks, placing, planner, parameters, captures, followed
            ),
            make_result,
            [weakref.ref(each) for each in ordinary],
            [weakref.ref(each) for each in self._among(plan.fields_given_totals).values()],
            sorted({positions[k] for k in plan.arguments_given_totals}),
            any(
                has_companion(each, "grad") for each in (*(b.held for b in self._blocks), *ordinary)
            ),
        )
        planner.add_conductor(functools.partial(conduct_call, agenda), len(plan.workspaces))

    def _among(self, arrays: Iterable[int]) -> dict[str, Field]:
        """The ordinary fields that have any of these arrays, by name."""
        found: dict[str, Field] = {}
        for field, container in self._ordinary:
            if not set(arrays).isdisjoint(container.arrays):
                name = container.name
                found[f"{name} #{len(found)}" if name in found else name] = field
        return found


def distributor_of(translation: Translation) -> Distributor:
    if translation.distributor is None:
        translation.distributor = Distributor(translation.draft)
    assert isinstance(translation.distributor, Distributor)
    return translation.distributor


def _leaves_of(field: Field, array: KernelArray) -> Iterator[tuple[Field, _core.KernelContainer]]:
    if not field._members:
        yield field, array._members
    for name, member in field._members.items():
        yield from _leaves_of(member, array._members[name])
