"""Meshes of triangles or tetrahedra, whose elements kernels loop over and go between."""

from liangyi.meshes._builder import MeshBuilder
from liangyi.meshes._in_kernels import mesh_local, mesh_patch_idx
from liangyi.meshes._instance import Mesh, MeshElementField, MeshInstance
from liangyi.meshes._metadata import MeshElementType, MeshMetadata

__all__ = [
    "Mesh",
    "MeshBuilder",
    "MeshElementField",
    "MeshElementType",
    "MeshInstance",
    "MeshMetadata",
    "mesh_local",
    "mesh_patch_idx",
]
