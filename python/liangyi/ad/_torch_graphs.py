"""A kernel in the graphs of `torch.compile`: two operators, for it and for its gradient."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from liangyi.ad._torch_autograd import apply, before_writing, keep, kept
from liangyi.ad._torch_call import TorchCall

_numbers = itertools.count()
_kernels: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
#: The calls in graphs: a kernel, its arguments with a `_Tensor` for each tensor, and the results.
_sites: list[tuple[Any, tuple[Any, ...], dict[str, Any], list[int]]] = []
#: What each run has found, by its ticket. A graph passes that to the gradient, as a tensor.
_runs: dict[int, TorchCall] = {}


class _Tensor(int):
    """Stands for the tensor of this number."""


class _Kernel:
    """Lives as long as the function that was made of a kernel."""

    def __init__(self, kernel: Callable[..., object]) -> None:
        self.kernel = kernel
        self.number = next(_numbers)
        _kernels[self.number] = self


def function_of(kernel: Callable[..., object]) -> Callable[..., Any]:
    held = _Kernel(kernel)

    def call(*args: Any, **keywords: Any) -> Any:
        if not torch.compiler.is_compiling():
            return apply(held.kernel, args, keywords)
        _allow_in_graphs()
        if all(
            isinstance(each, torch.Tensor | int | float) for each in (*args, *keywords.values())
        ):
            return _in_graph(held.number, *args, **keywords)
        return torch.compiler.disable(apply)(held.kernel, args, keywords)

    return call


def _allow_in_graphs() -> None:
    torch.compiler.allow_in_graph(_in_graph)


# As `torch.compiler.assume_constant_result` would, which takes seconds to import. The compiler then
# calls the function in place of tracing it.
_allow_in_graphs._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _in_graph(number: int, /, *args: Any, **keywords: Any) -> Any:
    kernel = _kernels[number].kernel
    if not any(map(torch._subclasses.fake_tensor.is_fake, (*args, *keywords.values()))):
        return apply(kernel, args, keywords)

    def concrete(value: Any) -> Any:
        """A number that changes between calls goes in as a tensor."""
        if isinstance(value, torch.SymFloat | torch.SymInt):
            is_real = isinstance(value, torch.SymFloat)
            return torch.scalar_tensor(value, dtype=torch.float64 if is_real else torch.int64)
        return value

    args = tuple(map(concrete, args))
    keywords = {name: concrete(each) for name, each in keywords.items()}
    call, tensors = TorchCall.of(kernel, args, keywords)
    numbers = {id(each): _Tensor(n) for n, each in enumerate(tensors)}
    marked = {name: numbers.get(id(each), each) for name, each in keywords.items()}
    _sites.append(
        (kernel, tuple(numbers.get(id(each), each) for each in args), marked, call.written)
    )
    inputs = before_writing(call, tensors)
    *results, _ = _Operator.apply(call, len(_sites) - 1, *inputs)
    written = [tensors[n].copy_(each) for n, each in zip(call.written, results, strict=True)]
    return written[0] if len(written) == 1 else tuple(written)


@torch.library.custom_op("liangyi::run", mutates_args=())
def _run(site: int, has_gradient: bool, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    kernel, args, keywords, _ = _sites[site]
    tensors = [each.detach() for each in tensors]  # The graph may have made two of them one.

    def filled(value: Any) -> Any:
        return tensors[value] if isinstance(value, _Tensor) else value

    filled_keywords = {name: filled(each) for name, each in keywords.items()}
    call, _ = TorchCall.of(kernel, list(map(filled, args)), filled_keywords)
    call.has_gradient = has_gradient
    ticket = torch.tensor(number := next(_numbers), device="cpu")
    if has_gradient:
        _runs[number] = call
        weakref.finalize(ticket.untyped_storage(), _runs.pop, number)
    return [*call.results(tensors), ticket]


@_run.register_fake
def _like_results(site: int, has_gradient: bool, tensors: Sequence[Any]) -> list[Any]:
    results = [tensors[n].new_empty(tensors[n].shape) for n in _sites[site][3]]
    return [*results, torch.empty((), dtype=torch.int64, device="cpu")]


@torch.library.custom_op("liangyi::gradients", mutates_args=())
def _gradients(
    ticket: torch.Tensor,
    tensors: list[torch.Tensor],
    seeds: list[torch.Tensor | None],
    wanted: list[bool],
) -> list[torch.Tensor]:
    return _runs[int(ticket)].gradients(tensors, seeds, wanted)


@_gradients.register_fake
def _like_gradients(ticket: Any, tensors: Any, seeds: Any, wanted: Sequence[bool]) -> list[Any]:
    return [
        each.new_empty(each.shape) for each, wants in zip(tensors, wanted, strict=True) if wants
    ]


class _Operator(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: TorchCall, site: int, *tensors: Any) -> tuple[Any, ...]:
        results = _run(site, call.has_gradient, list(tensors))
        keep(context, call, tensors, results[-1:])
        return tuple(results)

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        tensors, (ticket,) = kept(context)
        wanted = list(context.needs_input_grad[2:])
        made = iter(_gradients(ticket, tensors, list(seeds[:-1]), wanted))
        return None, None, *(next(made) if wants else None for wants in wanted)
