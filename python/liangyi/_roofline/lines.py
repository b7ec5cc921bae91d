"""Lines of the user's program, and the chains of calls through which they were inlined."""

from __future__ import annotations

import ast
import functools
import linecache
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
PROGRAMS_IN_LIBRARY = (LIBRARY + "examples" + os.sep, LIBRARY + "bench" + os.sep)

#: For each location of a translation: its file, its line, and the location of the call, or 0.
Inlining = Mapping[int, tuple[str, int, int]]


class Line(NamedTuple):
    file: str
    number: int  # 0 if it is unknown.

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    @property
    def is_users(self) -> bool:
        is_ours = self.file.startswith(LIBRARY) and not self.file.startswith(PROGRAMS_IN_LIBRARY)
        return self.number > 0 and not is_ours

    def statements_around(self) -> list[ast.stmt]:
        """From the innermost `def` that holds the line, down to its own statement."""
        found: list[ast.stmt] = []
        for node in _statements("".join(linecache.getlines(self.file))):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            if first <= self.number <= (node.end_lineno or 0):
                found = [node] if isinstance(node, ast.FunctionDef) else [*found, node]
        return found


NOWHERE = Line("", 0)

#: A line, after those of the calls that led to it.
Chain = tuple[Line, ...]


@functools.lru_cache(maxsize=16)
def _statements(source: str) -> list[ast.stmt]:
    """Each comes after those around it."""
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    except (SyntaxError, ValueError):  # The file has changed, or is a cell with magics.
        return []


class Chains:
    """Finds the chain of each location of a compiled kernel."""

    def __init__(self, lines: Sequence[tuple[str, int]], translations: Iterable[Inlining]) -> None:
        self._lines = lines
        # The compiler only appends to a translation's locations.
        fitting = (
            each
            for each in translations
            if all(k < len(lines) and lines[k] == entry[:2] for k, entry in each.items())
        )
        self._inlining: Inlining = max(fitting, key=len, default={})

    def __getitem__(self, location: int) -> Chain:
        """A function of the library counts as part of the line that calls it."""
        if location not in self._inlining:  # A copy, as of a loop that has been given a name.
            location = self._lines.index(self._lines[location])
        chain = []
        while location:
            chain.append(Line(*self._lines[location]))
            location = self._inlining[location][2] if location in self._inlining else 0
        return tuple(line for line in reversed(chain) if line.is_users)
