"""Reads the index and the arrays of a checkpoint of any format, and refuses a damaged one."""

from __future__ import annotations

import contextlib
import errno
import json
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NoReturn

import numpy as np

from liangyi._base.files import Path
from liangyi.checkpoint._archive import FORMAT, INDEX

PIECE_BYTES = 1 << 22

Box = Sequence[Sequence[int]]
"""A beginning and an end on each axis."""
Take = Callable[[tuple[int, ...]], np.ndarray]
"""Gives the next numbers of a block, in a shape."""

_OLD_MAGIC = b"LIANGYI CHECKPT\n"
_OLD_HEADER = struct.Struct("<16sIIQQ")  # Magic, format, and the index's CRC-32, offset and length.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError),
    *(LookupError, NotImplementedError, RuntimeError, TypeError, ValueError),
)


class CheckpointError(ValueError):
    """A file is no intact checkpoint, or does not fit the fields that it should fill."""


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Reader]:
    with open(path, "rb") as file:
        start = file.read(len(_OLD_MAGIC))
        if start != _OLD_MAGIC and not start.startswith(b"PK\3\4"):
            raise CheckpointError(
                f"{os.fspath(path)} is not a checkpoint of Liangyi, or was copied as text"
            )
        yield (_OldReader if start == _OLD_MAGIC else _ZipReader)(file, path)


class Reader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, os.fspath(path)
        with self.checking("its index"):
            index = self._read_index()
            self.format: int = index["format"]
            self.values: dict[str, Any] = dict(index["values"])
            self.arrays: dict[str, Any] = dict(index["arrays"])
            self.random: tuple[int, int] | None = None
            if self.format > 1:
                seed, launches = np.array(index["random"], np.uint64).tolist()
                self.random = seed, launches

    def refuse(self, problem: str) -> NoReturn:
        raise CheckpointError(f"{self._path} {problem}") from None

    @contextlib.contextmanager
    def checking(self, what: str) -> Iterator[None]:
        """Takes a failure to make sense of the file for damage."""
        try:
            yield
        except CheckpointError:
            raise
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            self.refuse(f"is cut short or damaged: {what} cannot be read ({error})")

    @contextlib.contextmanager
    def stream(self, block: dict[str, Any], dtype: np.dtype) -> Iterator[Take]:
        """The checksum is tested when the last number has been taken."""
        with self._open(block, dtype) as read:
            yield lambda shape: np.frombuffer(
                read(math.prod(shape) * dtype.itemsize), dtype
            ).reshape(shape)

    def verify(self, name: str, block: dict[str, Any], dtype: np.dtype) -> None:
        count, step = math.prod(extents(block["box"])), PIECE_BYTES // dtype.itemsize
        with self.checking(f"a block of '{name}'"), self.stream(block, dtype) as take:
            for done in range(0, count, step):
                take((min(step, count - done),))

    def block(self, name: str, block: dict[str, Any], dtype: np.dtype) -> np.ndarray:
        with self.checking(f"a block of '{name}'"), self.stream(block, dtype) as take:
            result = np.empty(extents(block["box"]), dtype.newbyteorder("="))
            for slab in slabs(result):
                slab[...] = take(slab.shape)
        return result

    def dtype_of(self, name: str) -> np.dtype:
        with self.checking(f"the type of '{name}'"):
            dtype = np.dtype(self.arrays[name]["dtype"])
        if dtype.kind not in "biufc":
            self.refuse(f"is damaged: '{name}' does not hold numbers")
        return dtype

    def part(self, name: str, box: Box) -> np.ndarray:
        """A box of an array, from whichever blocks it lies in."""
        dtype, blocks = self.dtype_of(name), self.arrays[name]["blocks"]
        if is_one_block(blocks, box):
            return self.block(name, blocks[0], dtype)
        result = np.zeros(extents(box), dtype.newbyteorder("="))
        for block in blocks:
            pairs = zip(box, block["box"], strict=True)
            common = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in pairs]
            if all(begin < end for begin, end in common):
                stored = self.block(name, block, dtype)
                result[_slices(common, box)] = stored[_slices(common, block["box"])]
        return result

    def _read_index(self) -> dict[str, Any]:
        raise NotImplementedError

    def _open(self, block: dict[str, Any], dtype: np.dtype) -> Any:
        """A context that gives a function, which reads a number of the block's bytes."""
        raise NotImplementedError


class _ZipReader(Reader):
    def _read_index(self) -> dict[str, Any]:
        self._archive = zipfile.ZipFile(self._file)
        if not {"format", INDEX} & set(self._archive.namelist()):
            self.refuse("is a zip, but not a checkpoint of Liangyi")
        index = json.loads(self._archive.read(INDEX))
        if index["format"] != FORMAT:
            self.refuse(f"has the format {index['format']}, but this Liangyi reads 1 to {FORMAT}")
        return index

    @contextlib.contextmanager
    def _open(self, block: dict[str, Any], dtype: np.dtype) -> Iterator[Any]:
        entry, shape = self._archive.getinfo(block["member"]), extents(block["box"])
        with self._archive.open(entry) as member:
            # Compared and not parsed, since NumPy's parser fails in many ways on a damaged header.
            header = member.read(10)
            header += member.read(int.from_bytes(header[8:], "little"))
            is_whole = entry.file_size == len(header) + math.prod(shape) * dtype.itemsize
            if not is_whole or f"'{dtype.str}'".encode() not in header:
                raise ValueError("it is not what the index describes")
            yield member.read


class _OldReader(Reader):
    """Formats 1 and 2, which were a header, raw blocks and an index."""

    def _read_index(self) -> dict[str, Any]:
        self._file.seek(0)
        _, version, crc, offset, length = _OLD_HEADER.unpack(self._file.read(_OLD_HEADER.size))
        if offset + length > (size := os.fstat(self._file.fileno()).st_size):
            self.refuse(f"is cut short: it has {size} bytes of {offset + length}")
        self._file.seek(offset)
        text = self._file.read(length)
        if zlib.crc32(text) != crc:
            raise ValueError("it does not match its checksum")
        index = json.loads(text)
        if version != (2 if "random" in index else 1):
            raise ValueError(f"it is not of the format {version}")
        return index | {"format": version}

    @contextlib.contextmanager
    def _open(self, block: dict[str, Any], dtype: np.dtype) -> Iterator[Any]:
        crc = 0

        def read(size: int) -> bytes:
            nonlocal crc
            data = self._file.read(size)
            crc = zlib.crc32(data, crc)
            return data

        self._file.seek(block["offset"])
        yield read
        if crc != block["crc32"]:
            raise ValueError("it does not match its checksum")


def extents(box: Box) -> tuple[int, ...]:
    return tuple(end - begin for begin, end in box)


def box_of(shape: Sequence[int]) -> list[list[int]]:
    return [[0, extent] for extent in shape]


def is_one_block(blocks: list[dict[str, Any]], box: Box) -> bool:
    return [block["box"] for block in blocks] == [list(map(list, box))]


def slabs(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views that cover an array in row-major order, each small enough to copy."""
    if array.nbytes <= PIECE_BYTES:
        yield array
    elif (rows := PIECE_BYTES * len(array) // array.nbytes) > 0:
        yield from (array[first : first + rows] for first in range(0, len(array), rows))
    else:
        for row in array:
            yield from slabs(row)


def _slices(inner: Box, outer: Box) -> tuple[slice, ...]:
    return tuple(
        slice(a - first, b - first) for (a, b), (first, _) in zip(inner, outer, strict=True)
    )
