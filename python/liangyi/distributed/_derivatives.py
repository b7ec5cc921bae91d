"""Calls on distributed fields inside a tape or forward mode, and `kernel.grad`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError
from liangyi.ad._recorder import Recorder, open_tape
from liangyi.ad._recording import paused
from liangyi.data.companions import has_companion
from liangyi.distributed import _halo, _replicas, _taping, _totals
from liangyi.distributed._agenda import Agenda
from liangyi.distributed._halo import Exchange, Sides
from liangyi.distributed._run import Run
from liangyi.distributed._taping import Arrays, Port
from liangyi.distributed._team import Team

_REMEMBERED_CALLS = 16384
_REMEMBERED_BYTES = 2**26


def conduct_call(agenda: Agenda, call: _core.ConductedCall) -> Any:
    if call.is_reverse:
        return _Reversal(agenda, call).undo()
    if _core.is_paused():
        return _Rewound(agenda, call).run()
    if _taping.is_recording():
        return _Recorded(agenda, call).run()
    if agenda.has_gradient or (call.shapes and any(has_companion(x, "grad") for x in call.arrays)):
        return _Remembered(agenda, call).run()
    return Run(agenda, call).run()


class _Past(NamedTuple):
    """What a call's gradient needs of it."""

    seed: int
    workspaces: Arrays
    parts: list[Arrays]  # The workspaces before each time that totals were combined.
    moves: list[int]  # How often each set of particles had migrated at the first launch.

    def bytes(self) -> int:
        return sum(each.nbytes for arrays in (self.workspaces, *self.parts) for each in arrays)


