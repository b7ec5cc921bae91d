"""A call of a kernel on PyTorch's tensors, with its gradient and its forward mode."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError, TaichiRuntimeTypeError
from liangyi.ad._bridge import capture, placeholder
from liangyi.ad._recording import paused
from liangyi.data.companions import is_tensor


class TorchCall:
    """It numbers the distinct tensors of a call, and holds none of them."""

    def __init__(
        self,
        function: _core.ArrayFunction,
        numbers: list[int | None],
        others: dict[int, Any],
        has_gradient: bool,
    ) -> None:
        self.function = function
        self.has_gradient = has_gradient
        self._numbers = numbers  # For each array of the function: which tensor it is, if any.
        self._others = others  # The arrays that are no tensors.
        self._has_run = False
        self.read = self._tensors_where(function.reads)
        self.written = self._tensors_where(function.writes)
        if not self.written:
            raise TypeError("the kernel writes to no tensor; what it returns has no gradient")

    @classmethod
    def of(
        cls, kernel: Callable[..., object], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[TorchCall, list[Any]]:
        """Also gives the tensors."""
        given = {id(each) for each in (*args, *keywords.values()) if is_tensor(each)}
        if not given:
            raise TypeError(f"{kernel.__name__} got no tensor, so PyTorch has nothing to follow")
        function, arrays = capture(kernel, args, keywords, _stand_in_for, feeds_fields=True)
        tensors = {id(each): each for each in arrays if id(each) in given}
        order = {key: number for number, key in enumerate(tensors)}
        others = {k: each for k, each in enumerate(arrays) if id(each) not in given}
        if any(is_tensor(each) and each.requires_grad for each in others.values()):
            raise TypeError(
                "a tensor that requires a gradient cannot be passed in an argpack or a dataclass"
            )
        has_gradient = (
            is_transformed()
            or is_in_forward_mode()
            or (torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values()))
        )
        call = cls(function, [order.get(id(each)) for each in arrays], others, has_gradient)
        return call, list(tensors.values())

    def _tensors_where(self, holds: Callable[[int], bool]) -> list[int]:
        numbers = enumerate(self._numbers)
        return list(dict.fromkeys(n for k, n in numbers if n is not None and holds(k)))

    def _arrays(self, tensors: Sequence[Any]) -> list[Any]:
        """After the first run, other arrays are copies of what that one found."""
        others = self._others
        if self._has_run:
            others = {k: _copied(x) if self.function.writes(k) else x for k, x in others.items()}
        elif self.has_gradient:
            self._others = {k: _copied(each) for k, each in others.items()}
        self._has_run = self.has_gradient
        return [
            others[k] if n is None else tensors[n].detach() for k, n in enumerate(self._numbers)
        ]

    def run(self, tensors: Sequence[Any]) -> None:
        self.function.run(self._arrays(tensors), self.has_gradient)

    def results(self, tensors: Sequence[Any]) -> list[Any]:
        """Runs on copies of the tensors that it writes to, and gives those."""
        tensors = [_fresh(each) if n in self.written else each for n, each in enumerate(tensors)]
        self.run(tensors)
        return [tensors[n] for n in self.written]

    def gradients(
        self, tensors: Sequence[Any], seeds: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any]:
        """Those of the tensors that are `wanted`, from those of the written ones, or None."""
        given = dict(zip(self.written, seeds, strict=True))
        scratch = list(tensors)
        for n in self.written:
            scratch[n] = (
                _fresh(tensors[n]) if n in self.read else tensors[n].new_empty(tensors[n].shape)
            )
        made: dict[int | None, Any] = {}

        def supply(position: int, is_written: bool) -> Any:
            n = self._numbers[position]
            if n is not None and n not in made:
                if (seed := given.get(n)) is None:
                    made[n] = tensors[n].new_zeros(tensors[n].shape)
                elif is_written or wanted[n] or self._numbers.count(n) > 1:
                    made[n] = _fresh(seed)  # Other nodes of the graph may share it.
                else:
                    made[n] = seed.detach()
            return made[n]

        is_wanted = [n is not None and wanted[n] for n in self._numbers]
        is_seeded = [n is not None and given.get(n) is not None for n in self._numbers]
        self.function.pull_back(self._arrays(scratch), is_wanted, is_seeded, supply)
        return [supply(self._numbers.index(n), False) for n, wants in enumerate(wanted) if wants]

    def along(
        self, tensors: Sequence[Any], tangents: Sequence[Any]
    ) -> tuple[TorchCall, list[Any], list[int | None]]:
        """Its forward mode, for a tangent or None beside each tensor.

        Also gives the tensors of that, and which is the tangent of each tensor that it writes.
        """
        if any(map(self.function.writes, self._others)):
            raise TaichiRuntimeError(
                "there is no second derivative of a kernel that writes to an array other than a "
                "tensor; pass a tensor"
            )
        extended, tangent_of = list(tensors), {}
        for n, (tensor, tangent) in enumerate(zip(tensors, tangents, strict=True)):
            if tangent is None and n in self.written and tensor.is_floating_point():
                tangent = tensor.new_zeros(tensor.shape)
            if tangent is not None:
                tangent_of[n] = len(extended)
                extended.append(tangent)
        function = self.function.tangent([n in tangent_of for n in self._numbers])
        numbers = self._numbers + [tangent_of[n] for n in self._numbers if n in tangent_of]
        call = TorchCall(function, numbers, self._others, True)
        call._has_run = True
        return call, extended, [tangent_of.get(n) for n in self.written]


def is_transformed() -> bool:
    """Whether this is within a function of `torch.func`."""
    return torch._C._are_functorch_transforms_active()


def is_in_forward_mode() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


def _stand_in_for(value: Any) -> np.ndarray | None:
    if not is_tensor(value):
        return None
    name = str(value.dtype).removeprefix("torch.")
    if not name.startswith(("bool", "int", "uint", "float")) or name.startswith("float8"):
        raise TaichiRuntimeTypeError(
            f"a tensor holds {name}, but kernels take only bool, integers, float16, float32 and "
            "float64"
        )
    # A symbolic extent is needed only if it belongs to a vector or a matrix.
    return placeholder([n if isinstance(n, int) else n.node.hint for n in value.shape], name)


def _fresh(tensor: Any) -> Any:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _copied(array: Any) -> Any:
    with paused():
        return _fresh(array) if is_tensor(array) else copy.deepcopy(array)
