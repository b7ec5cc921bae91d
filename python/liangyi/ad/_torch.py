"""Kernels as functions of PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from liangyi import _core
from liangyi.ad._recording import recording_to
from liangyi.ad._transfers import Recorder
from liangyi.data.companions import is_tensor


def torch_function(kernel: Callable[..., object]) -> Callable[..., Any]:
    """Makes a kernel differentiable by `torch.autograd`.

    The function takes the kernel's arguments, and works on its tensors in place. It returns the
    tensor that the kernel writes, or a tuple of them in the order of the parameters.
    """
    if not isinstance(getattr(kernel, "__func__", kernel), _core.Kernel):
        raise TypeError(f"ti.ad.torch_function takes a kernel, not {kernel!r}")

    @functools.wraps(kernel)
    def call(*args: Any, **keywords: Any) -> Any:
        tensors = {id(each): each for each in (*args, *keywords.values()) if is_tensor(each)}
        if not tensors:
            raise TypeError(f"{kernel.__name__} got no tensor, so PyTorch has nothing to follow")
        written = _function_class().apply(lambda: kernel(*args, **keywords), *tensors.values())
        return written[0] if len(written) == 1 else written

    return call


class _Launch:
    """What a backward pass must know of a call. It holds no tensor that is part of the graph."""

    def __init__(self, run: Callable[[], object], tensors: tuple[Any, ...]) -> None:
        recorder = Recorder(_core.CallRecorderMode.tape, None)
        with recording_to(recorder):
            run()
        self._call = call = recorder.take_last_call()
        arrays, call.arrays = call.arrays, []
        numbers = {id(tensor): number for number, tensor in enumerate(tensors)}
        #: For each array of the call, which of `tensors` it is.
        self._numbers = [numbers.get(id(array)) for array in arrays]
        pairs = list(zip(arrays, self._numbers, strict=True))
        if any(number is None and is_tensor(each) and each.requires_grad for each, number in pairs):
            raise TypeError("a tensor that requires a gradient cannot be passed in an argpack")
        self._arrays = [each if number is None else each.detach() for each, number in pairs]
        self.read = self._tensors_where(call.reads)
        self.written = self._tensors_where(call.writes)
        if not self.written:
            raise TypeError("the kernel writes to no tensor; what it returns has no gradient")

    def _tensors_where(self, holds: Callable[[int], bool]) -> list[int]:
        numbers = enumerate(self._numbers)
        return list(
            dict.fromkeys(n for position, n in numbers if n is not None and holds(position))
        )

    def gradients(self, seeds: tuple[Any, ...], wanted: tuple[bool, ...]) -> list[Any]:
        """The gradient of each tensor that is `wanted`, from those of the written ones."""
        given = dict(zip(self.written, seeds, strict=True))
        made: dict[int | None, Any] = {}

        def role(array: Any, number: int | None) -> Any:
            if number is not None and wanted[number]:
                return _core.Role.active
            is_output = number in given and array.is_floating_point()
            return _core.Role.seed if is_output else _core.Role.constant

        def supply(position: int, is_written: bool) -> Any:
            number = self._numbers[position]
            if number is not None and number not in made:
                seed, array = given.get(number), self._arrays[position]
                if seed is None:
                    made[number] = array.new_zeros(array.shape)
                elif is_written or self._numbers.count(number) > 1:
                    made[number] = seed.clone()  # Other nodes of the graph may share it.
                else:
                    made[number] = seed
            return made[number]

        self._call.arrays = self._arrays
        self._call.run_reverse_mode(list(map(role, self._arrays, self._numbers)), supply)
        return [made.get(number) if wants else None for number, wants in enumerate(wanted)]


@functools.cache
def _function_class() -> Any:
    import torch

    def forward(context: Any, run: Callable[[], object], *tensors: Any) -> tuple[Any, ...]:
        context.launch = launch = _Launch(run, tensors)
        written = tuple(tensors[number] for number in launch.written)
        context.mark_dirty(*written)
        context.save_for_backward(*(tensors[number] for number in launch.read))
        context.set_materialize_grads(False)
        return written

    @torch.autograd.function.once_differentiable
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        _ = context.saved_tensors  # Raises if one has been changed in place since.
        return None, *context.launch.gradients(seeds, context.needs_input_grad[1:])

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Kernel", (torch.autograd.Function,), members)
