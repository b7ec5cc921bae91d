"""Exchanges arrays with other libraries, each recognised only once the user has imported it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeTypeError
from liangyi._base.hooks import native_hook
from liangyi.data import cuda_memory
from liangyi.data.cuda_memory import DEFAULT_STREAM, cuda_device

#: What must follow one call of a kernel: (action, host copy or None) by the memory or the stream.
Staged = dict[Any, tuple[Callable[[], Any], Any]]
_DLPACK_CUDA = (2, 13)
_Exporter = Callable[[Any, str, Staged], Any]


@native_hook
def export_array(source: object, name: str, staged: Staged) -> Any:
    """The memory of a kernel's argument, in place, as a NumPy array or a DLPack capsule."""
    try:
        kind: Any = type(source)
        return _exporter_for(kind)(source, name, staged)
    except (BufferError, RuntimeError) as error:
        if isinstance(error, TaichiRuntimeTypeError) or isinstance(source, _core.Container):
            raise
        raise ValueError(f"the array for '{name}' cannot share its memory: {error}") from None


@native_hook
def note_write(source: Any) -> None:
    """Lets autograd refuse a backward pass that needs what the tensor held before."""
    if _is_of(type(source), "torch", "Tensor"):
        sys.modules["torch"].autograd.graph.increment_version(source)
    elif _is_of(type(source), "paddle", "Tensor"):
        source._bump_inplace_version()


@native_hook
def write_back(staged: Staged) -> None:
    for finish, _ in staged.values():
        finish()


def view_in_torch(container: Any, device: Any, keep_dims: bool) -> Any:
    import torch

    own = torch.device("cuda", cuda_device() or 0)
    if device is not None and torch.device(device) not in (own, torch.device("cuda")):
        raise ValueError(f"the data is on {own}, so a tensor on {device} needs copy=True")
    shape = container.shape + container._exported_element(keep_dims)
    view = torch.as_tensor(container, device=own)  # This uploads what the host has changed.
    if cuda_memory.is_foreign(stream := torch.cuda.current_stream(own).cuda_stream):
        cuda_memory.hand_to(stream)
    return view.reshape(shape)


@native_hook
def gradient_of(source: Any, name: str) -> Any:
    """The array that a kernel means by `source.grad`."""
    if _is_of(type(source), "torch", "Tensor") and source.requires_grad and source.grad is None:
        source.grad = sys.modules["torch"].zeros_like(source)
    gradient = getattr(source, "grad", None)
    if gradient is None:
        raise ValueError(
            f"the kernel uses '{name}', but the array has no gradient; make it with "
            "needs_grad=True or requires_grad=True"
        )
    return gradient


def as_numpy(data: Any, allows_complex: bool = False) -> np.ndarray:
    """Any array as one that a native copy can read, sharing its memory where that is possible."""
    kind = type(data)
    if _is_of(kind, "torch", "Tensor"):
        data = _torch_as_numpy(data)
    elif _is_of(kind, "paddle", "Tensor"):
        # Paddle gives NumPy the bits of a bfloat16 as an integer.
        is_bfloat16 = data.dtype == sys.modules["paddle"].bfloat16
        data = (data.astype("float32") if is_bfloat16 else data).numpy()
    elif _is_of(kind, "cupy", "ndarray"):
        data = data.get()
    elif hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        data = np.from_dlpack(data)
    array = np.asarray(data)
    dtype = array.dtype
    if dtype.kind in "biuf" and dtype.char != "g" and dtype.isbuiltin != 2:
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.kind == "c":
        if not allows_complex:
            raise TypeError(
                f"expected real numbers, but got {kind.__name__} of {dtype}; take its .real, or "
                "use the type ti.complex64 or ti.complex128"
            )
        return array if dtype == np.complex64 else array.astype(np.complex128, copy=False)
    if dtype.names is None and dtype.kind not in "SUMm":
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError):
            pass
    raise TypeError(f"expected an array of numbers, but got {kind.__name__} of {dtype}")


def to_torch(array: np.ndarray, device: Any, copy: bool) -> Any:
    import torch

    if not hasattr(torch, array.dtype.name):
        raise RuntimeError(f"PyTorch {torch.__version__} has no {array.dtype} tensors")
    if copy:
        return torch.as_tensor(array, device=device)
    if device is not None and torch.device(device).type != "cpu":
        raise ValueError(f"the data is on the CPU, so a tensor on {device} needs copy=True")
    return torch.from_numpy(array)


def to_paddle(array: np.ndarray, place: Any) -> Any:
    import paddle

    if array.dtype.kind == "u" and array.itemsize > 1:
        raise RuntimeError(f"Paddle has no {array.dtype} tensors")
    return paddle.to_tensor(array, place=place)


def _is_of(kind: type, library: str, name: str) -> bool:
    base = getattr(sys.modules.get(library), name, None)
    return base is not None and issubclass(kind, base)


