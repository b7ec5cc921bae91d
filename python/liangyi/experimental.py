"""Older spellings of what is now in the main namespace."""

import warnings

from liangyi._translate import decorators
from liangyi._translate.decorators import Function

__all__ = ["real_func"]


def real_func(func: Function) -> Function:
    """The older spelling of `ti.real_func`."""
    warnings.warn("ti.experimental.real_func is now ti.real_func", DeprecationWarning, stacklevel=2)
    return decorators.real_func(func)
