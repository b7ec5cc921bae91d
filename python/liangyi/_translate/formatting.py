"""Text with kernel values in it: `print`, f-strings, `str.format` and the `%` operator."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import dtype_of_scalar, f64, i64
from liangyi._core import Expr
from liangyi._translate.variables import is_numeric, leaves_of
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct
from liangyi.types.complex_type import is_complex

Piece = str | tuple[Any, str]
"""Literal text, or a value and its format."""

_PERCENT_FIELD = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)[hlL]*([a-zA-Z%])")
_CONVERSIONS = {"r": repr, "s": str, "a": ascii}


class Text:
    """A string that the kernel completes when it runs. Only `print` and `assert` take one."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces


def has_kernel_value(value: object) -> bool:
    return any(isinstance(leaf, Expr | Text) for leaf in leaves_of(value))


def join(pieces: list[Piece]) -> Text | str:
    literals = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(literals) if len(literals) == len(pieces) else Text(pieces)


def pieces_of(value: object, spec: str = "") -> Iterator[Piece]:
    """How `print` shows a value."""
    if isinstance(value, Text):
        yield from value.pieces
    elif is_numeric(value):
        yield value, spec
    elif isinstance(value, list | tuple):
        yield "["
        for k, item in enumerate(value):
            yield ", " if k else ""
            yield from pieces_of(item, spec)
        yield "]"
    elif isinstance(value, Struct) and is_complex(value):
        yield from ("(", (value.real, spec), (value.imag, re.sub("^[<>]?", r"\g<0>+", spec)), "j)")
    elif isinstance(value, Struct | dict):
        members = value.__entries__ if isinstance(value, Struct) else value
        yield "{"
        for k, (name, member) in enumerate(members.items()):
            yield f"{', ' if k else ''}{name!r}: "
            yield from pieces_of(member, spec)
        yield "}"
    else:
        yield str(value)


def field(value: object, conversion: str | None, spec: object) -> Iterator[Piece]:
    """One replacement field. Python formats the values that are its own."""
    if not isinstance(spec, str):
        raise TaichiCompilationError("a format must be known at compile time")
    if has_kernel_value(value) or (spec and isinstance(value, Matrix | list | tuple)):
        yield from pieces_of(value, spec)
        return
    value = _CONVERSIONS[conversion](value) if conversion else value
    try:
        yield format(value, spec)
    except ValueError:
        if not is_numeric(value):
            kind = value.__class__.__name__
            raise TaichiTypeError(f"the format '{spec}' does not fit a Python {kind}") from None
        yield value, spec  # It may be one of C's that Python lacks, such as 'i'.


def printable(number: Any, spec: object, is_for_gpu: bool) -> Any:
    """A captured number that changes, as a kernel value if that prints just as Python would."""
    kind = number.__class__
    if kind is int and isinstance(spec, str) and re.fullmatch(r"\d*d|", spec):
        return number.as_whole_number()
    is_exact = isinstance(spec, str) and re.fullmatch(r"\d*\.\d+[efg]", spec)
    if issubclass(kind, float) and is_exact and not is_for_gpu:  # A GPU may lack f64.
        return number.as_kernel_value(f64.scalar)
    return number


def format_method(pattern: str, args: list[object], keywords: dict[str, object]) -> Text | str:
    """`pattern.format(*args, **keywords)`."""
    formatter = string.Formatter()
    unused: set[int | str] = {*range(len(args)), *keywords}
    automatic = 0
    pieces: list[Piece] = []
    for literal, name, spec, conversion in formatter.parse(pattern):
        pieces.append(literal)
        if name is None:
            continue
        if not name or name[0] in ".[":
            name, automatic = f"{automatic}{name}", automatic + 1
        try:
            value, key = formatter.get_field(name, args, keywords)
        except LookupError:
            raise TaichiSyntaxError(f"the format has no argument for its field {name}") from None
        unused.discard(key)
        pieces += field(value, conversion, spec)
    if unused:
        raise TaichiSyntaxError(f"the format has no field for its argument {min(map(str, unused))}")
    return join(pieces)


def percent_operator(emitter: _core.Emitter, pattern: str, operand: object) -> Text | str:
    """`pattern % operand`."""
    if not has_kernel_value(operand):
        return pattern % operand
    values = list(operand) if isinstance(operand, tuple) else [operand]
    parts = _PERCENT_FIELD.split(pattern)
    wanted = sum(conversion != "%" for conversion in parts[2::3])
    if wanted != len(values):
        raise TaichiSyntaxError(f"the format takes {wanted} values, but got {len(values)}")
    pieces: list[Piece] = [parts[0]]
    for flags, conversion, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        value = () if conversion == "%" else values.pop(0)
        if not has_kernel_value(value):
            pieces.append(f"%{flags}{conversion}" % (value if conversion == "%" else (value,)))
        elif conversion in _CONVERSIONS or not isinstance(value, Expr):
            pieces += pieces_of(value, flags)
        else:
            pieces.append((_as_python_would(emitter, value, conversion), flags + conversion))
        pieces.append(literal)
    return join(pieces)


def _as_python_would(emitter: _core.Emitter, value: Expr, conversion: str) -> Expr:
    """`%d` takes a float, and `%f` an integer."""
    is_real = dtype_of_scalar(value._scalar).is_real
    if is_real and conversion in "di":
        return emitter.cast(value, i64.scalar)
    return emitter.cast(value, f64.scalar) if not is_real and conversion in "fFeEgG" else value


def print_in_kernel(
    emitter: _core.Emitter, args: list[object], keywords: dict[str, object]
) -> None:
    if unknown := keywords.keys() - {"sep", "end", "flush"}:
        raise TaichiCompilationError(f"print in a kernel has no option '{min(unknown)}'")
    separator, end = keywords.get("sep"), keywords.get("end")
    pieces: list[Piece] = []
    for k, value in enumerate(args):
        if k:
            pieces += pieces_of(" " if separator is None else separator)
        pieces += pieces_of(value)
    emitter.print([*pieces, *pieces_of("\n" if end is None else end)])
