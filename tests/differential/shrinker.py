"""Cuts a failing case down, one small edit at a time, for as long as it still fails."""

import ast
import re
from dataclasses import replace

from .reference import evaluate
from .scalars import UndefinedError

# What the reference raises when an edit has taken away something that the rest needs.
_BROKEN = (UndefinedError, KeyError, ValueError, TypeError, AttributeError, SyntaxError, IndexError)


def shrink(case, still_fails):
    """`still_fails(case, expected)` runs a smaller case, given its reference outcome."""

    def accepted(candidate):
        try:
            compile(candidate.source, "case", "exec")  # Refuses a stray break.
            expected = evaluate(candidate)
        except _BROKEN:
            return False
        return still_fails(candidate, expected)

    case = replace(case, source=ast.unparse(ast.parse(case.source)))
    while True:
        before = case
        for edits in (_without_statements, _simpler_data, _simpler_expressions):
            position = 0
            while position < len(candidates := edits(case)):
                candidate = candidates[position]()
                if accepted(candidate):
                    case = candidate
                else:
                    position += 1
        if case == before:
            return case


def _edit(case, tree, holder, field, value):
    """A function that gives the case with one field of one node changed."""

    def edited():
        original = getattr(holder, field)
        setattr(holder, field, value)
        source = ast.unparse(tree)
        setattr(holder, field, original)
        return replace(case, source=source)

    return edited


def _without_statements(case):
    tree, edits = ast.parse(case.source), []
    for holder in ast.walk(tree):
        for field in ("body", "orelse") if not isinstance(holder, ast.expr) else ():
            body = getattr(holder, field, [])
            for k, statement in reversed(list(enumerate(body))):
                arms = (statement.body, statement.orelse) if isinstance(statement, ast.If) else ()
                for substitute in ([], *filter(None, arms)):
                    shorter = body[:k] + substitute + body[k + 1 :]
                    if not shorter and field == "body":
                        if isinstance(statement, ast.Pass):
                            continue
                        shorter = [ast.Pass()]
                    edits.append(_edit(case, tree, holder, field, shorter))
    return edits


def _simpler_expressions(case):
    tree, edits = ast.parse(case.source), []
    evaluate(case, tree)
    for holder in ast.walk(tree):
        for field, children in ast.iter_fields(holder):
            is_list = isinstance(children, list)
            for k, child in enumerate(children if is_list else [children]):
                for simpler in _stand_ins(child):
                    value = [*children[:k], simpler, *children[k + 1 :]] if is_list else simpler
                    edits.append(_edit(case, tree, holder, field, value))
    return edits


def _stand_ins(node):
    """Shorter expressions of the same type: constants, and parts of this one."""
    dtype = getattr(node, "dtype", None)
    if dtype is None or re.fullmatch(r"-?[\w.]+|ti\.\w+\(-?[\d.]+\)", ast.unparse(node)):
        return []
    numbers = (1, 0) if dtype == "u1" else (1.0,) if dtype[0] == "f" else (1,)
    constants = [ast.parse(f"ti.{dtype}({number})", mode="eval").body for number in numbers]
    inside = [part for part in ast.walk(node) if part is not node]
    parts = [p for p in inside if getattr(p, "dtype", None) == dtype and "id=" in ast.dump(p)]
    return constants + parts[:4]


def _simpler_data(case):
    used = set(re.findall(r"\w+", case.source)) | {a.inside[0] for a in case.arrays if a.inside}
    changes = [{"fast_math": False}] if case.fast_math else []
    for k, array in enumerate(case.arrays):
        plainer = [()] if array.name not in used else []
        if array.kind not in ("field", "numpy"):
            plainer += [(replace(array, kind="numpy" if array.is_argument else "field"),)]
        if array.values == "any":
            plainer += [(replace(array, values="small"),)]
        changes += [{"arrays": case.arrays[:k] + new + case.arrays[k + 1 :]} for new in plainer]
    if any(name not in used for name, _, _ in case.scalars):
        changes.append({"scalars": tuple(s for s in case.scalars if s[0] in used)})
    return [lambda change=change: replace(case, **change) for change in changes]
