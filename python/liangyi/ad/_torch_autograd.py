"""The nodes of PyTorch's autograd for a kernel and for its gradient.

The derivative of a gradient is the gradient of the kernel's forward mode, so there are all orders.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from liangyi.ad._torch_call import TorchCall, is_in_forward_mode, is_transformed


def apply(kernel: Callable[..., object], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    call, tensors = TorchCall.of(kernel, args, keywords)
    is_simple = not is_transformed() and not is_in_forward_mode()
    if is_simple and not any(n in call.read or tensors[n]._is_view() for n in call.written):
        results = _InPlace.apply(call, *tensors)
    else:
        results = _Results.apply(call, *before_writing(call, tensors))
        results = [
            _stored(tensors[n], result) for n, result in zip(call.written, results, strict=True)
        ]
    return results[0] if len(results) == 1 else tuple(results)


def before_writing(call: TorchCall, tensors: Sequence[Any]) -> list[Any]:
    """The tensors, with copies of those that are read and are about to change."""
    both = set(call.read) & set(call.written)
    return [each.clone() if n in both else each for n, each in enumerate(tensors)]


def _stored(target: Any, result: Any) -> Any:
    _ = target.grad_fn  # A view learns only by this that its base has been written to.
    try:
        return target.copy_(result)
    except RuntimeError:  # A transform cannot change what lacks its batch, or comes from outside.
        if is_transformed():
            return result
        raise


def keep(context: Any, call: TorchCall, tensors: Sequence[Any], seeds: Sequence[Any] = ()) -> None:
    """Saves what the kernel reads, and of any other tensor only what it is like."""
    context.call = call
    context.likes = [(each.shape, each.dtype, each.device) for each in tensors]
    saved = [*(each if n in call.read else None for n, each in enumerate(tensors)), *seeds]
    context.save_for_backward(*saved)
    context.save_for_forward(*saved)
    context.set_materialize_grads(False)


def kept(context: Any) -> tuple[list[Any], list[Any]]:
    """The tensors and the seeds. It raises if one has been changed in place."""
    saved = context.saved_tensors
    tensors = [
        torch.empty(shape, dtype=dtype, device=device) if each is None else each
        for each, (shape, dtype, device) in zip(saved, context.likes, strict=False)
    ]
    return tensors, list(saved[len(tensors) :])


def _gradients(
    call: TorchCall, tensors: Sequence[Any], seeds: Sequence[Any], wanted: Sequence[bool]
) -> list[Any]:
    """One for each of `wanted`, which may be shorter than `tensors`."""
    if not any(wanted) or all(seed is None for seed in seeds):
        return [None] * len(wanted)
    flags = (*wanted, *[False] * (len(tensors) - len(wanted)))
    if torch.is_grad_enabled() or is_transformed():
        made = iter(_Gradients.apply(call, flags, *tensors, *seeds))
    else:
        made = iter(call.gradients(tensors, seeds, flags))
    return [next(made) if wants else None for wants in wanted]


def _tangents(call: TorchCall, tensors: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
    """Those of the tensors that the call writes."""
    forward, extended, numbers = call.along(tensors, tangents)
    results = dict(zip(forward.written, _Results.apply(forward, *extended), strict=True))
    return [None if n is None else results[n] for n in numbers]


def _second_gradients(
    context: Any, tangents: Sequence[Any], seed_tangents: Sequence[Any], wanted: Sequence[bool]
) -> list[Any]:
    """How the gradients change along the tangents of the tensors and of the seeds."""
    call, (tensors, seeds) = context.call, kept(context)
    forward, extended, numbers = call.along(tensors, tangents)
    given = dict(zip((*call.written, *numbers), (*seed_tangents, *seeds), strict=True))
    return _gradients(forward, extended, [given.get(n) for n in forward.written], wanted)


def _for_each(function: Any, info: Any, axes: Sequence[Any], *inputs: Any) -> tuple[Any, int]:
    """The rule for `vmap`."""
    if (
        inputs[0].function.draws_random_numbers
        and function is _Results
        and info.randomness != "same"
    ):
        raise RuntimeError("under vmap, a kernel that calls ti.random needs randomness='same'")

    def item(k: int) -> list[Any]:
        pairs = zip(inputs, axes, strict=True)
        return [each.select(axis, k) if isinstance(axis, int) else each for each, axis in pairs]

    results = [function.apply(*item(k)) for k in range(info.batch_size)]
    return tuple(torch.stack(each) for each in zip(*results, strict=True)), 0


def _backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
    return None, *_gradients(ctx.call, kept(ctx)[0], seeds, ctx.needs_input_grad[1:])


class _InPlace(torch.autograd.Function):
    """Copies nothing. The kernel reads none of the tensors that it writes to."""

    @staticmethod
    def forward(context: Any, call: TorchCall, *tensors: Any) -> tuple[Any, ...]:
        call.run(tensors)
        written = tuple(tensors[n] for n in call.written)
        context.mark_dirty(*written)
        keep(context, call, tensors)
        return written

    backward = staticmethod(_backward)


class _Results(torch.autograd.Function):
    """Changes no tensor."""

    @staticmethod
    def forward(call: TorchCall, *tensors: Any) -> tuple[Any, ...]:
        return tuple(call.results(tensors))

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], output: Any) -> None:
        keep(context, inputs[0], inputs[1:])

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        return tuple(_tangents(context.call, kept(context)[0], tangents))

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], *inputs: Any) -> tuple[Any, int]:
        return _for_each(_Results, info, axes, *inputs)


class _Gradients(torch.autograd.Function):
    """From the tensors and then the seeds, to the gradients that are wanted."""

    @staticmethod
    def forward(call: TorchCall, wanted: tuple[bool, ...], *inputs: Any) -> tuple[Any, ...]:
        return tuple(call.gradients(inputs[: len(wanted)], inputs[len(wanted) :], wanted))

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], output: Any) -> None:
        call, context.wanted, *rest = inputs
        keep(context, call, rest[: len(context.wanted)], rest[len(context.wanted) :])

    @staticmethod
    def backward(context: Any, *arrived: Any) -> tuple[Any, ...]:
        # A Hessian is symmetric, so what arrives serves as a tangent.
        call, count, each = context.call, len(context.wanted), iter(arrived)
        tangents = [next(each) if wants else None for wants in context.wanted]
        wanted, wanted_seeds = (
            context.needs_input_grad[2:][:count],
            context.needs_input_grad[2:][count:],
        )
        none = [None] * len(call.written)
        of_seeds = _tangents(call, kept(context)[0], tangents) if any(wanted_seeds) else none
        of_seeds = [x if wants else None for x, wants in zip(of_seeds, wanted_seeds, strict=True)]
        return None, None, *_second_gradients(context, tangents, none, wanted), *of_seeds

    @staticmethod
    def jvp(context: Any, _: None, __: None, *tangents: Any) -> tuple[Any, ...]:
        wanted = context.wanted
        made = _second_gradients(context, tangents[: len(wanted)], tangents[len(wanted) :], wanted)
        return tuple(each for each, wants in zip(made, wanted, strict=True) if wants)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], *inputs: Any) -> tuple[Any, int]:
        return _for_each(_Gradients, info, axes, *inputs)
