"""The operators and functions of a kernel's complex numbers, in terms of their parts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from liangyi._base.primitives import dtype_of_scalar, f32, f64, i32, i64, resolve_dtype
from liangyi._base.scope import kernel_scope
from liangyi._core import Expr
from liangyi._translate import ops
from liangyi._values.struct import Struct
from liangyi.types.complex_type import (
    METHODS,
    complex_of,
    is_complex,
    is_python_complex,
    parts_of,
)

_Function = Callable[..., Any]
_LARGEST_PRODUCT_POWER = 64
_FLAT_TANH = 20  # Beyond this, tanh is 1 to the last bit.


def _parts(*numbers: object) -> list[Expr]:
    """The two parts of each number, all of one float type."""
    emitter = kernel_scope("arithmetic on the parts of a complex number").emitter
    parts = emitter.tensor([part for z in numbers for part in parts_of(z).values()], None)
    dtype = dtype_of_scalar(parts._scalar)
    dtype = dtype if dtype.is_real else resolve_dtype(float)
    return list(parts.cast(f64 if dtype is f64 else f32))


def complex_from(real: object, imag: object) -> Struct:
    """Of the type that the parts promote to."""
    a, b = _parts({"real": real, "imag": imag})
    return complex_of(dtype_of_scalar(a._scalar)).from_members({"real": a, "imag": b})


def _is_real(value: object) -> bool:
    return value.get_shape() == () if isinstance(value, Expr) else ops.is_number(value)


def _is_complex(value: object) -> bool:
    return is_complex(value) or is_python_complex(value)


def _operator(name: str, reflected: str | None = None) -> Callable[[_Function], _Function]:
    """Registers a function of two numbers, of which either may be real."""

    def register(function: _Function) -> _Function:
        def method(self: Struct, other: object, is_reflected: bool = False) -> Any:
            if not _is_complex(other) and not _is_real(other):
                return NotImplemented
            return function(other, self) if is_reflected else function(self, other)

        METHODS[f"__{name}__"] = method
        if reflected:
            METHODS[f"__{reflected}__"] = functools.partial(method, is_reflected=True)
        return function

    return register


def _function(function: _Function) -> _Function:
    """Registers a function from two parts to two, whose result has the type of its operand."""

    def method(self: Struct) -> Struct:
        a, b = _parts(self)
        return complex_from(*(part.cast(a.element_type()) for part in function(a, b)))

    METHODS[function.__name__.removeprefix("_")] = method
    return function


@_operator("add", "radd")
def _add(z: Any, w: Any) -> Struct:
    a, b, c, d = _parts(z, w)
    return complex_from(a + c, b + d)


@_operator("sub", "rsub")
def _subtract(z: Any, w: Any) -> Struct:
    a, b, c, d = _parts(z, w)
    return complex_from(a - c, b - d)


@_operator("mul", "rmul")
def _multiply(z: Any, w: Any) -> Struct:
    if not _is_complex(z):
        z, w = w, z
    a, b, c, d = _parts(z, w)
    if not _is_complex(w):  # A zero for its other part would turn an infinity into NaN.
        return complex_from(a * c, b * c)
    return complex_from(a * c - b * d, a * d + b * c)


@_operator("truediv", "rtruediv")
def _divide(z: Any, w: Any) -> Struct:
    a, b, c, d = _parts(z, w)
    if not _is_complex(w):
        return complex_from(a / c, b / c)
    size = ops.max(abs(c), abs(d))  # The squares of the parts themselves may be out of range.
    x, y = c / size, d / size
    divisor = c * x + d * y
    return complex_from((a * x + b * y) / divisor, (b * x - a * y) / divisor)


@_operator("pow", "rpow")
def _power(z: Any, w: Any) -> Struct:
    a, b, c, d = _parts(z, w)
    if ops.is_number(w) and not _is_complex(w) and abs(w) <= _LARGEST_PRODUCT_POWER and w % 1 == 0:
        return _whole_power(complex_from(a, b), int(w))
    is_zero = (a == 0) & (b == 0)
    a = ops.select(is_zero, 1, a)
    length, angle = ops.hypot(a, b), ops.atan2(b, a)
    size, turn = length**c, angle * c
    if _is_complex(w):
        size, turn = size * ops.exp(-angle * d), turn + d * ops.log(length)
    # Of zero, a positive power is 0 and a negative one infinite.
    size = ops.select(is_zero, c._zero() ** c, size)
    return complex_from(size * ops.cos(turn), ops.select(is_zero, 0, size * ops.sin(turn)))


def _whole_power(z: Any, exponent: int) -> Struct:
    if exponent < 0:
        return _divide(_whole_power(z, 0), _whole_power(z, -exponent))
    if exponent < 2:
        return z if exponent == 1 else z.__type__(1)
    half = _whole_power(z, exponent // 2)
    square = _multiply(half, half)
    return _multiply(square, z) if exponent % 2 else square


@_operator("eq")
def _equal(z: Any, w: Any) -> Expr:
    a, b, c, d = _parts(z, w)
    return (a == c) & (b == d)


@_operator("iadd")
def _add_in_place(z: Any, w: Any) -> Any:
    _, _, c, d = _parts(z, w)
    ops.atomic_add(z.real, c)
    if _is_complex(w):
        ops.atomic_add(z.imag, d)
    return z


@_operator("isub")
def _subtract_in_place(z: Any, w: Any) -> Any:
    _, _, c, d = _parts(z, w)
    return _add_in_place(z, complex_from(-c, -d) if _is_complex(w) else -c)


@_function
def _conjugate(a: Expr, b: Expr) -> tuple[Any, Any]:
    return a, -b


@_function
def _exp(a: Expr, b: Expr) -> tuple[Any, Any]:
    return ops.exp(a) * ops.cos(b), ops.exp(a) * ops.sin(b)


@_function
def _log(a: Expr, b: Expr) -> tuple[Any, Any]:
    return ops.log(ops.hypot(a, b)), ops.atan2(b, a)


@_function
def _sqrt(a: Expr, b: Expr) -> tuple[Any, Any]:
    larger = ops.sqrt(ops.hypot(a, b) / 2 + ops.select(a < 0, -a, a) / 2)
    smaller = b / ops.select(larger == 0, 1, 2 * larger)
    is_below = ops.bit_cast(b, i64 if b.element_type() is f64 else i32) < 0  # True for -0 too.
    left = ops.select(is_below, [-smaller, -larger], [smaller, larger])
    return tuple(ops.select(a < 0, left, [larger, smaller]))


@_function
def _sin(a: Expr, b: Expr) -> tuple[Any, Any]:
    return ops.sin(a) * ops.cosh(b), ops.cos(a) * ops.sinh(b)


@_function
def _cos(a: Expr, b: Expr) -> tuple[Any, Any]:
    return ops.cos(a) * ops.cosh(b), -ops.sin(a) * ops.sinh(b)


@_function
def _sinh(a: Expr, b: Expr) -> tuple[Any, Any]:
    return _sin(b, a)[::-1]


@_function
def _cosh(a: Expr, b: Expr) -> tuple[Any, Any]:
    return _cos(-b, a)


@_function
def _tanh(a: Expr, b: Expr) -> tuple[Any, Any]:
    """After Kahan, so that nothing cancels near a pole."""
    a = ops.select(a > _FLAT_TANH, _FLAT_TANH, ops.select(a < -_FLAT_TANH, -_FLAT_TANH, a))
    tangent, sinh = ops.tan(b), ops.sinh(a)
    weighted = (1 + tangent * tangent) * sinh
    divisor = 1 + weighted * sinh
    return weighted * ops.cosh(a) / divisor, tangent / divisor


@_function
def _tan(a: Expr, b: Expr) -> tuple[Any, Any]:
    return _tanh(b, a)[::-1]


def _negate(z: Struct) -> Struct:
    a, b = _parts(z)
    return complex_from(-a, -b)


def _norm_sqr(z: Struct) -> Expr:
    a, b = _parts(z)
    return a * a + b * b


METHODS.update(
    __neg__=_negate,
    __pos__=lambda z: complex_from(*_parts(z)),
    __abs__=lambda z: ops.hypot(*_parts(z)),
    angle=lambda z: ops.atan2(*_parts(z)[::-1]),
    norm_sqr=_norm_sqr,
)
