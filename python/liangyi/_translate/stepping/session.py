"""One call of a kernel, from its first breakpoint on.

The interpreter runs from probe to probe, and puppets follow it. A puppet's line calls `advance`,
which no debugger sees, until it is told to go to another line or to return.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from liangyi import _core
from liangyi._base.hooks import native_hook
from liangyi._translate.stepping.debuggers import wants_lines
from liangyi._translate.stepping.puppets import puppet_of
from liangyi._translate.stepping.script import RESULT, Kind, Probe, Script, values_of

_Action = Callable[[], object]


class _Level(NamedTuple):
    """A call that the interpreter is in."""

    call: tuple[int, int]
    activation: int
    probe: Probe


class _Puppet:
    def __init__(self, call: tuple[int, int]) -> None:
        self.call = call
        self.line = 0
        self.variables: dict[str, Any] = {}
        self.result: object = None


class _Session:
    def __init__(self, script: Script, launch: _core.PausedLaunch) -> None:
        self._script, self._launch = script, launch
        self._files = {probe.source.file for probe in script.probes.values()}
        self._puppets: list[_Puppet] = []
        self._levels = self._find_levels()
        self._is_shown = False  # Whether the puppets have done what the present probe asks.
        # For the innermost puppet.
        self.line = 0
        self.returns = False
        self.result: object = None
        self.pull = functools.partial(_core.drive, self.advance)

    def advance(self) -> _Action | None:
        """What the innermost puppet is to call, or None if it is to move."""
        while True:
            depth = len(self._puppets)
            is_over = depth > len(self._levels)
            if is_over or (depth and self._puppets[-1].call != self._levels[depth - 1].call):
                self.returns, self.result = True, self._puppets.pop().result
                return None
            if not self._levels:
                return None
            if self._is_shown:
                self._run()
                continue
            if depth:
                puppet, level = self._puppets[-1], self._levels[depth - 1]
                kind = level.probe.kind if depth == len(self._levels) else None
                self._update(puppet, level)
                if kind is Kind.LINE or (
                    kind is not Kind.VALUES and puppet.line != level.probe.line
                ):
                    self._move(puppet, level)
                    return None
                if kind is not None:
                    self._is_shown = True
                    if kind is Kind.BREAKPOINT:
                        return breakpoint
                    continue
            return self._enter(self._levels[depth])

    def _run(self) -> None:
        by_lines = wants_lines(self._files)
        self._levels = self._find_levels() if self._launch.run(by_lines) else []
        self._is_shown = False
        if not by_lines:
            for puppet in self._puppets:
                puppet.variables.clear()  # Those of blocks that have ended may be out of date.

    def _find_levels(self) -> list[_Level]:
        levels: list[_Level] = []
        for activation, (serial, location) in enumerate(self._launch.activations()):
            start, probe = len(levels), self._script.probes.get(location)
            while probe is not None:
                levels.insert(start, _Level((serial, probe.call), activation, probe))
                probe = probe.caller
        return levels

    def _update(self, puppet: _Puppet, level: _Level) -> None:
        for name, cell in level.probe.source.closure.items():
            with contextlib.suppress(ValueError):  # It is empty.
                puppet.variables[name] = cell.cell_contents
        numbers = iter(self._launch.inspect(level.activation, level.probe.location))
        puppet.variables |= values_of(level.probe.variables, numbers, self._launch)
        puppet.result = puppet.variables.pop(RESULT, puppet.result)

    def _move(self, puppet: _Puppet, level: _Level) -> None:
        self.line = puppet.line = level.probe.line
        self.returns = False
        self._is_shown = level is self._levels[-1] and level.probe.kind is Kind.LINE

    def _enter(self, level: _Level) -> _Action:
        source, puppet = level.probe.source, _Puppet(level.call)
        self._puppets.append(puppet)
        self._update(puppet, level)
        self._move(puppet, level)
        code = puppet_of(source, self)
        return functools.partial(eval, code, source.globals, puppet.variables)


@native_hook
def begin_stepping(script: int, launch: _core.PausedLaunch) -> Callable[[], _Action | None]:
    return _Session(Script.by_number[script], launch).advance
