"""Tables of plain text, for a terminal or for Markdown."""

from __future__ import annotations

import re
from dataclasses import dataclass


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


@dataclass
class Table:
    """The first column is aligned to the left, and the others to the right."""

    header: list[str]
    rows: list[list[str]]

    def plain(self) -> str:
        lines = [[printable(cell) for cell in row] for row in [self.header, *self.rows]]
        first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, rest)]).rstrip()
            for name, *cells in lines
        )

    def markdown(self) -> str:
        lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in [self.header, *self.rows]]
        lines.insert(1, "|---|" + "--:|" * (len(self.header) - 1))
        return "\n".join(lines)
