"""A ready-made sparse grid."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from liangyi._translate.kernel import kernel
from liangyi._translate.static import grouped
from liangyi.data import Field, StructField, axes, root, struct_field
from liangyi.types import i64, template

__all__ = ["grid", "usage"]


def grid(field_dict: Mapping[str, object], shape: Sequence[int]) -> StructField:
    """A 2-D or 3-D field of structs, each of whose cells is active once it is written."""
    if len(shape) not in (2, 3):
        raise ValueError(f"a sparse grid has 2 or 3 axes, but the shape is {tuple(shape)}")
    cells = struct_field(field_dict, {})
    root.bitmasked(axes(*range(len(shape))), shape).place(cells)
    return cells


def usage(x: Field) -> float:
    """The share of a field's cells that are active, from 0 to 1."""
    return _count_active(x) / math.prod(x.shape)


@kernel
def _count_active(x: template()) -> i64:  # type: ignore[valid-type]
    count = i64(0)
    for _ in grouped(x):
        count += 1
    return count
