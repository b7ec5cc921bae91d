"""Puts an export's files in a folder."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from liangyi import _core
from liangyi._base import programs
from liangyi._base.files import replacing
from liangyi.export._entry import Entry
from liangyi.runtime import state
from liangyi.runtime.arch import gpu

FORMATS = ("object", "c")
SYSTEMS = ("native", "linux", "macos", "windows")

_OUR_MARK = re.compile(rb"Written by liangyi export|liangyi_exported")


def write(
    kernels: Any,
    folder: str | os.PathLike[str],
    *,
    name: str = "kernels",
    format: str = "object",
    cpu: str = "native",
    system: str = "native",
    threads: bool = True,
) -> list[Path]:
    """Writes a C header, the kernels' code and their runtime, and returns the files' paths.

    The options of `ti.init` apply, such as `default_fp`, `fast_math` and `debug`.

    Args:
        kernels: A kernel or an `Entry`, or several.
        name: Of the header, and the start of each function's name.
        format: "object" for vectorised machine code, or "c" for portable source.
        cpu: For an object: "native", or LLVM's name for one, such as "x86-64-v3" or "neoverse-n1".
        system: For an object: "native", "linux", "macos" or "windows".
        threads: False makes code for one thread, which has no atomics.
    """
    if format not in FORMATS:
        raise ValueError(f"format must be one of {FORMATS}, not {format!r}")
    if format == "c" and (cpu, system) != ("native", "native"):
        raise ValueError("C source is not made for one CPU or system; choose when compiling it")
    if state.config().arch in gpu:
        raise ValueError("kernels are exported for CPUs only; call ti.init(arch=ti.cpu) first")
    given = kernels if isinstance(kernels, Iterable) else [kernels]
    entries = [each if isinstance(each, Entry) else Entry(each) for each in given]
    programs.current().materialize()
    files: dict[str, bytes] = _core.export_kernels(
        [entry._translate() for entry in entries],
        name=name,
        as_source=format == "c",
        cpu=cpu,
        system=system,
        one_thread=not threads,
        fast_math=state.config().fast_math,
    )

    paths = {Path(folder, file): content for file, content in files.items()}
    for path in paths:
        if path.exists() and not _OUR_MARK.search(path.read_bytes()):
            raise FileExistsError(
                f"{path} was not written by an export, and would be lost; choose another name or "
                "another folder"
            )
    os.makedirs(folder, exist_ok=True)
    with contextlib.ExitStack() as drafts:  # All are written first, since they must match.
        for path, content in paths.items():
            Path(drafts.enter_context(replacing(path))).write_bytes(content)
    return list(paths)
