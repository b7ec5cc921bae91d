"""Older spellings of what is now in the main namespace."""

import warnings

from liangyi.lang import real_functions
from liangyi.lang.functions import Function

__all__ = ["real_func"]


def real_func(func: Function) -> Function:
    """The older spelling of `ti.real_func`."""
    warnings.warn("ti.experimental.real_func is now ti.real_func", DeprecationWarning, stacklevel=2)
    return real_functions.real_func(func)
