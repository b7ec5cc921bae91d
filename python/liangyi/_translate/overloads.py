"""Applies the operators that structs, complex numbers and data-oriented objects define."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from liangyi._base.errors import TaichiTypeError
from liangyi._base.hooks import native_hook
from liangyi._core import Expr
from liangyi._translate.frame import Frame
from liangyi._translate.plain_python import Reachable, has_users_code
from liangyi._translate.variables import paired, snapshot, store
from liangyi._values.matrix import holds_kernel_value
from liangyi._values.operators import (
    OPERATOR_METHODS,
    apply_binary,
    has_own_operators,
    special_method,
)
from liangyi._values.struct import Struct
from liangyi.types.complex_type import is_complex, is_python_complex, lifted

_PLAIN = {Expr, int, float, bool}


def is_overloaded(left: object, right: object) -> bool:
    """Whether a binary operator on these is neither Python's own nor that of kernel values."""
    if type(left) in _PLAIN and type(right) in _PLAIN:
        return False
    is_mixed = (is_python_complex(left) and holds_kernel_value(right)) or (
        is_python_complex(right) and holds_kernel_value(left)
    )
    return is_mixed or has_own_operators(left) or has_own_operators(right)


@native_hook
def apply_if_overloaded(name: str, left: object, right: object) -> Any:
    """For the operators of kernel values, which plain Python may apply too."""
    if not is_overloaded(left, right):
        return NotImplemented
    return apply_binary(name, lifted(left), lifted(right))


def apply(frame: Frame, function: Callable[[Any, Any], Any], left: object, right: object) -> Any:
    """`function` is one of the module `operator`."""
    name = function.__name__.rstrip("_")
    _follow_plain_methods(frame, left, right)
    result = apply_if_overloaded(name, left, right)
    frame.emitter.locate(frame.location)
    if result is not NotImplemented:
        return result
    if name in ("eq", "ne") and not any(isinstance(x, Struct | Expr) for x in (left, right)):
        return function(left, right)  # Python compares the identities of objects.
    raise TaichiTypeError(
        f"neither {_describe(left)} nor {_describe(right)} defines __{name}__, or its reflection, "
        "for the other"
    )


def apply_unary(frame: Frame, function: Callable[[Any], Any], operand: object) -> Any:
    _follow_plain_methods(frame, operand)
    result = function(operand)
    frame.emitter.locate(frame.location)
    return result


def update(frame: Frame, function: Callable[[Any, Any], Any], place: Any, value: object) -> None:
    """`place op= value`, which as any other loses no update by another iteration."""
    emitter = frame.emitter
    in_place = special_method(place, f"i{function.__name__.rstrip('_')}")
    value = snapshot(emitter, value)
    if in_place is not None:
        _follow_plain_methods(frame, place)
        result = in_place(value)
        emitter.locate(frame.location)
        if result is not NotImplemented:
            if result is not None and result is not place:
                store(emitter, place, result)
            return
    start = emitter.size()
    before = snapshot(emitter, place)
    after = snapshot(emitter, apply(frame, function, before, value))
    members = zip(paired(place, before), paired(place, after), strict=True)
    emitter.update_members([(*old, new) for old, (_, new) in members], start)


def _follow_plain_methods(frame: Frame, *operands: object) -> None:
    """An operator that is plain Python runs now, so the kernel depends on all that it reads."""
    captures = frame.captures
    methods = [
        method
        for operand in operands
        if isinstance(operand, Struct)
        for name, method in operand.__methods__.items()
        if name in OPERATOR_METHODS and has_users_code(method, captures.package)
    ]
    if methods:
        Reachable(captures, methods).fix()


def _describe(value: object) -> str:
    if is_complex(lifted(value)):
        return "a complex number"
    if isinstance(value, Struct):
        return f"the struct {getattr(value.__type__, '__name__', '')}".removesuffix(" struct")
    return repr(value) if type(value) is Expr else f"the {value.__class__.__name__}"
