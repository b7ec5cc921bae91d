"""`perf_dispatch`: several implementations of one function, of which calls take the fastest."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import perf_counter
from types import MethodType
from typing import Any

from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError, TaichiSyntaxError
from liangyi._translate.ahead import wait_for_compiler
from liangyi.runtime import state

_Function = Callable[..., Any]

_MOST_CONTESTS = 1024


@dataclass(frozen=True)
class _Rules:
    warmup: int
    active: int
    repeat_after_count: int
    repeat_after_seconds: float


class _Contest:
    """The implementations take turns at the calls, and then the winner takes all for a while."""

    _winner: _Function | None
    _seconds: list[float]
    _calls: int
    _won_at: float

    def __init__(self, entrants: tuple[_Function, ...], rules: _Rules) -> None:
        self._entrants = entrants
        self._rules = rules
        self._begin()

    def call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._winner is not None and self._is_due_again():
            self._begin()
        if (winner := self._winner) is not None:
            self._calls += 1
            return winner(*args, **keywords)

        turn, which = divmod(self._calls, len(self._entrants))
        state.sync()
        start = perf_counter()
        result = self._entrants[which](*args, **keywords)
        state.sync()
        if turn >= self._rules.warmup:
            self._seconds[which] += perf_counter() - start
        if turn == 0 and programs.active() is not None:
            wait_for_compiler(progress=False)  # The contest is between machine codes.
        self._calls += 1
        if self._calls >= (self._rules.warmup + self._rules.active) * len(self._entrants):
            self._winner = self._entrants[self._seconds.index(min(self._seconds))]
            self._calls, self._won_at = 0, perf_counter()
        return result

    def _begin(self) -> None:
        self._winner = None
        self._seconds = [0.0] * len(self._entrants)
        self._calls = 0
        self._won_at = 0.0

    def _is_due_again(self) -> bool:
        rules = self._rules
        return (
            0 < rules.repeat_after_count <= self._calls
            or 0 < rules.repeat_after_seconds <= perf_counter() - self._won_at
        )


class Dispatcher:
    """Stands for the prototype that `perf_dispatch` decorates."""

    def __init__(self, prototype: _Function, geometry_of: Callable[..., Hashable], rules: _Rules):
        functools.update_wrapper(self, prototype)
        self._name = prototype.__name__
        self._parameters = list(inspect.signature(prototype).parameters)
        self._geometry_of = geometry_of
        self._rules = rules
        self._implementations: list[tuple[_Function, Callable[..., object] | None]] = []
        self._contests: dict[Hashable, _Contest] = {}

    def register(
        self,
        implementation: _Function | None = None,
        *,
        is_compatible: Callable[..., object] | None = None,
    ) -> Any:
        """A decorator that adds a kernel or a function, for the calls that `is_compatible` with."""
        if implementation is None:
            return functools.partial(self.register, is_compatible=is_compatible)
        parameters = list(inspect.signature(implementation).parameters)
        if parameters != self._parameters:
            raise TaichiSyntaxError(
                f"an implementation of {self._name} must have its parameters, {self._parameters}, "
                f"and not {parameters}"
            )
        self._implementations.append((implementation, is_compatible))
        return implementation

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        entrants = [
            implementation
            for implementation, suits in self._implementations
            if suits is None or suits(*args, **keywords)
        ]
        if not entrants:
            raise TaichiRuntimeError(
                f"none of the {len(self._implementations)} implementations that are registered for "
                f"{self._name} is compatible with these arguments"
            )
        if len(entrants) == 1 or state.config().deterministic:
            return entrants[0](*args, **keywords)
        # Only the hash is kept, since the geometry may hold the arguments.
        key = hash(self._geometry_of(*args, **keywords)), *map(id, entrants)
        contest = self._contests.pop(key, None) or _Contest(tuple(entrants), self._rules)
        self._contests[key] = contest
        if len(self._contests) > _MOST_CONTESTS:
            self._contests.pop(next(iter(self._contests)), None)
        return contest.call(args, keywords)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def perf_dispatch(
    *,
    get_geometry_hash: Callable[..., Hashable],
    warmup: int = 3,
    active: int = 1,
    repeat_after_count: int = 0,
    repeat_after_seconds: float = 1.0,
) -> Callable[[_Function], Dispatcher]:
    """Decorates a prototype, each of whose calls runs one implementation that was registered.

    Args:
        get_geometry_hash: Takes a call's arguments. Calls with equal results share their timings.
        warmup: How many calls each implementation gets before it is timed.
        active: How many are timed.
        repeat_after_count, repeat_after_seconds: When the choice is made again; 0 for never.
    """
    if warmup < 0 or active < 1:
        raise ValueError(f"perf_dispatch needs warmup >= 0 and active >= 1, not {warmup, active}")
    rules = _Rules(warmup, active, repeat_after_count, repeat_after_seconds)
    return lambda prototype: Dispatcher(prototype, get_geometry_hash, rules)
