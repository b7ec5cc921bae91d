"""How the numbers and arrays that Python computes inside a tape follow from one another."""

from __future__ import annotations

import heapq
import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError

#: From the gradient of a value to its share of an operand's.
Pull = Callable[[Any], Any]
_serials = itertools.count()


class Node:
    """A value with a gradient. One with no operands came from a kernel or a field, and collects."""

    __slots__ = ("gradient", "operands", "recorder", "serial")

    def __init__(self, recorder: Any, operands: Iterable[tuple[Node, Pull]] = ()) -> None:
        self.recorder: _core.CallRecorder = recorder
        self.operands = list(operands)
        self.serial = next(_serials)
        self.gradient: Any = None

    def push(self, gradient: Any) -> None:
        """Carries a gradient back to the nodes that collect."""
        arrived = {self: gradient}
        pending = [(-self.serial, self)]
        while pending:
            _, node = heapq.heappop(pending)
            gradient = arrived.pop(node)
            if not gradient.any():
                continue
            if not node.operands:
                node.gradient = gradient if node.gradient is None else node.gradient + gradient
            for operand, pull in node.operands:
                with np.errstate(all="ignore"):
                    share = pull(gradient)
                if operand in arrived:
                    arrived[operand] = arrived[operand] + share
                else:
                    arrived[operand] = share
                    heapq.heappush(pending, (-operand.serial, operand))


def living(node: Node | None) -> Node | None:
    """None, once its tape has ended."""
    return node if node is not None and node.recorder.is_recording else None


def derived(operands: Iterable[tuple[Node | None, Pull]]) -> Node | None:
    """None if no operand has a gradient."""
    kept = [(node, pull) for node, pull in operands if node is not None and living(node)]
    return Node(kept[0][0].recorder, kept) if kept else None


def unknown(operands: Iterable[Node | None], what: str) -> Node | None:
    """The result of something that has no derivative here. It raises if a gradient arrives."""
    line = users_line()

    def refuse(gradient: object) -> None:
        raise TaichiRuntimeError(
            f"\n{line}\ncannot differentiate {what} in Python, and the loss depends on it; compute "
            "it in a kernel, or make it a constant with float() or np.array()"
        )

    return derived((node, refuse) for node in operands)


def users_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("liangyi.", "numpy.")):
        frame = frame.f_back
    return f'File "{frame.f_code.co_filename}", line {frame.f_lineno}, in {frame.f_code.co_name}'
