"""Spellings that Taichi has dropped but old programs keep. Each works, with a warning."""

from __future__ import annotations

import functools
import warnings
from types import ModuleType

from liangyi._base.numpy_habits import missing_from
from liangyi._translate.static import loop_config

_RENAMED = {
    "any_arr": "types.ndarray",
    "ext_arr": "types.ndarray",
    "Tape": "ad.Tape",
    "clear_all_gradients": "ad.clear_all_gradients",
    "imread": "tools.imread",
    "imwrite": "tools.imwrite",
}


def look_up(package: ModuleType, name: str) -> object:
    """What `ti.<name>` once was. Meant to be called by the package's `__getattr__`."""
    if name in _RENAMED:
        _warn(name, _RENAMED[name])
        return functools.reduce(getattr, _RENAMED[name].split("."), package)
    if name == "block_dim":
        _warn("block_dim(n)", "loop_config(block_dim=n)")
        return _block_dim
    raise missing_from("liangyi", name)


def _warn(old: str, new: str) -> None:
    warnings.warn(f"ti.{old} is now ti.{new}", DeprecationWarning, stacklevel=4)


def _block_dim(size: int) -> None:
    loop_config(block_dim=size)
