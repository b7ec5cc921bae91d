"""Python's writes to fields and ndarrays, as kernels, so that a tape treats them as it does any."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi import _core, types
from liangyi._base.primitives import DataType, dtype_of_scalar, i32, i64
from liangyi._translate.decorators import func
from liangyi._translate.kernel import kernel
from liangyi._translate.ops import cast
from liangyi._translate.static import grouped, ndrange, static
from liangyi._values.matrix import Vector
from liangyi.data import MatrixField, ScalarField
from liangyi.data.container import Container
from liangyi.types import template


def field_of(storage: _core.Storage) -> Any:
    """A plain field for the memory of a field or an ndarray."""
    dtypes = [dtype_of_scalar(each) for each in storage.scalars]
    shape = tuple(storage.element_shape)
    return MatrixField(storage, dtypes, shape) if shape else ScalarField(storage, dtypes[0])


class Cells:
    """A container, as these kernels take it."""

    def __init__(self, leaf: Container) -> None:
        storage = leaf._storage
        self.field = field_of(storage)
        self.dtypes = tuple(dtype_of_scalar(each) for each in storage.scalars)
        #: For each component of an element: its index there, and its type.
        self.places = tuple(zip(np.ndindex(*storage.element_shape), self.dtypes, strict=True))
        self.first = tuple(storage.lowest_index)
        self.shape = tuple(storage.shape)
        self.is_sparse = not storage.is_plain

    @staticmethod
    def of(leaf: Container) -> "Cells":
        if "_cells" not in vars(leaf):
            vars(leaf)["_cells"] = Cells(leaf)
        return vars(leaf)["_cells"]

    def put(self, index: Sequence[int], first: int, scalars: Sequence[float]) -> None:
        """Sets the components of one element, from `first` on."""
        places = self.places[first : first + len(scalars)]
        if len({dtype for _, dtype in places}) > 1:
            for k, scalar in enumerate(scalars):
                self.put(index, first + k, [scalar])
            return
        is_far = max(map(abs, index), default=0) >= 2**31
        put = _putter(len(index), i64 if is_far else i32, places[0][1], len(scalars))
        put(self.field, places, list(index) or [0], scalars)

    def write(self, array: np.ndarray, cells: _core.Cells) -> None:
        """As `Container._write_cells`."""
        distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        is_uniform = len(set(self.dtypes)) == 1
        with np.errstate(all="ignore"):
            distinct = np.array(distinct, self.dtypes[0].numpy if is_uniform else None, order="C")
        distinct.flags.writeable = False  # Which spares the tape a second copy.
        values = np.broadcast_to(distinct, array.shape)
        rank = len(self.shape)
        if array.size == 0:
            return
        if is_uniform and cells == _core.Cells.active and set(distinct.shape[:rank]) <= {1}:
            fill = _filler(self.dtypes[0], len(self.dtypes))
            fill(self.field, self.places, values[(0,) * rank].ravel().tolist())
            return
        _load_active(self.field, self.places, self.first, values)
        if self.is_sparse and cells != _core.Cells.active:
            _activate(self.field, self.places, self.first, values, cells == _core.Cells.all)

    def copy(self, source: "Cells") -> None:
        box = self.shape if self.is_sparse else None
        _copy(self.field, self.places, self.first, source.field, source.places, source.first, box)


@func
def _shifted(index, by: template(), sign: template()):
    if static(any(by)):
        return index + sign * Vector(by)
    else:
        return index


@func
def _set(target: template(), index, place: template(), value):
    if static(place[0]):
        target[index][place[0]] = cast(value, place[1])
    else:
        target[index] = cast(value, place[1])


@func
def _get(source: template(), index, place: template()):
    if static(place[0]):
        return source[index][place[0]]
    else:
        return source[index]


@func
def _entry(values: template(), position, place: template()):
    if static(place[0]):
        return values[position, place[0]]
    else:
        return values[position]


@functools.cache
def _putter(rank: int, index_type: DataType, dtype: DataType, count: int) -> Any:
    index_vector, vector = types.vector(max(rank, 1), index_type), types.vector(count, dtype)

    @kernel
    def write_element(target: template(), places: template(), index: index_vector, values: vector):
        for k in static(range(count)):
            if static(rank > 0):
                _set(target, index, places[k], values[k])
            elif static(places[k][0]):
                target[None][places[k][0]] = values[k]
            else:
                target[None] = values[k]

    return write_element


@functools.cache
def _filler(dtype: DataType, count: int) -> Any:
    vector = types.vector(count, dtype)

    @kernel
    def fill(target: template(), places: template(), values: vector):
        for index in grouped(target):
            for k in static(range(count)):
                _set(target, index, places[k], values[k])

    return fill


@kernel
def _load_active(
    target: template(), places: template(), first: template(), values: types.ndarray()
):
    for index in grouped(target):
        for place in static(places):
            _set(target, index, place, _entry(values, _shifted(index, first, -1), place))


@kernel
def _activate(
    target: template(),
    places: template(),
    first: template(),
    values: types.ndarray(),
    takes_zeros: template(),
):
    for position in grouped(ndrange(*target.shape)):
        matters = bool(takes_zeros)
        for place in static(places):
            matters = matters or _entry(values, position, place) != 0
        if matters:
            for place in static(places):
                _set(target, _shifted(position, first, 1), place, _entry(values, position, place))


@func
def _copy_element(
    target: template(), places: template(), index, source: template(), parts: template(), origin
):
    for k in static(range(len(places))):
        _set(target, index, places[k], _get(source, origin, parts[k]))


@kernel
def _copy(
    target: template(),
    places: template(),
    first: template(),
    source: template(),
    parts: template(),
    source_first: template(),
    box: template(),
):
    if static(box is None):
        for index in grouped(target):
            origin = _shifted(_shifted(index, first, -1), source_first, 1)
            _copy_element(target, places, index, source, parts, origin)
    else:
        for position in grouped(ndrange(*box)):
            index, origin = _shifted(position, first, 1), _shifted(position, source_first, 1)
            _copy_element(target, places, index, source, parts, origin)
