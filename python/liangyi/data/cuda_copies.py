"""Copies to and from PyTorch's and CuPy's arrays that stay on the CUDA device."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from liangyi import _core
from liangyi.data.cuda_memory import cuda_device

if TYPE_CHECKING:
    from liangyi.data.container import Container

_TYPES = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)} | {
    "bool"
}


def load(container: Container, source: object) -> bool:
    """Returns false if the copy must go through the host, which also finds faults."""
    if cuda_device() is None or (writes := _device_writes(container, source)) is None:
        return False
    for leaf, array in writes:
        if not leaf._storage.transfer_on_cuda(array, writes_field=True):
            copy = array.clone() if hasattr(array, "clone") else array.copy()
            leaf._storage.transfer_on_cuda(copy, writes_field=True)
    return True


def _device_writes(container: Container, source: Any) -> list[tuple[Container, Any]] | None:
    if container._members and isinstance(source, Mapping):
        members = container._members.items()
        parts = [_device_writes(member, source.get(name)) for name, member in members]
        return None if None in parts else [write for part in parts for write in part or ()]
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(source, torch.Tensor) and source.is_cuda:
        source, device, is_lazy = source.detach(), source.device.index, source.is_neg()
    elif cupy is not None and isinstance(source, cupy.ndarray):
        device, is_lazy = source.device.id, False
    else:
        return None
    is_ours = str(source.dtype).removeprefix("torch.") in _TYPES
    if is_lazy or not is_ours or not _can_copy(container, device):
        return None
    fits = tuple(source.shape) == container.shape + container._exported_element(False)
    return [(container, source.reshape(container._full_shape()))] if fits else None


def new_tensor(container: Container, device: Any, keep_dims: bool) -> Any:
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


def _torch_type(torch: Any, container: Container) -> Any:
    return getattr(torch, container.dtype.numpy.name, None)


def _can_copy(container: Container, device: int) -> bool:
    if device != cuda_device() or container._members or container._is_distributed:
        return False
    return 0 not in container._full_shape() and not _core.is_any_recording()
