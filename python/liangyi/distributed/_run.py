"""One call of a kernel on distributed fields: its launches, and the messages between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiAssertionError
from liangyi.distributed import _halo, _totals
from liangyi.distributed._agenda import Agenda, Stop
from liangyi.distributed._halo import Exchange, Sides
from liangyi.distributed._ledger import plain_results


class Run:
    """Steps run together in one launch for as long as no rank needs to hear from another."""

    def __init__(self, agenda: Agenda, call: _core.ConductedCall) -> None:
        self.agenda = agenda
        self.team = agenda.team
        self.call = call
        self.workspaces: list[Any] = agenda.workspaces.make(call)
        self._next = 0  # The first step that has not been launched.
        self._scalars: list[Any] = []
        self.failure: Exception | None = None

    def run(self) -> Any:
        agenda = self.agenda
        self.announce()
        for number, stop in enumerate(agenda.stops[:-1]):
            self._prepare(number, stop)
            flights = [each.block.flight for each in stop.readings if each.block.flight is not None]
            for block, cells in stop.writes:
                block.spoil(cells)
            for particles in stop.moves:
                particles.note_moved()
            if flights:
                self._await(number, stop, flights)
        self._launch_before(len(agenda.stops) - 1)
        if folds := agenda.stops[-1].folds:
            self.fold(folds)

        # As on one process, a failed check lets the kernel end first. That keeps the ranks in step.
        if self.failure is not None:
            raise self.failure
        if not agenda.has_totals:
            if not agenda.plan.leaves_parts:
                plain_results.extend(self._scalars)
            return agenda.make_result(self._scalars)
        holders = [each() for each in agenda.fields_given_totals]
        holders += [self.call.arrays[k] for k in agenda.arguments_given_totals]
        holders = [each for each in holders if isinstance(each, np.ndarray | _core.Container)]
        is_whole = not agenda.plan.leaves_parts
        return self.team.ledger.issue(self._scalars, agenda.make_result, holders, is_whole)

    def announce(self) -> None:
        """A difference in arguments shows in the next message, and on the first call at once."""
        agenda, team = self.agenda, self.team
        if agenda.is_shared:
            team.journal.add(agenda.terms.call, agenda.terms.data_of(self.call))
            if agenda.terms.code not in team.compared:
                team.meet()
                team.compared.add(agenda.terms.code)

    def launch(self, first: int, last: int, part: int = 0) -> None:
        plan, particles = self.agenda.plan, self.agenda.particles
        scalars = [first, last, part] if plan.first_slot else []
        for number in plan.particles:
            scalars += particles[number].held, 0
        for workspace, number in plan.slot_tables:
            at = 4 + 2 * plan.particles.index(number)
            scalars[at], self.workspaces[workspace] = self.slot_table(particles[number])
        try:
            self._scalars = self.call.launch(plan.first_slot, tuple(scalars), self.workspaces)
        except TaichiAssertionError as error:
            self.failure = self.failure or error

    def slot_table(self, particles: Any) -> tuple[int, Any]:
        return particles.slot_table()

    def combine(self, groups: Sequence[_totals.Group], arrays: Any) -> None:
        failure = _totals.combine(self.team, groups, arrays, self.failure)
        self.failure = self.failure or failure

    def fold(self, all_sides: Sequence[Sides]) -> None:
        Exchange(self.team, all_sides, is_to_owners=True).wait()

    def _prepare(self, number: int, stop: Stop) -> None:
        unplaced = [each for each in stop.placed if not each.is_placed()]
        if stop.totals or stop.folds or stop.clears or unplaced:
            self._launch_before(number)
            if stop.totals:
                self.combine(stop.totals, self.workspaces)
            if stop.folds:
                self.fold(stop.folds)
            for particles in unplaced:
                particles.migrate()
            for sides in stop.clears:
                _halo.clear(sides)
        if stop.readings and _halo.is_due(stop.readings):
            self._launch_before(number)
            _halo.refresh(self.team, stop.readings, stop.later)

    def _await(self, number: int, stop: Stop, flights: Sequence[Any]) -> None:
        self._launch_before(number)
        if stop.parts:
            self.launch(number, number, stop.parts[0])
            self._next = number + 1
        for flight in flights:
            flight.wait()
        for part in stop.parts[1:]:
            self.launch(number, number, part)

    def _launch_before(self, number: int) -> None:
        if self._next < number:
            first, self._next = self._next, number
            self.launch(first, number - 1)
