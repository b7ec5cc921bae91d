"""Reads JSON files that people may have edited or saved again, and checks what they hold."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


class Reader:
    """Each refusal is an `error` that names the file and the fault."""

    def __init__(self, error: Callable[[str], Exception]) -> None:
        self._error = error

    def damaged(self, path: Path, problem: str) -> Exception:
        return self._error(f"{path} is damaged: {problem}")

    def read_text(self, path: Path) -> str:
        """Takes what editors on Windows save too: a byte-order mark, UTF-16, or a code page."""
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            raise self._error(f"{path} is missing") from None
        except OSError as error:
            raise self._error(f"cannot read {path}: {error.strerror}") from None
        for encoding in (json.detect_encoding(data), "cp1252"):
            try:
                return data.decode(encoding)
            except UnicodeDecodeError:
                continue
        raise self.damaged(path, "it is not text")

    def read_object(self, path: Path) -> dict[str, Any]:
        return self.parse_object(self.read_text(path), path)

    def parse_object(self, text: str, path: Path) -> dict[str, Any]:
        def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            members: dict[str, Any] = {}
            for key, value in pairs:
                if key in members and members[key] != value:
                    raise self.damaged(path, f"{key!r} appears twice, with different values")
                members[key] = value
            return members

        text = text.rstrip("\x1a")  # The end-of-file mark of `copy` on Windows.
        if not text.strip():
            raise self.damaged(path, "it is empty")
        try:
            return self.expect(
                json.loads(text, object_pairs_hook=without_repeats), dict, path, "its content"
            )
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        except (RecursionError, ValueError):
            problem = "it is nested too deeply, or holds an endless number"
        raise self.damaged(path, problem)

    def expect(self, value: object, kind: type, path: Path, what: str) -> Any:
        if not isinstance(value, kind):
            self.refuse(value, _KINDS[kind], path, what)
        return value

    def expect_texts(self, value: object, path: Path, what: str) -> list[str]:
        items = self.expect(value, list, path, what)
        return [self.expect(each, str, path, f"each of {what}") for each in items]

    def expect_amount(self, value: Any, path: Path, what: str, limit: float = 1e300) -> float:
        if type(value) not in (int, float) or not 0 <= value < limit:
            self.refuse(value, "a number that is not negative", path, what)
        return float(value)

    def refuse(self, value: object, wanted: str, path: Path, what: str) -> NoReturn:
        state = "is missing" if value is None else f"must be {wanted}, not {value!r:.60}"
        raise self.damaged(path, f"{what} {state}")
