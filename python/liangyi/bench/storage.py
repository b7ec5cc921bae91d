"""Reads and writes the files of results."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from liangyi._base import files
from liangyi._base.json_files import Reader
from liangyi.bench.errors import BenchError

_reader = Reader(BenchError)
damaged, read_text, read_object = _reader.damaged, _reader.read_text, _reader.read_object
expect, expect_texts, expect_amount = _reader.expect, _reader.expect_texts, _reader.expect_amount


def expect_version(document: dict[str, Any], newest: int, path: Path) -> None:
    version = document.get("format_version", newest)
    if expect_amount(version, path, "'format_version'") > newest:
        raise BenchError(f"{path} has format {version}, and this Liangyi reads up to {newest}")


def write_text(path: Path, text: str) -> None:
    """The file appears whole or not at all."""
    try:
        if path.exists() and not path.is_file():
            raise BenchError(f"cannot write {path}: it is not a plain file")
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_bytes(path, text.encode(errors="replace"))
    except OSError as error:
        raise BenchError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=4) + "\n")
