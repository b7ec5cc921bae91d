"""Mesh files, through trimesh."""

from __future__ import annotations

import io
import os

import numpy as np

from liangyi._base.extras import require
from liangyi._base.files import Path
from liangyi._base.primitives import PrimitiveLike, resolve_dtype


def read_mesh(path: Path, dtype: PrimitiveLike = float) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and triangles of an OBJ, STL, PLY, OFF, glTF or other file of trimesh's.

    The parts of a scene are joined, polygons become triangles, and equal vertices become one.
    """
    trimesh = require("trimesh", extra="mesh", purpose="Reading a mesh")
    name = os.path.abspath(path)
    kind = os.path.splitext(name)[1].lower()[1:]
    with open(name, "rb") as file:
        content = file.read()
    if kind in ("obj", "off"):  # trimesh skips lines with tabs, an indent or a byte-order mark.
        lines = content.decode("utf-8-sig", errors="replace").splitlines()
        content = "\n".join(" ".join(line.split()) for line in lines).encode()
    try:
        beside = trimesh.resolvers.FilePathResolver(name)
        options = {"resolver": beside, "process": False, "skip_materials": True}
        mesh = trimesh.load_mesh(io.BytesIO(content), kind, **options)
        vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces).reshape(-1, 3)
    except ImportError:
        raise
    except Exception as error:  # Its parsers raise all kinds.
        raise ValueError(f"cannot read a mesh from {name}: {error!r}") from error
    if len(faces) == 0:
        raise ValueError(f"{name} has no faces, or is not in the format that its suffix names")
    if vertices.shape[1:] != (3,) or not 0 <= faces.min() <= faces.max() < len(vertices):
        raise ValueError(f"{name} is damaged: its faces do not match its vertices")
    # Exactly equal ones, where trimesh would also merge those of a mesh that is merely small.
    _, first, group = np.unique(vertices + 0.0, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(first)
    numbers = np.searchsorted(kept, first)[group.ravel()]
    return vertices[kept].astype(resolve_dtype(dtype).numpy), numbers[faces].astype(np.int32)
