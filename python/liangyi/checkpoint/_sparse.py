"""Which cells of a sparse field hold values, and making the same ones do so again.

A level is a sparse node above a field, described by its `kind`, the `axes` of the field that it
has, and its `shape`. Its state is a table with a row for each active cell: the coordinates, or for
a list that is not empty the coordinates of its parent's cell and then its length.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi.checkpoint import _cells
from liangyi.checkpoint._cells import Boxes
from liangyi.data import MatrixField, SNode

Level = dict[str, Any]

_SPARSE_KINDS = (_core.NodeKind.pointer, _core.NodeKind.bitmasked, _core.NodeKind.dynamic)


def components_of(field: Any) -> list[Any]:
    if not isinstance(field, MatrixField):
        return [field]
    return [field.get_scalar_field(*at) for at in np.ndindex(field.n, field.m)]


def sparse_nodes_of(field: Any) -> list[SNode]:
    """From the root down."""
    tree, node, nodes = field._storage.tree, field._storage.node, []
    while (node := tree.parent(node)) > 0:
        if tree.kind(node) in _SPARSE_KINDS:
            nodes.append(SNode(tree, node))
    return nodes[::-1]


def levels_of(field: Any) -> list[Level]:
    own = _core.axes_of(field._storage.tree, field._storage.node)
    return [
        {
            "kind": node._kind.name,
            "axes": [own.index(axis) for axis in _core.axes_of(node._tree, node._node)],
            "shape": list(node.shape),
        }
        for node in sparse_nodes_of(field)
    ]


def spell(levels: list[Level]) -> str:
    return " above ".join(f"{each['kind']} {tuple(each['shape'])}" for each in levels) or "dense"


def stored_cells(levels: list[Level], states: list[np.ndarray], shape: Sequence[int]) -> Boxes:
    """Those that have memory. An inactive cell of a bitmasked node has, and keeps its value."""
    if not levels or levels[-1]["kind"] != "dynamic":
        return _under_pointers(levels, states, range(len(shape)), shape)
    lengths = states[-1][:, -1]
    cells = np.repeat(states[-1], lengths, axis=0)
    cells[:, -1] = np.arange(len(cells)) - np.repeat(lengths.cumsum() - lengths, lengths)
    return Boxes(cells, (1,) * len(shape))


def state_of(node: SNode, levels: list[Level], states: list[np.ndarray]) -> np.ndarray:
    """That of the last of `levels`, given those of the others."""
    *above, level = levels
    is_list = level["kind"] == "dynamic"
    rank = len(level["axes"]) - is_list
    rows = [np.zeros((0, len(level["axes"])), np.int32)]
    for piece in _under_pointers(
        above, states, level["axes"][:rank], level["shape"][:rank]
    ).pieces():
        found = _cells.read_states(node, piece)
        (active,) = found.nonzero()
        columns = [piece.coordinates(active), found[active, None]][: 1 + is_list]
        rows.append(np.hstack(columns).astype(np.int32))
    return np.concatenate(rows)


def fits(level: Level, state: np.ndarray) -> bool:
    ends = np.array(level["shape"])
    ends[-1] += level["kind"] == "dynamic"
    return state.shape[1:] == ends.shape and bool(((state >= 0) & (state < ends)).all())


def drop_others(node: SNode, levels: list[Level], states: list[np.ndarray]) -> None:
    """Deactivates what the last state lacks, and empties lists that are longer than it says."""
    present, wanted = state_of(node, levels, states[:-1]), states[-1]
    is_list = levels[-1]["kind"] == "dynamic"
    rank = present.shape[1] - is_list
    # A dummy axis gives a list that has no parent a key too.
    both = np.pad(np.concatenate([wanted, present])[:, :rank], [(0, 0), (0, 1)])
    keys = np.unique(both.view(f"V{both.itemsize * (rank + 1)}").ravel(), return_inverse=True)[1]
    allowed = np.zeros(len(both), np.int32)
    allowed[keys[: len(wanted)]] = wanted[:, -1] if is_list else 1
    is_extra = allowed[keys[len(wanted) :]] < (present[:, -1] if is_list else 1)
    _cells.set_active(node, present[is_extra, :rank], False)


def activate(node: SNode, level: Level, state: np.ndarray) -> None:
    cells = state.copy()
    cells[:, -1] -= level["kind"] == "dynamic"  # A list grows to hold its last cell.
    _cells.set_active(node, cells, True)


def _under_pointers(
    levels: list[Level], states: list[np.ndarray], axes: Sequence[int], shape: Sequence[int]
) -> Boxes:
    """The cells of a grid that lie in the active blocks of the lowest pointer above it."""
    pointers = [k for k, level in enumerate(levels) if level["kind"] == "pointer"]
    if not pointers:
        return Boxes.whole(shape)
    level, blocks = levels[pointers[-1]], states[pointers[-1]]
    origins, size = np.zeros((len(blocks), len(shape)), np.int64), list(shape)
    for column, (axis, extent) in enumerate(zip(level["axes"], level["shape"], strict=True)):
        at = list(axes).index(axis)
        size[at] //= extent
        origins[:, at] = blocks[:, column].astype(np.int64) * size[at]
    return Boxes(origins, tuple(size))
