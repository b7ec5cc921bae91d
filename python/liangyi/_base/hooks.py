"""How native code reaches Python without importing the package that is built on it."""

from collections.abc import Callable
from typing import TypeVar

from liangyi import _core

_Hook = TypeVar("_Hook", bound=Callable[..., object])


def native_hook(definition: _Hook) -> _Hook:
    """Hands a function or a class to the bindings, which ask for it as `hook("its_name")`."""
    _core.set_hook(definition.__name__, definition)
    return definition
