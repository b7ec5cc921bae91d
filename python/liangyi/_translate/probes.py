"""Puts a probe before each statement of a kernel that is to be stepped through."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError
from liangyi._core import Expr
from liangyi._translate.containers import KernelArray, KernelPack
from liangyi._translate.dataclass_parameters import KernelDataclass, used_members
from liangyi._translate.frame import Frame
from liangyi._translate.source import Source, statements_within
from liangyi._translate.stand_ins import StandIn
from liangyi._translate.stepping import script, session  # noqa: F401 (it sets a hook)
from liangyi._translate.stepping.script import Probe, Script, Shown
from liangyi._values.struct import Struct

_DEEPEST_CONTAINER = 8


def is_library(source: Source) -> bool:
    """Whether it is this package's, and no program that comes with it."""
    module = str(source.globals.get("__name__"))
    return source.package == "liangyi" and not module.startswith(
        ("liangyi.examples", "liangyi.bench")
    )


@functools.lru_cache(64)
def _loops_of(tree: ast.FunctionDef) -> dict[ast.stmt, ast.stmt]:
    """The innermost loop around each statement that is in one."""
    loops = (each for each in statements_within(tree) if isinstance(each, ast.For | ast.While))
    return {statement: loop for loop in loops for statement in statements_within(loop)}


class Probes:
    """Its methods are called where Python would tell a debugger of a line."""

    def __init__(self) -> None:
        self.script = Script()
        self._calls = itertools.count()
        self._latest: dict[Frame, Probe] = {}

    def before(self, frame: Frame, statement: ast.stmt) -> None:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_text:
            self._add(frame, statement.lineno, script.Kind.LINE)
        if isinstance(statement, ast.Continue):
            self._add(frame, _loops_of(frame.source.tree)[statement].lineno, script.Kind.LINE)

    def after(self, frame: Frame, block: list[ast.stmt]) -> None:
        """Where control reaches the end of a block, whose variables are about to go."""
        loop: Any = _loops_of(frame.source.tree).get(block[0]) if block else None
        if loop is not None and loop.body is block:
            self._add(frame, loop.lineno, script.Kind.LINE)
        else:
            self._add(frame, 0, script.Kind.VALUES)

    def at_return(self, frame: Frame, value: object) -> None:
        self._add(frame, 0, script.Kind.VALUES, {script.RESULT: value})

    def at_breakpoint(self, frame: Frame) -> None:
        self._add(frame, self._latest[frame].line, script.Kind.BREAKPOINT)

    def end(self) -> None:
        """Breaks the cycles, which would keep fields alive."""
        self._latest.clear()

    def _add(
        self, frame: Frame, line: int, kind: script.Kind, more: dict[str, object] | None = None
    ) -> None:
        source, emitter, frames = frame.source, frame.emitter, frame.translation.frames
        if is_library(source):
            return
        earlier = self._latest.get(frame)
        callers = [each for each in frames[: frames.index(frame)] if each in self._latest]
        values: list[Expr] = []
        emitter.begin_operand()
        names = frame.names | (more or {})
        variables = {name: _shown(frame, value, values) for name, value in names.items()}
        line = line or (earlier.line if earlier else source.tree.lineno)
        location = emitter.add_location(source.file, line, source.name)
        _core.end_probe(emitter, location, values)
        self._latest[frame] = self.script.probes[location] = Probe(
            location,
            kind,
            source,
            line,
            earlier.call if earlier else next(self._calls),
            self._latest[callers[-1]] if callers else None,
            variables,
        )


def _shown(frame: Frame, value: Any, values: list[Expr], depth: int = 0) -> Shown:
    """How a debugger is to see a value, whose parts in the kernel are added to `values`."""

    def parts(items: Any) -> Iterator[Shown]:
        return (_shown(frame, item, values, depth + 1) for item in items)

    def members(entries: Any) -> dict[Any, Shown]:
        return dict(zip(entries, parts(entries.values()), strict=True))

    captures = frame.captures
    if type(value) is Expr or isinstance(value, StandIn):
        try:
            values.append(frame.emitter.value(value))
        except TaichiCompilationError:  # Its block has ended, or it is no value of the language.
            return script.Constant(captures.fix(value) if isinstance(value, StandIn) else None)
        return script.Numbers(values[-1].get_shape(), values[-1]._scalar)
    captures.pin(value)  # Or a later call could have another in its place.
    if captures.tracks(value) or depth == _DEEPEST_CONTAINER:
        return script.Constant(value)
    if isinstance(value, Struct):
        return script.Members(members(value.__entries__), value.__methods__, value.__type__)
    if type(value) is KernelDataclass:
        return script.Attributes(members(used_members(value)))
    if type(value) is KernelPack:
        return script.Attributes(members(vars(value)))
    if isinstance(value, KernelArray):
        return _shown_array(frame, value)
    if type(value) in (list, tuple):
        return script.Items(type(value), list(parts(value)))
    return script.Entries(members(value)) if type(value) is dict else script.Constant(value)


def _shown_array(frame: Frame, array: KernelArray) -> Shown:
    for field, own in frame.translation.fields.values():
        if own is array:
            return script.Constant(frame.captures.fix(field))
    if array._struct_type is not None:
        members = {name: _shown_array(frame, each) for name, each in array._members.items()}
        return script.StructArray(members, array._struct_type)
    container = array._first
    return script.Array(container.arrays[0], container.rank, container.element)
