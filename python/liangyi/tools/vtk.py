"""Fields as VTK's rectilinear grids, which ParaView opens."""

from __future__ import annotations

import math
import os
import struct
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import ArrayLike

from liangyi._media.common import Path, array_of, replacing, suffix_of
from liangyi.data.container import Container

_KINDS = {"f": "Float", "i": "Int", "u": "UInt"}
_LENGTH = struct.Struct("<Q")  # In bytes, before each array.


def write_vtk(scalar_field: ArrayLike, filename: Path) -> None:
    """Writes a `.vtr` file, with a unit cell for each element of a 2-D or 3-D field."""
    values = array_of(scalar_field)
    shape = scalar_field.shape if isinstance(scalar_field, Container) else values.shape
    if len(shape) not in (2, 3):
        raise ValueError(f"a VTK grid has 2 or 3 axes, but got the shape {shape}")
    components = math.prod(values.shape[len(shape) :])
    values = np.moveaxis(values.reshape(*shape, components), -1, 0)
    lacking = {"?": "u1", "e": "f4"}  # VTK has neither booleans nor half floats.
    values = values.astype(lacking.get(values.dtype.char, values.dtype), copy=False)
    cells = (*shape, 1)[:3]
    path = os.fspath(filename) + ("" if suffix_of(filename) == ".vtr" else ".vtr")
    stem = "".join(c if c.isprintable() else "_" for c in os.path.basename(path)[:-4])

    arrays = [values, *(np.arange(count + 1, dtype=np.float64) for count in cells)]
    tags, offset = [], 0
    for name, array in zip([stem, "x", "y", "z"], arrays, strict=True):
        tags.append(
            f'<DataArray Name={quoteattr(name)} type="{_KINDS[array.dtype.kind]}'
            f'{8 * array.itemsize}" NumberOfComponents="{components if array is values else 1}" '
            f'format="appended" offset="{offset}"/>'
        )
        offset += _LENGTH.size + array.nbytes
    extent = " ".join(f"0 {count}" for count in cells)
    head = f"""<?xml version="1.0"?>
<VTKFile type="RectilinearGrid" version="1.0" byte_order="LittleEndian" header_type="UInt64">
<RectilinearGrid WholeExtent="{extent}">
<Piece Extent="{extent}">
<CellData {"Vectors" if components == 3 else "Scalars"}={quoteattr(stem)}>{tags[0]}</CellData>
<Coordinates>{"".join(tags[1:])}</Coordinates>
</Piece>
</RectilinearGrid>
<AppendedData encoding="raw">_"""

    with replacing(path) as partial, open(partial, "wb") as file:
        file.write(head.encode())
        for array in arrays:
            file.write(_LENGTH.pack(array.nbytes))
            file.write(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes("F"))
        file.write(b"\n</AppendedData>\n</VTKFile>\n")
