"""What the bridges to PyTorch and JAX share: a call of a kernel, as a function of its arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi.ad._recording import recording_to


def require_kernel(kernel: object, bridge: str) -> None:
    if not isinstance(getattr(kernel, "__func__", kernel), _core.Kernel):
        raise TypeError(f"{bridge} takes a kernel, not {kernel!r}")


def placeholder(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Stands for an array that may have no memory yet, while its kernel is translated."""
    return np.broadcast_to(np.zeros((), dtype), tuple(shape))


def capture(
    kernel: Callable[..., object],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    stand_in_for: Callable[[Any], np.ndarray | None],
    feeds_fields: bool,
) -> tuple[_core.ArrayFunction, list[Any]]:
    """The function that a call would run, and the argument for each of its arrays.

    Arguments that have a stand-in are arrays of the function, even where the kernel takes a scalar.
    """
    originals: dict[int, Any] = {}
    stand_ins: list[np.ndarray] = []

    def replaced(value: Any) -> Any:
        if (stand_in := stand_in_for(value)) is None:
            return value
        originals[id(stand_in)] = value
        stand_ins.append(stand_in)
        return stand_in

    recorder = _core.CallRecorder(_core.CallRecorderMode.capture)
    with recording_to(recorder):
        kernel(*map(replaced, args), **{name: replaced(each) for name, each in keywords.items()})
    function, sources = _core.captured_function(recorder, stand_ins, feeds_fields)
    return function, [originals.get(id(source), source) for source in sources]
