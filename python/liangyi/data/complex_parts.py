"""A container keeps complex numbers as two members. This splits and joins them for others."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from liangyi._values.matrix import followed_from
from liangyi.data import interop
from liangyi.types.complex_type import ComplexType


def holds_complex(container: Any) -> bool:
    return bool(container._members) and isinstance(container._value_type, ComplexType)


def split(data: Any) -> dict[str, Any]:
    """The two parts of an array of numbers of any kind, with no copy."""
    if isinstance(data, dict):
        return data
    array = followed_from(data, interop.as_numpy(data, allows_complex=True))
    if array.dtype.kind == "c":
        return {"real": array.real, "imag": array.imag}
    return {"real": array, "imag": np.broadcast_to(np.float32(0), array.shape)}


def joined(real: Any, imag: Any, copy: bool) -> Any:
    """One array of the library that made the parts. Unless `copy`, it shares their memory."""
    if not copy:
        return _view(real, imag)
    if not isinstance(real, np.ndarray):
        return sys.modules[type(real).__module__.partition(".")[0]].complex(real, imag)
    if type(real) is not np.ndarray or type(imag) is not np.ndarray:
        raise ValueError(
            "a tape follows only real arrays through Python; export .real and .imag one by one"
        )
    array = np.empty(real.shape, np.result_type(real, np.complex64))
    array.real, array.imag = real, imag
    return array


def _view(real: Any, imag: Any) -> np.ndarray:
    is_paired = (
        isinstance(real, np.ndarray)
        and real.strides == imag.strides
        and imag.ctypes.data - real.ctypes.data == real.itemsize
    )
    if not is_paired:
        raise ValueError(
            "the parts of these complex numbers cannot be viewed as one array; copy them, or view "
            ".real and .imag"
        )
    pairs = np.lib.stride_tricks.as_strided(real, (*real.shape, 2), (*real.strides, real.itemsize))
    return pairs.view(np.result_type(real, np.complex64))[..., 0]
