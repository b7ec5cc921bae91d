"""A function's source text and syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiSyntaxError
from liangyi._translate.private_names import mangle_private_names
from liangyi._translate.source_files import lines_of
from liangyi.types.annotations import closure_of

#: A node of a syntax tree that has a place in the text.
Located = ast.expr | ast.stmt


class Source:
    """Takes the text when the function is decorated, and parses it once, on first use."""

    def __init__(self, function: Callable[..., object]) -> None:
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        if not hasattr(function, "__code__") or function.__name__ == "<lambda>":
            raise TaichiSyntaxError(f"{function!r} is not a function that was made by 'def'")
        self.function = function
        self.name: str = function.__name__
        self.code = function.__code__
        self.file: str = self.code.co_filename
        self.globals: dict[str, Any] = function.__globals__
        self.closure = closure_of(function)
        # A function that was unpickled brings its text, since the file may be elsewhere.
        lines = vars(function).get("_source_lines") or lines_of(self.code, self.globals)
        self._is_lost = lines is None
        self.lines: list[str] = lines or []

    @cached_property
    def plain_function(self) -> Any:
        """The function with no annotations or defaults, which stands for it in a pickle."""
        plain_function = FunctionType(
            self.code, self.globals, self.name, None, self.function.__closure__
        )
        plain_function.__module__ = self.function.__module__
        return plain_function

    @cached_property
    def tree(self) -> ast.FunctionDef:
        if self._is_lost:
            raise TaichiSyntaxError(
                f"{self.file} has been edited since Python read it, so the source of "
                f"'{self.name}' is lost; restart the program, or reload the module"
            )
        first = self.code.co_firstlineno - 1
        for end in self._possible_ends(first):
            # Padding keeps the line numbers true, and the `if` keeps the columns.
            is_indented = _indent(self.lines[first]) > 0
            padding = "\n" * (first - 1) + "if 1:\n" if is_indented else "\n" * first
            try:
                node: Any = ast.parse(padding + "".join(self.lines[first:end])).body[0]
            except SyntaxError:  # The line lies within brackets or a string.
                continue
            node = node.body[0] if is_indented else node
            if isinstance(node, ast.FunctionDef) and node.name == self.code.co_name:
                return mangle_private_names(node, self.function)
            break
        raise TaichiSyntaxError(
            f"the source of '{self.name}' cannot be read from {self.file}, so it cannot be "
            "compiled; define it in a file, in a plain cell of IPython or Jupyter, or with "
            "python -c"
        )

    @property
    def package(self) -> str:
        return str(self.globals.get("__name__")).partition(".")[0]

    @cached_property
    def significant_lines(self) -> list[int]:
        """The numbers of those that are neither blank nor a comment. It needs no parsing."""
        first, last = self.code.co_firstlineno - 1, _last_line_of(self.code)
        end = next(end for end in self._possible_ends(first) if end >= last)
        lines = enumerate(self.lines[first:end], first + 1)
        return [number for number, line in lines if line.lstrip()[:1] not in ("", "#")]

    @cached_property
    def digest(self) -> str:
        """Of the text, wherever it stands. The constants tell a comment from part of a string."""
        text = [self.lines[number - 1] for number in self.significant_lines]
        return _core.digest(ascii((text, _all_constants_of(self.code))).encode())

    @property
    def is_within_digest(self) -> bool:
        return (self.tree.end_lineno or 0) <= self.significant_lines[-1]

    def _possible_ends(self, first: int) -> Iterator[int]:
        if first >= len(self.lines):
            return
        indent = _indent(self.lines[first])
        is_in_body = False
        for number in range(first, len(self.lines)):
            line = self.lines[number]
            text = line.lstrip()
            if not is_in_body:
                is_in_body = text.startswith("def")
            elif text and len(line) - len(text) <= indent and text[0] not in "#)":
                yield number
        if is_in_body:
            yield len(self.lines)

    @cached_property
    def may_return_early(self) -> bool:
        """Whether a `return` lies within some other statement."""
        return any(
            isinstance(inner, ast.Return)
            for statement in self.tree.body
            for inner in statements_within(statement)
        )

    def text(self, node: Located) -> str:
        """How the source spells a node."""
        if node.lineno != node.end_lineno:
            return ast.unparse(node)
        return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()

    def excerpt(self, node: Any) -> str:
        """The place of a node as a traceback would show it, with the node underlined."""
        shown = [f'File "{self.file}", line {node.lineno}, in {self.name}:']
        is_compound = isinstance(node, ast.stmt) and hasattr(node, "body")
        last = node.lineno if is_compound else min(node.end_lineno, node.lineno + 4)
        margin = min(_indent(line) for line in self.lines[node.lineno - 1 : last] if line.strip())
        for number in range(node.lineno, last + 1):
            line = self.lines[number - 1].rstrip()
            start = _column(line, node.col_offset) if number == node.lineno else _indent(line)
            end = _column(line, node.end_col_offset) if number == node.end_lineno else len(line)
            shown.append("    " + line[margin:].replace("\t", " "))
            shown.append("    " + " " * (start - margin) + "^" * (end - start))
        return "\n".join(shown)


def statements_within(statement: ast.stmt) -> Iterator[ast.stmt]:
    """The statements in the blocks of a statement, at any depth."""
    for inner in (*getattr(statement, "body", ()), *getattr(statement, "orelse", ())):
        yield inner
        yield from statements_within(inner)


def constants_of(code: CodeType) -> list[object]:
    """With None in the place of inner code, which holds the numbers of its lines."""
    return [None if type(each) is CodeType else each for each in code.co_consts]


def _all_constants_of(code: CodeType) -> list[object]:
    return [_all_constants_of(each) if type(each) is CodeType else each for each in code.co_consts]


def _last_line_of(code: CodeType) -> int:
    inner = [_last_line_of(each) for each in code.co_consts if type(each) is CodeType]
    return max([line or 0 for _, _, line in code.co_lines()] + inner)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _column(line: str, byte_offset: int) -> int:
    return len(line.encode()[:byte_offset].decode(errors="ignore"))