@functools.lru_cache(maxsize=64)
def _exporter_for(kind: type) -> _Exporter:
    if _is_of(kind, "torch", "Tensor"):
        return functools.partial(_export_torch, sys.modules["torch"].utils.dlpack.to_dlpack)
    if _is_of(kind, "paddle", "Tensor"):
        return _export_paddle
    if kind.__module__.partition(".")[0] in ("jax", "jaxlib"):
        return _export_jax
    if issubclass(kind, _core.Container):
        return lambda source, name, staged: source._as_argument(name)
    return _export_dlpack if hasattr(kind, "__dlpack__") else _export_buffer


def _export_torch(to_dlpack: Callable[[Any], Any], tensor: Any, name: str, staged: Staged) -> Any:
    if tensor.is_neg():
        raise ValueError(f"the tensor for '{name}' is a lazily negated view; call resolve_neg()")
    if tensor.is_conj():
        raise ValueError(f"the tensor for '{name}' is a lazy conjugate; call resolve_conj()")
    if tensor.is_cpu:
        return to_dlpack(tensor)
    if not tensor.is_cuda or tensor.device.index != cuda_device():
        return to_dlpack(_stage(tensor, staged))
    _borrow_from(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream, staged)
    return to_dlpack(tensor)


def _stage(tensor: Any, staged: Staged) -> Any:
    """Copies the whole storage, so that views of one tensor still overlap."""
    torch = sys.modules["torch"]
    storage = tensor.untyped_storage()
    key = (tensor.device, storage.data_ptr())
    if key not in staged:
        copy = torch.UntypedStorage(storage.nbytes(), device="cpu").copy_(storage)
        staged[key] = functools.partial(storage.copy_, copy), copy
    host = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return host.set_(staged[key][1], tensor.storage_offset(), tensor.shape, tensor.stride())


def _export_paddle(tensor: Any, name: str, staged: Staged) -> Any:
    if tensor.place.is_gpu_place():
        sys.modules["paddle"].device.synchronize()
        _wait_afterwards(staged)
    return sys.modules["paddle"].utils.dlpack.to_dlpack(tensor)


def _borrow_from(stream: Any, staged: Staged) -> None:
    """Puts the kernel between what its owner gave `stream` before the call and what comes after."""
    if cuda_memory.is_foreign(stream) and stream not in staged:
        cuda_memory.wait_for(stream)
        staged[stream] = functools.partial(cuda_memory.hand_to, stream), None


def _wait_afterwards(staged: Staged) -> None:
    """For memory whose owner may go on to use it on a stream that does not wait for ours."""
    staged[DEFAULT_STREAM] = functools.partial(_core.synchronize, programs.current()), None


def _export_jax(array: Any, name: str, staged: Staged) -> Any:
    # JAX's arrays are immutable, which NumPy's view says and its DLPack capsule does not.
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _export_dlpack(source: Any, name: str, staged: Staged) -> Any:
    order = {}
    if hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] in _DLPACK_CUDA:
        order["stream"] = DEFAULT_STREAM
        if _is_of(type(source), "cupy", "ndarray") and cuda_device() is not None:
            _borrow_from(sys.modules["cupy"].cuda.get_current_stream().ptr, staged)
        else:
            _wait_afterwards(staged)
    try:
        return source.__dlpack__(max_version=(1, 0), copy=False, **order)
    except TypeError:  # It predates version 1.
        return source.__dlpack__(**order)


def _export_cuda_array(source: object, interface: dict[str, Any], name: str, staged: Staged) -> Any:
    if (device := cuda_device()) is None:
        raise ValueError(f"the array for '{name}' is in a CUDA device's memory; use arch=ti.cuda")
    if interface.get("mask") is not None:
        raise ValueError(f"the array for '{name}' has a mask, which a kernel cannot heed")
    if 0 not in interface["shape"] and (device := _core.cuda_device_of(interface["data"][0])) < 0:
        raise ValueError(f"the array for '{name}' has an address that CUDA does not know")
    if device == cuda_device():  # Otherwise it is about to be refused.
        _borrow_from(interface.get("stream"), staged)
    return cuda_memory.capsule_of(interface, source, device, versioned=True)


def _export_buffer(source: Any, name: str, staged: Staged) -> Any:
    if (interface := getattr(source, "__cuda_array_interface__", None)) is not None:
        return _export_cuda_array(source, interface, name, staged)
    try:
        return np.asarray(memoryview(source))
    except TypeError:
        repair = "; convert it with np.array()" if isinstance(source, list | tuple) else ""
        raise TaichiRuntimeTypeError(
            f"the argument '{name}' must be an array, but got {type(source).__name__}{repair}"
        ) from None


def _torch_as_numpy(tensor: Any) -> np.ndarray:
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bool:
        tensor = tensor.view(torch.uint8)
    elif tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
        tensor = tensor.float()
    # Not `tensor.numpy()`, after which the caller could no longer resize the tensor.
    return np.from_dlpack(tensor)
