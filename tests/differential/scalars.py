"""The arithmetic of the kernel language, on Python numbers."""

import math
import operator
import struct
from typing import NamedTuple

import numpy as np

from .case import DTYPES

BITS = {name: int(name[1:]) for name in DTYPES}
_PACKERS = {"f16": struct.Struct("e"), "f32": struct.Struct("f")}
_EXACT_BELOW = {"f16": 2**10, "f32": 2**22, "f64": 2**48}


class UndefinedError(Exception):
    """The program has no single right answer."""


class Scalar(NamedTuple):
    dtype: str
    value: int | float


def is_float(dtype):
    return dtype[0] == "f"


def is_exact(x):
    """Whether sums of such numbers are the same in any order."""
    return not is_float(x.dtype) or (abs(x.value) < _EXACT_BELOW[x.dtype] and x.value % 1 == 0)


def promote(a, b):
    return a if a == b else max(a, b, key=lambda t: (is_float(t), BITS[t], t[0] == "u"))


def make(dtype, value):
    """Wraps or rounds the exact result of an operation."""
    if dtype[0] == "u":
        return Scalar(dtype, value & ((1 << BITS[dtype]) - 1))
    if dtype[0] == "i":
        half = 1 << (BITS[dtype] - 1)
        return Scalar(dtype, ((value + half) & (2 * half - 1)) - half)
    if dtype == "f64":
        return Scalar(dtype, float(value))
    try:
        return Scalar(dtype, _PACKERS[dtype].unpack(_PACKERS[dtype].pack(value))[0])
    except OverflowError:
        return Scalar(dtype, math.copysign(math.inf, value))


def cast(x, dtype):
    if x.dtype == dtype:
        return x
    if dtype == "u1":
        return Scalar(dtype, int(x.value != 0))
    if is_float(x.dtype) and not is_float(dtype):
        if not math.isfinite(x.value) or make(dtype, int(x.value)).value != int(x.value):
            raise UndefinedError(f"{x} does not fit {dtype}")
        return Scalar(dtype, int(x.value))
    if dtype == "f32" and BITS[x.dtype] == 64 and not is_float(x.dtype):
        # Passing through a double would round twice, unless the lost bits leave a mark.
        size = abs(x.value)
        lost = max(size.bit_length() - 50, 0)
        size = (size >> lost | (size % (1 << lost) != 0)) << lost
        return make(dtype, math.copysign(size, x.value))
    return make(dtype, float(x.value) if is_float(dtype) else x.value)


def _divide(a, b):
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def _whole(rounding):
    return lambda a: math.copysign(rounding(a), a) if math.isfinite(a) else a


def _real_division(op, a, b):
    b = type(a)(b)
    with np.errstate(all="ignore"):
        if op == "mod":
            reaches_divisor = a % b == b and math.isfinite(b)
            return float(np.nextafter(b, type(a)(0)) if reaches_divisor else a % b)
        if b != 0 and math.isfinite(a) and 2.0**20 < abs(float(a) / float(b)):
            raise UndefinedError("so large a quotient is not always the nearest whole number")
        return float(a // b)


def _raw_div(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
BINARY = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "floor_div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else a,
    "raw_div": _raw_div,
    "raw_mod": lambda a, b: a - b * _raw_div(a, b),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": lambda a, b: b if b < a or a != a else a,
    "max": lambda a, b: b if b > a or a != a else a,
    "minimum": lambda a, b: b if b < a or b != b else a,
    "maximum": lambda a, b: b if b > a or b != b else a,
}
DIVISIONS = ("floor_div", "mod", "raw_div", "raw_mod")
_PLAIN_ON_I32 = frozenset(BINARY) - {"div"}
SHIFTS = ("shl", "shr", "bit_shr")
UNARY = {
    "neg": operator.neg,
    "invert": operator.invert,
    "abs": abs,
    "sqrt": lambda a: math.sqrt(a) if a >= 0 else math.nan,
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "round": _whole(lambda a: math.floor(abs(a)) + (abs(a) % 1 >= 0.5)),
}


def unary(op, x):
    if op in ("popcnt", "clz"):
        bits = format(x.value % (1 << BITS[x.dtype]), f"0{BITS[x.dtype]}b")
        return Scalar(x.dtype, bits.count("1") if op == "popcnt" else (bits + "1").index("1"))
    return make(x.dtype, UNARY[op](x.value))


def binary(op, x, y):
    if x.dtype == y.dtype == "i32" and op in _PLAIN_ON_I32:  # Most of a sweep's time goes here.
        exact = BINARY[op](x.value, y.value)
        return tuple.__new__(Scalar, ("i32", ((exact + 2**31) & (2**32 - 1)) - 2**31))
    if op in SHIFTS:
        bits = BITS[x.dtype]
        value = x.value % (1 << bits) if op == "bit_shr" else x.value
        count = y.value % bits
        return make(x.dtype, value << count if op == "shl" else value >> count)
    if op == "pow":
        return make(x.dtype, pow(x.value, y.value, 2**64))
    if op == "div":
        x, y = (v if is_float(v.dtype) else cast(v, "f32") for v in (x, y))
    dtype = promote(x.dtype, y.dtype)
    x, y = cast(x, dtype), cast(y, dtype)
    if op in COMPARISONS:
        return Scalar("u1", int(COMPARISONS[op](x.value, y.value)))
    if op in ("floor_div", "mod") and is_float(dtype):
        return Scalar(dtype, _real_division(op, DTYPES[dtype].type(x.value), y.value))
    return make(dtype, BINARY[op](x.value, y.value))
