"""Kernels as functions of PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from liangyi.ad._bridge import require_kernel


def torch_function(kernel: Callable[..., object]) -> Callable[..., Any]:
    """Makes a kernel differentiable by `torch.autograd`, any number of times.

    The function takes the kernel's arguments, and works on its tensors in place. It returns the
    tensor that the kernel writes, or a tuple of them in the order of the parameters.
    """
    require_kernel(kernel, "ti.ad.torch_function")
    from liangyi.ad._torch_graphs import function_of  # Which imports PyTorch.

    return functools.wraps(kernel)(function_of(kernel))
