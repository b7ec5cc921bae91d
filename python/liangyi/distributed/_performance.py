"""One call of a kernel on distributed fields: its launches, and the messages between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiAssertionError
from liangyi.distributed import _halo, _totals
from liangyi.distributed._halo import Exchange, Sides
from liangyi.distributed._ledger import plain_results
from liangyi.distributed._score import Bar, Score


class Performance:
    """Steps run together in one launch for as long as no rank needs to hear from another."""

    def __init__(self, score: Score, call: _core.ConductedCall) -> None:
        self.score = score
        self.team = score.team
        self.call = call
        self.workspaces: list[Any] = score.workspaces.make(call)
        self._next = 0  # The first step that has not been launched.
        self._scalars: list[Any] = []
        self.failure: Exception | None = None

    def run(self) -> Any:
        score = self.score
        self.announce()
        for number, bar in enumerate(score.bars[:-1]):
            self._prepare(number, bar)
            flights = [each.block.flight for each in bar.readings if each.block.flight is not None]
            for block, cells in bar.writes:
                block.spoil(cells)
            for particles in bar.moves:
                particles.note_moved()
            if flights:
                self._await(number, bar, flights)
        self._launch_before(len(score.bars) - 1)
        if folds := score.bars[-1].folds:
            self.fold(folds)

        # As on one process, a failed check lets the kernel end first. That keeps the ranks in step.
        if self.failure is not None:
            raise self.failure
        if not score.has_totals:
            if not score.plan.leaves_parts:
                plain_results.extend(self._scalars)
            return score.make_result(self._scalars)
        holders = [each() for each in score.fields_given_totals]
        holders += [self.call.arrays[k] for k in score.arguments_given_totals]
        holders = [each for each in holders if isinstance(each, np.ndarray | _core.Container)]
        is_whole = not score.plan.leaves_parts
        return self.team.ledger.issue(self._scalars, score.make_result, holders, is_whole)

    def announce(self) -> None:
        """A difference in arguments shows in the next message, and on the first call at once."""
        score, team = self.score, self.team
        if score.is_shared:
            team.journal.add(score.terms.call, score.terms.data_of(self.call))
            if score.terms.code not in team.compared:
                team.meet()
                team.compared.add(score.terms.code)

    def launch(self, first: int, last: int, part: int = 0) -> None:
        plan, particles = self.score.plan, self.score.particles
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

    def _prepare(self, number: int, bar: Bar) -> None:
        unplaced = [each for each in bar.placed if not each.is_placed()]
        if bar.totals or bar.folds or bar.clears or unplaced:
            self._launch_before(number)
            if bar.totals:
                self.combine(bar.totals, self.workspaces)
            if bar.folds:
                self.fold(bar.folds)
            for particles in unplaced:
                particles.migrate()
            for sides in bar.clears:
                _halo.clear(sides)
        if bar.readings and _halo.is_due(bar.readings):
            self._launch_before(number)
            _halo.refresh(self.team, bar.readings, bar.later)

    def _await(self, number: int, bar: Bar, flights: Sequence[Any]) -> None:
        self._launch_before(number)
        if bar.parts:
            self.launch(number, number, bar.parts[0])
            self._next = number + 1
        for flight in flights:
            flight.wait()
        for part in bar.parts[1:]:
            self.launch(number, number, part)

    def _launch_before(self, number: int) -> None:
        if self._next < number:
            first, self._next = self._next, number
            self.launch(first, number - 1)
