"""VTK's XML files, through pyevtk."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from pyevtk.vtk import VtkFile, VtkFileType

from liangyi._media.common import array_of, replacing
from liangyi.data.container import Container

Tables = dict[str, np.ndarray]
"""By name. Each has a row for each point or cell."""

_LACKING = {"?": "u1", "e": "f4"}  # VTK has neither booleans nor half floats.
_ROLES = {1: "scalars", 3: "vectors", 9: "tensors"}


@dataclasses.dataclass
class Dataset:
    kind: str
    grid: dict[str, Any]
    piece: dict[str, Any]
    structure: dict[str, Tables]
    point_data: Tables
    cell_data: Tables


def flattened(data: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A field of structs counts as its members."""
    for name, item in data.items():
        members = item._members if isinstance(item, Container) else None
        if members:
            yield from flattened(
                {f"{name}.{key}" if name else key: x for key, x in members.items()}
            )
        else:
            yield str(name), item


def tables_of(data: Mapping[str, Any], shape: tuple[int, ...], what: str) -> Tables:
    """Vectors and matrices of two dimensions gain a third, without which ParaView draws none."""
    tables: Tables = {}
    for given, item in flattened(data):
        values = array_of(item)
        own = item.shape if isinstance(item, Container) else values.shape[: len(shape)]
        if own != shape:
            raise ValueError(f"'{given}' has the shape {own}, but {what} have {shape}")
        element = values.shape[len(shape) :]
        if element in ((2,), (2, 2)):
            values = np.pad(values, [(0, 0)] * len(shape) + [(0, 1)] * len(element))
        name = "".join(c if c.isprintable() else "_" for c in given)
        if not name or name in tables:
            raise ValueError(f"each array needs a name of its own, which {given!r} is not")
        entries = values.reshape(*shape, math.prod(values.shape[len(shape) :]))
        rows = entries.transpose(*reversed(range(len(shape))), -1)  # VTK's first axis is fastest.
        dtype = _LACKING.get(values.dtype.char, values.dtype)
        tables[name] = np.ascontiguousarray(rows, dtype).reshape(math.prod(shape), rows.shape[-1])
    return tables


def write(path: str, dataset: Dataset) -> None:
    with replacing(path) as draft:
        file = VtkFile(draft, VtkFileType(dataset.kind, ""))
        with contextlib.closing(file.xml.stream):
            file.openGrid(**dataset.grid).openPiece(**dataset.piece)
            for place, tables in ("Point", dataset.point_data), ("Cell", dataset.cell_data):
                roles = {
                    _ROLES.get(x.shape[1]): _quoted(name) for name, x in reversed(tables.items())
                }
                file.openData(place, **{role: name for role, name in roles.items() if role})
                _declare(file, tables)
                file.closeData(place)
            for tag, tables in dataset.structure.items():
                file.openElement(tag)
                _declare(file, tables)
                file.closeElement(tag)
            file.closePiece()
            file.closeGrid()
            for tables in dataset.point_data, dataset.cell_data, *dataset.structure.values():
                for table in tables.values():
                    file.appendHeader(table.dtype.name, *table.shape)
                    file.xml.stream.write(table.ravel().data)  # pyevtk would go number by number.
            file.save()


def _declare(file: VtkFile, tables: Tables) -> None:
    for name, table in tables.items():
        file.addHeader(_quoted(name), table.dtype.name, *table.shape)


def _quoted(name: str) -> str:
    """pyevtk writes a name as it is."""
    return escape(name, {'"': "&quot;"})
