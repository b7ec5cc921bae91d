"""`kernel.grad` in the `backward` of a user's `torch.autograd.Function`.

The kernel adds to an input's `.grad`, and `backward` commonly returns that very tensor, which
autograd would add to it again. So the kernel gets a fresh one, and once `backward` has returned,
the input's own comes back. The kernel's part is added to that only if autograd was not given it.
"""

from __future__ import annotations

import sys
import warnings
from typing import Any


def lend_gradient(tensor: Any) -> None:
    """Does nothing unless the tensor is an input of the function whose `backward` is running."""
    torch = sys.modules["torch"]
    node = torch._C._current_autograd_node()
    if not isinstance(node, torch.autograd.function.BackwardCFunction):
        return
    positions = [
        position
        for position, (source, number) in enumerate(node.next_functions)
        if source is not None and _leads_to(source, number, tensor)
    ]
    lent = vars(node).setdefault("_lent_gradients", set())
    if not positions or lent.intersection(positions):
        return
    lent.update(positions)
    with warnings.catch_warnings():  # About the `.grad` of a tensor that is no leaf.
        warnings.simplefilter("ignore")
        own = tensor.grad
    tensor.grad = torch.zeros_like(tensor)

    def give_back(returned: tuple[Any, ...], _: object) -> None:
        hook.remove()
        lent.difference_update(positions)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            added = tensor.grad
        if added is None or any(returned[position] is not None for position in positions):
            tensor.grad = own
        elif own is not None:
            tensor.grad = own.add_(added)

    hook = node.register_hook(give_back)


def _leads_to(source: Any, number: int, tensor: Any) -> bool:
    if tensor.grad_fn is None:
        return getattr(source, "variable", None) is tensor
    return source is tensor.grad_fn and number == tensor.output_nr
