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

from liangyi._base import files, programs
from liangyi.data.container import Container
from liangyi.data.pickling import require_plain
from liangyi.distributed._field import DistributedField
from liangyi.distributed._held_field import HeldField
from liangyi.distributed._particles import ParticleField
from liangyi.distributed._partition import Box, extents, intersection, slices
from liangyi.distributed._team import Team, pieces

_MAGIC = b"LIANGYI CHECKPT\n"
_VERSION = 2
_HEADER = struct.Struct("<16sIIQQ")  # Magic, version, and the index's CRC-32, offset and length.
_PAGE = 4096  # No two ranks write to one page, which network file systems need.


class CheckpointError(ValueError):
    """A file is no intact checkpoint, or does not fit the fields that it should fill."""


def save(team: Team, path: str | os.PathLike[str], contents: Mapping[str, object]) -> None:
    arrays, values = team.together(lambda: _sorted_out(contents))
    random = programs.current().random_state
    mine = {name: array for name, array in arrays.items() if array.is_split or team.rank == 0}
    size = sum(array.bytes for array in mine.values())
    outline = [(name, array.describe()) for name, array in arrays.items()]
    reports = team.share((size, outline, os.path.realpath(path)))
    target = reports[0][2]
    if any(report[1] != outline for report in reports):
        raise ValueError("every rank must save the same arrays, under the same names")
    _send_particles_home(contents)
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
        index = json.dumps({"values": values, "arrays": listed, "random": random}).encode()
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
    def read() -> tuple[list[tuple[_Array, np.ndarray]], dict[str, Any], Any]:
        for name, target in targets.items():
            if not isinstance(target, Container):
                raise TypeError(f"load fills fields and ndarrays, but '{name}' is {target!r}")
        with open(path, "rb") as file:
            reader = _Reader(file, path)
            for name, target in _flattened(targets, ""):
                walls = reader.arrays.get(name, {}).get("walls", ())
                if isinstance(target, DistributedField) and len(walls) == len(target.shape):
                    _make_room(target, name, walls)
            arrays = _sorted_out(targets, has_walls=reader.version > 1)[0]
            blocks = [(array, reader.block_for(name, array)) for name, array in arrays.items()]
            plain = [name for name, listed in reader.arrays.items() if not listed["is_field"]]
            values = reader.values | {name: reader.whole(name) for name in plain}
            return blocks, values, reader.random

    # No field changes until every rank has read and checked all that it needs.
    blocks, values, random = team.together(read)
    _send_particles_home(targets)
    for array, block in blocks:
        array.assign(block)
    if random is not None:
        programs.current().random_state = tuple(random)
    return values


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """All that a checkpoint holds, with each field as one array. It involves no other rank."""
    with open(path, "rb") as file:
        reader = _Reader(file, path)
        return reader.values | {name: reader.whole(name) for name in reader.arrays}


def _make_room(target: DistributedField, name: str, walls: list[int]) -> None:
    """Ghosts that may grow later must not lose what lay beyond the walls."""
    layout = target._holding.home
    layout.widen_for(target._holding, [[width] for width in walls])
    is_short = any(0 < ours < saved for ours, saved in zip(target._split.walls, walls, strict=True))
    if layout.is_inferred and is_short:
        raise CheckpointError(
            f"'{name}' was saved with {tuple(walls)} layers beyond its walls, and this grid's "
            "ghosts cannot grow to that; make it with ghosts="
        )


def _send_particles_home(contents: Mapping[str, object]) -> None:
    """A file has them in the order of their ids."""
    fields = (each for each in contents.values() if isinstance(each, ParticleField))
    for swarm in dict.fromkeys(each._swarm for each in fields):
        swarm.go_home()


class _Array:
    """A NumPy array, or a field or an ndarray that has no members."""

    def __init__(self, source: Container | np.ndarray, has_walls: bool) -> None:
        self._source = source
        self.is_split = isinstance(source, HeldField)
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
            cells = source._split.domain if has_walls else source._split.owned
            self.box = cells + self.box[len(cells) :]
        elif isinstance(source, ParticleField):
            self.box = source._swarm.homes.block(source._swarm.team.rank) + self.box[1:]
        self.bytes = math.prod(extents(self.box)) * self.dtype.itemsize

    def describe(self) -> dict[str, Any]:
        is_field = isinstance(self._source, Container)
        described = {"dtype": self.dtype.str, "shape": list(self.shape), "is_field": is_field}
        if isinstance(self._source, DistributedField):
            described["walls"] = list(self._source._split.walls)
        return described

    def data(self) -> np.ndarray:
        source = self._source
        return (
            source._read(self._held(source))
            if isinstance(source, HeldField)
            else np.asarray(source, order="C")
        )

    def assign(self, block: np.ndarray) -> None:
        assert isinstance(self._source, Container)
        if isinstance(self._source, HeldField):
            self._source._set_block(self._held(self._source), block)
        else:
            self._source.from_numpy(block)

    def _held(self, source: HeldField) -> Box:
        """Where this rank has its box."""
        return (
            source._swarm.box
            if isinstance(source, ParticleField)
            else self.box[: len(source.shape)]
        )


def _sorted_out(
    contents: Mapping[str, object], has_walls: bool = True
) -> tuple[dict[str, _Array], dict[str, Any]]:
    arrays, values = {}, {}
    for name, item in _flattened(contents, ""):
        if name in arrays or name in values:
            raise ValueError(f"two things would be saved under the name '{name}'")
        if isinstance(item, Container) or (
            isinstance(item, np.ndarray) and item.dtype.kind in "biufc"
        ):
            arrays[name] = _Array(item, has_walls)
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
        _, self.version, crc, offset, length = _HEADER.unpack(header)
        if not 1 <= self.version <= _VERSION:
            self._refuse(f"has the format {self.version}, but this Liangyi reads 1 to {_VERSION}")
        if offset + length > (size := os.fstat(file.fileno()).st_size):
            self._refuse(f"is cut short: it has {size} bytes of {offset + length}")
        file.seek(offset)
        text = file.read(length)
        if zlib.crc32(text) != crc or not text:
            self._refuse("is damaged: its index does not match its checksum")
        index = json.loads(text)
        self.values: dict[str, Any] = index["values"]
        self.arrays: dict[str, Any] = index["arrays"]
        self.random: list[int] | None = index.get("random")
        if (self.random is None) != (self.version == 1):
            self._refuse("is damaged: its index is not of its format")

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
