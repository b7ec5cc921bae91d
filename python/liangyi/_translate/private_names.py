"""Names such as `__n`, which within a class Python spells `_Class__n`."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable

from liangyi._values.struct import is_private

_NAMED_BY: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}


def mangle_private_names(tree: ast.FunctionDef, function: Callable[..., object]) -> ast.FunctionDef:
    """Respells the names in a function's tree as its parameters and its object have them."""
    scopes = itertools.pairwise(function.__qualname__.split("."))
    classes = [outer for outer, inner in scopes if "<locals>" not in (outer, inner)]
    prefix = classes[-1].lstrip("_") if classes else ""
    if not prefix:
        return tree
    for node in ast.walk(tree):
        part = _NAMED_BY.get(type(node))
        name = getattr(node, part) if part else ""
        if not part or not is_private(name):
            continue
        # Unlike Python, Taichi lets a method reach a global by such a name.
        is_global = name in function.__globals__ and isinstance(node, ast.Name)
        if not is_global or f"_{prefix}{name}" in function.__code__.co_varnames:
            setattr(node, part, f"_{prefix}{name}")
    return tree
