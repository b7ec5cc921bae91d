"""Boxes of cells for kernels to loop over."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi._translate import ops
from liangyi._translate.static import NdRange
from liangyi._translate.translation import Translation, current_translation
from liangyi.distributed._distributor import distributor_of
from liangyi.distributed._layout import GridLayout


class Cells(NdRange):
    """Some of the cells that a rank owns. A kernel loops over them as over a `ti.ndrange`."""

    def __init__(self, axes: tuple[Any, ...], layout: GridLayout) -> None:
        super().__init__(axes)
        self._layout = layout

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        self._note_question(None)
        return super().__iter__()

    def ndrange(self, *axes: Any) -> Cells:
        """Those that also lie in `ti.ndrange(*axes)`."""
        self._require_axes("ndrange", len(axes))
        pairs = zip(self.bounds, NdRange(axes).bounds, strict=True)
        bounds = tuple((ops.max(a[0], b[0]), ops.min(a[1], b[1])) for a, b in pairs)
        return Cells(bounds, self._layout)

    def owns(self, *index: Any) -> Any:
        """Whether a cell is among them. It takes an index for each axis, or one vector."""
        if len(index) == 1 and _is_vector(index[0]):
            index = tuple(index[0])
        self._require_axes("owns", len(index))
        self._note_question(index)
        tests = ((b <= i) & (i < e) for (b, e), i in zip(self.bounds, index, strict=True))
        answer = functools.reduce(operator.and_, tests)
        current = current_translation()
        # Every rank must see the code under the test, to know what any of them may write.
        return answer if current is None or current.static_depth else current.emitter.value(answer)

    def __repr__(self) -> str:
        return f"<cells [{', '.join(f'{begin}:{end}' for begin, end in self.bounds)}]>"

    def _note_loop(self, translation: Translation, indices: list[Any]) -> None:
        distributor = distributor_of(translation)
        distributor.join(self._layout.team)
        distributor.native.add_loop_over_cells(self._layout.split.for_compiler(), indices)

    def _note_question(self, index: tuple[Any, ...] | None) -> None:
        """Code that learns which cells are this rank's divides its work by itself."""
        layout = self._layout
        if (current := current_translation()) is not None:
            distributor_of(current).join(layout.team)
            distributor_of(current).native.asks_ownership = True
        elif (
            index is None
            or not all(hasattr(i, "__index__") for i in index)
            or layout.split.around(tuple((i, i + 1) for i in index), is_cached=False)
        ):
            layout.team.doubts += 1

    def _require_axes(self, method: str, count: int) -> None:
        if count != len(self.bounds):
            raise TypeError(f"the grid has {len(self.bounds)} axes, but {method} got {count}")


def _is_vector(value: Any) -> bool:
    return isinstance(value, tuple | list) or bool(
        value.get_shape() if hasattr(value, "get_shape") else np.ndim(value)
    )
