"""A mesh, and the attributes of its elements."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError
from liangyi._base.json_files import Reader
from liangyi._core import LoopOptions
from liangyi._translate.translation import Translation
from liangyi.data import Field, Layout, axes, field, root
from liangyi.data.container import require_python_scope
from liangyi.meshes._derived import DerivedMetadata
from liangyi.meshes._in_kernels import Element, Related
from liangyi.meshes._metadata import ELEMENTS, MeshElementType, MeshMetadata
from liangyi.meshes._patched import PatchedMetadata
from liangyi.meshes._tables import Patches, Relations
from liangyi.types.compound import ValueType, is_value_type

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class MeshElementField:
    """The vertices, edges, faces or cells of a mesh. Each of their attributes is a field."""

    def __init__(self, topology: _Topology, order: int, count: int) -> None:
        self._topology = topology
        self._order = order
        self._count = count
        self.field_dict: dict[str, Field] = {}

    def place(
        self,
        members: Mapping[str, ValueType],
        reorder: bool = False,
        needs_grad: bool = False,
        layout: Layout = Layout.SOA,
    ) -> None:
        """Gives each element further attributes, which start as zeros.

        Args:
            members: The type of each, by its name.
            reorder: Taichi's hint to store them patch by patch. It changes nothing.
            needs_grad: Those of real numbers get a `.grad`.
            layout: AOS keeps the attributes of one element together.
        """
        require_python_scope("place")
        for name, dtype in members.items():
            if name in self.field_dict:
                raise TaichiSyntaxError(f"the {ELEMENTS[self._order]} have a '{name}' already")
            if name in ("id", *ELEMENTS) or name.startswith("_") or hasattr(self, name):
                raise TaichiSyntaxError(f"a mesh has its own use for the name '{name}'")
            if not is_value_type(dtype):
                raise TypeError(f"'{name}' needs a type such as ti.f32, not {dtype!r}")
        made = {name: field(dtype, name=name) for name, dtype in members.items()}
        values = list(made.values())
        gradients = [x.grad for x in values if needs_grad and x.grad is not None]
        for fields in filter(None, (values, gradients)):
            for group in [fields] if layout is Layout.AOS else [[each] for each in fields]:
                root.dense(axes(0), self._count).place(*group)
        self.field_dict.update(made)
        vars(self).update(made)

    @property
    def keys(self) -> list[str]:
        """The names of the attributes."""
        return list(self.field_dict)

    def get_member_field(self, key: str) -> Field:
        return self.field_dict[key]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(
            "only a kernel can loop over a mesh; in Python, use an attribute's to_numpy()"
        )

    def __repr__(self) -> str:
        return f"<{self._count} {ELEMENTS[self._order]} of a mesh, with {self.keys}>"

    def _begin_loop(self, translation: Translation, options: LoopOptions) -> list[Element]:
        count = translation.captures.attribute(self, "_count")
        (number,) = translation.emitter.begin_for([[0, count]], options)
        return [Element(self, number, is_of_mesh_loop=True)]


class _ElementFields(dict[str, MeshElementField]):
    def __missing__(self, kind: str) -> MeshElementField:
        raise TaichiCompilationError(f"this mesh has no {kind}, only {', '.join(self)}")


class _Topology:
    def __init__(self, metadata: MeshMetadata) -> None:
        self.relations = Relations(metadata)
        self.patches = Patches(metadata)
        self.elements = _ElementFields(
            (ELEMENTS[order], MeshElementField(self, order.value, count))
            for order, count in metadata.num_elements.items()
            if count
        )


class MeshInstance:
    """A mesh. One of triangles has no `cells`."""

    verts: MeshElementField
    edges: MeshElementField
    faces: MeshElementField
    cells: MeshElementField

    def __init__(self, metadata: MeshMetadata) -> None:
        if not isinstance(metadata, MeshMetadata):
            raise TypeError(f"a mesh needs what ti.Mesh.load_meta gives, not {metadata!r}")
        self._positions = metadata.positions
        self.patcher = metadata.patcher
        vars(self).update(_Topology(metadata).elements)

    def get_position_as_numpy(self) -> np.ndarray:
        """Where the vertices lay when the mesh was made."""
        if self._positions is None:
            raise ValueError("the metadata of this mesh has no positions")
        return self._positions.copy()

    def get_relation_size(self, from_index: Element, to_element_type: MeshElementType) -> Any:
        """In a kernel: `from_index.verts.size`, or the same of another type of element."""
        return Related(from_index, ELEMENTS[to_element_type]).size

    def get_relation_access(
        self, from_index: Element, to_element_type: MeshElementType, neighbor_idx_ptr: Any
    ) -> Any:
        """In a kernel: `from_index.verts[k].id`, or the same of another type of element."""
        return Related(from_index, ELEMENTS[to_element_type])[neighbor_idx_ptr].id

    def _refuse_patches(self, *args: object, **keywords: object) -> NoReturn:
        """Raises an error, since a mesh keeps no patches. Use `ti.Mesh.from_arrays`."""
        raise NotImplementedError(
            "a mesh keeps no patches, so its tables cannot be set one by one; make it with "
            "ti.Mesh.from_arrays or ti.MeshInstance(metadata), and give it attributes with place"
        )

    add_mesh_attribute = set_index_mapping = set_num_patches = set_owned_offset = _refuse_patches
    set_patch_max_element_num = set_relation_dynamic = set_relation_fixed = _refuse_patches
    set_total_offset = _refuse_patches


class Mesh:
    """The ways to make a mesh."""

    @staticmethod
    def from_arrays(positions: ArrayLike, indices: ArrayLike) -> MeshInstance:
        """A mesh with every relation.

        Args:
            positions: A row for each vertex.
            indices: A row of 3 vertices for each triangle, or of 4 for each tetrahedron.
        """
        return MeshInstance(DerivedMetadata(positions, indices))

    @staticmethod
    def generate_meta(data: Mapping[str, Any]) -> MeshMetadata:
        """The metadata in a dict that MeshTaichi's patcher made."""
        return PatchedMetadata(data)

    @staticmethod
    def load_meta(filename: str | os.PathLike[str]) -> MeshMetadata:
        """The same, from a file of JSON."""
        return PatchedMetadata(Reader(ValueError).read_object(Path(filename)))

    _create_instance = staticmethod(MeshInstance)
