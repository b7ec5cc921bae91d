"""Lets a program that says `import taichi` or `import quadrants` run on Liangyi."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from liangyi.runtime import config

__all__ = ["install"]

_NAMES = ("taichi", "quadrants")
_SHIM = os.path.join(os.path.dirname(__file__), "shim")


def install() -> None:
    """Makes `taichi`, `quadrants` and their submodules mean ours, here and in child processes."""
    package = sys.modules["liangyi"]
    for name in _NAMES:
        if sys.modules.get(name, package) is not package:
            raise RuntimeError(
                f"{name.title()} has been imported already; call liangyi.compat.install() first"
            )
    sys.modules["taichi"] = package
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
        top = name.partition(".")[0]
        if top not in _NAMES:
            return None
        ours = "liangyi" + name.removeprefix(top)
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
        if module.__name__ == "quadrants" and "QD_" not in config.variable_prefixes:
            config.variable_prefixes.insert(0, "QD_")
        sys.modules[module.__name__] = module.__spec__.loader_state
