"""Moving values in a way that a tape or forward mode can follow.

Ordinary kernels copy values to and from buffers, so a tape saves what they overwrite, and can run
them again with no message. Only the way from one buffer to another needs a derivative of ours.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import liangyi as ti
from liangyi import _core
from liangyi._base import programs
from liangyi._base.primitives import dtype_of_numpy
from liangyi.ad._followed import node_of
from liangyi.ad._recording import is_forward, paused
from liangyi.data import Field, Ndarray
from liangyi.data.companions import dual_of
from liangyi.distributed._partition import Box, extents
from liangyi.distributed._team import Team
from liangyi.types.ndarray_type import value_type_of

Arrays = list[np.ndarray]

_Array = ti.types.ndarray()
_UPDATES: dict[str, Any] = {
    "add": ti.atomic_add,
    "mul": ti.atomic_mul,
    "min": ti.atomic_min,
    "max": ti.atomic_max,
    "and": ti.atomic_and,
    "or": ti.atomic_or,
    "xor": ti.atomic_xor,
}


def is_recording() -> bool:
    """Also within a step that has a gradient of its own, where a tape still saves values."""
    return _core.is_any_recording() and (_core.recorder() is not None or _core.is_hidden_on_tape())


def is_forward_mode() -> bool:
    return is_forward(_core.recorder())


def on_the_way_back(step: Callable[[], None]) -> None:
    """Has an open tape's reverse pass call `step` at this point."""
    recorder = _core.recorder()
    if recorder is not None and not is_forward(recorder):
        recorder.insert(None, step)


@contextlib.contextmanager
def uncounted() -> Iterator[None]:
    """Launches that one process would not make must not shift the random numbers."""
    program = programs.current()
    state = program.random_state
    try:
        yield
    finally:
        program.random_state = state


def buffer_of(values: np.ndarray, element: tuple[int, ...] = (), has_grad: bool = True) -> Ndarray:
    buffer = _new_buffer(
        values.shape[: values.ndim - len(element)], element, values.dtype, has_grad
    )
    with paused(), uncounted():
        buffer.from_numpy(values)
    return buffer


def _new_buffer(
    shape: tuple[int, ...], element: tuple[int, ...], dtype: np.dtype, has_grad: bool = True
) -> Ndarray:
    value_type = value_type_of(dtype_of_numpy(dtype), element)
    return ti.ndarray(value_type, shape, needs_grad=has_grad and dtype.kind == "f")


class Port(NamedTuple):
    """Some elements: of a field in a box or at some slots, or all of an ndarray."""

    container: Any
    where: Box | np.ndarray | None = None

    def new_buffer(self) -> Ndarray:
        container, where = self
        if where is None:
            return _new_buffer(container.shape, container._element_shape, container.dtype.numpy)
        shape = where.shape if isinstance(where, np.ndarray) else extents(where)
        return _new_buffer(shape, container._element_shape, container._dtype.numpy)

    def read(self) -> Ndarray:
        buffer = self.new_buffer()
        self._copy(buffer, "read")
        return buffer

    def write(self, buffer: Ndarray, combine: str = "none") -> None:
        self._copy(buffer, combine)

    def assign(self, values: np.ndarray) -> None:
        if node_of(values) is not None:
            buffer = self.new_buffer()
            with uncounted():
                buffer.from_numpy(values)
            return self.write(buffer)
        cast = np.ascontiguousarray(values, self.container._dtype.numpy).reshape(values.shape)
        self.write(buffer_of(cast, self.container._element_shape, has_grad=False))

    def _copy(self, buffer: Ndarray, how: str) -> None:
        container, where = self
        if 0 in buffer.shape:
            return
        with uncounted():
            if where is None:
                copy_array(*((buffer, container) if how == "read" else (container, buffer)))
            elif isinstance(where, np.ndarray):
                _copy_slots(container, buffer, buffer_of(where.astype(np.int32)), how)
            else:
                first = [begin for begin, _ in where] or [0]
                _box_copier(len(first))(container, buffer, first, how)


def whole_of(container: Any) -> Port:
    if not isinstance(container, Field):
        return Port(container)
    spans = zip(container._storage.lowest_index, container.shape, strict=True)
    return Port(container, tuple((first, first + extent) for first, extent in spans))


