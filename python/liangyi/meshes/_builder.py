"""Taichi's older way to make a mesh, which declares the attributes before there is any topology."""

from __future__ import annotations

from collections.abc import Mapping

from liangyi.data import Layout
from liangyi.meshes._instance import MeshInstance
from liangyi.meshes._metadata import ELEMENTS, MeshMetadata
from liangyi.types.compound import ValueType


class MeshElement:
    """The attributes that one type of element is to have."""

    def __init__(self) -> None:
        self.AOS = False
        self._placements: list[tuple[dict[str, ValueType], bool]] = []

    @property
    def SOA(self) -> bool:
        return not self.AOS

    @SOA.setter
    def SOA(self, is_on: bool) -> None:
        self.AOS = not is_on

    def place(
        self, members: Mapping[str, ValueType], reorder: bool = False, needs_grad: bool = False
    ) -> None:
        self._placements.append((dict(members), needs_grad))


class MeshBuilder:
    def __init__(self) -> None:
        self.verts, self.edges, self.faces, self.cells = (MeshElement() for _ in ELEMENTS)

    def build(self, metadata: MeshMetadata) -> MeshInstance:
        mesh = MeshInstance(metadata)
        for kind in ELEMENTS:
            element: MeshElement = getattr(self, kind)
            layout = Layout.AOS if element.AOS else Layout.SOA
            for members, needs_grad in element._placements:
                if not hasattr(mesh, kind):
                    raise ValueError(f"the metadata has no {kind} to give {list(members)} to")
                getattr(mesh, kind).place(members, needs_grad=needs_grad, layout=layout)
        return mesh
