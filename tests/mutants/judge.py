"""Compiles a kernel, and says whether what happened is acceptable."""

import linecache
import re
import traceback

import liangyi as ti

FILE = "<mutant>"
# Signs that an error is about our code, and not about the user's.
LEAKS = re.compile(
    r"internal error|incompatible function arguments|std::|bad_cast|vector::"
    r"|\bAssertionError(?!: a static assertion)"
    r"|SystemError|RecursionError|MemoryError|UnboundLocalError|StopIteration"
    r"|has no attribute '_|__init__\(\)|\b_[a-z]\w*\(\)"
)


def verdict_on(source, names):
    """One of compiled, refused and failed, and for the last, why."""
    linecache.cache[FILE] = (len(source), None, source.splitlines(keepends=True), FILE)
    names = dict(names)
    try:
        exec(compile(source, FILE, "exec"), names)
    except ti.TaichiSyntaxError:  # A decorator refused, and Python's traceback has the line.
        return "refused", None
    try:
        names["kernel"](True, *names["arguments"])
    except Exception as error:
        has_line = re.search(rf'{FILE}(", line |:)\d+', str(error))
        if (
            isinstance(error, ti.TaichiCompilationError)
            and has_line
            and not LEAKS.search(str(error))
        ):
            return "refused", None
        return "failed", "".join(traceback.format_exception_only(error))
    return "compiled", None
