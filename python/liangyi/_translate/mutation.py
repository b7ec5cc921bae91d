"""Refuses a change to a Python list or dict that run-time code would decide on or repeat."""

from __future__ import annotations

import collections
import contextlib
import operator
from collections.abc import Container, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from liangyi._base.errors import TaichiSyntaxError

if TYPE_CHECKING:
    from liangyi._translate.frame import Frame

_MUTABLE = (list, dict, set, collections.deque)
CONTAINERS = (*_MUTABLE, tuple)


class Origins:
    """Where each container of a translation was first seen. Only code there may change it."""

    def __init__(self) -> None:
        # By id: the container, the number of calls around it, that of run-time blocks, and when.
        self._places: dict[int, tuple[object, int, int, int]] = {}

    def note(self, frame: Frame, value: object) -> None:
        if not frame.captures.tracks(value):
            here = frame.call_level, frame.control_depth, frame.translation.expansions
            for container in containers_in([value], self._places):
                self._places[id(container)] = container, *here

    def note_captured(self, value: object) -> None:
        for container in containers_in([value]):
            self._places[id(container)] = container, -1, 0, 0

    @contextlib.contextmanager
    def guard(self, frame: Frame, containers: Iterable[object]) -> Iterator[None]:
        """Around a call of Python code that may change these. Undoes a change that it refuses."""
        before = [
            (each, _contents(each))
            for each in containers
            if isinstance(each, _MUTABLE)
            and (frame.captures.tracks(each) or self._is_from_outer_block(frame, each))
        ]
        yield
        refused = None
        for container, contents in before:
            if not _differs(container, contents):
                continue
            if self._is_from_outer_block(frame, container):
                _restore(refused := container, contents)
            frame.captures.read_again(container)
        if refused is not None:
            raise TaichiSyntaxError(
                f"this changes a Python {type(refused).__name__}, which happens once, when the "
                "kernel is compiled, and not as often as the run-time loop or condition around it "
                "says; use a field or a variable, or make that loop or condition ti.static"
            )

    def _is_from_outer_block(self, frame: Frame, container: object) -> bool:
        if frame.captures.tracks(container):
            level, depth, time = -1, 0, 0
        elif id(container) in self._places:
            _, level, depth, time = self._places[id(container)]
        else:
            return False
        loops = (loop for each in frame.translation.frames for loop in each.loops)
        if any(loop.may_be_left and time < loop.began for loop in loops):
            return True
        # What follows a conditional `return` is conditional to all but that function's own.
        callees = frame.translation.frames[level + 1 :]
        return depth < frame.control_depth or any(each.has_left_early for each in callees)


def containers_in(values: Iterable[object], known: Container[int] = ()) -> Iterator[Any]:
    """Those that can change, at any depth, except within the ones whose ids are `known`."""
    seen: set[int] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if not isinstance(value, CONTAINERS) or id(value) in seen or id(value) in known:
            continue
        seen.add(id(value))
        pending += value.values() if isinstance(value, dict) else value
        if not isinstance(value, tuple):
            yield value


def _contents(container: Any) -> tuple[object, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def _differs(container: object, before: tuple[object, ...]) -> bool:
    now = _contents(container)
    return len(now) != len(before) or not all(map(operator.is_, now, before))


def _restore(container: Any, contents: tuple[object, ...]) -> None:
    container.clear()
    if isinstance(container, dict):
        half = len(contents) // 2
        container.update(zip(contents[:half], contents[half:], strict=True))
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
