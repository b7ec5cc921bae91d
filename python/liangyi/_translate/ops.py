"""Element-wise functions and atomics, such as `ti.sin` and `ti.atomic_add`.

A result is a kernel value if any operand is one. Otherwise NumPy computes it at once.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.primitives import DataType, PrimitiveLike, dtype_of_scalar, resolve_dtype
from liangyi._base.scope import current_scope, kernel_scope
from liangyi._core import Binary, Expr, Unary
from liangyi._translate.conversion import plain_data
from liangyi._values.matrix import Matrix, Operand, followed_from, holds_kernel_value, matrix_of
from liangyi._values.operators import bound, has_own_operators
from liangyi._values.struct import Struct, struct_of
from liangyi.types.annotations import without_alias
from liangyi.types.complex_type import ComplexType, is_complex, is_python_complex, lifted, parts_of


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def _in_numpy(function: Callable[..., Any], *operands: Any) -> Any:
    for operand in operands:
        is_plain = isinstance(operand, complex | Matrix | list | tuple | np.ndarray)
        if not is_plain and not is_number(operand):
            plain_data(operand)
    result = function(
        *(
            followed_from(x, np.asarray(x)) if isinstance(x, Matrix | list | tuple) else x
            for x in operands
        )
    )
    if np.ndim(result) == 0:
        return result[()] if isinstance(result, np.ndarray) else result
    return result if any(isinstance(x, np.ndarray) for x in operands) else matrix_of(result)


def _unary(op: Unary, function: Callable[..., object], x: Operand) -> Any:
    if type(x) is Expr or holds_kernel_value(x):
        return kernel_scope("a kernel value").emitter.unary(op, x)
    if isinstance(x, Struct):  # As NumPy does for an object, this calls the method of that name.
        name = "__abs__" if op is Unary.abs else op.name
        if name in x.__methods__:
            return bound(x.__methods__[name], x)()
    return _in_numpy(function, x)


def _binary(op: Binary, function: Callable[..., object], x: Operand, y: Operand) -> Any:
    if type(x) is Expr or type(y) is Expr or holds_kernel_value((x, y)):
        return kernel_scope("a kernel value").emitter.binary(op, x, y)
    return _in_numpy(function, x, y)


def abs(x: Operand) -> Any:
    """The magnitude."""
    return _unary(Unary.abs, np.abs, x)


def sqrt(x: Operand) -> Any:
    """The square root."""
    return _unary(Unary.sqrt, np.sqrt, x)


def rsqrt(x: Operand) -> Any:
    """`1 / sqrt(x)`."""
    return _unary(Unary.rsqrt, lambda x: 1 / np.sqrt(x), x)


def exp(x: Operand) -> Any:
    """`e` to the power of `x`."""
    return _unary(Unary.exp, np.exp, x)


def log(x: Operand) -> Any:
    """The natural logarithm."""
    return _unary(Unary.log, np.log, x)


def expm1(x: Operand) -> Any:
    """`exp(x) - 1`, which keeps its digits near 0."""
    return _unary(Unary.expm1, np.expm1, x)


def log1p(x: Operand) -> Any:
    """`log(1 + x)`, which keeps its digits near 0."""
    return _unary(Unary.log1p, np.log1p, x)


def log2(x: Operand) -> Any:
    """The logarithm to base 2, which is exact for a power of 2."""
    return _unary(Unary.log2, np.log2, x)


def log10(x: Operand) -> Any:
    """The logarithm to base 10, which is exact for a power of 10."""
    return _unary(Unary.log10, np.log10, x)


def cbrt(x: Operand) -> Any:
    """The cube root, of a negative number too."""
    return _unary(Unary.cbrt, np.cbrt, x)


def hypot(x1: Operand, x2: Operand) -> Any:
    """`sqrt(x1**2 + x2**2)`, with no overflow or underflow on the way."""
    return _binary(Binary.hypot, np.hypot, x1, x2)


def _on_each(function: Callable[[float], float], x: Any) -> Any:
    """One of `math`'s functions, which NumPy lacks, on each entry."""
    values = np.asarray(x, np.result_type(x, 0.0))
    result = np.vectorize(function, otypes=[values.dtype])(values)
    recorder: Any = _core.recorder()
    if recorder is None or not recorder.is_recording:
        return result
    return recorder.follow_function(function.__name__, x, result)


def erf(x: Operand) -> Any:
    """The error function."""
    return _unary(Unary.erf, functools.partial(_on_each, math.erf), x)


def erfc(x: Operand) -> Any:
    """`1 - erf(x)`, which keeps its digits for a large `x`."""
    return _unary(Unary.erfc, functools.partial(_on_each, math.erfc), x)


def sin(x: Operand) -> Any:
    """The sine of an angle in radians."""
    return _unary(Unary.sin, np.sin, x)


def cos(x: Operand) -> Any:
    """The cosine of an angle in radians."""
    return _unary(Unary.cos, np.cos, x)


