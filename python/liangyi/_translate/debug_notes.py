"""What a translation notes for `check_nan`, `check_races` and `breakpoint()`, beside the IR."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError
from liangyi._translate.frame import Flow, Frame, visits
from liangyi._translate.probes import Probes, is_library
from liangyi._translate.translation import Translation
from liangyi.runtime.config import Config


class NeedsProbes(BaseException):
    """The kernel has a breakpoint, and must be translated again so that it can be stepped."""


def is_wanted(config: Config) -> bool:
    return config.check_nan or config.check_races or config.interpret


class DebugNotes:
    """The names of loop indices and the chains of calls, which the reports of the checks give."""

    def __init__(self, translation: Translation, probes: Probes | None) -> None:
        self.probes = probes
        self._emitter = translation.emitter
        self._loops: list[tuple[int, list[tuple[str, int, int]]]] = []

    def note_loop(self, frame: Frame, target: ast.expr, indices: Sequence[object]) -> None:
        targets = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        names = [frame.source.text(each) for each in targets]
        if len(names) != len(indices):
            names = [f"{names[0]}[{k}]" for k in range(len(indices))]
        values = [each for each in indices if type(each) is _core.Expr and not each.get_shape()]
        if values and len(values) == len(names):
            described = [_core.describe_index(self._emitter, each) for each in values]
            named = [(name, *each[:2]) for name, each in zip(names, described, strict=True)]
            self._loops.append((described[0][2], named))

    def finish(self, translation: Translation, frame: Frame) -> None:
        config, loops, probes = translation.config, self._loops, self.probes
        if translation.distributor is not None:
            if probes is not None:
                raise TaichiCompilationError(
                    "breakpoint() cannot stop a kernel on distributed fields; use plain fields"
                )
            # Rewriting it for one rank has numbered its values afresh.
            loops = [(at, [(name, 0, k) for name, _, k in indices]) for at, indices in loops]
        translation.draft.note_debugging(
            config.check_nan,
            config.check_races and not is_library(frame.source),
            probes is not None or (config.interpret and translation.distributor is None),
            [(own, caller) for (_, caller, _), own in translation.locations.items() if caller],
            [own for (_, _, allows_nan), own in translation.locations.items() if allows_nan],
            loops,
            probes.script.ranks() if probes else [],
            probes.script.number if probes else 0,
        )


def allow_nan() -> contextlib.AbstractContextManager[None]:
    """Under `with ti.allow_nan():`, `check_nan` lets a kernel make a NaN or overflow.

    That includes the functions which are called there.
    """
    return contextlib.nullcontext()


@visits(ast.With)
def _with(frame: Frame, node: ast.With) -> Flow | None:
    for item in node.items:
        call = item.context_expr
        callee = frame.evaluate(call.func) if isinstance(call, ast.Call) and not call.args else None
        if callee is not allow_nan or item.optional_vars:
            raise TaichiSyntaxError(
                "'with' is not supported in a kernel, except as 'with ti.allow_nan():'"
            )
    translation = frame.translation
    outer, translation.allows_nan = translation.allows_nan, True
    flow = frame.execute(node.body)
    translation.allows_nan = outer
    return flow


def break_here(frame: Frame, _: object, args: list[Any], keywords: dict[str, Any]) -> None:
    """The builtin `breakpoint`."""
    translation = frame.translation
    frame.captures.unchecked.has_effects = True  # What it becomes depends on the process.
    if args or keywords:
        raise TaichiSyntaxError("breakpoint() takes no arguments in a kernel")
    if os.environ.get("PYTHONBREAKPOINT") == "0" and sys.breakpointhook is sys.__breakpointhook__:
        return
    if translation.is_for_gpu:
        raise TaichiCompilationError(
            f"breakpoint() needs ti.init(arch=ti.cpu), but the arch is "
            f"{translation.config.arch.name}; a GPU cannot stop in a kernel"
        )
    if translation.probes is None:
        raise NeedsProbes
    translation.probes.at_breakpoint(frame)
