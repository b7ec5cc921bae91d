"""Boxes of cells for kernels to loop over."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

from liangyi._translate import ops
from liangyi._translate.static import NdRange
from liangyi._translate.translation import current_translation
from liangyi.distributed._partition import Box


class Cells(NdRange):
    """Some of the cells that a rank owns. A kernel loops over them as over a `ti.ndrange`."""

    _is_of_one_rank = True

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        _note_question()
        return super().__iter__()

    def ndrange(self, *axes: Any) -> Cells:
        """Those that also lie in `ti.ndrange(*axes)`."""
        self._require_axes("ndrange", len(axes))
        pairs = zip(self.bounds, NdRange(axes).bounds, strict=True)
        return Cells(tuple((ops.max(a[0], b[0]), ops.min(a[1], b[1])) for a, b in pairs))

    def owns(self, *index: Any) -> Any:
        """Whether a cell is among them. It takes an index for each axis, or one vector."""
        if len(index) == 1 and (hasattr(index[0], "n") or isinstance(index[0], tuple | list)):
            index = tuple(index[0])
        self._require_axes("owns", len(index))
        _note_question()
        tests = ((b <= i) & (i < e) for (b, e), i in zip(self.bounds, index, strict=True))
        return functools.reduce(operator.and_, tests)

    def __repr__(self) -> str:
        return f"<cells [{', '.join(f'{begin}:{end}' for begin, end in self.bounds)}]>"

    def _require_axes(self, method: str, count: int) -> None:
        if count != len(self.bounds):
            raise TypeError(f"the grid has {len(self.bounds)} axes, but {method} got {count}")


def _note_question() -> None:
    """A kernel that learns which cells are this rank's has divided its work by itself."""
    if (current := current_translation()) is not None:
        current.distribution.asks_ownership = True


def peel(block: Box, margins: list[tuple[int, int]]) -> tuple[Cells, list[Cells]]:
    """What lies within the margins of a block, and boxes that cover the margins once."""
    core = list(block)
    rim = []
    for axis, (low, high) in enumerate(margins):
        begin, end = core[axis]
        first = min(begin + low, end)
        last = max(end - high, first)
        rim += [(*core[:axis], span, *core[axis + 1 :]) for span in ((begin, first), (last, end))]
        core[axis] = first, last
    return Cells(tuple(core)), [Cells(box) for box in rim if all(b < e for b, e in box)]
