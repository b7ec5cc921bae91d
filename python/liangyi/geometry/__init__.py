"""Neighbour search, trees of boxes, triangle meshes and interpolation, for use in kernels."""

from liangyi.geometry._bvh import Bvh
from liangyi.geometry._marching_cubes import marching_cubes
from liangyi.geometry._mesh import TriangleMesh
from liangyi.geometry._mesh_files import read_mesh
from liangyi.geometry._point_grid import PointGrid
from liangyi.geometry._sampling import sample, sample_with_gradient

__all__ = [
    "Bvh", "PointGrid", "TriangleMesh", "marching_cubes", "read_mesh", "sample",
    "sample_with_gradient",
]  # fmt: skip
