"""Poisson's equation on a grid with obstacles."""

import functools
import math
import zlib
from typing import Any

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi._base.errors import TaichiTypeError
from liangyi._base.primitives import PrimitiveLike
from liangyi.ad import no_grad
from liangyi.ad._recording import paused
from liangyi.data import interop
from liangyi.data.container import Container
from liangyi.linalg import _operands, _vectors
from liangyi.linalg._multigrid import (
    FIXED,
    FREE,
    SOLID,
    Multigrid,
    Strides,
    grid_product,
    inner_cells,
    strides_of,
)
from liangyi.linalg._operands import SizeError
from liangyi.linalg._report import SolveReport
from liangyi.linalg._solvers import cg

_RUN = 1024  # Cells that are summed before they join a total.

Array = ti.types.ndarray()


@ti.data_oriented
class Poisson:
    """Solves ∇²x = b at the centres of cells, in 2-D or 3-D, by multigrid.

    Args:
        kinds: A field or an array that has, for each cell, `Poisson.FREE` if its value is to be
            found, `SOLID` if nothing flows through its faces, or `FIXED` if it keeps its value.
        spacing: The side of a cell.
        border: What lies beyond the grid: `SOLID`, or `FIXED` at 0.
        dtype: `ti.f32` or `ti.f64`, to compute in.
    """

    FREE, SOLID, FIXED = FREE, SOLID, FIXED
    unsaved_attributes = ("_given", "_b", "_x", "_regions", "_sealed", "_prepared")

    def __init__(
        self, kinds: Any, spacing: float = 1.0, border: int = SOLID, dtype: PrimitiveLike = float
    ) -> None:
        self.shape, self.dtype = tuple(np.shape(kinds)), _operands.real_type(dtype)
        box = tuple(extent + 2 for extent in self.shape)
        if len(box) not in (2, 3) or 0 in self.shape or math.prod(box) > _operands.MAX_EXTENT:
            raise SizeError(f"a grid has 2 or 3 axes and under 2³¹ cells, but is {self.shape}")
        if not 0 < spacing < math.inf or border not in (SOLID, FIXED):
            raise ValueError("the spacing must be above 0, and the border SOLID or FIXED")
        self.spacing, self.border = float(spacing), border
        self._box, cells = box, math.prod(box)
        self._kinds, self._faces = ti.ndarray(ti.u8, cells), ti.ndarray(ti.u8, cells)
        self._regions = ti.ndarray(ti.i32, cells)
        self._given, self._b, self._x = (ti.ndarray(self.dtype, cells) for _ in range(3))
        self.update(kinds)

    def update(self, kinds: Any) -> None:
        """Takes the cells' new kinds, as when obstacles or a free surface have moved."""
        given = interop.as_numpy(kinds)
        if given.shape != self.shape:
            raise SizeError(f"the kinds must be numbers of the shape {self.shape}: {given.shape}")
        is_whole = given.dtype.kind != "f" or (given == np.floor(given)).all()
        if not (is_whole and given.min() >= FREE and given.max() <= FIXED):
            cell = np.argwhere(~np.isin(given, (FREE, SOLID, FIXED)))[0].tolist()
            raise ValueError(f"the cell {cell} is {given[tuple(cell)]}, not FREE, SOLID or FIXED")
        padded = np.full(self._box, self.border, np.uint8)
        padded[(slice(1, -1),) * given.ndim] = given
        self._set_kinds(padded)

    def solve(
        self,
        b: Any,
        x: Any,
        *,
        rtol: float | None = None,
        atol: float = 0.0,
        max_iterations: int = 500,
        must_converge: bool = True,
    ) -> SolveReport:
        """Fills the free cells of `x`, starting from what they hold. The options are `cg`'s.

        A region that touches no fixed cell has a solution only if `b` sums to 0 there. So the mean
        of `b` over such a region is left out, and that of `x` is 0. An error leaves `x` as it was.
        """
        for name, vector in ("b", b), ("x", x):
            is_real = _vectors.dtype_of(vector) in (ti.f32, ti.f64)
            if not is_real or (isinstance(vector, Container) and vector._element_shape):
                raise TaichiTypeError(f"{name} must be a field or an array of f32 or f64 scalars")
            if vector.shape != self.shape:
                raise SizeError(f"{name} has the shape {vector.shape}, but the grid {self.shape}")
        if self._prepared != self._digest:  # A checkpoint has brought other kinds.
            self._prepare(np.array(self._kinds).reshape(self._box))
        strides, factor = strides_of(self._box), np.array([self.spacing**-2], self.dtype.numpy)
        _transfers(isinstance(b, ti.Field)).load(b, self._b)
        _transfers(isinstance(x, ti.Field)).load(x, self._given)
        _set_up(self._kinds, strides, factor, self._given, self._b, self._x)
        self._remove_means(self._b)
        with paused():
            is_trivial = _vectors.norm(self._b) == 0
        if is_trivial:
            self._x.fill(0)
        report = cg(
            functools.partial(_multiply, self._faces, strides, factor),
            self._b,
            self._x,
            self._multigrid,
            rtol=rtol,
            atol=atol,
            max_iterations=max_iterations,
            must_converge=must_converge,
        )
        self._remove_means(self._x)
        _transfers(isinstance(x, ti.Field)).store(self._kinds, self._x, x)
        return report

    @no_grad
    def _set_kinds(self, kinds: np.ndarray) -> None:
        self._kinds.from_numpy(kinds.ravel())
        _count_faces(self._kinds, strides_of(self._box), self._faces)
        self._digest = zlib.crc32(kinds.data)
        self._prepare(kinds)

    def _prepare(self, kinds: np.ndarray) -> None:
        """Makes what a checkpoint leaves out. A launch here would shift a resumed `ti.random`."""
        regions = np.empty(kinds.size, np.int32)
        self._sealed = _core.label_sealed_regions(kinds, kinds.strides, regions)
        if self._sealed:
            self._regions.from_numpy(regions)
        self._multigrid = Multigrid(kinds, self._faces, self.dtype)
        self._prepared = self._digest

    def _remove_means(self, values: Any) -> None:
        for _ in range(2 if self._sealed else 0):  # Again, for what a long sum has rounded.
            totals = ti.Vector.ndarray(2, self.dtype, self._sealed + 1)
            _add_up_regions(self._regions, values, totals)
            _subtract_means(self._regions, totals, values)


