"""Calls on distributed fields inside a tape or forward mode, and `kernel.grad`.

Between calls every rank has the whole gradient of an ordinary array, as it has the whole value.
Within one, each rank has a part, since each runs a part of the code: rank 0 alone keeps what has
arrived, and the parts are added up at the end.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError
from liangyi.data import Field, Ndarray, interop
from liangyi.data.companions import has_companion, is_tensor
from liangyi.distributed import _halo, _taping, _totals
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
    if _taping.is_recording():
        return _Recorded(agenda, call).run()
    if agenda.has_gradient or (call.shapes and any(has_companion(x, "grad") for x in call.arrays)):
        return _Remembered(agenda, call).run()
    return Run(agenda, call).run()


class _Recorded(Run):
    """Exchanges, scatters and migrations record themselves."""

    def __init__(self, agenda: Agenda, call: _core.ConductedCall) -> None:
        super().__init__(agenda, call)
        self.workspaces = [_taping.buffer_of(each) for each in self.workspaces]

    def run(self) -> Any:
        team = self.team
        for block in self.agenda.blocks:
            _halo.enter_recording(block)
        for particles in self.agenda.particles:
            particles.enter_recording()
        shared = _replicated(self.agenda, self.call)
        self._fork(shared, functools.partial(_summed, team))
        result = super().run()
        self._fork(shared, lambda gradient: gradient * (team.rank == 0))
        return result

    def slot_table(self, particles: Any) -> tuple[int, Any]:
        lowest, table = particles.slot_table()
        return lowest, _taping.buffer_of(table)

    def combine(self, groups: Sequence[_totals.Group], arrays: Any) -> None:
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

    def _fork(self, arrays: Sequence[Any], change: Any) -> None:
        """Copies each array out and back, so that its gradient passes by, wherever that is kept."""
        if _taping.is_forward_mode():
            return
        for number, array in enumerate(arrays):
            port = _taping.whole_of(array)
            key = number, tuple(array.shape), array.dtype
            buffer = self.agenda.fork_buffers[key] = port.read(self.agenda.fork_buffers.get(key))
            _taping.on_the_way_back(functools.partial(_change_gradient, buffer.grad, change))
            port.write(buffer)


def _change_gradient(gradient: Any, change: Any) -> None:
    if is_tensor(gradient):
        gradient.copy_(gradient.new_tensor(change(interop.as_numpy(gradient))))
        return
    with _taping.uncounted():
        gradient.from_numpy(change(gradient.to_numpy()))


def _summed(team: Team, gradient: np.ndarray) -> np.ndarray:
    team.begin("the gradient of an ordinary array")
    team.meet()
    wide = np.array(gradient, np.promote_types(gradient.dtype, np.float32), order="C")
    return team.reduce(wide, "SUM").astype(gradient.dtype)


def _replicated(agenda: Agenda, call: _core.ConductedCall) -> list[Any]:
    """The ordinary arrays of a call that could have a gradient."""
    arrays: list[Any] = []
    for each in (*(reference() for reference in agenda.fields), *call.arrays):
        leaves = each._leaves() if isinstance(each, Field | Ndarray) else [each]
        arrays += [x for x in leaves if _is_real(x) and not any(x is y for y in arrays)]
    if arrays and agenda.plan.leaves_parts and not _taping.is_forward_mode():
        raise TaichiRuntimeError(
            f"the kernel {agenda.name} has no gradient on several ranks: it divides its work by "
            "hand, so nothing tells which of its ordinary arrays are each rank's own"
        )
    if any(isinstance(each, Field) and not each._storage.is_plain for each in arrays):
        raise TaichiRuntimeError(
            f"the kernel {agenda.name} has no gradient on several ranks, since it reaches a sparse "
            "or quantised field of real numbers"
        )
    return arrays


def _is_real(array: Any) -> bool:
    if isinstance(array, Field | Ndarray):
        return array._dtype.is_real
    if isinstance(array, np.ndarray):
        return array.dtype.kind == "f" and array.flags.writeable
    return is_tensor(array) and array.is_floating_point()


class _Past(NamedTuple):
    """What a call's gradient needs of it."""

    seed: int
    workspaces: list[Any]
    parts: list[Arrays]  # The workspaces before each time that totals were combined.
    moves: list[int]  # How often each set of particles had migrated at the first launch.

    def bytes(self) -> int:
        return sum(each.nbytes for arrays in (self.workspaces, *self.parts) for each in arrays)


class _Remembered(Run):
    """A plain call, which `kernel.grad` may follow."""

    def __init__(self, agenda: Agenda, call: _core.ConductedCall) -> None:
        super().__init__(agenda, call)
        self._past = _Past(call.seed, self.workspaces, [], [])

    def run(self) -> Any:
        result = super().run()
        recent, key = self.agenda.recent, self.call.all_scalars()
        recent.pop(key, None)
        recent[key] = self._past
        while len(recent) > min(
            _REMEMBERED_CALLS, 1 + _REMEMBERED_BYTES // (self._past.bytes() + 1)
        ):
            del recent[next(iter(recent))]
        return result

    def launch(self, first: int, last: int, part: int = 0) -> None:
        if first == 0:
            self._past.moves[:] = [each.moves for each in self.agenda.particles]
        super().launch(first, last, part)

    def combine(self, groups: Sequence[_totals.Group], arrays: Any) -> None:
        self._past.parts.append([each.copy() for each in arrays])
        super().combine(groups, arrays)


class _Reversal(Run):
    """`kernel.grad`. A step's reads of ghosts become a scatter, and its scatters reads."""

    def undo(self) -> None:
        agenda, team = self.agenda, self.team
        past = self._recall()
        gradients = [
            interop.gradient_of(each, "an array") if is_tensor(each) else each.grad
            for each in _replicated(agenda, self.call)
            if has_companion(each, "grad")
        ]
        team.begin(f"the gradient of the kernel {agenda.name}")
        self.call.seed = past.seed
        team.journal.add(agenda.terms.call, agenda.terms.data_of(self.call))
        self.workspaces = [_taping.buffer_of(each) for each in past.workspaces]
        parts = list(past.parts)

        for gradient in gradients:
            _change_gradient(gradient, lambda values: values * (team.rank == 0))
        for number, stop in reversed(list(enumerate(agenda.stops[:-1]))):
            reads = [Sides(each.block, each.mask, "add") for each in stop.readings]
            self._undo_step(number, reads, stop.scatters)
            if stop.totals:
                self._undo_totals(stop.totals, parts.pop(), past.workspaces)
        for gradient in gradients:
            _change_gradient(gradient, functools.partial(_summed, team))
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
