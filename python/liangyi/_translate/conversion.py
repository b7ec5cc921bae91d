"""Converts Python values that the native front end does not know, or explains why it cannot."""

from __future__ import annotations

from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.hooks import native_hook
from liangyi._translate.stand_ins import StandIn
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct
from liangyi.types.complex_type import is_complex, is_python_complex

_SAME_NAME = "sin cos tan tanh exp log sqrt floor ceil round abs min max atan2 asin acos pow"
_SAME_NAME += " atan sinh cosh asinh acosh atanh expm1 log1p log2 log10 cbrt hypot erf erfc"
_COUNTERPARTS = {name: f"ti.{name}" for name in _SAME_NAME.split()} | {
    "absolute": "ti.abs",
    "fabs": "ti.abs",
    "arcsin": "ti.asin",
    "arccos": "ti.acos",
    "arctan": "ti.atan",
    "arcsinh": "ti.asinh",
    "arccosh": "ti.acosh",
    "arctanh": "ti.atanh",
    "arctan2": "ti.atan2",
    "minimum": "ti.min",
    "maximum": "ti.max",
    "rint": "ti.round",
    "where": "ti.select",
    "array": "ti.Vector",
    "clip": "ti.math.clamp",
    "sign": "ti.math.sign",
    "isnan": "ti.math.isnan",
    "isinf": "ti.math.isinf",
    "radians": "ti.math.radians",
    "degrees": "ti.math.degrees",
    "dot": "a.dot(b)",
    "cross": "a.cross(b)",
    "norm": "a.norm()",
    "sum": "a.sum()",
}


@native_hook
def counterpart(name: str) -> str:
    """The end of a message, naming what does in a kernel what NumPy's or `math`'s function does."""
    return f"; use {_COUNTERPARTS[name]}" if name in _COUNTERPARTS else ""


@native_hook
def plain_data(value: object, scalar: _core.Scalar | None = None) -> Any:
    """A NumPy scalar as a number, or a Python vector or matrix as lists.

    A captured number that changes becomes a kernel value, of the type `scalar` if there is one.
    """
    if type(value) is StandIn and not is_python_complex(value):
        return value.as_kernel_value(scalar)
    if isinstance(value, Matrix):
        return value.to_list()
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        number = value.item()
        if isinstance(number, int | float):
            return plain_data(number, scalar) if type(number) is StandIn else number
    raise TaichiTypeError(f"expected a number, a vector or a matrix, but got {_describe(value)}")


def _describe(value: object) -> str:
    if value is None:
        return "None; does a function lack a 'return'?"
    if isinstance(value, np.ndarray):
        return "a NumPy array; pass it to the kernel as a ti.types.ndarray(), or use ti.Matrix(a)"
    if is_complex(value) or is_python_complex(value):
        return "a complex number; take its .real, its .imag or its abs()"
    if isinstance(value, Struct):
        return f"a struct; use one of its members: {', '.join(value.__entries__)}"
    if isinstance(value, str):
        return "a string; pass it as a ti.template(), or test it inside ti.static"
    if hasattr(type(value), "shape") or hasattr(type(value), "from_numpy"):
        return "a whole field or array; index it, or make an alias with ti.static"
    if callable(value):
        return "a function; call it, or make an alias with ti.static"
    return f"an object of type {type(value).__name__}"
