"""The decorators of functions that kernels call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

from liangyi._translate.functions import Func, PyFunc
from liangyi._translate.real_functions import RealFunc

Function = TypeVar("Function", bound=Callable[..., object])


def func(fn: Function, is_real_function: bool = False) -> Function:
    """Marks a function that kernels can call. It is inlined, and arguments pass by value."""
    if is_real_function:
        return real_func(fn)
    return cast(Function, Func(fn))


def pyfunc(fn: Function) -> Function:
    """Marks a function that both kernels and Python can call."""
    return cast(Function, PyFunc(fn))


def real_func(fn: Function) -> Function:
    """Marks a function that stays a true call, and so may recurse. It needs annotations."""
    return cast(Function, RealFunc(fn))
