"""Grids, particles, meshes and series of them, as files that ParaView opens."""

from __future__ import annotations

import itertools
import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from liangyi._media.common import Path, array_of, replacing, suffix_of
from liangyi.data.container import Container
from liangyi.tools._vtk_files import Dataset, flattened, tables_of, write

#: VTK's number for each kind of cell, and its corners.
_CELLS = {
    "vertex": (1, 1), "line": (3, 2), "triangle": (5, 3), "quad": (9, 4), "tetra": (10, 4),
    "hexahedron": (12, 8), "wedge": (13, 6), "pyramid": (14, 5),
}  # fmt: skip

Data = Mapping[str, Any]


def write_vtk(
    scalar_field: Any,
    filename: Path,
    spacing: float | Sequence[float] = 1.0,
    origin: float | Sequence[float] = 0.0,
    at_points: bool = False,
) -> None:
    """Writes a `.vtr` file of a 2-D or 3-D grid.

    Args:
        scalar_field: A field or an array of any elements, or a dict of such by name.
        filename: It gains the suffix if it lacks it.
        spacing: The side of a cell; one number, or one for each axis.
        origin: Where the index 0 begins.
        at_points: Puts the elements at the corners of cells, and not in them.
    """
    path = _with_suffix(filename, ".vtr")
    is_struct = isinstance(scalar_field, Container) and scalar_field._members
    data = scalar_field
    if not isinstance(data, Mapping):
        data = {"" if is_struct else os.path.basename(path)[:-4] or "values": data}
    items = dict(flattened(data)).values()
    shape, first = _grid_of(list(items))
    tables = tables_of(data, shape, "the others")
    steps, starts = (np.broadcast_to(np.array(x, float), len(shape)) for x in (spacing, origin))
    if not (np.isfinite([steps, starts]).all() and (steps > 0).all()):
        raise ValueError(f"the spacing must be above 0, and the origin finite: {spacing}, {origin}")
    lines = [
        start + step * np.arange(low, low + extent + (not at_points))
        for start, step, low, extent in zip(starts, steps, first, shape, strict=True)
    ]
    lines += [np.arange(2 - at_points) * steps.min()] * (3 - len(shape))
    box = {"start": (0, 0, 0), "end": tuple(len(line) - 1 for line in lines)}
    structure = {
        "Coordinates": {axis: line[:, None] for axis, line in zip("xyz", lines, strict=True)}
    }
    point_data, cell_data = (tables, {}) if at_points else ({}, tables)
    write(path, Dataset("RectilinearGrid", box, box, structure, point_data, cell_data))


def write_vtk_points(positions: Any, filename: Path, point_data: Data | None = None) -> None:
    """Writes a `.vtu` file of particles in 2-D or 3-D, with a dict of what each of them has."""
    points = _points_of(positions)
    write_vtk_mesh(points, np.arange(len(points))[:, None], filename, point_data)


def write_vtk_mesh(
    vertices: Any,
    cells: Any,
    filename: Path,
    point_data: Data | None = None,
    cell_data: Data | None = None,
    cell_type: str | None = None,
) -> None:
    """Writes a `.vtu` file of a mesh, whose `cells` have a row of vertices each.

    `cell_type` follows from their number, except that four in 3-D may be a "tetra" or a "quad".
    """
    points, corners = _points_of(vertices), array_of(cells)
    if corners.ndim != 2 or (corners.size and corners.dtype.kind not in "iu"):
        raise ValueError(f"cells are a table of integers, not {corners.dtype} of {corners.shape}")
    if corners.size and not 0 <= corners.min() <= corners.max() < len(points):
        cell = ((corners < 0) | (corners >= len(points))).any(axis=1).argmax()
        raise ValueError(f"cell {cell} is {corners[cell].tolist()}, of {len(points)} vertices")
    count, width = corners.shape
    fitting = [name for name, (_, size) in _CELLS.items() if size == width]
    if cell_type is None and fitting and (len(fitting) == 1 or points.shape[1] == 2):
        cell_type = fitting[0]
    if cell_type not in fitting:
        raise ValueError(f"for cells of {width} vertices, cell_type must be one of {fitting}")
    lists = {
        "connectivity": corners.astype(np.int64).reshape(-1, 1),
        "offsets": width * np.arange(1, count + 1)[:, None],
        "types": np.full((count, 1), _CELLS[cell_type][0], np.uint8),
    }
    dataset = Dataset(
        "UnstructuredGrid",
        {},
        {"npoints": str(len(points)), "ncells": str(count)},  # pyevtk takes a 0 for none given.
        {"Points": tables_of({"points": points}, points.shape[:1], ""), "Cells": lists},
        tables_of(point_data or {}, points.shape[:1], "the points"),
        tables_of(cell_data or {}, (count,), "the cells"),
    )
    write(_with_suffix(filename, ".vtu"), dataset)