def tan(x: Operand) -> Any:
    """The tangent of an angle in radians."""
    return _unary(Unary.tan, np.tan, x)


def sinh(x: Operand) -> Any:
    """The hyperbolic sine."""
    return _unary(Unary.sinh, np.sinh, x)


def cosh(x: Operand) -> Any:
    """The hyperbolic cosine."""
    return _unary(Unary.cosh, np.cosh, x)


def tanh(x: Operand) -> Any:
    """The hyperbolic tangent."""
    return _unary(Unary.tanh, np.tanh, x)


def asin(x: Operand) -> Any:
    """The angle from -pi/2 to pi/2 whose sine is `x`."""
    return _unary(Unary.asin, np.arcsin, x)


def acos(x: Operand) -> Any:
    """The angle from 0 to pi whose cosine is `x`."""
    return _unary(Unary.acos, np.arccos, x)


def atan(x: Operand) -> Any:
    """The angle from -pi/2 to pi/2 whose tangent is `x`."""
    return _unary(Unary.atan, np.arctan, x)


def asinh(x: Operand) -> Any:
    """The inverse of `sinh`."""
    return _unary(Unary.asinh, np.arcsinh, x)


def acosh(x: Operand) -> Any:
    """The inverse of `cosh` that is not negative."""
    return _unary(Unary.acosh, np.arccosh, x)


def atanh(x: Operand) -> Any:
    """The inverse of `tanh`."""
    return _unary(Unary.atanh, np.arctanh, x)


def atan2(x1: Operand, x2: Operand) -> Any:
    """The angle of the point whose y is `x1` and whose x is `x2`."""
    return _binary(Binary.atan2, np.arctan2, x1, x2)


def _rounded(
    op: Unary, function: Callable[..., object], x: Operand, dtype: PrimitiveLike | None
) -> Any:
    result = _unary(op, function, x)
    return result if dtype is None else cast(result, dtype)


def floor(x: Operand, dtype: PrimitiveLike | None = None) -> Any:
    """Rounds down. The result is a float unless `dtype` says otherwise."""
    return _rounded(Unary.floor, np.floor, x, dtype)


def ceil(x: Operand, dtype: PrimitiveLike | None = None) -> Any:
    """Rounds up. The result is a float unless `dtype` says otherwise."""
    return _rounded(Unary.ceil, np.ceil, x, dtype)


def round(x: Operand, dtype: PrimitiveLike | None = None) -> Any:
    """Rounds halves away from zero, or to even if `x` is a Python value."""
    return _rounded(Unary.round, np.round, x, dtype)


def pow(base: Operand, exponent: Operand) -> Any:
    """`base ** exponent`."""
    if any(map(has_own_operators, (base, exponent))) or (
        any(map(is_python_complex, (base, exponent))) and holds_kernel_value((base, exponent))
    ):
        return lifted(base) ** lifted(exponent)
    return _binary(Binary.pow, lambda x, y: x**y, base, exponent)


def min(*args: Operand) -> Any:
    """The least of the arguments, entry by entry. A NaN is ignored."""
    return functools.reduce(functools.partial(_binary, Binary.min, np.fmin), args)


def max(*args: Operand) -> Any:
    """The greatest of the arguments, entry by entry. A NaN is ignored."""
    return functools.reduce(functools.partial(_binary, Binary.max, np.fmax), args)


def raw_div(x1: Operand, x2: Operand) -> Any:
    """Division as in C: for integers it rounds towards zero."""

    def divide(x: Any, y: Any) -> Any:
        return x / y if np.result_type(x, y).kind == "f" else (x - np.fmod(x, y)) // y

    return _binary(Binary.raw_div, divide, x1, x2)


def raw_mod(x1: Operand, x2: Operand) -> Any:
    """The remainder as in C, which has the sign of `x1`."""
    return _binary(Binary.raw_mod, np.fmod, x1, x2)


def bit_shr(x1: Operand, x2: Operand) -> Any:
    """Shifts right, bringing in zeros even if `x1` is negative."""
    return kernel_scope("ti.bit_shr").emitter.binary(Binary.bit_shr, x1, x2)


def frexp(x: Operand) -> tuple[Any, Any]:
    """The mantissa, from 0.5 up to 1 in magnitude, and the exponent of 2."""
    if not holds_kernel_value(x):
        return _in_numpy(lambda x: np.frexp(x)[0], x), _in_numpy(lambda x: np.frexp(x)[1], x)
    emitter = kernel_scope("a kernel value").emitter
    return tuple(emitter.frexp(emitter.value(x)))


def select(cond: Operand, x1: Operand, x2: Operand) -> Any:
    """`x1` where `cond` is not zero and `x2` elsewhere. Both are always evaluated."""
    if isinstance(x1, Struct) or isinstance(x2, Struct):
        return _select_members(cond, x1, x2)
    if holds_kernel_value((cond, x1, x2)):
        if is_python_complex(x1) or is_python_complex(x2):
            return _select_members(cond, lifted(x1), lifted(x2))
        return kernel_scope("a kernel value").emitter.select((cond, x1, x2))
    return _in_numpy(np.where, cond, x1, x2)


