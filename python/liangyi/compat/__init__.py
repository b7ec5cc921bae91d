"""Lets a program that says `import taichi` run on Liangyi."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

__all__ = ["install"]

_SHIM = os.path.join(os.path.dirname(__file__), "shim")


def install() -> None:
    """Makes `taichi` and its submodules mean Liangyi's, here and in child processes."""
    package = sys.modules["liangyi"]
    if sys.modules.setdefault("taichi", package) is not package:
        raise RuntimeError("Taichi has been imported already; call liangyi.compat.install() first")
    if _Aliases not in sys.meta_path:
        sys.meta_path.insert(0, _Aliases)

    # `multiprocessing` hands its children `sys.path`; all others read the variable.
    if _SHIM not in sys.path:
        sys.path.insert(0, _SHIM)
    inherited = os.environ.get("PYTHONPATH")
    if not inherited:
        os.environ["PYTHONPATH"] = _SHIM
    elif _SHIM not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = _SHIM + os.pathsep + inherited


class _Aliases:
    """Finds and loads `taichi.x` as the very module `liangyi.x`, so that no class exists twice."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("taichi."):
            return None
        ours = "liangyi" + name.removeprefix("taichi")
        try:
            module = importlib.import_module(ours)
        except ModuleNotFoundError as error:
            if error.name != ours:
                raise
            return None
        return ModuleSpec(name, cls, loader_state=module)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state
