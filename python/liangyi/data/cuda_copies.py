"""Copies to and from PyTorch's tensors that stay on the CUDA device."""

from __future__ import annotations

import sys
from typing import Any

from liangyi import _core
from liangyi.data.cuda_memory import cuda_device


def load_tensor(container: Any, tensor: Any) -> bool:
    """Returns false if the copy must go through the host, which converts and finds faults."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor) or not tensor.is_cuda:
        return False
    if not _can_copy(container, tensor.device.index) or tensor.is_neg():
        return False
    shape = container.shape + container._exported_element(False)
    if tuple(tensor.shape) != shape or tensor.dtype != _torch_type(torch, container):
        return False
    whole = tensor.detach().reshape(container._full_shape())
    return container._storage.transfer_on_cuda(whole, writes_field=True)


def new_tensor(container: Any, device: Any, keep_dims: bool) -> Any:
    """None if the copy must go through the host."""
    import torch

    if device is None or (device := torch.device(device)).type != "cuda" or cuda_device() is None:
        return None
    number = torch.cuda.current_device() if device.index is None else device.index
    dtype = _torch_type(torch, container)
    if dtype is None or not _can_copy(container, number):
        return None
    make = (
        torch.empty if container._storage.is_plain else torch.zeros
    )  # Inactive cells are skipped.
    tensor = make(container._full_shape(), dtype=dtype, device=device)
    if not container._storage.transfer_on_cuda(tensor, writes_field=False):
        return None
    return tensor.reshape(container.shape + container._exported_element(keep_dims))


def _torch_type(torch: Any, container: Any) -> Any:
    return getattr(torch, container.dtype.numpy.name, None)


def _can_copy(container: Any, device: int) -> bool:
    if device != cuda_device() or container._members or container._subdomain is not None:
        return False
    shape = container._full_shape()
    has_axes = len(shape) > len(container._element_shape)
    return has_axes and 0 not in shape and _core.recorder() is None
