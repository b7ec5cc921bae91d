"""The companions of a field, an ndarray or a tensor, which are its `.grad` and its `.dual`."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from liangyi._base.errors import TaichiRuntimeError
from liangyi._base.hooks import native_hook
from liangyi.data import interop
from liangyi.data.arrays import Ndarray, ndarray
from liangyi.data.container import Container
from liangyi.data.fields import Field
from liangyi.data.torch_gradients import lend_gradient

#: Those that `dual_of` has made, by id.
array_duals: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def has_memory(container: Container | None) -> bool:
    """Whether a field or an ndarray is placed, and has not been freed since."""
    if container is None or any(leaf._storage.tree is None for leaf in container._leaves()):
        return False
    try:
        container._first._storage.require_memory()
    except TaichiRuntimeError:
        return False
    return True


@native_hook
def has_companion(source: Any, kind: str) -> bool:
    """`kind` is "grad" or "dual". An array that has a gradient gets a dual when it needs one."""
    if isinstance(source, Field):
        return has_memory(getattr(source, kind))
    if kind == "dual" and getattr(source, "dual", None) is not None:
        return True
    if isinstance(source, Ndarray):
        return source.grad is not None
    return is_tensor(source) and source.requires_grad


@native_hook
def companion_of(source: object, kind: str, name: str, is_input: bool = False) -> Any:
    if kind == "grad" and is_input and is_tensor(source):
        lend_gradient(source)
    return interop.gradient_of(source, name) if kind == "grad" else dual_of(source)


def dual_of(source: Any) -> Any:
    if not isinstance(source, Field) and getattr(source, "dual", None) is None:
        if is_tensor(source):
            source.dual = source.new_zeros(source.shape)
        else:
            source.dual = ndarray(source.element_type, source.shape)
        array_duals[id(source.dual)] = source.dual
    return source.dual
