"""What the writers of files share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi._base import files
from liangyi.data import interop

Path = files.Path


class BadDataError(ValueError, AssertionError):
    """Data that does not fit the file. Taichi's programs expect an `AssertionError`."""


class FileError(RuntimeError, OSError):
    """A file cannot be read or written. Taichi's programs expect one base or the other."""


def array_of(data: Any) -> np.ndarray:
    """The numbers in an array of any library, or in whatever has `to_numpy()`."""
    is_array = hasattr(data, "__array__") or not hasattr(data, "to_numpy")
    return interop.as_numpy(data if is_array else data.to_numpy())


def suffix_of(path: Path) -> str:
    return os.path.splitext(path)[1].lower()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[str]:
    """As `files.replacing`, with a failure as a `FileError`."""
    try:
        with files.replacing(path) as draft:
            yield draft
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)!r}: {error.strerror or error}") from None
