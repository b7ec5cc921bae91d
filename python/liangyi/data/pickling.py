"""What the pickling of fields and that of ndarrays share."""

from __future__ import annotations

from typing import Any

from liangyi.data.container import Container
from liangyi.runtime.pickling import Reduction
from liangyi.types.ndarray_type import value_type_of


def reduce_part(part: Container) -> Reduction | None:
    """A member, a component or a gradient goes with its whole, so that the two stay one."""
    if part._part_of is None or (whole := part._part_of[0]()) is None:
        return None
    storages = [leaf._storage for leaf in whole._leaves()]
    if not all(map(is_placed, whole._leaves())) or not all(each.is_plain for each in storages):
        return None
    boxes = {(*each.shape, *each.lowest_index) for each in [part._first._storage, *storages]}
    return (part._part_of[1], (whole,)) if len(boxes) == 1 else None


def is_placed(leaf: Container | None) -> bool:
    return leaf is not None and leaf._storage.tree is not None


def require_plain(container: Container, done: str) -> None:
    """Refuses a field whose state is more than its values."""
    container._storage.require_memory()
    if not container._storage.is_plain:
        raise TypeError(
            f"{container._storage.description} is sparse or quantised, so it cannot be {done}; "
            "use its to_numpy()"
        )


def element_type_of(container: Container) -> Any:
    if container._members:
        return container._value_type
    return value_type_of(container.dtype, container._element_shape)
