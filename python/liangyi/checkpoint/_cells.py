"""Kernels that read and write any cells of a field, whatever its layout and back end.

Cells come in boxes of one size, each given by its first cell, counted from 0.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi._translate.translation import translation_for

_MOST_CELLS = 1 << 18

Array = ti.types.ndarray()


@dataclasses.dataclass
class Boxes:
    origins: np.ndarray
    size: tuple[int, ...]

    @staticmethod
    def whole(shape: Sequence[int]) -> "Boxes":
        return Boxes(np.zeros((1, len(shape)), np.int64), tuple(shape))

    @property
    def count(self) -> int:
        return len(self.origins) * math.prod(self.size)

    def pieces(self) -> Iterator["Boxes"]:
        """The same cells in the same order, a few at a time."""
        if (step := _MOST_CELLS // max(math.prod(self.size), 1)) > 0:
            for first in range(0, len(self.origins) if self.count else 0, step):
                yield Boxes(self.origins[first : first + step], self.size)
            return
        axis = next(k for k, extent in enumerate(self.size) if extent > 1)
        extent, shift = self.size[axis], np.eye(len(self.size), dtype=np.int64)[axis]
        rows = max(_MOST_CELLS * extent // math.prod(self.size), 1)
        for origin in self.origins:
            for row in range(0, extent, rows):
                size = (*self.size[:axis], min(rows, extent - row), *self.size[axis + 1 :])
                yield from Boxes((origin + row * shift)[None], size).pieces()

    def coordinates(self, numbers: np.ndarray) -> np.ndarray:
        """Of some cells, by their places in the order."""
        box, *within = np.unravel_index(numbers, (len(self.origins), *self.size))
        return self.origins[box] + np.array(within, np.int64).reshape(len(self.size), len(box)).T

    def arguments(self, first: Sequence[int] = ()) -> tuple[int, np.ndarray, np.ndarray]:
        """For a kernel: the rank, and arrays with a spare axis, since none may be empty."""
        origins = np.pad(self.origins + (first or 0), [(0, 0), (0, 1)]).astype(np.int64)
        is_narrow = abs(origins).max(initial=0) + max(self.size, default=0) < 2**31
        size = np.array([*self.size, math.prod(self.size)], np.int32)
        return len(self.size), origins.astype(np.int32 if is_narrow else np.int64), size


def read_values(field: Any, boxes: Boxes) -> np.ndarray:
    values = np.empty((boxes.count, math.prod(field._element_shape)), field.dtype.numpy)
    _move_values(field, False, *boxes.arguments(field._storage.lowest_index), values)
    return values


def write_values(field: Any, boxes: Boxes, values: np.ndarray) -> None:
    rows = np.require(values.reshape(boxes.count, -1), field.dtype.numpy, "A")
    _move_values(field, True, *boxes.arguments(field._storage.lowest_index), rows)


def read_bits(field: Any, component: int, runs: Any, boxes: Boxes) -> np.ndarray:
    """`runs` has the shift and the length of each part of a number, which come joined."""
    bits = np.empty(boxes.count, np.uint64)
    _move_bits(field, component, runs, False, *boxes.arguments(field._storage.lowest_index), bits)
    return bits


def write_bits(field: Any, component: int, runs: Any, boxes: Boxes, bits: np.ndarray) -> None:
    where = boxes.arguments(field._storage.lowest_index)
    _move_bits(field, component, runs, True, *where, bits.astype(np.uint64))


def read_states(node: Any, boxes: Boxes) -> np.ndarray:
    """Whether each cell of a node is active, or how long each of its lists is."""
    states = np.empty(boxes.count, np.int32)
    _read_states(node, _is_list(node), *boxes.arguments(), states)
    return states


def set_active(node: Any, cells: np.ndarray, is_active: bool) -> None:
    for piece in Boxes(cells, (1,) * cells.shape[1]).pieces():
        _set_active(node, is_active, *piece.arguments())


def _is_list(node: Any) -> bool:
    return node._kind is _core.NodeKind.dynamic


def _stored_bits(field: Any, component: int, shift: int, count: int, index: Any) -> Any:
    current = translation_for("reading bits")
    current.captures.pin(field)
    access = _core.add_stored_bits(current.draft, field._storage, component, shift, count)
    return current.emitter.element(_core.KernelContainer(access, "bits", True, False), index)


@ti.func
def _cell(rank: ti.template(), origins: ti.template(), size: ti.template(), number):
    if ti.static(rank == 0):
        return None
    else:
        box, rest = number // size[rank], number % size[rank]
        index = ti.Vector([origins[box, axis] for axis in range(rank)])
        for axis in ti.static(range(rank - 1, -1, -1)):
            index[axis] += rest % size[axis]
            rest //= size[axis]
        return index


@ti.func
def _move(place: ti.template(), other: ti.template(), is_write: ti.template()):
    if ti.static(is_write):
        place = other
    else:
        other = place


@ti.kernel
def _move_values(
    field: ti.template(),
    is_write: ti.template(),
    rank: ti.template(),
    origins: Array,
    size: Array,
    values: Array,
):
    for number in range(values.shape[0]):
        cell = _cell(rank, origins, size, number)
        for k, entry in ti.static(enumerate(np.ndindex(field._element_shape))):
            if ti.static(entry):
                _move(field[cell][entry], values[number, k], is_write)
            else:
                _move(field[cell], values[number, k], is_write)


@ti.kernel
def _move_bits(
    field: ti.template(),
    component: ti.template(),
    runs: ti.template(),
    is_write: ti.template(),
    rank: ti.template(),
    origins: Array,
    size: Array,
    bits: Array,
):
    for number in bits:
        cell, joined = _cell(rank, origins, size, number), ti.u64(0)
        for k, (shift, count) in ti.static(enumerate(runs)):
            below = ti.static(runs[0][1] if k else 0)
            if ti.static(is_write):
                _move(
                    _stored_bits(field, component, shift, count, cell), bits[number] >> below, True
                )
            else:
                joined |= _stored_bits(field, component, shift, count, cell) << below
        if ti.static(not is_write):
            bits[number] = joined


@ti.kernel
def _read_states(
    node: ti.template(),
    is_list: ti.template(),
    rank: ti.template(),
    origins: Array,
    size: Array,
    states: Array,
):
    for number in states:
        if ti.static(is_list):
            states[number] = ti.length(node, _cell(rank, origins, size, number))
        else:
            states[number] = ti.is_active(node, _cell(rank, origins, size, number))


@ti.kernel
def _set_active(
    node: ti.template(), is_active: ti.template(), rank: ti.template(), origins: Array, size: Array
):
    for number in range(origins.shape[0]):
        if ti.static(is_active):
            ti.activate(node, _cell(rank, origins, size, number))
        else:
            ti.deactivate(node, _cell(rank, origins, size, number))
