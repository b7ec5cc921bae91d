"""`while graph_do_while(flag)`: a loop around parallel loops, which the host repeats.

What comes before the loop, its body and what follows it become three kernels. Each has the text of
the whole with the other lines blank, so errors and profiles name the user's lines.
"""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, NoReturn

from liangyi import _core
from liangyi._base.errors import TaichiSyntaxError
from liangyi._translate.kernel import kernel
from liangyi._translate.source import Source


def graph_do_while(condition: object) -> NoReturn:
    """In `while graph_do_while(flag):`, runs the body once, and again until `flag[None]` is 0."""
    raise TaichiSyntaxError(
        "graph_do_while can only be the condition of one 'while' in a @kernel(gpu_graph=True), "
        "outside all other statements"
    )


def repeating_kernel(function: Any) -> Any:
    """`@kernel(gpu_graph=True)`."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(repeating_kernel(function.__func__))
    whole: Any = kernel(function)
    source: Source = whole._definition.source
    statements = source.tree.body
    loop = next(filter(_is_do_while, statements), None)
    if not isinstance(loop, ast.While):
        return whole
    _check_exits(source, loop)
    root, *attributes = _path_of_flag(source, loop)
    place = statements.index(loop)
    before, after = statements[:place], statements[place + 1 :]
    shared = _shared_assignments(source, before, [loop, *after])

    has_prologue = any(each not in shared and not _is_docstring(each) for each in before)
    prologue = _part(source, loop, before) if has_prologue else None
    body = _part(source, loop, [*shared, loop])
    epilogue = _part(source, loop, [*shared, *after], may_return=True) if after else None
    signature = inspect.signature(function)

    @functools.wraps(function)
    def run(*args: object, **keywords: object) -> Any:
        if prologue is not None:
            prologue(*args, **keywords)
        body(*args, **keywords)
        given = signature.bind(*args, **keywords)
        given.apply_defaults()
        flag = functools.reduce(getattr, attributes, given.arguments[root])
        if tuple(getattr(flag, "shape", (1,))) != ():
            _refuse(source, loop.test, "the flag must be an array or a field of the shape ()")
        while flag[None] if isinstance(flag, _core.Container) else flag.item():
            body(*args, **keywords)
        return None if epilogue is None else epilogue(*args, **keywords)

    return run


def _is_do_while(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.While) or not isinstance(statement.test, ast.Call):
        return False
    return ast.unparse(statement.test.func).rpartition(".")[2] == "graph_do_while"


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _path_of_flag(source: Source, loop: ast.While) -> list[str]:
    assert isinstance(loop.test, ast.Call)
    given = [*loop.test.args, *(keyword.value for keyword in loop.test.keywords)]
    path = ast.unparse(given[0]).split(".") if len(given) == 1 else [""]
    parameters = source.code.co_varnames[: source.code.co_argcount]
    if path[0] not in parameters or not all(name.isidentifier() for name in path):
        _refuse(source, loop.test, "the flag must be a parameter of the kernel, or a member of one")
    return path


def _check_exits(source: Source, loop: ast.While) -> None:
    def exits(statements: Iterable[ast.stmt]) -> Iterable[ast.stmt]:
        for each in statements:
            if isinstance(each, ast.If):
                yield from exits(each.body + each.orelse)
            elif isinstance(each, ast.Break | ast.Continue):
                yield each

    returns = (
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Return) and node.lineno <= (loop.end_lineno or 0)
    )
    for node in (*exits(loop.body), *returns, *loop.orelse):
        _refuse(source, node, "only its flag can end or skip a loop on graph_do_while")
    if loop.body[0].lineno == loop.test.end_lineno:
        _refuse(source, loop, "the body of this loop must start on a line of its own")


def _shared_assignments(
    source: Source, before: Sequence[ast.stmt], later: Sequence[ast.stmt]
) -> list[ast.stmt]:
    """Those that later parts need, and can repeat because they always give the same."""
    shared: list[ast.stmt] = []
    needed = {name.id for each in later for name in _names(each)}
    stores = [name.id for name in _names(source.tree) if isinstance(name.ctx, ast.Store)]
    for statement in reversed(before):
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            continue
        targets = {name.id for name in _names(statement) if isinstance(name.ctx, ast.Store)}
        if not targets & needed:
            continue
        if not _is_invariant(statement.value) or any(stores.count(name) > 1 for name in targets):
            _refuse(
                source,
                statement,
                "a variable cannot live across the rounds of graph_do_while unless it only names "
                "arguments, shapes and constants; keep the value in an array",
            )
        needed |= {name.id for name in _names(statement.value)}
        shared.insert(0, statement)
    return shared


def _names(tree: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _is_invariant(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).rpartition(".")[2] == "static"
    if isinstance(node, ast.Subscript) and getattr(node.value, "attr", None) != "shape":
        return False
    return all(map(_is_invariant, ast.iter_child_nodes(node)))


def _part(
    source: Source, loop: ast.While, kept: Sequence[ast.stmt], may_return: bool = False
) -> Callable[..., Any]:
    """A kernel of some of the statements. The loop, if it is among them, runs once."""
    lines = list(source.lines)

    def blank(first: int, last: int | None) -> None:
        for number in range(first - 1, last or first):
            lines[number] = "\n"

    for statement in source.tree.body:
        if statement in kept:
            continue
        if any({x.lineno, x.end_lineno} & {statement.lineno, statement.end_lineno} for x in kept):
            _refuse(source, statement, "beside graph_do_while, this needs a line of its own")
        blank(statement.lineno, statement.end_lineno)
    if loop in kept:
        header_end = loop.body[0].lineno - 1
        blank(loop.lineno, header_end)
        lines[loop.lineno - 1] = source.lines[loop.lineno - 1][: loop.col_offset] + "if True:\n"

    whole: Any = source.function
    part = FunctionType(
        source.code, source.globals, source.name, whole.__defaults__, whole.__closure__
    )
    part.__qualname__, part.__module__ = whole.__qualname__, whole.__module__
    part.__annotations__ = {
        name: annotation
        for name, annotation in whole.__annotations__.items()
        if may_return or name != "return"
    }
    vars(part)["_source_lines"] = lines
    return kernel(part)


def _refuse(source: Source, node: ast.AST, problem: str) -> NoReturn:
    raise TaichiSyntaxError(f"\n{source.excerpt(node)}\n{problem}")
