"""Mesh files, through trimesh."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator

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
    if kind in ("obj", "off"):
        content = "\n".join(_tidy_lines(content.decode("utf-8-sig", "replace"), name)).encode()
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


def _tidy_lines(text: str, name: str) -> Iterator[str]:
    """trimesh misreads tabs, comments, and an OBJ's numbers that count backwards."""
    vertices = 0
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        kind, *words = line.partition("#")[0].split() or [""]
        vertices += kind == "v"
        if kind == "f":
            words = [word.partition("/")[0] for word in words]
            if len(words) < 3 or not all(re.fullmatch(r"-?0*[1-9]\d*", word) for word in words):
                raise ValueError(f"{name} has {line!r}, but a face needs three vertices, from 1")
            words = [str(vertices + 1 + int(word)) if word[0] == "-" else word for word in words]
        yield " ".join([kind, *words])
