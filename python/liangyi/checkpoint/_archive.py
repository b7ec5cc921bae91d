"""Writes a zip of `.npy` files, into which several processes can write at once."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np

FORMAT = 3
INDEX = "liangyi.json"

_PAGE = 4096  # No two processes write to one page, which network file systems need.
_MOST_HEADERS = 2048  # The bytes that a member takes besides its numbers and its name.
_WORTH_A_THREAD = 1 << 20
_IN_FLIGHT = 1 << 26


@dataclasses.dataclass
class Member:
    """An array, whose numbers come in row-major order."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    pieces: Iterable[np.ndarray]


def member_name(name: str, suffix: str = "") -> str:
    """Whatever the user's name, this is no path, and no other name gives it."""
    unsafe = r"[%@/\\:\x00-\x1f\ud800-\udfff]"
    escaped = re.sub(unsafe, lambda match: f"%{ord(match[0]):04x}", name)
    return f"{escaped}{'@' if suffix else ''}{suffix}.npy"


def room_for(members: list[Member]) -> int:
    """At least what `write_members` takes."""
    sizes = (math.prod(each.shape) * each.dtype.itemsize + 8 * len(each.name) for each in members)
    return (sum(sizes) + _MOST_HEADERS * len(members)) // _PAGE * _PAGE + 2 * _PAGE


def write_members(path: str, start: int, members: list[Member]) -> tuple[list[Any], int]:
    """Gives their entries for the directory, and where they end."""
    with (
        _durably(path, start) as file,
        _WriteBehind(file) as behind,
        zipfile.ZipFile(behind, "w") as archive,  # type: ignore[call-overload]
    ):
        if start == 0:  # Readers know a zip by its first bytes.
            archive.writestr(_entry("format"), str(FORMAT))
        for member in members:
            with archive.open(_entry(member.name), "w", force_zip64=True) as stream:
                descr = np.lib.format.dtype_to_descr(member.dtype)
                header = {"descr": descr, "fortran_order": False, "shape": member.shape}
                np.lib.format.write_array_header_1_0(stream, header)
                for piece in member.pieces:
                    stream.write(np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data)
        return archive.infolist(), behind.tell()


def write_index(path: str, start: int, entries: list[Any], index: dict[str, Any]) -> None:
    """Ends the file with the index, and a directory of what every process has written."""
    with _durably(path, start) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.infolist().extend(entries)
            archive.writestr(_entry(INDEX), json.dumps({"format": FORMAT} | index))
        file.truncate()


def _entry(name: str) -> zipfile.ZipInfo:
    return zipfile.ZipInfo(name)  # With no date, so that equal states make equal files.


@contextlib.contextmanager
def _durably(path: str, start: int) -> Iterator[BinaryIO]:
    with open(path, "r+b") as file:
        file.seek(start)
        yield file
        file.flush()
        os.fsync(file.fileno())


class _WriteBehind(ThreadPoolExecutor):
    """A file that takes one piece while its caller fetches the next and computes its checksum."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(1)
        self._file = file
        self._pending: Future[None] | None = None

    def write(self, data: Any) -> int:
        self._wait()
        if len(data) < _WORTH_A_THREAD:
            return self._file.write(data)
        try:
            self._pending = self.submit(self._write_through, data)
        except RuntimeError:  # No thread starts once the interpreter is ending, as in `atexit`.
            self._write_through(data)
        return len(data)

    def tell(self) -> int:
        return self._wait().tell()

    def seek(self, offset: int) -> int:
        return self._wait().seek(offset)

    def flush(self) -> None:
        self._wait().flush()

    def _write_through(self, data: Any) -> None:
        self._file.write(data)
        # This starts the disk now, and lets the system reuse the pages that have reached it.
        start = max(self._file.tell() - _IN_FLIGHT, 0)
        os.posix_fadvise(self._file.fileno(), start, _IN_FLIGHT, os.POSIX_FADV_DONTNEED)

    def _wait(self) -> BinaryIO:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.result()
        return self._file