class VtkSeries:
    """Frames at given times, in files beside a `.pvd` that lists them and is always whole.

    It goes on from a series that exists. A frame takes the place of those at its time or later, so
    a resumed run continues the series, and one that starts again replaces it. Calls in a row that
    give the same time add parts to one frame.
    """

    def __init__(self, filename: Path) -> None:
        self._path = os.path.abspath(_with_suffix(filename, ".pvd"))
        if not os.path.basename(self._path).isprintable():
            raise ValueError(f"XML cannot hold the name {os.path.basename(self._path)!r}")
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        self._frames: list[tuple[float, str]] = []
        self._latest_time: float | None = None
        if os.path.exists(self._path):
            try:
                listed = [each.attrib for each in ElementTree.parse(self._path).iter("DataSet")]
                self._frames = [(float(each["timestep"]), each["file"]) for each in listed]
            except (ElementTree.ParseError, KeyError, ValueError) as error:
                raise ValueError(f"{self._path} is not a series of frames: {error!r}") from None

    def add_grid(self, time: float, fields: Any, **options: Any) -> None:
        """As `write_vtk`."""
        is_named = isinstance(fields, Mapping) or getattr(fields, "_members", None)
        data = fields if is_named else {os.path.basename(self._path)[:-4]: fields}
        self._add(time, ".vtr", lambda path: write_vtk(data, path, **options))

    def add_points(self, time: float, positions: Any, point_data: Data | None = None) -> None:
        """As `write_vtk_points`."""
        self._add(time, ".vtu", lambda path: write_vtk_points(positions, path, point_data))

    def add_mesh(self, time: float, vertices: Any, cells: Any, *data: Any, **options: Any) -> None:
        """As `write_vtk_mesh`."""
        self._add(
            time, ".vtu", lambda path: write_vtk_mesh(vertices, cells, path, *data, **options)
        )

    def _add(self, time: float, suffix: str, write_frame: Callable[[str], None]) -> None:
        if not math.isfinite(time):
            raise ValueError(f"a frame cannot have the time {time}")
        frames = [each for each in self._frames if each[0] < time or time == self._latest_time]
        path = f"{self._path[:-4]}_{len(frames):06}{suffix}"
        write_frame(path)
        frames.append((float(time), os.path.basename(path)))
        root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
        collection = ElementTree.SubElement(root, "Collection")
        for moment, parts in itertools.groupby(frames, operator.itemgetter(0)):
            for part, (_, name) in enumerate(parts):
                listed = {"timestep": repr(moment), "part": str(part), "file": name}
                ElementTree.SubElement(collection, "DataSet", listed)
        ElementTree.indent(root)
        with replacing(self._path) as draft:
            ElementTree.ElementTree(root).write(draft, "utf-8", xml_declaration=True)
        self._frames, self._latest_time = frames, time


def _with_suffix(filename: Path, suffix: str) -> str:
    return os.fspath(filename) + ("" if suffix_of(filename) == suffix else suffix)


def _grid_of(items: list[Any]) -> tuple[tuple[int, ...], Sequence[int]]:
    """The shape and the lowest indices. Among plain arrays, the one with fewest axes decides."""
    own = [each for each in items if isinstance(each, Container)]
    offsets = {tuple(each._storage.lowest_index) for each in own}
    shape = own[0].shape if own else min(map(np.shape, items), key=len, default=())[:3]
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"a VTK grid has 2 or 3 axes, but got the shape {shape}")
    if len(offsets) > 1 and all(each.shape == shape for each in own):
        raise ValueError(f"the fields of one file need one offset, but have {sorted(offsets)}")
    return tuple(shape), own[0]._storage.lowest_index if own else [0] * len(shape)


def _points_of(positions: Any) -> np.ndarray:
    points = array_of(positions)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ValueError(f"positions have the shape (n, 2) or (n, 3), not {points.shape}")
    return points if points.dtype.kind == "f" else points.astype(float)
