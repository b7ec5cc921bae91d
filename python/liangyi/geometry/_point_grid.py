"""Neighbour search, by a counting sort of points into cells.

Space is cut into cells without end, and those are folded onto a table: round a periodic axis, and
also where the points spread over more cells than the table has. Cells that share an entry cost only
time, so there are no bounds to give, and a stray point does little harm.
"""

import contextlib
import math
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi import _language as ti
from liangyi.ad import no_grad
from liangyi.algorithms import PrefixSumExecutor
from liangyi.algorithms._arrays import as_array, columns_of, length_of
from liangyi.algorithms._sort import permute
from liangyi.geometry import _points

_MOST_POINTS = 2**29 - 1
_FARTHEST_CELL = 2**29
_CELLS_PER_POINT = 2
_BLOCK = 8  # Points that a lane reads with a few wide loads, in place of a gather for each.
_BATCH = 32  # Candidates whose tests make one word of bits.


@ti.data_oriented
class PointGrid:
    """Finds the points near a place, in 2-D or 3-D.

    Args:
        points: A field or an array of vectors, from which the grid is built at once.
        radius: That of a usual search, which is the size of a cell.
        period: The side of a periodic box: one for all axes, or one for each, with None for an
            axis that is not periodic. Points need not lie inside the box.
    """

    def __init__(
        self, points: Any, radius: float, period: float | Sequence[float | None] | None = None
    ) -> None:
        self.capacity, self.dimension, self.dtype = _points.describe(points, "points", (2, 3))
        if self.capacity > _MOST_POINTS:
            raise ValueError(f"a grid holds up to {_MOST_POINTS:,} points, not {self.capacity:,}")
        self.radius = self._length(radius, "the radius")
        sides: Any = period if np.iterable(period) else [period] * self.dimension
        if len(sides) != self.dimension:
            raise ValueError(f"the period needs one side or {self.dimension}, not {len(sides)}")
        self.period = tuple(None if x is None else self._length(x, "a period") for x in sides)
        self._epsilon = float(np.finfo(self.dtype.numpy).eps)

        room, vector = max(self.capacity, 1), ti.types.vector(self.dimension, self.dtype)
        cell = ti.types.vector(self.dimension, ti.i32)
        frame = {"origin": vector, "scale": vector, "first": cell, "last": cell, "size": cell}
        self._frame = ti.Struct.field(frame, shape=())
        self._given = ti.field(vector, room)
        self._places = ti.Vector.field(2, ti.i32, room)  # A point's entry, and its rank there.
        self._starts = ti.field(ti.i32, _CELLS_PER_POINT * room + 1)
        self._blocks = ti.Matrix.field(self.dimension, _BLOCK, self.dtype, -(-room // _BLOCK))
        self.order = ti.field(ti.i32, room)
        """The numbers of the points, cell by cell. A loop runs faster in this order."""
        self.build(points)

    def build(self, points: Any, count: int | None = None) -> None:
        """Sorts the points into cells again, or only the first `count`.

        A point that is not finite raises `ValueError`, and leaves the grid as it was.
        """
        given = _points.describe(points, "points", (self.dimension,))[0]
        count = given if count is None else operator.index(count)
        if not 0 <= count <= min(given, self.capacity):
            raise ValueError(
                f"cannot take {count:,} of {given:,} points into a grid that was made for "
                f"{self.capacity:,}"
            )
        self._build(points, count)
        self.count = count
        self._source = None if isinstance(points, list | tuple) else weakref.ref(points)

    def reorder(self, *fields: Any) -> None:
        """Renumbers the points in the grid's order, so that neighbours lie together in memory.

        Pass every field, ndarray or NumPy array that has an element for each point. The one that
        the grid was built from is moved in any case.
        """
        source: Any = self._source and self._source()
        columns: dict[int, Any] = {}
        for each in fields if source is None else (source, *fields):
            is_numpy = isinstance(each, np.ndarray)
            length = len(each) if is_numpy else length_of(each, "what is reordered", scalars=False)
            if length < self.count:
                raise ValueError(f"{self.count:,} points cannot reorder the shape {each.shape}")
            if is_numpy and not each.flags.writeable:
                raise ValueError("a read-only array cannot be reordered")
            columns |= {id(column): column for column in columns_of(each)}
        with contextlib.ExitStack() as stack:
            arrays = [
                each if isinstance(each, np.ndarray) else stack.enter_context(as_array(each))
                for each in columns.values()
            ]
            permute(arrays, stack.enter_context(as_array(self.order)), self.count)
        self._renumber(self.count)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    @ti.func
    def neighbours(self, position, radius=None):
        """Yields the number of each point within `radius`, which is the grid's unless given.

        A point at `position` itself is among them. Across a periodic box, each comes once.
        """
        centre = self._wrapped(position)
        reach = ti.cast(self.radius if ti.static(radius is None) else radius, self.dtype)
        for begin, end in self._runs(centre, reach):
            # Testing a batch takes no branch, and then lanes spend time only on what they found.
            for batch in range(begin & -_BLOCK, end, _BATCH):
                found = self._test_batch(batch, begin, end, centre, reach)
                while found:
                    lowest = found & -found
                    found ^= lowest
                    yield self.order[batch + 31 - ti.cast(ti.math.clz(lowest), ti.i32)]

    @ti.func
    def separation(self, a, b):
        """`a - b`, by the shortest way round each periodic axis."""
        offset = _points.as_value(a) - _points.as_value(b)
        for axis in ti.static(range(self.dimension)):
            if ti.static(self.period[axis] is not None):
                side = ti.cast(self.period[axis], offset.element_type())
                offset[axis] -= side * ti.floor(offset[axis] * (ti.f32(1) / side) + ti.f32(0.5))
        return offset

    def _length(self, given: Any, what: str) -> float:
        limits = np.finfo(self.dtype.numpy)
        if not math.sqrt(limits.tiny) < given < math.sqrt(limits.max):
            raise ValueError(f"{what} must be above 0, and its square fit {self.dtype}: {given}")
        return float(given)

    @no_grad
    def _build(self, points: Any, count: int) -> None:
        _points.copy_into(self._given, points, count)
        _points.require_finite(self._given, count, "the point")
        lower, upper = self._bounds(count) if count else np.zeros((2, self.dimension))
        self._frame[None] = frame = self._frame_for(lower, upper)
        entries = math.prod(frame["size"])
        self._count_points(count, entries)
        PrefixSumExecutor(entries + 1).run(self._starts)
        self._place_points(count)

    def _frame_for(self, lower: np.ndarray, upper: np.ndarray) -> dict[str, list[Any]]:
        real = self.dtype.numpy
        origin = np.clip(0, lower, upper)
        scale = np.full(self.dimension, 1 / self.radius, real)
        with np.errstate(over="ignore"):  # The same arithmetic as in `_cell`.
            cells = (np.array([lower, upper], real) - origin.astype(real)) * scale
        first, last = np.floor(cells.clip(-_FARTHEST_CELL, _FARTHEST_CELL)).astype(int)
        size, folds = (last - first + 1).tolist(), [1] * self.dimension
        for axis, side in enumerate(self.period):
            if side is not None:
                size[axis] = int(np.clip(side / self.radius, 1, _FARTHEST_CELL // 4))
        while math.prod(size) >= self._starts.shape[0]:
            axis = int(np.argmax(size))
            size[axis] //= 2
            folds[axis] *= 2
        for axis, side in enumerate(self.period):
            if side is not None:  # The box must fold onto the table a whole number of times.
                origin[axis], scale[axis] = 0, size[axis] * folds[axis] / side
                first[axis], last[axis] = -_FARTHEST_CELL, _FARTHEST_CELL
        lists = {"origin": origin, "scale": scale, "first": first, "last": last}
        return {name: array.tolist() for name, array in lists.items()} | {"size": size}

    @ti.func
    def _wrapped(self, position):
        result = _points.vector_in(self, position)
        for axis in ti.static(range(self.dimension)):
            if ti.static(self.period[axis] is not None):
                result[axis] %= self.dtype(self.period[axis])
        return result

    @ti.func
    def _cell(self, position):
        """It never falls as the position rises, whatever is rounded."""
        scaled = (position - self._frame[None].origin) * self._frame[None].scale
        return ti.floor(ti.math.clamp(scaled, -_FARTHEST_CELL, _FARTHEST_CELL), ti.i32)

    @ti.func
    def _folded(self, cell):
        shift = self._frame[None].first
        for axis in ti.static(range(self.dimension)):
            if ti.static(self.period[axis] is not None):
                shift[axis] = 0
        return (cell - shift) % self._frame[None].size

    @ti.func
    def _test_batch(self, batch, begin, end, centre, reach):
        """A bit for each slot from `batch` on that lies in the run, and whose point is near."""
        found, count = ti.u32(0), ti.min(end - batch, _BATCH)
        for first in range(0, count, _BLOCK):
            block, bits = self._blocks[(batch + first) // _BLOCK], ti.u32(0)
            for k in ti.static(range(_BLOCK)):
                is_near = self.separation(centre, block[:, k]).norm_sqr() <= reach * reach
                bits |= ti.select(is_near, ti.u32(1 << k), ti.u32(0))
            found |= bits << first
        return found & (~ti.u32(0) << ti.max(begin - batch, 0)) & (~ti.u32(0) >> _BATCH - count)

    @ti.func
    def _runs(self, centre, reach):
        """Yields the ranges of slots in the cells that a ball may touch."""
        frame, last = self._frame[None], ti.static(self.dimension - 1)
        sides = ti.Vector([side or 0.0 for side in self.period], self.dtype)
        margin = reach + (reach + sides) * self.dtype(4 * self._epsilon)
        low = ti.max(self._cell(centre - margin), frame.first)
        spans = ti.min(ti.min(self._cell(centre + margin), frame.last) - low + 1, frame.size)
        start = self._folded(low)
        for row in self._rows(start, ti.select(reach >= 0, spans, 0), frame.size):
            at, left = start[last], spans[last]
            while left > 0:
                taken = ti.min(left, frame.size[last] - at)
                entry = row * frame.size[last] + at
                yield self._starts[entry], self._starts[entry + taken]
                at, left = 0, left - taken

    @ti.func
    def _rows(self, start, spans, size):
        for i in range(start[0], start[0] + spans[0]):
            plane = ti.select(i < size[0], i, i - size[0])
            if ti.static(self.dimension == 2):
                yield plane
            else:
                for j in range(start[1], start[1] + spans[1]):
                    yield plane * size[1] + ti.select(j < size[1], j, j - size[1])

    def _bounds(self, count: int) -> np.ndarray:
        bounds = np.empty((2, self.dimension), self.dtype.numpy)
        self._find_bounds(count, bounds)
        return bounds

    @ti.kernel
    def _find_bounds(self, count: ti.i32, bounds: ti.types.ndarray()):
        lower, upper = self._given[0], self._given[0]
        for i in range(count):
            ti.atomic_min(lower, self._given[i])
            ti.atomic_max(upper, self._given[i])
        for axis in ti.static(range(self.dimension)):
            bounds[0, axis], bounds[1, axis] = lower[axis], upper[axis]

    @ti.kernel
    def _count_points(self, count: ti.i32, entries: ti.i32):
        for entry in range(entries + 1):
            self._starts[entry] = 0
        for i in range(count):
            self._given[i] = self._wrapped(self._given[i])
            cell, number = self._folded(self._cell(self._given[i])), ti.i32(0)
            for axis in ti.static(range(self.dimension)):
                number = number * self._frame[None].size[axis] + cell[axis]
            self._places[i][0] = number
        for i in range(count):
            self._places[i][1] = ti.atomic_add(self._starts[self._places[i][0] + 1], ti.i32(1))

    @ti.kernel
    def _place_points(self, count: ti.i32):
        for i in range(count):
            self.order[self._starts[self._places[i][0]] + self._places[i][1]] = i
        for block in range((count + _BLOCK - 1) // _BLOCK):
            slots = [ti.min(_BLOCK * block + k, count - 1) for k in range(_BLOCK)]
            self._blocks[block] = ti.Matrix.cols([self._given[self.order[slot]] for slot in slots])

    @ti.kernel
    def _renumber(self, count: ti.i32):
        for slot in range(count):
            self.order[slot] = slot
