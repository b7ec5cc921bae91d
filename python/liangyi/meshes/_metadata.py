"""What a mesh is made from: how many elements it has, and which are related to which."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np


class MeshElementType(enum.IntEnum):
    """Its value is the element's order, which is its number of dimensions."""

    Vertex = 0
    Edge = 1
    Face = 2
    Cell = 3


#: By order: the attribute that names the elements, of a mesh or of one of its elements.
ELEMENTS = ("verts", "edges", "faces", "cells")


def name_of_relation(source: int, target: int) -> str:
    return "VEFC"[source] + "VEFC"[target]


class Lists(NamedTuple):
    """For each element of one order, some of another: `items[starts[k] : starts[k + 1]]`.

    With no `starts` all lists have one length, and they are the rows of `items`.
    """

    starts: np.ndarray | None
    items: np.ndarray


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def spans(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that begin at `firsts`, one after another."""
    starts = starts_of(lengths)
    return np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])


class MeshMetadata:
    """The topology of a mesh, and where its vertices lie. Several meshes may share it."""

    num_elements: dict[MeshElementType, int]
    num_patches = 1
    positions: np.ndarray | None = None
    patcher: Any = None

    def lists(self, source: int, target: int) -> Lists | None:
        """None if it is not known."""
        raise NotImplementedError

    def patch_of_each(self, order: int) -> np.ndarray:
        return np.zeros(self.num_elements[MeshElementType(order)], np.int32)
