"""Code that passes for a function of the user's, and goes to whichever line it is told.

A debugger sees a puppet's frame, variables and lines as those of any function, so all debuggers
work. The code that picks a line belongs to no line, and so draws no event.
"""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from types import CodeType

from liangyi._translate.source import Source, statements_within

_MASTER = "the master"  # A constant, whose place an object takes. A name would be seen.
_NOWHERE = 2**30


def puppet_of(source: Source, master: object) -> CodeType:
    """Code for `eval`, whose locals are then the frame's.

    It goes to `master.line` and calls `master.pull()` there. Then it returns `master.result` if
    `master.returns`, and otherwise starts again.
    """
    code = _code_of(source)
    constants = [master if each == _MASTER else each for each in code.co_consts]
    return code.replace(co_consts=tuple(constants))


@functools.lru_cache(64)
def _code_of(source: Source) -> CodeType:
    own, master = source.code, repr(_MASTER)
    text = ["def puppet():", " while True:"]
    lines = {1: own.co_firstlineno}
    for line in {source.tree.lineno} | {each.lineno for each in statements_within(source.tree)}:
        text += [f"  if {master}.line == {line}:", f"   {master}.pull()"]
        text += [f"   if {master}.returns: return {master}.result", "   continue"]
        lines |= {len(text) - 2: line, len(text) - 1: line}
    tree = ast.parse("\n".join(text))
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = lines.get(node.lineno, _NOWHERE)
    module = compile(tree, source.file, "exec", dont_inherit=True)
    code = next(each for each in module.co_consts if isinstance(each, CodeType))
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=own.co_qualname)
    flags = code.co_flags & ~(inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS)
    return code.replace(co_name=own.co_name, co_flags=flags, co_linetable=_line_table(code))


def _line_table(code: CodeType) -> bytes:
    """That of `code`, without `_NOWHERE`. CPython describes the formats with its code objects."""
    table = bytearray()
    last = code.co_firstlineno
    for start, end, line in code.co_lines():
        for _ in range(start, end, 2):
            if line is None or line == _NOWHERE:
                table += _entry(None)
            else:
                table += _entry(line - last)
                last = line
    return bytes(table)


def _entry(step: int | None) -> bytes:
    """For one unit of code, which lies so many lines after the last that has one."""
    entry = bytearray()
    if sys.version_info < (3, 11):
        while step is not None and abs(step) > 127:
            part = 127 if step > 0 else -127
            entry += bytes([0, part % 256])
            step -= part
        return bytes(entry) + bytes([2, 128 if step is None else step % 256])
    if step is None:
        return b"\xf8"
    number = 2 * abs(step) + (step < 0)
    while number >= 64:
        entry.append(64 | number % 64)
        number //= 64
    return b"\xe8" + bytes(entry) + bytes([number])