def link(
    inputs: Sequence[Ndarray],
    outputs: Sequence[Ndarray],
    compute: Callable[[Arrays], Arrays],
    push: Callable[[Arrays], Arrays],
    pull: Callable[[Arrays], Arrays],
) -> None:
    """Fills some buffers from others on the host.

    `push` is the derivative of `compute`, and `pull` its transpose. Integers have zeros there.
    """

    def move(
        function: Callable[[Arrays], Arrays],
        sources: Sequence[Ndarray],
        targets: Sequence[Ndarray],
        part: Callable[[Any], Any] | None = None,
    ) -> None:
        with paused(), uncounted():
            if part is None:
                given = [each.to_numpy() for each in sources]
            else:
                given = [
                    part(each).to_numpy()
                    if each.grad is not None
                    else np.zeros_like(each.to_numpy())
                    for each in sources
                ]
            for target, values in zip(targets, function(given), strict=True):
                if part is None or target.grad is not None:
                    (target if part is None else part(target)).from_numpy(values)

    forward = functools.partial(move, compute, inputs, outputs)
    forward()
    recorder = _core.recorder()
    if is_forward(recorder):
        move(push, inputs, outputs, dual_of)
    elif recorder is not None:
        recorder.insert(forward, functools.partial(move, pull, outputs, inputs, lambda x: x.grad))


Ports = Mapping[int, Sequence[tuple[Port, str]]]  # By the other rank, each with how it combines.


def send(team: Team, call: str, outgoing: Ports, incoming: Ports) -> None:
    """One message to each rank. Its gradient is the same messages in the other direction."""
    inputs = {other: [port.read() for port, _ in ports] for other, ports in outgoing.items()}
    outputs = {other: [port.new_buffer() for port, _ in ports] for other, ports in incoming.items()}

    def carry(
        text: str, sent: Mapping[int, Any], received: Mapping[int, Any], values: Arrays
    ) -> Arrays:
        given = iter(values)
        messages = {
            other: np.concatenate([next(given).reshape(-1).view(np.uint8) for _ in buffers])
            for other, buffers in sent.items()
        }
        rooms = {
            other: np.zeros((), [("", x.dtype.numpy, x.shape + x._element_shape) for x in buffers])
            for other, buffers in received.items()
        }
        if team.rank in messages:
            rooms[team.rank].reshape(-1).view(np.uint8)[:] = messages.pop(team.rank)
        team.swap(text, messages, {k: room for k, room in rooms.items() if k != team.rank})
        return [room[name].copy() for room in rooms.values() for name in room.dtype.names or ()]

    forward = functools.partial(carry, call, inputs, outputs)
    link(
        [buffer for buffers in inputs.values() for buffer in buffers],
        [buffer for buffers in outputs.values() for buffer in buffers],
        forward,
        forward,
        functools.partial(carry, f"the gradient of {call}", outputs, inputs),
    )
    for other in sorted(incoming):
        for (port, combine), buffer in zip(incoming[other], outputs[other], strict=True):
            port.write(buffer, combine)


@ti.func
def _move(field: ti.template(), at, buffer: _Array, index, how: ti.template()):  # type: ignore[valid-type, no-untyped-def]
    if ti.static(how == "read"):
        buffer[index] = field[at]  # type: ignore[index]
    elif ti.static(how == "none"):
        field[at] = buffer[index]  # type: ignore[index]
    else:
        _UPDATES[how](field[at], buffer[index])  # type: ignore[index]


@functools.cache
def _box_copier(axes: int) -> Callable[..., None]:
    corner = ti.types.vector(axes, ti.i32)

    @ti.kernel
    def copy_box(field: ti.template(), buffer: _Array, first: corner, how: ti.template()):  # type: ignore[valid-type, no-untyped-def]
        for index in ti.grouped(buffer):
            if ti.static(len(field.shape) == 0):
                _move(field, index, buffer, index, how)
            else:
                _move(field, index + first, buffer, index, how)

    return copy_box


@ti.kernel
def _copy_slots(field: ti.template(), buffer: _Array, slots: _Array, how: ti.template()):  # type: ignore[valid-type, no-untyped-def]
    for k in slots:  # type: ignore[attr-defined]
        _move(field, slots[k], buffer, k, how)  # type: ignore[index]


@ti.kernel
def copy_array(to: _Array, source: _Array):  # type: ignore[valid-type, no-untyped-def]
    for index in ti.grouped(to):
        to[index] = source[index]  # type: ignore[index]
