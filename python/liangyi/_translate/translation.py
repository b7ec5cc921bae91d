"""The state of one kernel's translation, which all the functions inlined in it share."""

from __future__ import annotations

import ast
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, cast

from liangyi import _core
from liangyi._base import scope
from liangyi._base.errors import TaichiCompilationError
from liangyi._translate.mutation import Origins
from liangyi._translate.source import Located, Source
from liangyi._translate.unchecked import Draft
from liangyi.runtime import inspection, log
from liangyi.runtime.arch import gpu
from liangyi.runtime.config import Config

if TYPE_CHECKING:
    from liangyi._translate.captures import Captures
    from liangyi._translate.containers import KernelArray
    from liangyi._translate.debug_notes import DebugNotes
    from liangyi._translate.frame import Frame
    from liangyi._translate.probes import Probes
    from liangyi._translate.real_functions import Specialization
    from liangyi.data import Field

MAX_EXPANSIONS = 500_000
"""Unrolled iterations and inlined calls in one kernel."""
MAX_INSTRUCTIONS = 4_000_000
MAX_CALL_DEPTH = 200
LONG_SECONDS = 2.0
"""A translation that takes longer says why."""


class Distributor(Protocol):
    """Follows a kernel that reaches a grid of `liangyi.distributed`, which provides it."""

    def add_loop(self, container: _core.KernelContainer, indices: list[_core.Expr]) -> None: ...

    def finish(self, translation: Translation) -> None:
        """Rewrites the kernel into this rank's part of it."""

    def widen(self) -> bool:
        """Gives fields the ghosts that the kernel needs. If so, it must be translated again."""

    def conduct(
        self,
        name: str,
        planner: Any,
        parameters: list[tuple[str, Any]],
        captures: Captures,
        make_result: Callable[[list[Any]], Any],
    ) -> None:
        """Has the kernel's calls send the messages that they need."""


def issue_warnings(found: Iterable[tuple[str, str, int, type[Warning] | None]]) -> None:
    for text, file, line, category in found:
        if category is None:
            log.warn(f"{file}:{line}: {text}")
        else:
            warnings.warn_explicit(text, category, file, line)


class _Unrolling:
    def __init__(self, source: Source, node: Located) -> None:
        self.source = source
        self.node = node
        self.count = 0


class LoopConfig:
    """What `ti.loop_config` has said of the next loop."""

    threads = 0
    """1 for a serial loop, and 0 for no limit."""
    block_size = 0
    is_unordered = False
    name = ""
    lanes = 0


class Translation:
    """One kernel on its way to frontend IR."""

    def __init__(self, draft: Draft, config: Config, captures: Captures) -> None:
        self.draft = draft
        self.config = config
        self.captures = captures
        self.origins = Origins()
        self.frames: list[Frame] = []
        """Those that are being translated, outermost first."""
        self.emitter = _core.Emitter(
            draft,
            default_fp=config.default_fp.scalar,
            default_ip=config.default_ip.scalar,
            fast_math=config.fast_math,
            short_circuit=config.short_circuit_operators,
            debug=config.debug,
            check_bounds=config.debug or config.check_out_of_bound,
            drops_stray_writes=config.drop_out_of_bound_writes,
            trusts_indices=config.trust_indices,
        )
        self.distributor: Distributor | None = None
        self.locations: dict[tuple[ast.AST, int, bool], int] = {}
        """By node, by the location of its caller if calls are followed, and by `allows_nan`."""
        self.inlining = inspection.inlining_table(draft.name)
        self.debugging: DebugNotes | None = None
        self.probes: Probes | None = None
        self.allows_nan = False
        # By id, each with the field itself, so that the id stays its own.
        self.fields: dict[int, tuple[Field, KernelArray]] = {}
        self.specializations: dict[Hashable, Specialization] = {}
        self.next_loop = LoopConfig()
        self.block_local: list[Field | KernelArray] = []
        self.is_for_gpu = config.arch in gpu
        self.call_depth = 0
        self.static_depth = 0
        """Positive within `ti.static(...)` and the like, where code is plain Python."""
        self.condition_depth = 0
        """How many `if`s that are not static lie around this point, in any function."""
        self.serial_depth = 0
        """Positive where no loop may be parallel, although it is outermost."""
        self.warnings: dict[tuple[str, str, int], type[Warning]] = {}
        self.expansions = 0
        self._long_from = time.perf_counter() + LONG_SECONDS
        self._unrollings: list[_Unrolling] = []

    def warn(self, category: type[Warning], text: str, source: Source, node: Located) -> None:
        self.warnings[text, source.file, node.lineno] = category

    def issue_warnings(self) -> None:
        found = self.captures.unchecked.warnings
        found += [(text, file, line, None) for text, file, line in self.emitter.warnings()]
        found += [(*warning, category) for warning, category in self.warnings.items()]
        issue_warnings(found)

    def unroll(self, items: Iterable[object], source: Source, node: Located) -> Iterator[Any]:
        """The items of a compile-time loop, each counted against the kernel's limits."""
        unrolling = _Unrolling(source, node)
        self._unrollings.append(unrolling)
        try:
            for item in items:
                unrolling.count += 1
                self.expand()
                yield item
        finally:
            self._unrollings.remove(unrolling)

    def progress(self) -> tuple[int, int]:
        """Changes whenever code has been added to the kernel, or a function translated."""
        return self.emitter.size(), self.expansions

    def expand(self) -> None:
        """Counts one unrolled iteration or inlined call."""
        self.expansions += 1
        if self.expansions > MAX_EXPANSIONS:
            self._give_up(f"{MAX_EXPANSIONS:,} unrolled iterations and inlined calls")
        if self.emitter.size() > MAX_INSTRUCTIONS:
            self._give_up(f"{MAX_INSTRUCTIONS:,} instructions")
        if self.frames and time.perf_counter() > self._long_from:
            self._long_from = float("inf")
            log.warn(
                f"the kernel {self.draft.name} is slow to compile: it has {self.emitter.size():,} "
                f"instructions so far, and is now in {self.frames[-1].source.name}{self._cause()}"
            )

    def _give_up(self, limit: str) -> None:
        raise TaichiCompilationError(
            f"the kernel has grown past the limit of {limit}{self._cause()}"
        )

    def _cause(self) -> str:
        if not self._unrollings:
            return "; call large functions through ti.real_func"
        worst = max(self._unrollings, key=lambda unrolling: unrolling.count)
        return (
            f". This loop has been unrolled {worst.count:,} times; make it a run-time loop:\n"
            + worst.source.excerpt(worst.node)
        )


# Kernel scope is only ever entered with a whole `Translation`.
current_translation = cast(Callable[[], Translation | None], scope.current_scope)
translation_for = cast(Callable[[str], Translation], scope.kernel_scope)
