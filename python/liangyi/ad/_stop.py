"""`ti.stop_grad`, which keeps gradients from flowing into a field."""

from __future__ import annotations

from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._translate.containers import KernelArray, field_in_kernel
from liangyi._translate.translation import translation_for
from liangyi.data import Field


def stop_grad(x: Any) -> None:
    """Makes what the enclosing block reads from a field or an array constant for derivatives."""
    current = translation_for("ti.stop_grad")
    array = field_in_kernel(current, x, lambda: "field") if isinstance(x, Field) else x
    if not isinstance(array, KernelArray):
        raise TaichiTypeError("ti.stop_grad takes a whole field or array, not one of its elements")
    if isinstance(array._members, dict):
        for member in array._members.values():
            stop_grad(member)
    else:
        _core.stop_gradient(current.emitter, current.draft, array._members)
