"""The Python half of a tape's recorder, which follows values that leave kernels and come back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError
from liangyi._base.primitives import dtype_of_scalar
from liangyi._values.matrix import Matrix, matrix_of
from liangyi._values.struct import Struct
from liangyi.ad._followed import FollowedArray, followed, followed_through, gathered, node_of, plain
from liangyi.ad._nodes import Node, derived, users_line
from liangyi.ad._owners import Allocation, owner_of
from liangyi.ad._recording import recording_to
from liangyi.ad._transfers import Cells, field_of
from liangyi.data.companions import companion_of, has_companion, is_tensor
from liangyi.data.container import Container
from liangyi.types.complex_type import lifted


class Recorder(_core.CallRecorder):
    """`options` are those of the native tape."""

    def __init__(self, **options: Any) -> None:
        super().__init__(_core.CallRecorderMode.tape)
        self.begin_tape(programs.current(), **options)
        self._is_second_order = options.get("carries_tangents", False)
        self._is_run_again = options.get("keeps_start", False)

    def insert(self, forward: Any, backward: Callable[[], object]) -> None:  # type: ignore[override]
        """Adds a step. `forward`, unless None, makes the hidden calls before it again."""
        self.require_first_order("a step with a gradient of its own")
        super().insert(forward, backward)

    def insert_constant(self, forward: Callable[[], object]) -> None:
        super().insert(forward, _do_nothing)

    def require_first_order(self, what: str) -> None:
        if self._is_second_order:
            raise TaichiRuntimeError(f"there is no second derivative through {what}")

    # The gradients of fields and arrays, during the reverse pass.

    def gradient_field(self, storage: _core.Storage) -> Any:
        return field_of(self.gradient_of(storage))

    def read_gradient(self, storage: _core.Storage) -> np.ndarray:
        return self.gradient_field(storage)._array(None, False, True)

    def add_gradient(self, storage: _core.Storage, gradient: np.ndarray) -> None:
        field = self.gradient_field(storage)
        added = np.array(gradient, field.dtype.numpy).reshape(field._full_shape())
        field._storage.write_cells(added, _core.Cells.added)

    def gradient_view(self, array: np.ndarray) -> np.ndarray:
        address, strides = self.gradient_of(array)
        interface = {
            "version": 3,
            "data": (address, False),
            "shape": array.shape,
            "strides": tuple(strides),
            "typestr": array.dtype.str,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    # Values that come to Python.

    def _source(self, deliver: Callable[[Any], object]) -> Node:
        """A node whose gradient is handed on when the reverse pass is back at this point."""
        node = Node(self)
        self.follows_values = True
        super().insert(None, lambda: node.gradient is None or deliver(node.gradient))
        return node

    def node_of_array(self, array: np.ndarray) -> Node | None:
        """For memory that kernels have written to."""
        is_view = isinstance(storage := owner_of(array, 0), _core.Storage)
        if array.dtype.kind != "f" or not self.follows(storage if is_view else array):
            return None
        self.look_before_read(storage if is_view else array)
        add_at: Any = np.add.at  # Unlike `+=`, it adds twice where a view repeats an element.
        return self._source(lambda gradient: add_at(self.gradient_view(array), ..., gradient))

    def follow_export(self, leaf: Container, array: np.ndarray) -> np.ndarray:
        """`array` is a copy of what a container holds."""
        if not self.follows(leaf._storage):
            return array
        self.look_before_read(leaf._storage)
        return followed(array, self._source(functools.partial(self.add_gradient, leaf._storage)))

    follow_function = staticmethod(followed_through)

    def follow(self, given: object, array: np.ndarray) -> np.ndarray:
        """`array` is what NumPy has made of `given`."""
        if isinstance(given, Container):
            return self.follow_export(given, array)
        if is_tensor(given) and has_companion(given, "grad"):
            return followed(array, self._source(functools.partial(_add_to_tensor, given)))
        if type(given) is np.ndarray or is_tensor(given):
            return followed(array, self.node_of_array(array))
        return gathered(given, array) if self.follows_values else array

    def _read_element(self, leaf: Container, index: Any, component: int, value: float) -> float:
        storage = leaf._storage

        def deliver(gradient: Any) -> None:
            element = self.gradient_field(storage)._element(index)
            element.set(component, element.get(component) + float(gradient))

        self.follows(storage)
        row = index[0] if isinstance(index, tuple) and index else index
        is_known = isinstance(row, int) and storage.lowest_index
        self.look_before_read(storage, row - storage.lowest_index[0] if is_known else None)
        return followed(value, self._source(deliver))

    def _result_cells(self, scalars: Sequence[_core.Scalar]) -> _Results:
        return _Results(self, scalars)

    # Values that come from Python.

    def _own_node(self, value: object) -> Node | None:
        """None also where gradients are hidden."""
        node = node_of(value)
        if node is None or node.recorder is not self or _core.recorder() is not self:
            return None
        self.require_first_order("values that pass through Python; keep them in fields")
        return node

    def _adopt(self, array: np.ndarray, node: Node) -> None:
        """The memory of an array holds the value of a node."""

        def take_gradient() -> None:
            arrived = self.gradient_view(array)
            taken = np.array(arrived, float)
            arrived[...] = 0
            node.push(taken)

        self.vary(array)
        super().insert(None, take_gradient)

    def _owner_of(
        self, source: object, member: int, is_written: bool
    ) -> _core.Storage | Allocation:
        if isinstance(source, FollowedArray) and source._memory.recorder is not self:
            if (node := self._own_node(source)) is not None:
                if 0 in source.strides and source.size > 1:
                    raise TaichiRuntimeError("a broadcast array has no gradient; pass a copy")
                self._adopt(plain(source), node)
            if is_written:
                source._memory.recorder = self
        return owner_of(source, member)

    def _argument_cell(self, given: Any, count: int) -> np.ndarray | None:
        if isinstance(given, Struct):
            for member in _members(given):
                self._check_captured(member, "a struct")
            return None
        if not isinstance(given, float | Matrix | list | tuple | FollowedArray):
            return None
        entries = np.ravel(gathered(given, np.array(given, float)))[:count]
        if (node := self._own_node(entries)) is None:
            return None
        device = _core.device_of(programs.current())
        cell = np.array(entries, np.float64 if device is None or device.has_f64 else np.float32)
        self._adopt(cell, node)
        return cell

    def _check_captured(self, value: object, way: str = "a Python variable") -> None:
        if self._own_node(value.entries if isinstance(value, Matrix) else value) is not None:
            raise TaichiRuntimeError(
                f"\n{users_line()}\nthis kernel takes from {way} a value that has a gradient; pass "
                "it as an argument of its own, or make it a constant with float() or np.array()"
            )

    def _write_element(
        self, leaf: Container, index: Any, first: int, scalars: list[float], given: Any
    ) -> bool:
        """Returns whether it has made the write."""
        storage, node = leaf._storage, None
        if self.follows_values and type(given) not in (int, float):
            node = self._own_node(np.ravel(gathered(given, np.array(given, float)))[: len(scalars)])
        if node is None and not self.minds(storage):
            return False
        write = functools.partial(Cells.of(leaf).put, index, first, scalars)
        if node is not None and isinstance(scalars[0], float):

            def take_gradient() -> None:
                arrived = self.gradient_field(storage)._element(index).get_all()
                node.push(np.array(arrived[first : first + len(scalars)]))

            self.vary(storage)
            write()
            super().insert(None, take_gradient)
        elif self.passes_gradient_through(storage) or _core.recorder() is not self:
            write()
        else:  # It sets an input, whose gradient is wanted.
            with recording_to(None):
                write()
            if self._is_run_again:
                self.insert_constant(write)
        return True

    def write(self, leaf: Container, array: np.ndarray, cells: _core.Cells) -> bool:
        """Copies an array into a container, unless the tape need not know. Says which."""
        storage = leaf._storage
        node = self._own_node(array) if leaf.dtype.is_real else None
        if node is not None:
            self.vary(storage)
        elif not self._concerns(storage):
            return False
        Cells.of(leaf).write(plain(array), cells)
        if node is not None:
            super().insert(None, lambda: node.push(self.read_gradient(storage)))
        return True

    def copy(self, pairs: Sequence[tuple[Container, Container]]) -> bool:
        """The same for targets and their sources."""
        is_hidden = _core.recorder() is not self
        if not any(
            self._concerns(target._storage) or (not is_hidden and self.follows(source._storage))
            for target, source in pairs
        ):
            return False
        for target, source in pairs:
            if target is not source:
                Cells.of(target).copy(Cells.of(source))
        return True

    def _concerns(self, storage: _core.Storage) -> bool:
        return self.minds(storage) or (_core.recorder() is self and self.follows(storage))


class _Results:
    """The arrays that a kernel writes its float results to, as well as returning them."""

    def __init__(self, recorder: Recorder, scalars: Sequence[_core.Scalar]) -> None:
        self._recorder = recorder
        dtypes = map(dtype_of_scalar, scalars)
        self.arrays = [np.zeros((), dtype.numpy) for dtype in dtypes if dtype.is_real]

    def follow(self, result: Any) -> Any:
        nodes = [self._recorder.node_of_array(each) for each in self.arrays]
        return _with_nodes(result, iter(nodes))


def _with_nodes(value: Any, nodes: Iterator[Node | None]) -> Any:
    if isinstance(value, list):
        return [_with_nodes(each, nodes) for each in value]
    value = lifted(value)  # Python's own complex number could not keep its parts' nodes.
    if isinstance(value, Struct):
        for key, member in list(value.__entries__.items()):
            value.__entries__[key] = _with_nodes(member, nodes)
    elif isinstance(value, Matrix) and value.entries.dtype.kind == "f":
        pulls = (lambda gradient, k=k: gradient.flat[k] for k in range(value.entries.size))
        return matrix_of(followed(value.entries, derived((next(nodes), pull) for pull in pulls)))
    return followed(value, next(nodes)) if isinstance(value, float | np.floating) else value


def _members(struct: Struct) -> Iterator[object]:
    for member in struct.__entries__.values():
        yield from _members(member) if isinstance(member, Struct) else [member]


def _add_to_tensor(tensor: Any, gradient: np.ndarray) -> None:
    total = companion_of(tensor, "grad", "tensor")
    total += total.new_tensor(np.array(gradient))


def _do_nothing() -> None:
    pass


def open_tape() -> Recorder | None:
    """The tape that gradients of this thread's work go to now."""
    recorder = _core.recorder()
    return recorder if isinstance(recorder, Recorder) else None
