"""The reference's variables and arrays, and its watch for iterations that affect each other."""

import math
from typing import NamedTuple

from .scalars import Scalar, UndefinedError, binary, cast, is_exact


class Place(NamedTuple):
    """A variable, an array or a part of one: `shape + element` scalars from `cells[first]`."""

    dtype: str
    cells: list | None  # None where an index was out of range.
    first: int = 0
    shape: tuple[int, ...] = ()
    element: tuple[int, ...] = ()
    shared: bool = True  # False for what one iteration of a parallel loop declared.

    def at(self, indices):
        """An element of an array, or a component of an element."""
        extents = self.shape or self.element
        rest = self.element if self.shape else ()
        offset = 0
        for index, extent in zip(indices, extents, strict=True):
            if not 0 <= index < extent:
                return Place(self.dtype, None, 0, (), rest, False)
            offset = offset * extent + index
        first = self.first + offset * math.prod(rest)
        return tuple.__new__(Place, (self.dtype, self.cells, first, (), rest, self.shared))

    def components(self):
        return [self.at([k]) for k in range(self.element[0])]


class Memory:
    def __init__(self, may_stray):
        self.may_stray = may_stray
        self.strays = set()  # Of "read" and "write".
        self.iteration = None  # Of the parallel loop that is running.
        self.order_matters = False  # In that loop.
        self._uses = {}
        self._rounded_sums = {}

    def begin_loop(self):
        self.order_matters = False
        self._uses, self._rounded_sums = {}, {}

    def load(self, place):
        if place.element:
            return [self.load(component) for component in place.components()]
        if place.cells is None:
            return self._stray(place, "read")
        if place.shared:
            self._note(place, "load")
        return tuple.__new__(Scalar, (place.dtype, place.cells[place.first]))

    def store(self, place, value):
        if place.element:
            for component, part in self._parts(place, value):
                self.store(component, part)
            return
        if place.cells is None:
            self._stray(place, "write")
            return
        self._note(place, "store")
        place.cells[place.first] = cast(value, place.dtype).value

    def update(self, op, place, value, result_is_used):
        if place.element:
            return [self.update(op, *pair, result_is_used) for pair in self._parts(place, value)]
        if place.cells is None:
            return self._stray(place, "write")
        old, value = Scalar(place.dtype, place.cells[place.first]), cast(value, place.dtype)
        new = binary({"min": "minimum", "max": "maximum"}.get(op, op), old, value)
        place.cells[place.first] = new.value
        family = "add" if op == "sub" else op
        if self._note(place, "store" if result_is_used else family) and family in ("add", "mul"):
            key, rounds = (id(place.cells), place.first), not all(map(is_exact, (old, value, new)))
            if key in self._rounded_sums and (rounds or self._rounded_sums[key]):
                raise UndefinedError("a sum depends on the order of its terms")
            self._rounded_sums[key] = rounds
        return old

    def _stray(self, place, access):
        if not self.may_stray:
            raise UndefinedError("an index is out of range")
        self.strays.add(access)
        return cast(Scalar("i32", 0), place.dtype)

    @staticmethod
    def _parts(place, value):
        values = value if isinstance(value, list) else [value] * place.element[0]
        return zip(place.components(), values, strict=True)

    def _note(self, place, use):
        """Records a use of a cell, and says whether other iterations can reach that cell."""
        if self.iteration is None or not place.shared:
            return False
        key = id(place.cells), place.first
        first_iteration, only_use = self._uses.get(key, (self.iteration, use))
        if only_use != use:
            only_use = "store"
        if only_use == "store" and first_iteration != self.iteration:
            self.order_matters = True
        self._uses[key] = first_iteration, only_use
        return True
