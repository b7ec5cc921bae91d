"""Refuses a change to a Python list or dict that run-time code would decide on or repeat."""

from __future__ import annotations

import collections
import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from liangyi.lang.exception import TaichiSyntaxError

if TYPE_CHECKING:
    from liangyi.lang.frame import Frame

_MUTABLE = (list, dict, set, collections.deque)


class Births:
    """Where each container of a translation was first seen. Only code there may change it."""

    def __init__(self) -> None:
        # By id: the container, the number of calls around it, and that of run-time blocks.
        self._places: dict[int, tuple[Any, int, int]] = {}

    def note(self, frame: Frame, value: Any) -> None:
        if not frame.captures.tracks(value):
            for container in _containers_in([value], self._places):
                self._places[id(container)] = container, frame.call_level, frame.control_depth

    @contextlib.contextmanager
    def guard(self, frame: Frame, values: Iterable[Any]) -> Iterator[None]:
        """Around a call of Python code that can reach `values`. Undoes a change that it refuses."""
        containers = list(_containers_in(values, {}))
        watched = [each for each in containers if frame.captures.tracks(each)]
        older = [each for each in containers if self._is_older(frame, each)]
        before = {id(each): (each, _contents(each)) for each in older + watched}
        yield
        changed = {key: entry for key, entry in before.items() if _differs(*entry)}
        for container in watched:
            if id(container) in changed:
                frame.captures.read_again(container)
        refused = [changed[id(each)] for each in older if id(each) in changed]
        for container, contents in refused:
            _restore(container, contents)
        if refused:
            raise TaichiSyntaxError(
                f"this changes a Python {type(refused[0][0]).__name__}, which happens once, when "
                "the kernel is compiled, and not as often as the run-time loop or condition around "
                "it says; use a field or a variable, or make that loop or condition ti.static"
            )
        for container in containers:
            if not frame.captures.tracks(container) and id(container) in self._places:
                self.note(frame, _contents(container))

    def _is_older(self, frame: Frame, container: Any) -> bool:
        if frame.captures.tracks(container):
            level, depth = -1, 0
        elif id(container) in self._places:
            _, level, depth = self._places[id(container)]
        else:
            return False
        # What follows a conditional `return` is conditional to all but that function's own.
        callees = frame.translation.frames[level + 1 :]
        return depth < frame.control_depth or any(each.has_left_early for each in callees)


def _containers_in(values: Iterable[Any], known: dict[int, Any]) -> Iterator[Any]:
    seen: set[int] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if not isinstance(value, (*_MUTABLE, tuple)) or id(value) in seen or id(value) in known:
            continue
        seen.add(id(value))
        pending += value.values() if isinstance(value, dict) else value
        if not isinstance(value, tuple):
            yield value


def _contents(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def _differs(container: Any, before: tuple[Any, ...]) -> bool:
    now = _contents(container)
    return len(now) != len(before) or not all(map(operator.is_, now, before))


def _restore(container: Any, contents: tuple[Any, ...]) -> None:
    container.clear()
    if isinstance(container, dict):
        half = len(contents) // 2
        container.update(zip(contents[:half], contents[half:], strict=True))
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
