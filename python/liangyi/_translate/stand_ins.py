"""Lets one compiled kernel serve captured numbers, vectors and arrays that differ between calls.

A stand-in is a proxy that passes for its present value, even to `isinstance`. Python's arithmetic
on it becomes a step that each call repeats, and meeting a kernel value makes it an argument.
Whatever else needs the value itself fixes it, so that the translation serves only that value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi import _core
from liangyi._base.primitives import i32, i64
from liangyi._base.scope import kernel_scope
from liangyi._values.matrix import Matrix, holds_kernel_value
from liangyi._values.operators import has_own_operators

if TYPE_CHECKING:
    from liangyi._translate.captures import Captures, Step

_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul"


class StandIn:
    """Stands for a captured number."""

    __slots__ = ("_captures", "_step")

    def __init__(self, captures: Captures, step: Step) -> None:
        self._captures = captures
        self._step = step

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._step.value)

    def as_kernel_value(self, scalar: _core.Scalar | None = None) -> _core.Expr:
        """An argument, of the type that a constant would have unless one is given."""
        return self._captures.pass_as_argument(self._step, scalar)

    def as_whole_number(self) -> _core.Expr:
        """An argument that holds an integer, whatever the default type is."""
        return self.as_kernel_value((i32 if -(2**31) <= self._step.value < 2**31 else i64).scalar)

    def _fixed(self) -> Any:
        return self._captures.fix(self)

    def __getattr__(self, name: str) -> Any:
        value = self._step.value
        if name in ("ndim", "shape", "dtype", "size", "n", "m", "get_shape"):  # These are checked.
            return getattr(value, name, 0) if name == "ndim" else getattr(value, name)
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(type(value), name, None)
        if not callable(method):
            return self._captures.derive(getattr, self, name)

        def call(*args: object, **keywords: object) -> Any:
            is_kernel_code = name == "cast" or holds_kernel_value((args, tuple(keywords.values())))
            if is_kernel_code and isinstance(value, Matrix):
                whole = kernel_scope(name).emitter.value(self)
                return getattr(whole, name)(*args, **keywords)
            return self._captures.derive(method, self, *args, **keywords)

        return call

    def __array_ufunc__(self, function: Any, method: str, *args: object, **keywords: object) -> Any:
        if holds_kernel_value(args):
            return NotImplemented
        function = function if method == "__call__" else getattr(function, method)
        return self._captures.derive(function, *args, **keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._fixed(), dtype)

    def __bool__(self) -> bool:
        # Only the truth is fixed, so any number of values need two translations.
        return self._captures.fix(self._captures.derive(bool, self))

    def __index__(self) -> int:
        return operator.index(self._fixed())

    def __int__(self) -> int:
        return int(self._fixed())

    def __float__(self) -> float:
        return float(self._fixed())

    def __hash__(self) -> int:
        return hash(self._fixed())

    def __format__(self, spec: str) -> str:
        return format(self._fixed(), spec)

    def __str__(self) -> str:
        return str(self._fixed())

    def __repr__(self) -> str:
        return repr(self._fixed())

    def __round__(self, digits: Any = None) -> Any:
        return self._captures.derive(round, self, digits)


class StandInArray(StandIn):
    """Stands for a vector, a matrix or a NumPy array, of one shape and type."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self._step.value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._captures.derive(list, self))

    def __getitem__(self, key: object) -> Any:
        return self._captures.derive(operator.getitem, self, key)


def operate(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """A binary operator on Python values, of which at least one is a stand-in."""
    own, other = (left, right) if isinstance(left, StandIn) else (right, left)
    is_sequence = isinstance(other, list | tuple | str)
    if function is operator.mul and is_sequence and issubclass(own.__class__, int | np.integer):
        return other * own._fixed()  # The items stay constants.
    return own._captures.derive(function, left, right)


def _binary(function: Callable[[Any, Any], Any], is_reflected: bool) -> Callable[..., Any]:
    def method(self: StandIn, other: object) -> Any:
        if has_own_operators(other):
            return NotImplemented
        if not holds_kernel_value(other):
            return operate(function, *((other, self) if is_reflected else (self, other)))
        if isinstance(other, list | tuple) and isinstance(self, Matrix):
            whole = kernel_scope("a kernel value").emitter.value(self)
            return function(other, whole) if is_reflected else function(whole, other)
        return NotImplemented

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda self: self._captures.derive(function, self)


for _name in _ARITHMETIC.split():
    setattr(StandIn, f"__{_name}__", _binary(getattr(operator, f"__{_name}__"), False))
    setattr(StandIn, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(StandIn, f"__{_name}__", _binary(getattr(operator, _name), False))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(StandIn, f"__{_name}__", _unary(getattr(operator, _name)))


def holds_stand_in(value: object) -> bool:
    """Whether it is a stand-in, or a list, a tuple or a slice that holds one."""
    if isinstance(value, list | tuple):
        return any(map(holds_stand_in, value))
    if type(value) is slice:
        return holds_stand_in((value.start, value.stop, value.step))
    return isinstance(value, StandIn)


def as_integer(value: Any) -> Any:
    """`int(value)`, which is a stand-in if the value is one."""
    is_converted = isinstance(value, StandIn) and value.__class__ is not int
    if is_converted:
        return value._captures.derive(int, value)
    return value if isinstance(value, StandIn) else int(value)
