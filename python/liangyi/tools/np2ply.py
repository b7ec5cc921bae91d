"""Points and meshes in the PLY format."""

from __future__ import annotations

import itertools
import operator
import os
import warnings
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from liangyi._media.common import BadDataError, Path, array_of, replacing

_TYPES = {
    "char": "i1", "uchar": "u1", "short": "<i2", "ushort": "<u2",
    "int": "<i4", "uint": "<u4", "float": "<f4", "double": "<f8",
}  # fmt: skip
_SIZED_NAMES = {np.dtype(code).name: name for name, code in _TYPES.items()}
_INDICES = "vertex_indices"
_CORNERS = {"tri": 3, "quad": 4}
_BINARY = "binary_little_endian"
_ROWS_AT_ONCE = 65536


class _Element:
    """The vertices or the faces: a table with a column for each property."""

    def __init__(self, name: str, count: int) -> None:
        self.name = name
        self.count = count
        self._channels: dict[str, dict[str, tuple[str, np.ndarray]]] = {}

    @property
    def properties(self) -> dict[str, tuple[str, np.ndarray]]:
        """The type and the values of each, by name."""
        return {name: each for channel in self._channels.values() for name, each in channel.items()}

    def add(self, key: str, data_type: str, data: ArrayLike) -> None:
        if key.split() != [key] or not key.isprintable():
            raise BadDataError(f"the name of a PLY channel must be one word, not {key!r}")
        values = array_of(data)
        if not _starts_with_rows(values, self.count):
            raise BadDataError(
                f"{key!r} needs a value or a row for each {self.name}, of which there are "
                f"{self.count}, but got the shape {values.shape}"
            )
        data_type = _SIZED_NAMES.get(data_type, data_type)
        if data_type not in _TYPES:
            # A program written for Taichi expects to go on, which it can do with nothing lost.
            own = _SIZED_NAMES.get(
                values.dtype.name, "double" if values.dtype.kind == "f" else "int"
            )
            warnings.warn(
                f"the PLY channel {key!r} is written as {own}, since {data_type!r} is none of "
                f"{', '.join(_TYPES)}",
                stacklevel=3,
            )
            data_type = own
        width = values.size // self.count if self.count else 1
        table = _converted(values, data_type, key).reshape(self.count, width)
        names = [key] if values.ndim < 2 else [f"{key}_{k + 1}" for k in range(width)]
        taken = self.properties.keys() - self._channels.get(key, {}).keys()
        if repeated := (taken | {_INDICES}).intersection(names):
            raise BadDataError(f"{key!r} would replace the property {min(repeated)!r} of another")
        self._channels[key] = {
            name: (data_type, column) for name, column in zip(names, table.T, strict=True)
        }

    def add_floats(self, **channels: ArrayLike) -> None:
        for key, data in channels.items():
            self.add(key, "float", array_of(data).ravel())

    def declarations(self) -> list[str]:
        return [f"property {data_type} {key}" for key, (data_type, _) in self.properties.items()]

    def columns(self) -> list[np.ndarray]:
        return [column for _, column in self.properties.values()]


