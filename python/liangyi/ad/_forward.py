"""`ti.ad.FwdMode`, which computes derivatives in forward mode."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import TracebackType
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi.ad._clearing import clear_all_duals, fill
from liangyi.ad._recording import UsageError, recording_to, require_no_recorder
from liangyi.data import Field, Ndarray, interop
from liangyi.data.companions import dual_of, has_companion, is_tensor
from liangyi.data.container import Container


class _Recorder(_core.CallRecorder):
    def record_write(self, target: Container, source: Container | np.ndarray) -> None:
        """Notes that a container has been given the values of an array or another container."""
        with recording_to(None):
            if has_companion(target, "dual") and has_companion(source, "dual"):
                dual_of(target).copy_from(dual_of(source))
            elif has_companion(target, "dual"):
                dual_of(target).fill(0)


class FwdMode:
    """Makes the kernels that are called in a `with` block also compute each `.dual`.

    Args:
        loss: What to differentiate: a field or an array, or a list of them.
        param: The field or array to differentiate by.
        seed: The direction: a number for each scalar of `param`. It is 1 if there is only one.
        clear_gradients: First sets every `.dual` to zero.
    """

    def __init__(
        self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True
    ) -> None:
        self.loss = loss
        self.param = param
        self.seed = seed
        self.clear_gradients = clear_gradients

    def __enter__(self) -> None:
        require_no_recorder("a ti.ad.FwdMode")
        programs.current().materialize()
        for loss in self.loss if isinstance(self.loss, list | tuple) else [self.loss]:
            _require_dual(loss, "loss")
        dual = _require_dual(self.param, "param")
        seed = self._seed(tuple(dual.shape) + _element_axes(dual))
        if self.clear_gradients:
            clear_all_duals()
        if is_tensor(dual):
            dual.copy_(dual.new_tensor(seed))
        else:
            dual.from_numpy(seed)
        self._outer = _core.swap_recorder(_Recorder(_core.CallRecorderMode.forward))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.recover_kernels()
        self.clear_seed()

    def insert(self, func: Callable[..., object]) -> None:
        """Has nothing to do: unlike in Taichi, a kernel needs no changing for forward mode."""

    def recover_kernels(self) -> None:
        """Makes kernels run plainly again."""
        if "_outer" in vars(self):
            _core.swap_recorder(vars(self).pop("_outer"))

    def clear_seed(self) -> None:
        """Sets `param.dual` to zero."""
        with recording_to(None):
            fill(dual_of(self.param), 0)

    def _seed(self, shape: tuple[int, ...]) -> np.ndarray:
        count = math.prod(shape)
        if self.seed is None and count != 1:
            raise UsageError(f"param has {count} numbers, so ti.ad.FwdMode needs a seed of as many")
        seed = interop.as_numpy(1.0 if self.seed is None else self.seed)
        if seed.size != count:
            raise UsageError(f"param has {count} numbers, but the seed has {seed.size}")
        return seed.reshape(shape)


def _element_axes(array: Any) -> tuple[int, ...]:
    return () if is_tensor(array) else array._exported_element(False)


def _require_dual(source: Any, what: str) -> Any:
    if is_tensor(source):
        is_real = source.is_floating_point()
    else:
        is_real = isinstance(source, Field | Ndarray) and not source._members
        is_real = is_real and source.dtype.is_real
    if not is_real:
        raise UsageError(
            f"the {what} of ti.ad.FwdMode must be a field, an ndarray or a tensor of real numbers, "
            f"not {source!r}"
        )
    if isinstance(source, Field) and not has_companion(source, "dual"):
        raise UsageError(
            f"the {what} of ti.ad.FwdMode has no dual; make it with needs_dual=True, or call "
            "ti.root.lazy_dual()"
        )
    return dual_of(source)