def _first_of(values: Any) -> list[int]:
    return values._storage.lowest_index if isinstance(values, ti.Field) else [0] * len(values.shape)


@ti.func
def _places(values: ti.template(), index):
    """A cell's index in the user's field or array, and in a flat one that has a border."""
    flat = ti.i32(0)
    for axis in ti.static(range(index.n)):
        flat = ti.i32(flat * (values.shape[axis] + 2) + index[axis] + 1)
    return index + ti.Vector(_first_of(values)), flat


@functools.cache
def _transfers(is_field: bool) -> Any:
    vector = ti.template() if is_field else Array

    class Transfers:
        @staticmethod
        @ti.kernel
        def load(values: vector, padded: Array):
            for index in ti.grouped(ti.ndrange(*values.shape)):
                given, cell = _places(values, index)
                padded[cell] = ti.cast(values[given], padded.dtype)

        @staticmethod
        @ti.kernel
        def store(kinds: Array, padded: Array, values: vector):
            for index in ti.grouped(ti.ndrange(*values.shape)):
                given, cell = _places(values, index)
                if kinds[cell] == FREE:
                    values[given] = ti.cast(padded[cell], values.dtype)

    return Transfers


@ti.kernel
def _count_faces(kinds: Array, strides: Strides, faces: Array):
    for cell in inner_cells(kinds, strides):
        count = ti.u8(0)
        for step in ti.static((*strides, 1)):
            for beside in ti.static((cell - step, cell + step)):
                count += ti.u8((step > 0) & (kinds[beside] != SOLID) & (kinds[cell] == FREE))
        faces[cell] = count


@ti.kernel
def _set_up(kinds: Array, strides: Strides, factor: Array, given: Array, b: Array, x: Array):
    """The system is -∇²x = -b, with the fixed values on its right."""
    for cell in inner_cells(b, strides):
        fixed = ti.cast(0, b.dtype)
        for step in ti.static((*strides, 1)):
            for beside in ti.static((cell - step, cell + step)):
                fixed += ti.select(kinds[beside] == FIXED, given[beside], 0)
        b[cell] = ti.select(kinds[cell] == FREE, factor[0] * fixed - b[cell], 0)
        x[cell] = ti.select(kinds[cell] == FREE, given[cell], 0)


@ti.kernel
def _multiply(faces: Array, strides: Strides, factor: Array, x: Array, result: Array):
    for cell in inner_cells(x, strides):
        result[cell] = factor[0] * grid_product(faces, strides, x, cell)


@ti.kernel
def _add_up_regions(regions: Array, values: Array, totals: Array):
    """Sums the values of each region, and counts them."""
    for part in range((values.shape[0] + _RUN - 1) // _RUN):
        run, region = ti.Vector.zero(values.dtype, 2), ti.i32(0)
        for cell in range(part * _RUN, ti.min((part + 1) * _RUN, values.shape[0])):
            if regions[cell] > 0:
                if regions[cell] != region:
                    totals[region] += run
                    run, region = ti.Vector.zero(values.dtype, 2), regions[cell]
                run += ti.Vector([values[cell], 1])
        totals[region] += run


@ti.kernel
def _subtract_means(regions: Array, totals: Array, values: Array):
    for cell in values:
        if regions[cell] > 0:
            values[cell] -= totals[regions[cell]][0] / totals[regions[cell]][1]
