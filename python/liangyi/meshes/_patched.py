"""Reads the metadata that MeshTaichi's patcher writes.

It cuts a mesh into patches. Each lists the elements that it owns, then others that those
reach, and gives relations by places in those lists. Here they become relations of the whole mesh.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from liangyi.meshes._metadata import (
    ELEMENTS,
    Lists,
    MeshElementType,
    MeshMetadata,
    name_of_relation,
    spans,
    starts_of,
)


class PatchedMetadata(MeshMetadata):
    def __init__(self, data: Mapping[str, Any]) -> None:
        if not isinstance(data, Mapping):
            raise TypeError(f"the metadata of a mesh is a dict, not a {type(data).__name__}")
        try:
            self.num_patches = int(data["num_patches"])
            self._elements = {
                MeshElementType(each["order"]).value: _Elements(each, self.num_patches)
                for each in data["elements"]
            }
            self._lists = {
                (each["from_order"], each["to_order"]): self._read(each)
                for each in data["relations"]
            }
        except KeyError as error:
            raise ValueError(f"the metadata of the mesh lacks {error}") from None
        self.num_elements = {MeshElementType(k): each.count for k, each in self._elements.items()}
        if "x" in data.get("attrs", ()):
            self.positions = np.array(data["attrs"]["x"]).reshape(-1, 3)
        self.patcher = data.get("patcher")

    def lists(self, source: int, target: int) -> Lists | None:
        return self._lists.get((source, target))

    def patch_of_each(self, order: int) -> np.ndarray:
        return self._elements[order].patch

    def _read(self, relation: Mapping[str, Any]) -> Lists:
        orders = relation["from_order"], relation["to_order"]
        if not set(orders) <= self._elements.keys():
            raise ValueError(f"the metadata relates the orders {orders}, but lacks their elements")
        source, target = (self._elements[order] for order in orders)
        name = f"the relation {name_of_relation(*orders)}"
        if orders[0] > orders[1]:
            width = 6 if orders == (3, 1) else orders[0] + 1
            rows = source.total_offsets[source.patch] + source.place
            places = _taken(relation, "value", rows[:, None] * width + np.arange(width), name)
            return Lists(None, target.numbers_of(source.patch[:, None], places, name))

        # Each patch has one offset more than it owns elements.
        rows = source.owned_offsets[source.patch] + source.patch + source.place
        firsts = _taken(relation, "offset", rows, name)
        lengths = _taken(relation, "offset", rows + 1, name) - firsts
        _require(bool((lengths >= 0).all()), name, "its offsets must not fall")
        firsts = firsts + _taken(relation, "patch_offset", source.patch, name)
        places = _taken(relation, "value", spans(firsts, lengths), name)
        return Lists(
            starts_of(lengths), target.numbers_of(np.repeat(source.patch, lengths), places, name)
        )


class _Elements:
    """Those of one order: the patch that owns each, and its place in that patch's list."""

    def __init__(self, data: Mapping[str, Any], patches: int) -> None:
        name = f"the {ELEMENTS[data['order']]}"
        self._data = data
        self.count = int(data["num"])
        self.owned_offsets = _taken(data, "owned_offsets", np.arange(patches + 1), name)
        self.total_offsets = _taken(data, "total_offsets", np.arange(patches + 1), name)
        owned = np.diff(self.owned_offsets)
        _require(bool((owned >= 0).all()), name, "their offsets must not fall")
        patch = np.repeat(np.arange(patches), owned)
        place = spans(np.zeros(patches, np.int64), owned)
        numbers = self.numbers_of(patch, place, name)
        order = np.argsort(numbers)
        is_partition = np.array_equal(numbers[order], np.arange(self.count))
        _require(is_partition, name, "each must be owned by one patch")
        self.patch, self.place = patch[order], place[order]

    def numbers_of(self, patch: np.ndarray, place: np.ndarray, name: str) -> np.ndarray:
        is_listed = (place >= 0) & (place < np.diff(self.total_offsets)[patch])
        _require(bool(is_listed.all()), name, "a patch uses an element that it does not list")
        numbers = _taken(self._data, "l2g_mapping", self.total_offsets[patch] + place, name)
        is_known = (numbers >= 0) & (numbers < self.count)
        _require(bool(is_known.all()), name, "'l2g_mapping' names an element that does not exist")
        return numbers


def _taken(data: Mapping[str, Any], key: str, places: np.ndarray, name: str) -> np.ndarray:
    array = np.asarray(data[key], np.int64).ravel()
    _require(bool(((places >= 0) & (places < len(array))).all()), name, f"'{key}' is too short")
    return array[places]


def _require(holds: bool, name: str, problem: str) -> None:
    if not holds:
        raise ValueError(f"the metadata of the mesh is wrong about {name}: {problem}")