def _select_members(cond: Operand, x1: Any, x2: Any) -> Struct:
    model = x1 if isinstance(x1, Struct) else x2
    a, b = (parts_of(x) if is_complex(model) else getattr(x, "__entries__", {}) for x in (x1, x2))
    if a.keys() != b.keys():
        raise TaichiTypeError("the two sides of ti.select must have the same members")
    entries = {name: select(cond, a[name], b[name]) for name in a}
    return struct_of(entries, model.__methods__, model.__type__)


def cast(obj: Operand, dtype: PrimitiveLike | ComplexType | type[complex]) -> Any:
    """Converts each entry. Floats are truncated, and integers wrap."""
    if isinstance(whole := without_alias(dtype), ComplexType):
        return whole(obj)
    to = resolve_dtype(dtype)
    current = current_scope()
    if current is not None:
        return current.emitter.cast(obj, to.scalar)
    return _in_numpy(lambda x: np.asarray(x).astype(to.numpy), obj)


def bit_cast(obj: Operand, dtype: PrimitiveLike) -> Any:
    """The same bits, as another type of the same size."""
    return kernel_scope("ti.bit_cast").emitter.bit_cast(obj, resolve_dtype(dtype).scalar)


def zero(x: Operand) -> Any:
    """Zeros in the shape of `x`, and in the type of `x * 0`."""
    return (x._zero() if isinstance(x, Expr) else _in_numpy(np.zeros_like, x)) + 0


def one(x: Operand) -> Any:
    """Ones in the shape of `x`, and in the type of `x * 0`."""
    return zero(x) + 1


def exact(number: float, like: Operand) -> Any:
    """A constant with all the precision of `like`, where a literal has that of `float`."""
    dtype = dtype_of_scalar(like._scalar) if isinstance(like, Expr) else None
    return dtype(number) if dtype and dtype.is_real else number


def random(dtype: PrimitiveLike = float) -> Any:
    """A float from 0 up to 1, or any value of an integer type, all equally likely."""
    return kernel_scope("ti.random").emitter.random(resolve_dtype(dtype).scalar)


def randn(dt: PrimitiveLike | None = None) -> Any:
    """A float from the standard normal distribution."""
    dtype: DataType = resolve_dtype(float if dt is None else dt)
    if not dtype.is_real:
        raise TaichiTypeError(f"ti.randn gives floats, so it cannot give {dtype}")
    radius = sqrt(-2 * log(1 - random(dtype)))
    return radius * cos(dtype(2 * math.pi) * random(dtype))


def _atomic(op: Binary, x: Operand, y: Operand) -> Any:
    if isinstance(x, Struct) and is_complex(x) and op in (Binary.add, Binary.sub):
        olds = {name: _atomic(op, x[name], part) for name, part in parts_of(y).items()}
        return struct_of(olds, x.__methods__, x.__type__)
    return kernel_scope("an atomic operation").emitter.atomic(op, x, y)


def atomic_add(x: Operand, y: Operand) -> Any:
    """Does `x += y` in one step, and returns what `x` was."""
    return _atomic(Binary.add, x, y)


def atomic_sub(x: Operand, y: Operand) -> Any:
    """Does `x -= y` in one step, and returns what `x` was."""
    return _atomic(Binary.sub, x, y)


def atomic_mul(x: Operand, y: Operand) -> Any:
    """Does `x *= y` in one step, and returns what `x` was."""
    return _atomic(Binary.mul, x, y)


def atomic_min(x: Operand, y: Operand) -> Any:
    """Does `x = min(x, y)` in one step, and returns what `x` was."""
    return _atomic(Binary.min, x, y)


def atomic_max(x: Operand, y: Operand) -> Any:
    """Does `x = max(x, y)` in one step, and returns what `x` was."""
    return _atomic(Binary.max, x, y)


def atomic_and(x: Operand, y: Operand) -> Any:
    """Does `x &= y` in one step, and returns what `x` was."""
    return _atomic(Binary.bit_and, x, y)


def atomic_or(x: Operand, y: Operand) -> Any:
    """Does `x |= y` in one step, and returns what `x` was."""
    return _atomic(Binary.bit_or, x, y)


def atomic_xor(x: Operand, y: Operand) -> Any:
    """Does `x ^= y` in one step, and returns what `x` was."""
    return _atomic(Binary.bit_xor, x, y)


def atomic_exchange(x: Operand, y: Operand) -> Any:
    """Does `x = y` in one step, and returns what `x` was."""
    return kernel_scope("an atomic operation").emitter.exchange(x, y)


def atomic_cas(x: Operand, expected: Operand, desired: Operand) -> Any:
    """In one step, does `x = desired` if `x` has the bits of `expected`. Returns what `x` was."""
    return kernel_scope("an atomic operation").emitter.exchange(x, desired, expected)
