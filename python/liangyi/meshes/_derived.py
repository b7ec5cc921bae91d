"""The edges, the faces and all relations of a mesh, from its triangles or tetrahedra."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from liangyi.data.interop import as_numpy
from liangyi.meshes._metadata import Lists, MeshElementType, MeshMetadata, spans, starts_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# By the orders of a whole and of its parts: the corners of each part. Face k lies opposite corner
# k, and looks out of a tetrahedron of positive volume.
_CORNERS: dict[tuple[int, int], list[tuple[int, ...]]] = {
    (2, 1): [(0, 1), (1, 2), (2, 0)],
    (3, 1): [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)],
    (3, 2): [(1, 2, 3), (0, 3, 2), (0, 1, 3), (0, 2, 1)],
}


class DerivedMetadata(MeshMetadata):
    def __init__(self, positions: ArrayLike, indices: ArrayLike) -> None:
        self.positions = np.array(as_numpy(positions))
        if self.positions.ndim != 2:
            raise ValueError(
                f"the positions need a row for each vertex, not the shape {self.positions.shape}"
            )
        self._vertex_count = len(self.positions)
        simplices = _checked(as_numpy(indices), self._vertex_count)
        top = simplices.shape[1] - 1

        # By the orders of a whole and of its parts: a row of parts for each whole.
        self._parts = {(top, 0): simplices}
        if top == 3:
            faces = simplices[:, _CORNERS[3, 2]].reshape(-1, 3)
            firsts, numbers = _distinct_rows(np.sort(faces))
            self._parts |= {(2, 0): faces[firsts], (3, 2): numbers.reshape(-1, 4)}
        edge_keys = np.unique(self._keys_of_edges(top))
        self._parts[1, 0] = np.stack(np.divmod(edge_keys, self._vertex_count), axis=1)
        for order in range(2, top + 1):
            self._parts[order, 1] = np.searchsorted(edge_keys, self._keys_of_edges(order))
        counts = [self._vertex_count, *(len(self._parts[k, 0]) for k in range(1, top + 1))]
        self.num_elements = {MeshElementType(order): n for order, n in enumerate(counts)}

    def lists(self, source: int, target: int) -> Lists:
        if source > target:
            return Lists(None, self._parts[source, target])
        if source < target:
            return Lists(*self._wholes(source, target))
        if source == 0:
            ends = self._parts[1, 0]
            return self._distinct_pairs(0, ends.ravel(), ends[:, ::-1].ravel())
        # Neighbours share a part of the next order down.
        parts = self._parts[source, source - 1]
        starts, wholes = self._wholes(source - 1, source)
        lengths = np.diff(starts)[parts.ravel()]
        owners = np.repeat(np.arange(parts.size) // parts.shape[1], lengths)
        return self._distinct_pairs(source, owners, wholes[spans(starts[parts.ravel()], lengths)])

    def _keys_of_edges(self, order: int) -> np.ndarray:
        ends = np.sort(self._parts[order, 0][:, _CORNERS[order, 1]])
        return ends[..., 0] * self._vertex_count + ends[..., 1]

    def _wholes(self, part: int, whole: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self._parts[whole, part]
        lengths = np.bincount(parts.ravel(), minlength=self.num_elements[MeshElementType(part)])
        return starts_of(lengths), np.argsort(parts.ravel(), kind="stable") // parts.shape[1]

    def _distinct_pairs(self, order: int, owners: np.ndarray, others: np.ndarray) -> Lists:
        count = self.num_elements[MeshElementType(order)]
        owners, others = np.divmod(np.unique((owners * count + others)[owners != others]), count)
        return Lists(starts_of(np.bincount(owners, minlength=count)), others)


def _checked(indices: np.ndarray, vertex_count: int) -> np.ndarray:
    if indices.ndim != 2 or indices.shape[1] not in (3, 4) or len(indices) == 0:
        raise ValueError(
            "the indices need a row of 3 for each triangle, or of 4 for each tetrahedron, but have "
            f"the shape {indices.shape}"
        )
    if indices.dtype.kind not in "iu":
        raise TypeError(f"the indices must be integers, not {indices.dtype}")
    for is_wrong, problem in (
        ((indices < 0) | (indices >= vertex_count), f"is not among the {vertex_count} vertices"),
        (np.diff(np.sort(indices)) == 0, "occurs twice"),
    ):
        if len(rows := np.flatnonzero(is_wrong.any(axis=1))):
            raise ValueError(f"in row {rows[0]}, {indices[rows[0]].tolist()}, an index {problem}")
    return indices.astype(np.int64)


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, in sorted order, and which of those each row is."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.concatenate([[True], np.diff(rows[order], axis=0).any(axis=1)])
    numbers = np.empty(len(rows), np.int64)
    numbers[order] = np.cumsum(is_new) - 1
    return order[is_new], numbers
