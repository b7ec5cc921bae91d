"""Reads and writes the files of results."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any

from liangyi.bench.errors import BenchError

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


def damaged(path: Path, problem: str) -> BenchError:
    return BenchError(f"{path} is damaged: {problem}")


def read_text(path: Path) -> str:
    """Takes what editors on Windows save too: a byte-order mark, UTF-16, or its own code page."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise BenchError(f"{path} is missing") from None
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from None
    for encoding in (json.detect_encoding(data), "cp1252"):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise damaged(path, "it is not text")


def read_object(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if members.setdefault(key, value) is not value:
                raise damaged(path, f"{key!r} appears twice")
        return members

    text = read_text(path).rstrip("\x1a")  # The end-of-file mark of `copy` on Windows.
    if not text.strip():
        raise damaged(path, "it is empty")
    try:
        value = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise damaged(path, f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (RecursionError, ValueError):
        raise damaged(path, "it is nested too deeply, or holds an endless number") from None
    return expect(value, dict, path, "its content")


def expect(value: Any, kind: type, path: Path, what: str) -> Any:
    if not isinstance(value, kind):
        state = "is missing" if value is None else f"must be {_KINDS[kind]}, not {value!r:.40}"
        raise damaged(path, f"{what} {state}")
    return value


def expect_texts(value: Any, path: Path, what: str) -> list[str]:
    return [expect(each, str, path, f"each of {what}") for each in expect(value, list, path, what)]


def expect_amount(value: Any, path: Path, what: str) -> float:
    if type(value) not in (int, float) or not 0 <= value < 1e300 or math.isnan(value):
        raise damaged(path, f"{what} must be a number that is not negative, not {value!r:.40}")
    return float(value)


def expect_version(document: dict[str, Any], newest: int, path: Path) -> None:
    version = document.get("format_version", newest)
    if expect_amount(version, path, "'format_version'") > newest:
        raise BenchError(f"{path} has format {version}, and this Liangyi reads up to {newest}")


def write_text(path: Path, text: str) -> None:
    """The file appears whole or not at all."""
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if path.exists() and not path.is_file():
            raise BenchError(f"cannot write {path}: it is not a plain file")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8", errors="replace")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BenchError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=4) + "\n")
