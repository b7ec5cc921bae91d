"""Memory that passes between a CUDA program and other libraries, in the order of their streams."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.hooks import native_hook

DEFAULT_STREAM = 1  # CUDA's, on which kernels run, as DLPack and the array interface number it.
DLPACK_CUDA = 2
_DLPACK_NO_ORDER = -1


def cuda_device() -> int | None:
    """The number of the CUDA device that kernels run on, if they do."""
    program = programs.active()
    device = None if program is None else _core.device_of(program)
    return device.ordinal if device and device.backend == _core.Backend.cuda else None


def is_foreign(stream: object) -> bool:
    """Whether a stream, as DLPack numbers it, must be put in order with ours."""
    if stream is None:
        return False
    if isinstance(stream, bool) or not isinstance(stream, int | np.integer):
        raise TypeError(f"a CUDA stream is given by its number, not by {type(stream).__name__}")
    if not _DLPACK_NO_ORDER <= stream < 2**64:
        raise ValueError(f"{stream} is not the number of a CUDA stream")
    return bool(stream > DEFAULT_STREAM)


@native_hook
def foreign_streams() -> list[int]:
    """Those on which PyTorch and CuPy are working in this thread.

    A kernel that reaches shared memory takes its turn on them, as their own operations do.
    """
    streams = []
    if (torch := sys.modules.get("torch")) is not None:
        with contextlib.suppress(AssertionError, RuntimeError):  # It has no CUDA.
            streams.append(torch.cuda.current_stream(cuda_device()).cuda_stream)
    if (cupy := sys.modules.get("cupy")) is not None:
        streams.append(cupy.cuda.get_current_stream().ptr)
    return list(dict.fromkeys(filter(is_foreign, streams)))


def wait_for(stream: int) -> None:
    """Makes later kernels wait, on the device, for what `stream` has been given."""
    _core.order_cuda_streams(int(stream), DEFAULT_STREAM)


def hand_to(stream: int) -> None:
    """Makes what `stream` is given later wait, on the device, for the kernels so far."""
    _core.order_cuda_streams(DEFAULT_STREAM, int(stream))


class _AsIfOnHost:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            **{key: interface.get(key) for key in ("data", "shape", "strides", "typestr")},
        }


def capsule_of(interface: dict[str, Any], owner: object, device: int, versioned: bool) -> Any:
    """A DLPack capsule for a CUDA array interface. It keeps `owner` alive."""
    options: dict[str, Any] = {}
    if versioned and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        options["max_version"] = (1, 0)
    if 0 in interface["shape"]:  # Its address may be null, which NumPy refuses.
        capsule = np.empty(interface["shape"], interface["typestr"]).__dlpack__(**options)
    else:  # The array gets no name, since a debugger that printed it would read the address.
        capsule = np.asarray(_AsIfOnHost(interface, owner)).__dlpack__(**options)
    return _core.move_capsule_to_cuda(capsule, device)
