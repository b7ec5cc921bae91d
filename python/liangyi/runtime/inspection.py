"""Lets `print_ir`, the profiler and the command line watch the compiler."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType
from typing import NamedTuple

from liangyi import _core
from liangyi.runtime import log
from liangyi.runtime.config import Config


class Translated(NamedTuple):
    """A translation of a kernel that has just been made."""

    templates: dict[str, object]  # Its template arguments, by name.
    is_for_captures: bool  # An earlier one had the same arguments, and captured other values.


class Watcher(NamedTuple):
    """What to show of each kernel that is compiled. The functions may be called on any thread."""

    stages: list[str]
    show_stage: Callable[[str, str, str], None] | None = None  # kernel, stage, text
    show_loops: Callable[[str, list[_core.LoopReport]], None] | None = None  # kernel, loops
    note_compile_time: Callable[[str, float], None] | None = None  # kernel, seconds
    note_program: Callable[[_core.Program, Config], None] | None = None  # When one has started.
    # Given a kernel's name, file and line, what the compiler and the other hooks should call it.
    label_kernel: Callable[[str, str, int], str] | None = None
    note_translation: Callable[[str, Translated], None] | None = None
    # Gives a table for a translation to fill with the file, line and caller of each location.
    inlining_table: Callable[[str], dict[int, tuple[str, int, int]]] | None = None


_override: Watcher | None = None

compile_times: dict[str, float] = {}  # Seconds by the kernel's name, since the last reset.


def _add_compile_time(kernel: str, seconds: float) -> None:
    compile_times[kernel] = compile_times.get(kernel, 0.0) + seconds
    if _override and _override.note_compile_time:
        _override.note_compile_time(kernel, seconds)


@contextlib.contextmanager
def timed_compile(kernel: str) -> Iterator[None]:
    """Adds the Python part of a compilation to `compile_times`, unless it fails."""
    start = time.perf_counter()
    yield
    _add_compile_time(kernel, time.perf_counter() - start)


def label_of(name: str, code: CodeType) -> str:
    """What to call a kernel that is about to be compiled."""
    if _override and _override.label_kernel:
        return _override.label_kernel(name, code.co_filename, code.co_firstlineno)
    return name


def note_translation(label: str, describe: Callable[[], Translated]) -> None:
    if _override and _override.note_translation:
        _override.note_translation(label, describe())


def follows_inlining() -> bool:
    """Whether each call of a function must have locations of its own."""
    return bool(_override and _override.inlining_table)


def inlining_table(label: str) -> dict[int, tuple[str, int, int]] | None:
    return _override.inlining_table(label) if _override and _override.inlining_table else None


def is_watched() -> bool:
    return _override is not None


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """As `watch_all_programs`, for a while."""
    global _override
    before, _override = _override, watcher
    try:
        yield
    finally:
        _override = before


def watch_all_programs(watcher: Watcher) -> None:
    """Makes every later `ti.init` use `watcher`, whatever its options say."""
    global _override
    _override = watcher


def stage_text(kernel: str, stage: str, text: str) -> str:
    """A stage under its heading."""
    return f"=== {kernel}: {stage} ===\n{text.rstrip()}\n\n"


def attach(native: _core.ProgramOptions, config: Config) -> bool:
    """Adds the wanted hooks to `_core.ProgramOptions`. Returns whether stages are shown."""
    watcher = _override or Watcher(_stages_of(config), _print_stage)
    native.show_stages = watcher.stages
    _core.watch_times(native, _add_compile_time)
    _core.watch_slow_kernels(native, log.warn)
    if watcher.stages and watcher.show_stage:
        _core.watch_stages(native, watcher.show_stage)
    if watcher.show_loops:
        _core.watch_loops(native, watcher.show_loops)
    return bool(watcher.stages)


def announce(program: _core.Program, config: Config) -> None:
    """Tells the watcher of a program that has just started."""
    if _override and _override.note_program:
        _override.note_program(program, config)


def _stages_of(config: Config) -> list[str]:
    wanted = {
        "layout": config.print_ir,
        "frontend": config.print_ir,
        "shallow": config.print_ir,
        "deep": config.print_ir,
        "llvm": config.print_kernel_llvm_ir or config.print_kernel_llvm_ir_optimized,
        "asm": config.print_kernel_asm,
    }
    return [stage for stage, shown in wanted.items() if shown]


def _print_stage(kernel: str, stage: str, text: str) -> None:
    sys.stdout.write(stage_text(kernel, stage, text))