class PLYWriter:
    """Gathers the properties of vertices and faces, and writes them in the order of the calls.

    Adding a property again replaces it, so one writer can serve every frame.
    """

    def __init__(
        self,
        num_vertices: int,
        num_faces: int = 0,
        face_type: str = "tri",
        comment: str = "created by PLYWriter",
    ) -> None:
        if num_vertices < 1 or num_faces < 0:
            raise BadDataError(f"a mesh cannot have {num_vertices} vertices and {num_faces} faces")
        if face_type not in _CORNERS:
            raise BadDataError(f"face_type must be 'tri' or 'quad', not {face_type!r}")
        self.num_vertices = int(num_vertices)
        self.num_faces = int(num_faces)
        self.face_type = face_type
        self.comment = comment
        self.face_indices = np.full((self.num_faces, _CORNERS[face_type]), -1)
        self._vertices = _Element("vertex", self.num_vertices)
        self._faces = _Element("face", self.num_faces)

    def add_vertex_channel(self, key: str, data_type: str, data: ArrayLike) -> None:
        """Adds the property `key`, or for a table `key_1`, `key_2` and so on."""
        self._vertices.add(key, data_type, data)

    def add_vertex_pos(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> None:
        """Adds the position of each vertex."""
        self._vertices.add_floats(x=x, y=y, z=z)

    def add_vertex_normal(self, nx: ArrayLike, ny: ArrayLike, nz: ArrayLike) -> None:
        """Adds the normal of each vertex."""
        self._vertices.add_floats(nx=nx, ny=ny, nz=nz)

    def add_vertex_vel(self, vx: ArrayLike, vy: ArrayLike, vz: ArrayLike) -> None:
        """Adds the velocity of each vertex."""
        self._vertices.add_floats(vx=vx, vy=vy, vz=vz)

    def add_vertex_color(self, r: ArrayLike, g: ArrayLike, b: ArrayLike) -> None:
        """Adds the colour of each vertex, as floats."""
        self._vertices.add_floats(red=r, green=g, blue=b)

    def add_vertex_alpha(self, alpha: ArrayLike) -> None:
        """Adds the opacity of each vertex, as the channel `Alpha`."""
        self._vertices.add_floats(Alpha=alpha)

    def add_vertex_rgba(self, r: ArrayLike, g: ArrayLike, b: ArrayLike, a: ArrayLike) -> None:
        """`add_vertex_color` and `add_vertex_alpha` together."""
        self._vertices.add_floats(red=r, green=g, blue=b, Alpha=a)

    def add_vertex_id(self) -> None:
        """Numbers the vertices from 0, in the channel `id`."""
        self._vertices.add("id", "int", np.arange(self.num_vertices))

    def add_vertex_piece(self, piece: ArrayLike) -> None:
        """Adds the number of the piece that each vertex belongs to."""
        self._vertices.add("piece", "int", piece)

    def add_faces(self, indices: ArrayLike) -> None:
        """Gives the vertices of every face, one face after another."""
        corners = array_of(indices)
        if corners.size != self.face_indices.size:
            raise BadDataError(
                f"{self.num_faces} faces of the type '{self.face_type}' need "
                f"{self.face_indices.size} indices, but got {corners.size}"
            )
        shape = self.face_indices.shape
        if self.num_faces > 1 and corners.shape == shape[::-1] != shape:
            raise BadDataError(
                f"the indices need a row for each face, but have the shape {corners.shape}; "
                "transpose them"
            )
        self.face_indices = _converted(corners, "int", _INDICES).reshape(shape)

    def add_face_channel(self, key: str, data_type: str, data: ArrayLike) -> None:
        """As `add_vertex_channel`."""
        self._faces.add(key, data_type, data)

    def add_face_id(self) -> None:
        """Numbers the faces from 0, in the channel `id`."""
        self._faces.add("id", "int", np.arange(self.num_faces))

    def add_face_piece(self, piece: ArrayLike) -> None:
        """Adds the number of the piece that each face belongs to."""
        self._faces.add("piece", "int", piece)

    def sanity_check(self) -> None:
        """Raises unless there are positions, and every face names vertices that exist."""
        if not self._vertices.properties.keys() >= {"x", "y", "z"}:
            raise BadDataError("the vertices have no positions; call add_vertex_pos")
        is_wrong = (self.face_indices < 0) | (self.face_indices >= self.num_vertices)
        if is_wrong.any():
            face = is_wrong.any(axis=1).argmax()
            raise BadDataError(
                f"face {face} has the vertices {self.face_indices[face].tolist()}, but add_faces "
                f"must give it ones from 0 to {self.num_vertices - 1}"
            )

    def print_header(self, path: Path, _format: str) -> None:
        """Writes a file that holds the header alone."""
        with replacing(path) as partial, open(partial, "wb") as file:
            file.write(self._header(_format))

    def export(self, path: Path) -> None:
        """Writes the binary form."""
        self._export(path, _BINARY)

    def export_ascii(self, path: Path) -> None:
        """Writes the file as text."""
        self._export(path, "ascii")

    def export_frame(self, series_num: int, path: Path) -> None:
        """As `export`, to a numbered name: `mesh.ply` becomes `mesh_000012.ply`."""
        self.export(_numbered(path, series_num))

    def export_frame_ascii(self, series_num: int, path: Path) -> None:
        """Writes the file as text, with the frame's number in its name."""
        self.export_ascii(_numbered(path, series_num))

    def _header(self, file_format: str) -> bytes:
        lines = ["ply", f"format {file_format} 1.0"]
        lines += [f"comment {line}" for line in self.comment.splitlines()]
        lines += [f"element vertex {self.num_vertices}", *self._vertices.declarations()]
        if self.num_faces > 0:
            lines += [f"element face {self.num_faces}", f"property list uchar int {_INDICES}"]
            lines += self._faces.declarations()
        return "\n".join([*lines, "end_header\n"]).encode("ascii", "backslashreplace")

    def _export(self, path: Path, file_format: str) -> None:
        self.sanity_check()
        corner_counts = np.full(self.num_faces, _CORNERS[self.face_type], np.uint8)
        faces = [corner_counts, *self.face_indices.astype("<i4").T, *self._faces.columns()]
        write = _write_binary if file_format == _BINARY else _write_text
        with replacing(path) as partial, open(partial, "wb") as file:
            file.write(self._header(file_format))
            write(file, self._vertices.columns())
            write(file, faces)


def _starts_with_rows(values: np.ndarray, count: int) -> bool:
    """Whether some first axes count the rows, as those of a grid of points may."""
    if values.size == 0 or values.ndim == 0:
        return values.size == count
    return count in itertools.accumulate(values.shape, operator.mul)


def _converted(values: np.ndarray, data_type: str, key: str) -> np.ndarray:
    """A copy, in which fractions may be rounded but no number wraps or overflows."""
    dtype = np.dtype(_TYPES[data_type])
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(dtype)
    if dtype.kind == "f":
        is_lost = np.isinf(result) & np.isfinite(values)
    else:
        is_lost = result != (np.trunc(values) if values.dtype.kind == "f" else values)
    if is_lost.any():
        raise BadDataError(
            f"{key!r} holds {values[is_lost][0]}, which does not fit the PLY type {data_type!r}"
        )
    return result


def _write_binary(file: IO[bytes], columns: list[np.ndarray]) -> None:
    file.write(np.rec.fromarrays(columns).tobytes())


def _write_text(file: IO[bytes], columns: list[np.ndarray]) -> None:
    # Nine and seventeen digits are what f32 and f64 need to be read back exactly.
    formats = {"f": "%.9g", "d": "%.17g"}
    line = " ".join(formats.get(column.dtype.char, "%d") for column in columns) + "\n"
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        parts = (column[start : start + _ROWS_AT_ONCE].tolist() for column in columns)
        file.write("".join(line % row for row in zip(*parts, strict=True)).encode())


def _numbered(path: Path, number: int) -> str:
    return f"{os.fspath(path).removesuffix('.ply')}_{number:06d}.ply"
