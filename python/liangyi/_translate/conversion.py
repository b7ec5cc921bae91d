"""Converts Python values that the native front end does not know, or explains why it cannot."""

from __future__ import annotations

from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.hooks import native_hook
from liangyi._base.numpy_habits import COUNTERPARTS, WholeArray, for_whole_array
from liangyi._translate.stand_ins import StandIn
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct
from liangyi.types.complex_type import is_complex, is_python_complex


@native_hook
def counterpart(name: str) -> str:
    """The end of a message, naming what does in a kernel what NumPy's or `math`'s function does."""
    return f"; use {COUNTERPARTS[name]}" if name in COUNTERPARTS else ""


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
        return (
            "a NumPy array; pass it to the kernel as a ti.types.ndarray(), or for a few numbers "
            "use ti.Vector(a), ti.Matrix(a) or ti.Vector.zero(float, n)"
        )
    if is_complex(value) or is_python_complex(value):
        return "a complex number; take its .real, its .imag or its abs()"
    if isinstance(value, Struct):
        return f"a struct; use one of its members: {', '.join(value.__entries__)}"
    if isinstance(value, str):
        return "a string; pass it as a ti.template(), or test it inside ti.static"
    if isinstance(value, WholeArray) and value._axis_count() == 0:
        return f"a whole field or array; {for_whole_array(value)}"
    if hasattr(type(value), "shape") or hasattr(type(value), "from_numpy"):
        return (
            "a whole field or array; index it, as in 'for i in x: y[i] = x[i]', or make an alias "
            "with ti.static"
        )
    if callable(value):
        return "a function; call it, or make an alias with ti.static"
    return f"an object of type {type(value).__name__}"
