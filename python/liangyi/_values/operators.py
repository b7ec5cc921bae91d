"""Operators that a struct's type, or a class with functions of the language, defines for itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any

from liangyi import _core

_ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
    "matmul",
]
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_UNARY = ("neg", "pos", "abs", "invert")
_REFLECTED = {name: f"r{name}" for name in _ARITHMETIC} | _MIRRORED

OPERATOR_METHODS = frozenset(
    f"__{name}__"
    for name in (*_REFLECTED, *_REFLECTED.values(), *_UNARY, *(f"i{x}" for x in _ARITHMETIC))
)


class Overloading:
    """A value whose operators are among its `__methods__`, and not those of its class."""

    __slots__ = ()
    __methods__: Mapping[str, Any]
    __array_ufunc__ = None  # NumPy's scalars then leave an operator to this side.


def bound(method: Any, value: object) -> Any:
    """A method, a property or any callable, as an attribute of `value`."""
    if hasattr(method, "__get__"):
        return method.__get__(value, type(value))
    return MethodType(method, value)


def has_own_operators(value: object) -> bool:
    kind = type(value)
    if issubclass(kind, Overloading):
        return not OPERATOR_METHODS.isdisjoint(value.__methods__)  # type: ignore[attr-defined]
    if kind.__module__.partition(".")[0] in ("builtins", "numpy", "liangyi"):
        return False
    methods = [vars(base)[name] for base in kind.__mro__[:-1] for name in _operators_of(base)]
    is_marked = hasattr(kind, "_data_oriented")
    return any(is_marked or isinstance(method, _core.Method) for method in methods)


def special_method(value: Any, name: str) -> Callable[..., Any] | None:
    """The value's own `__name__`, bound to it."""
    name = f"__{name}__"
    if issubclass(type(value), Overloading):
        return bound(value.__methods__[name], value) if name in value.__methods__ else None
    is_defined = has_own_operators(value) and any(name in vars(x) for x in type(value).__mro__[:-1])
    return getattr(value, name) if is_defined else None


def apply_binary(name: str, left: object, right: object) -> Any:
    """Tries the operands in the order that Python does. `NotImplemented` if neither will."""
    attempts = [(left, name, right), (right, _REFLECTED[name], left)]
    if right.__class__ is not left.__class__ and isinstance(right, left.__class__):
        own, inherited = (
            getattr(x.__class__, f"__{_REFLECTED[name]}__", None) for x in (right, left)
        )
        if own is not inherited:
            attempts.reverse()
    for owner, method_name, other in attempts:
        method = special_method(owner, method_name)
        if method is not None and (result := method(other)) is not NotImplemented:
            return result
    if name == "ne" and (equal := apply_binary("eq", left, right)) is not NotImplemented:
        return equal == 0
    return NotImplemented


def _operators_of(kind: type) -> frozenset[str]:
    return OPERATOR_METHODS.intersection(vars(kind))


def _binary(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: apply_binary(name, self, other)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    def method(self: object, other: object) -> Any:
        own = None if isinstance(other, Overloading) else special_method(self, name)
        return NotImplemented if own is None else own(other)

    return method


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    def method(self: object, other: object) -> Any:
        own = special_method(self, name)
        result = NotImplemented if own is None else own(other)
        return self if result is None else result

    return method


def _unary(name: str) -> Callable[[Any], Any]:
    def method(self: object) -> Any:
        own = special_method(self, name)
        if own is None:
            raise TypeError(f"this struct has no method __{name}__")
        return own()

    return method


for _name in _REFLECTED:
    setattr(Overloading, f"__{_name}__", _binary(_name))
for _name in _ARITHMETIC:
    setattr(Overloading, f"__r{_name}__", _reflected(f"r{_name}"))
    setattr(Overloading, f"__i{_name}__", _in_place(f"i{_name}"))
for _name in _UNARY:
    setattr(Overloading, f"__{_name}__", _unary(_name))
