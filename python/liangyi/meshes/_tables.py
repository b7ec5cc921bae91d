"""The topology of a mesh as fields, each of which is made when a kernel first needs it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base import scope
from liangyi._base.errors import TaichiRuntimeError
from liangyi._base.primitives import i32
from liangyi.data import field
from liangyi.meshes._metadata import ELEMENTS, MeshMetadata, name_of_relation


class Relation:
    """`_metadata.Lists`, as fields."""

    def __init__(self, starts: np.ndarray | None, items: np.ndarray) -> None:
        if items.size >= 2**31:
            raise ValueError(f"a relation has at most 2**31 - 1 entries, not {items.size}")
        self.starts = None if starts is None else _field_of(starts)
        self.items = _field_of(items if items.size else np.zeros(1))


class Relations(dict[tuple[int, int], Relation]):
    """By the orders of the elements that have the lists, and of those in them."""

    def __init__(self, metadata: MeshMetadata) -> None:
        self._metadata = metadata

    def __missing__(self, orders: tuple[int, int]) -> Relation:
        lists = self._metadata.lists(*orders)
        if lists is None:
            raise TaichiRuntimeError(
                f"the metadata of this mesh does not list the {ELEMENTS[orders[1]]} of its "
                f"{ELEMENTS[orders[0]]}; ask the patcher for the relation "
                f"'{name_of_relation(*orders)}', or use ti.Mesh.from_arrays"
            )
        return self.setdefault(orders, Relation(*lists))


class Patches(dict[int, Any]):
    """By order: a field of the patch that owns each element."""

    def __init__(self, metadata: MeshMetadata) -> None:
        self._metadata = metadata

    def __missing__(self, order: int) -> Any:
        return self.setdefault(order, _field_of(self._metadata.patch_of_each(order)))


def _field_of(numbers: np.ndarray) -> Any:
    with _outside_kernels_and_tapes():
        made = field(i32, numbers.shape)
        made.from_numpy(numbers.astype(np.int32))
    return made


@contextlib.contextmanager
def _outside_kernels_and_tapes() -> Iterator[None]:
    kernel, recorder = scope.current_scope(), _core.pause_recording()
    scope.switch_to(None)
    try:
        yield
    finally:
        scope.switch_to(kernel)
        _core.swap_recorder(recorder)
