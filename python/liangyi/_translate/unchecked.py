"""What a translation relied on without a step, since it stays as it is for the life of a process.

Another process can use the translation only if it can vouch for all of this too.
"""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from liangyi import _core

if TYPE_CHECKING:
    from liangyi._translate.source import Source


class Unchecked:
    def __init__(self) -> None:
        self.attributes: dict[tuple[int, str], object] = {}
        """The owner of each attribute that was read, by its id and the name."""
        self.computed: list[tuple[object, str]] = []
        """Owners and names of attributes that turned out to be code of the kernel's."""
        self.sources: dict[Source, None] = {}
        self.plain_functions: dict[FunctionType, None] = {}
        """Those of the user's that may have run."""
        self.skipped_modules: set[int] = set()
        """By id, those of libraries that plain Python can reach."""
        self.classes: list[type] = []
        """Those that may have been called."""
        self.warnings: list[tuple[str, str, int, type[Warning] | None]] = []
        """With a file and a line. One without a category goes to the log."""
        self.has_effects = False
        """Whether translating has changed something, which using a stored translation would not."""


class Draft(_core.KernelDraft):
    """Lists what the body declares, so that a draft of another process can declare the same."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name
        self.declarations: list[tuple[Any, ...]] = []

    def add_field(self, storage: _core.Storage, name: str, /) -> _core.Access:
        self.declarations.append(("add_field", storage, name))
        return super().add_field(storage, name)

    def add_node(self, tree: _core.FieldTree, node: int, /) -> _core.Access:
        self.declarations.append(("add_node", tree, node))
        return super().add_node(tree, node)

    def add_activity(self, tree: _core.FieldTree, node: int, /) -> _core.Access:
        self.declarations.append(("add_activity", tree, node))
        return super().add_activity(tree, node)

    def forbid_activation(self, tree: _core.FieldTree, node: int, /) -> None:
        self.declarations.append(("forbid_activation", tree, node))
        super().forbid_activation(tree, node)

    def add_members(self, tree: _core.FieldTree, node: int, count: int) -> None:
        """What an append of so many scalars declares."""
        self.declarations.append(("add_members", tree, node, count))
        _core.declare_members(self, tree, node, count)

    def note_debugging(self, *notes: Any) -> None:
        self.declarations.append(("note_debugging", *notes))
        _core.note_debugging(self, *notes)

    def add_captured_scalar(self) -> int:
        self.declarations.append(("add_captured_scalar",))
        return self.add_scalars(1)
