"""Checkpoints: one file, into which each rank writes its blocks. The manual has the format."""

from __future__ import annotations

import contextlib
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NoReturn

import numpy as np

from liangyi._base import files
from liangyi.data.container import Container
from liangyi.data.pickling import require_plain
from liangyi.distributed._field import DistributedField
from liangyi.distributed._partition import Box, extents, intersection, slices
from liangyi.distributed._team import Team, pieces

_MAGIC = b"LIANGYI CHECKPT\n"
_VERSION = 1
_HEADER = struct.Struct("<16sIIQQ")  # Magic, version, and the index's CRC-32, offset and length.
_PAGE = 4096  # No two ranks write to one page, which network file systems need.


class CheckpointError(ValueError):
    """A file is no intact checkpoint, or does not fit the fields that it should fill."""


def save(team: Team, path: str | os.PathLike[str], contents: Mapping[str, object]) -> None:
    arrays, values = team.together(lambda: _sorted_out(contents))
    mine = {name: array for name, array in arrays.items() if array.is_split or team.rank == 0}
    size = sum(array.bytes for array in mine.values())
    outline = [(name, array.describe()) for name, array in arrays.items()]
    reports = team.share((size, outline, os.path.realpath(path)))
    target = reports[0][2]
    if any(report[1] != outline for report in reports):
        raise ValueError("every rank must save the same arrays, under the same names")
    room = [-(-report[0] // _PAGE) * _PAGE for report in reports]
    drafts = team.share(team.together(lambda: files.begin_draft(target) if team.rank == 0 else ""))
    partial = drafts[0]

    def write_blocks() -> dict[str, Any]:
        blocks = {}
        with open(partial, "r+b") as file:
            file.seek(_PAGE + sum(room[: team.rank]))
            for name, array in mine.items():
                data = array.data()
                blocks[name] = {"box": array.box, "offset": file.tell(), "crc32": _crc(data)}
                file.writelines(piece.data for piece in pieces(data))
            _make_durable(file)
        return blocks

    def commit(blocks: list[dict[str, Any]]) -> None:
        if team.rank != 0:
            return
        listed = {
            name: described | {"blocks": [each[name] for each in blocks if name in each]}
            for name, described in outline
        }
        index = json.dumps({"values": values, "arrays": listed}).encode()
        with open(partial, "r+b") as file:
            at = _PAGE + sum(room)
            file.write(_HEADER.pack(_MAGIC, _VERSION, zlib.crc32(index), at, len(index)))
            file.seek(at)
            file.write(index)
            _make_durable(file)
        files.publish(partial, target)
        with contextlib.suppress(OSError):  # Not every file system can sync a folder.
            folder = os.open(os.path.dirname(target), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    try:
        blocks = team.share(team.together(write_blocks))
        team.together(lambda: commit(blocks))
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


def load(team: Team, path: str | os.PathLike[str], targets: Mapping[str, object]) -> dict[str, Any]:
    def read() -> tuple[list[tuple[_Array, np.ndarray]], dict[str, Any]]:
        for name, target in targets.items():
            if not isinstance(target, Container):
                raise TypeError(f"load fills fields and ndarrays, but '{name}' is {target!r}")
        with open(path, "rb") as file:
            reader = _Reader(file, path)
            arrays = _sorted_out(targets)[0]
            blocks = [(array, reader.block_for(name, array)) for name, array in arrays.items()]
            plain = [name for name, listed in reader.arrays.items() if not listed["is_field"]]
            return blocks, reader.values | {name: reader.whole(name) for name in plain}

    # No field changes until every rank has read and checked all that it needs.
    blocks, values = team.together(read)
    for array, block in blocks:
        array.assign(block)
    return values


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """All that a checkpoint holds, with each field as one array. It involves no other rank."""
    with open(path, "rb") as file:
        reader = _Reader(file, path)
        return reader.values | {name: reader.whole(name) for name in reader.arrays}


class _Array:
    """A NumPy array, or a field or an ndarray that has no members."""

    def __init__(self, source: Container | np.ndarray) -> None:
        self._source = source
        self.is_split = isinstance(source, DistributedField)
        element: tuple[int, ...] = ()
        if isinstance(source, Container):
            require_plain(source, "part of a checkpoint")
            if len(set(getattr(source, "_dtypes", ()))) > 1:
                raise TypeError("a checkpoint cannot hold a field whose components differ in type")
            element = source._exported_element(False)
        self.dtype: Any = getattr(source.dtype, "numpy", source.dtype)
        self.shape = source.shape + element
        self.box: Box = tuple((0, extent) for extent in self.shape)
        if isinstance(source, DistributedField):
            self.box = source._split.owned + self.box[len(source.shape) :]
        self.bytes = math.prod(extents(self.box)) * self.dtype.itemsize

    def describe(self) -> dict[str, Any]:
        is_field = isinstance(self._source, Container)
        return {"dtype": self.dtype.str, "shape": list(self.shape), "is_field": is_field}

    def data(self) -> np.ndarray:
        source = self._source
        return np.asarray(
            source.local() if isinstance(source, DistributedField) else source, order="C"
        )

    def assign(self, block: np.ndarray) -> None:
        assert isinstance(self._source, Container)
        if isinstance(self._source, DistributedField):
            self._source._set_block(block)
        else:
            self._source.from_numpy(block)


def _sorted_out(contents: Mapping[str, object]) -> tuple[dict[str, _Array], dict[str, Any]]:
    arrays, values = {}, {}
    for name, item in _flattened(contents, ""):
        if name in arrays or name in values:
            raise ValueError(f"two things would be saved under the name '{name}'")
        if isinstance(item, Container) or (
            isinstance(item, np.ndarray) and item.dtype.kind in "biufc"
        ):
            arrays[name] = _Array(item)
        else:
            values[name] = _plain(name, item)
    return arrays, values


def _flattened(contents: Mapping[str, object], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, item in contents.items():
        if isinstance(item, Container) and item._members:
            yield from _flattened(item._members, f"{prefix}{name}.")
        else:
            yield prefix + name, item


def _plain(name: str, value: object) -> Any:
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain(name, item) for key, item in value.items()}
    raise TypeError(
        f"a checkpoint holds fields, arrays of numbers, and what JSON can; '{name}' has {value!r}"
    )


def _crc(array: np.ndarray) -> int:
    crc = 0
    for piece in pieces(array):
        crc = zlib.crc32(piece.data, crc)
    return crc


def _make_durable(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


class _Reader:
    def __init__(self, file: BinaryIO, path: str | os.PathLike[str]) -> None:
        self._file = file
        self._path = os.fspath(path)
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            self._refuse("is not a checkpoint of Liangyi, or was copied as text")
        _, version, crc, offset, length = _HEADER.unpack(header)
        if version != _VERSION:
            self._refuse(f"has the format {version}, but this Liangyi reads the format {_VERSION}")
        if offset + length > (size := os.fstat(file.fileno()).st_size):
            self._refuse(f"is cut short: it has {size} bytes of {offset + length}")
        file.seek(offset)
        text = file.read(length)
        if zlib.crc32(text) != crc or not text:
            self._refuse("is damaged: its index does not match its checksum")
        index = json.loads(text)
        self.values: dict[str, Any] = index["values"]
        self.arrays: dict[str, Any] = index["arrays"]

    def block_for(self, name: str, wanted: _Array) -> np.ndarray:
        if name not in self.arrays:
            self._refuse(f"has no array '{name}', only {list(self.arrays)}")
        dtype, shape = np.dtype(self.arrays[name]["dtype"]), tuple(self.arrays[name]["shape"])
        if (dtype.name, shape) != (wanted.dtype.name, wanted.shape):
            self._refuse(
                f"has '{name}' as {dtype.name} of the shape {shape}, but the field holds "
                f"{wanted.dtype.name} of the shape {wanted.shape}"
            )
        return self._part(name, wanted.box)

    def whole(self, name: str) -> np.ndarray:
        return self._part(name, tuple((0, extent) for extent in self.arrays[name]["shape"]))

    def _part(self, name: str, box: Box) -> np.ndarray:
        dtype = np.dtype(self.arrays[name]["dtype"])
        if dtype.kind not in "biufc":
            self._refuse(f"is damaged: '{name}' does not hold numbers")
        result = np.zeros(extents(box), dtype.newbyteorder("="))
        for block in self.arrays[name]["blocks"]:
            stored = tuple((begin, end) for begin, end in block["box"])
            common = intersection(box, stored)
            if 0 in extents(common):
                continue
            data = np.zeros(extents(stored), dtype)
            self._file.seek(block["offset"])
            for piece in pieces(data):
                self._file.readinto(piece.data)  # type: ignore[attr-defined]
            if _crc(data) != block["crc32"]:
                self._refuse(f"is damaged: a block of '{name}' does not match its checksum")
            result[slices(common, box)] = data[slices(common, stored)]
        return result

    def _refuse(self, problem: str) -> NoReturn:
        raise CheckpointError(f"{self._path} {problem}")