class _Remembered(Run):
    """A call that `kernel.grad` may follow."""

    def __init__(self, agenda: Agenda, call: _core.ConductedCall) -> None:
        super().__init__(agenda, call)
        self._parts: list[Arrays] = []
        self._moves: list[int] = []

    def run(self) -> Any:
        result = super().run()
        past = _Past(self.call.seed, self._copy_workspaces(), self._parts, self._moves)
        recent, key = self.agenda.recent, self.call.all_scalars()
        recent.pop(key, None)
        recent[key] = past
        while len(recent) > min(_REMEMBERED_CALLS, 1 + _REMEMBERED_BYTES // (past.bytes() + 1)):
            del recent[next(iter(recent))]
        return result

    def launch(self, first: int, last: int, part: int = 0) -> None:
        if first == 0:
            self._moves = [each.moves for each in self.agenda.particles]
        super().launch(first, last, part)

    def combine(self, groups: Sequence[_totals.Group], arrays: Any) -> None:
        self._parts.append(self._copy_workspaces())
        super().combine(groups, arrays)

    def _copy_workspaces(self) -> Arrays:
        with paused():
            return [np.array(each) for each in self.workspaces]


class _Rewound(_Remembered):
    """Made from a tape's reverse pass, which changes fields behind the back of their ghosts."""

    def run(self) -> Any:
        if self.agenda.particles:
            raise TaichiRuntimeError(
                f"on several ranks, '{self.agenda.name}' cannot run during a tape's reverse pass "
                "or a check of gradients, since it reaches particles"
            )
        self._spoil()
        try:
            return super().run()
        finally:
            self._spoil()

    def _spoil(self) -> None:
        for block in self.agenda.blocks:
            block.spoil()


class _Recorded(_Remembered):
    """Exchanges, scatters and migrations record themselves."""

    def __init__(self, agenda: Agenda, call: _core.ConductedCall) -> None:
        super().__init__(agenda, call)
        self.workspaces = [_taping.buffer_of(each) for each in self.workspaces]

    def run(self) -> Any:
        recorder, tape, team = _core.recorder(), open_tape(), self.team
        if recorder is not None and recorder.mode is _core.CallRecorderMode.capture:
            raise TaichiRuntimeError(
                f"on several ranks, '{self.agenda.name}' has a gradient only on a ti.ad.Tape"
            )
        for block in self.agenda.blocks:
            _halo.enter_recording(block)
        for particles in self.agenda.particles:
            particles.enter_recording()
        if tape is None:
            return super().run()

        # Which arrays have a gradient is known only once the call has written to them.
        shared: list[Any] = []
        tape.insert(None, functools.partial(_change_all, shared, tape, _replicas.add_up, team))
        self.call.replace_unusual_values(functools.partial(_replicas.shared_out, team))
        result = super().run()
        shared += _replicated(self.agenda, self.call, tape)
        cells: Any = self.call.result_cells
        arriving = shared if cells is None else shared + cells.arrays
        tape.insert(
            None, functools.partial(_change_all, arriving, tape, _replicas.keep_first, team)
        )
        return result if cells is None else cells.follow(result)

    def slot_table(self, particles: Any) -> tuple[int, Any]:
        lowest, table = particles.slot_table()
        return lowest, _taping.buffer_of(table)

    def combine(self, groups: Sequence[_totals.Group], arrays: Any) -> None:
        self._parts.append(self._copy_workspaces())
        used = sorted({k for each in groups for k in (each.workspace, each.marks)} - {-1})
        ports = [Port(self.workspaces[k]) for k in used]
        inputs, outputs = [port.read() for port in ports], [port.new_buffer() for port in ports]
        parts: dict[int, np.ndarray] = {}
        wholes: dict[int, np.ndarray] = {}

        def compute(values: Arrays) -> Arrays:
            parts.update(zip(used, values, strict=True))
            wholes.update({k: part.copy() for k, part in parts.items()})
            Run.combine(self, groups, wholes)
            return list(wholes.values())

        def derive(is_transposed: bool, values: Arrays) -> Arrays:
            derivatives = dict(zip(used, values, strict=True))
            _totals.derive(self.team, groups, parts, wholes, derivatives, is_transposed)
            return values

        _taping.link(
            inputs,
            outputs,
            compute,
            functools.partial(derive, False),
            functools.partial(derive, True),
        )
        for port, buffer in zip(ports, outputs, strict=True):
            port.write(buffer)


def _change_all(arrays: Sequence[Any], tape: Recorder | None, change: Any, team: Team) -> None:
    for array in arrays:
        _replicas.change_gradient(array, tape, functools.partial(change, team))


def _replicated(agenda: Agenda, call: _core.ConductedCall, tape: Recorder | None) -> list[Any]:
    """The ordinary arrays of a call that have a gradient."""
    candidates = *(reference() for reference in agenda.fields), *call.arrays
    arrays = _replicas.with_gradients(candidates, tape, agenda.name)
    if agenda.plan.leaves_parts and (arrays or call.result_cells is not None):
        raise TaichiRuntimeError(
            f"the kernel {agenda.name} has no gradient on several ranks: it divides its work by "
            "hand, so nothing tells which of its ordinary values are each rank's own"
        )
    return arrays


class _Reversal(Run):
    """`kernel.grad`. A step's reads of ghosts become a scatter, and its scatters reads."""

    def undo(self) -> None:
        agenda, team = self.agenda, self.team
        past = self._recall()
        shared = _replicated(agenda, self.call, None)
        team.begin(f"the gradient of the kernel {agenda.name}")
        self.call.seed = past.seed
        team.journal.add(agenda.terms.call, agenda.terms.data_of(self.call))
        self.workspaces = [_taping.buffer_of(each) for each in past.workspaces]
        parts = list(past.parts)

        _change_all(shared, None, _replicas.keep_first, team)
        for number, stop in reversed(list(enumerate(agenda.stops[:-1]))):
            reads = [Sides(each.block, each.mask, "add") for each in stop.readings]
            self._undo_step(number, reads, stop.scatters)
            if stop.totals:
                self._undo_totals(stop.totals, parts.pop(), past.workspaces)
        _change_all(shared, None, _replicas.add_up, team)
        for block in agenda.blocks:
            if (adjoint := block.companion("adjoint")) is not None:
                adjoint.spoil()
        if self.failure is not None:
            raise self.failure

    def _recall(self) -> _Past:
        agenda = self.agenda
        past = agenda.recent.get(self.call.all_scalars())
        if past is None and not (self.workspaces or agenda.particles or self.call.draws):
            return _Past(0, [], [], [])
        if past is None:
            raise TaichiRuntimeError(
                f"on several ranks, the gradient of '{agenda.name}' needs a recent call with the "
                "same arguments; call it first, or use a ti.ad.Tape"
            )
        if past.moves != [each.moves for each in agenda.particles]:
            raise TaichiRuntimeError(
                f"particles have moved between ranks since '{agenda.name}' began, which only a "
                "ti.ad.Tape can undo"
            )
        return past

    def _undo_step(self, number: int, reads: list[Sides], scatters: list[Sides]) -> None:
        gathers, sums = _of_adjoints(scatters), _of_adjoints(reads)
        if any(each.combine != "add" for each in gathers):
            raise TaichiRuntimeError(
                f"'{self.agenda.name}' updates ghosts other than with +=, which only a ti.ad.Tape "
                "can differentiate"
            )
        # A tape may have put back earlier values, so what is known of ghosts does not hold.
        Exchange(self.team, [each._replace(combine="none") for each in (*reads, *gathers)]).wait()
        for sides in sums:
            _halo.clear(sides)
        self.launch(number, number)
        self.fold(sums)
        for sides in (*sums, *gathers):
            _halo.clear(sides)
        for sides in reads:
            sides.block.spoil()

    def _undo_totals(self, groups: Sequence[_totals.Group], parts: Arrays, wholes: Arrays) -> None:
        real = {
            k: x.grad for k, x in enumerate(self.workspaces) if getattr(x, "grad", None) is not None
        }
        values = {k: gradient.to_numpy() for k, gradient in real.items()}
        _totals.derive(self.team, groups, parts, wholes, values, is_transposed=True)
        for k, gradient in real.items():
            gradient.from_numpy(values[k])
            self.workspaces[k].from_numpy(parts[k])


def _of_adjoints(all_sides: Sequence[Sides]) -> list[Sides]:
    pairs = ((sides.block.companion("adjoint"), sides) for sides in all_sides)
    return [sides._replace(block=adjoint) for adjoint, sides in pairs if adjoint is not None]
