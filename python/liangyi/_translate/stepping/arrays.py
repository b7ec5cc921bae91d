"""The array arguments of a paused kernel. They give copies, since their memory is only lent."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.primitives import DataType
from liangyi._values.matrix import Matrix, Vector
from liangyi._values.struct import struct_of


class ArrayArgument:
    def __init__(self, launch: _core.PausedLaunch, number: int, rank: int, dtype: DataType) -> None:
        self._launch, self._number, self._rank = launch, number, rank
        self.dtype = dtype

    def _memory(self) -> np.ndarray:
        """Raises once the call has ended."""
        address, shape, strides = self._launch.view(self._number)
        element = np.dtype(self.dtype.numpy)
        interface = {
            "version": 3,
            "data": (address, False),
            "shape": tuple(shape),
            "strides": tuple(stride * element.itemsize for stride in strides),
            "typestr": element.str,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._memory().shape[: self._rank]

    def to_numpy(self) -> np.ndarray:
        return self._memory().copy()

    def __array__(self, dtype: Any = None, copy: object = None) -> np.ndarray:
        return np.asarray(self.to_numpy(), dtype)

    def __getitem__(self, key: Any) -> Any:
        memory = self._memory()
        part = memory[() if key is None else tuple(key) if isinstance(key, Matrix) else key]
        if part.ndim == 0:
            return part.item()
        if part.ndim == memory.ndim - self._rank:
            return (Vector if part.ndim == 1 else Matrix)(part, self.dtype)
        return part.copy()

    def __repr__(self) -> str:
        try:
            return repr(self._memory())
        except RuntimeError:
            return "<an array argument of a call that has ended>"


class StructArrayArgument:
    def __init__(self, members: dict[str, Any], struct_type: Any) -> None:
        self._members, self._type = members, struct_type

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(next(iter(self._members.values())).shape)

    def __getitem__(self, key: Any) -> Any:
        entries = {name: member[key] for name, member in self._members.items()}
        return struct_of(entries, self._type.methods, self._type)

    def __repr__(self) -> str:
        return repr(self._members)
