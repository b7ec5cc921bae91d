"""`ti.precompile` and `ti.wait_for_compiler`."""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Iterator
from typing import Any

from liangyi import _core
from liangyi._base import programs
from liangyi._translate.signature import Kind, Parameter

_QUIET_SECONDS = 1.0
_BAR_WIDTH = 24

#: A kernel, and the arguments of a call.
_Call = tuple[Any, tuple[object, ...]]


def precompile(*kernels: object, progress: bool | None = None) -> None:
    """Compiles kernels to machine code on all cores, and runs none of them.

    Args:
        *kernels: Each is a kernel, a tuple of a kernel and arguments like those that it will get,
            or a data-oriented object. Numbers, vectors and structs at the end of the arguments may
            be left out. An object stands for those of its kernels that need no others.
        progress: Whether to show a bar on the standard error. By default one appears after a
            second, in a terminal or a notebook.
    """
    calls = [call for each in kernels for call in _calls_for(each)]
    program = programs.current()
    with _Bar(progress) as bar:
        for done, (kernel, arguments) in enumerate(calls):
            bar.show(done / len(calls) / 2, kernel.__name__)
            kernel._compile(*arguments)
        _wait(program, bar, 1 / 2)


def wait_for_compiler(progress: bool | None = None) -> None:
    """Returns once every kernel that has been called has its machine code.

    Call it between the warm-up of a benchmark and its timing. `progress` is as for `precompile`.
    """
    program = programs.current()
    _core.request_machine_code(program)
    with _Bar(progress) as bar:
        _wait(program, bar, 0)


def _wait(program: _core.Program, bar: _Bar, start: float) -> None:
    most = 0.0
    while (left := _core.wait_for_next_part(program)) > 0:
        most = max(most, left)
        bar.show(1 - (1 - start) * left / most, "machine code")


def _calls_for(given: Any) -> Iterator[_Call]:
    target, *arguments = given if isinstance(given, tuple) and given else (given,)
    kernel: Any = getattr(target, "__func__", target)
    if issubclass(type(kernel), _core.Kernel):
        if kernel is not target:
            arguments.insert(0, target.__self__)
        if needed := _needed(kernel, len(arguments)):
            raise TypeError(
                f"the code of {kernel.__name__} depends on its argument '{needed[0].name}'; give "
                f"ti.precompile a tuple such as ({kernel.__name__}, ...) with arguments up to "
                f"'{needed[-1].name}'"
            )
        yield _call(kernel, arguments)
    elif hasattr(given, "_data_oriented") and not isinstance(given, type):
        for name in dir(type(given)):
            member = inspect.getattr_static(given, name, None)
            if isinstance(member, _core.Kernel) and not _needed(member, 1):
                yield _call(member, [given])
    else:
        is_class = isinstance(given, type) and hasattr(given, "_data_oriented")
        repair = "; a class's kernels are compiled for each instance, so give one" * is_class
        raise TypeError(
            "ti.precompile takes kernels, tuples of a kernel and its arguments, and data-oriented "
            f"objects, not {given!r}{repair}"
        )


def _needed(kernel: Any, given: int) -> list[Parameter]:
    """The parameters after the first few that decide the code, and have no default."""
    definition = kernel._definition
    required = definition.parameters[: len(definition.parameters) - len(definition.defaults)]
    return [each for each in required[given:] if each.kind is not Kind.value]


def _call(kernel: Any, arguments: list[object]) -> _Call:
    definition = kernel._definition
    missing = len(definition.parameters) - len(definition.defaults) - len(arguments)
    return kernel, (*arguments, *[None] * missing)


class _Bar:
    def __init__(self, is_wanted: bool | None) -> None:
        self._is_shown = False
        self._from = time.perf_counter()
        if is_wanted is None:
            is_wanted = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()) is True
            self._from += _QUIET_SECONDS
        self._is_wanted = is_wanted

    def __enter__(self) -> _Bar:
        return self

    def show(self, share: float, doing: str) -> None:
        if self._is_wanted and time.perf_counter() >= self._from:
            self._is_shown = True
            bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
            print(f"\rcompiling [{bar}] {share:4.0%} {doing:32.32}", end="", file=sys.stderr)
            sys.stderr.flush()

    def __exit__(self, failure: object, *_: object) -> None:
        if self._is_shown:
            if failure is None:
                self.show(1, "done")
            print(file=sys.stderr)
