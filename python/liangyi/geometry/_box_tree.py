"""What `Bvh` and `TriangleMesh` share: a tree of boxes that the host arranges and kernels refit."""

import itertools
import math

import numpy as np

from liangyi import _core
from liangyi import _language as ti
from liangyi._base.primitives import DataType
from liangyi.geometry._probes import greater, lesser

WIDTH = 4
_SORTING_NETWORK = (0, 1), (2, 3), (0, 2), (1, 3), (1, 2)
_LEAF_SIZE = 6  # Lanes fall out of step at nodes, so a few more items cost less than a node.
_SPARE_LEVELS = 7  # Beyond those of a balanced tree.
_COUNT_BITS = _core.LEAF_COUNT_BITS
_NOTHING = -1  # A leaf of no slots.


@ti.data_oriented
class BoxTree:
    """A subclass keeps its items in slots, and gives `_slot_bounds(slot)`."""

    def __init__(self, count: int, dimension: int, dtype: DataType) -> None:
        if count > _core.MOST_BOXES:
            raise ValueError(f"a tree holds up to {_core.MOST_BOXES:,} items, not {count:,}")
        self.count, self.dimension, self.dtype = count, dimension, dtype
        self._epsilon = float(np.finfo(dtype.numpy).eps)
        bounds = ti.types.matrix(WIDTH, dimension, dtype)
        node = {"lower": bounds, "upper": bounds, "children": ti.types.vector(WIDTH, ti.i32)}
        self._nodes = ti.Struct.field(node, shape=count // (WIDTH - 1) + 1)
        self._items = ti.field(ti.i32, max(count, 1))  # By slot.
        self._extent = ti.field(dtype, ())  # The greatest magnitude of a coordinate.
        self._levels = [0]  # The first node of each, and then the number of all.
        self._depth = math.ceil(math.log(max(count / _LEAF_SIZE, 1), WIDTH)) + _SPARE_LEVELS
        self._stack_size = (WIDTH - 1) * self._depth + 1

    def _arrange(self, lower: np.ndarray, upper: np.ndarray) -> None:
        bounds = np.zeros((self.count, 2, 3))
        bounds[:, 0, : self.dimension], bounds[:, 1, : self.dimension] = lower, upper
        children, items, self._levels = _core.build_box_tree(bounds, WIDTH, _LEAF_SIZE, self._depth)
        self._load(np.frombuffer(children, np.int32), np.frombuffer(items, np.int32))

    def _refit_nodes(self) -> None:
        for end, begin in itertools.pairwise(reversed(self._levels)):
            self._refit_level(begin, end)

    @ti.kernel
    def _load(self, children: ti.types.ndarray(), items: ti.types.ndarray()):
        for node in range(children.shape[0] // WIDTH):
            for k in ti.static(range(WIDTH)):
                self._nodes[node].children[k] = children[WIDTH * node + k]
        for slot in items:
            self._items[slot] = items[slot]

    @ti.kernel
    def _refit_level(self, begin: ti.i32, end: ti.i32):
        ti.loop_config(unordered=True)  # Children lie in later levels.
        for node in range(begin, end):
            for k in range(WIDTH):
                lower, upper = self._child_bounds(self._nodes[node].children[k])
                for axis in ti.static(range(self.dimension)):
                    self._nodes[node].lower[k, axis] = lower[axis]
                    self._nodes[node].upper[k, axis] = upper[axis]
        if begin == 0:
            lower, upper = self._child_bounds(0)
            self._extent[None] = ti.max(-lower.min(), upper.max(), 0)

    @ti.func
    def _child_bounds(self, child):
        lower = ti.Vector([ti.math.inf] * self.dimension, self.dtype)
        upper = -lower
        if child >= 0:
            node = self._nodes[child]
            for k in ti.static(range(WIDTH)):
                lower, upper = lesser(lower, node.lower[k, :]), greater(upper, node.upper[k, :])
        else:
            for slot in slots_of(child):
                low, high = self._slot_bounds(slot)
                # With a probe's own margin, this covers what the test of an item may round.
                margin = greater(-low, high).max() * self.dtype(4 * self._epsilon)
                lower, upper = lesser(lower, low - margin), greater(upper, high + margin)
        return lower, upper

    @ti.func
    def _walk(self, probe: ti.template(), limit: ti.template()):
        """Yields the slots in the leaves that the probe meets within `limit`, nearer ones first.

        The loop's body may lower `limit`.
        """
        pending = ti.Vector.zero(ti.i32, self._stack_size)
        keys = ti.Vector.zero(self.dtype, self._stack_size)
        top, child = ti.i32(0), ti.i32(0)
        while True:
            while child >= 0:
                children, near = self._children_in_order(child, probe)
                for k in ti.static(range(WIDTH - 1, 0, -1)):
                    if near[k] <= limit:
                        pending[top], keys[top] = children[k], near[k]
                        top += 1
                child = children[0]
                if not near[0] <= limit:
                    child = _pop(pending, keys, top, limit)
            for slot in slots_of(child):
                yield slot
            if top == 0:
                break
            child = _pop(pending, keys, top, limit)

    @ti.func
    def _children_in_order(self, number, probe: ti.template()):
        node = self._nodes[number]
        children = node.children
        keys = ti.Vector([probe.key(node.lower[k, :], node.upper[k, :]) for k in range(WIDTH)])
        for a, b in ti.static(_SORTING_NETWORK):
            swaps = keys[b] < keys[a]
            keys[a], keys[b] = _swapped(swaps, keys[a], keys[b])
            children[a], children[b] = _swapped(swaps, children[a], children[b])
        return children, keys


@ti.func
def slots_of(leaf):
    first = ~leaf >> _COUNT_BITS
    for slot in range(first, first + (~leaf & ((1 << _COUNT_BITS) - 1))):
        yield ti.i32(slot)


@ti.func
def _swapped(swaps, a, b):
    return ti.select(swaps, b, a), ti.select(swaps, a, b)


@ti.func
def _pop(pending: ti.template(), keys: ti.template(), top: ti.template(), limit):
    child = ti.i32(_NOTHING)
    while top > 0:
        top -= 1
        if keys[top] <= limit:
            child = pending[top]
            break
    return child
