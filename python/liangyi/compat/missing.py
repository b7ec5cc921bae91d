"""Taichi's names for what Liangyi lacks. Naming one is harmless, and using one says what it is.

A program that saves a module only on request, or has `ti.aot.Module` as an annotation, thus runs.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, NoReturn

_EXPORT = (
    "Liangyi has no ahead-of-time modules, and exports kernels as a C header with an object file "
    "instead. Run `liangyi export SCRIPT --kernel NAME -o FOLDER`, or call "
    "liangyi.export.write(kernels, folder) in place of Module, add_kernel and save"
)

# Each reason, with the dotted names under `ti` that it covers.
MODULES = {
    _EXPORT: "aot",
}
NAMES = {
    _EXPORT: "DeviceCapability",
}


class Missing:
    """A class, function or constant that is not there. So is each of its attributes."""

    def __init__(self, name: str, reason: str) -> None:
        self._name = name
        self._reason = reason

    def __getattr__(self, attribute: str) -> Missing:
        return _member(self, attribute)

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise NotImplementedError(f"{self._name} cannot be used: {self._reason}")

    __mro_entries__ = __getitem__ = __iter__ = __call__

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __or__(self, other: object) -> Any:
        return Any

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<{self._name}: {self._reason}>"


class MissingModule(ModuleType):
    """A module that can be imported, and whose members are all `Missing`."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"liangyi.{path}", reason)
        self._name = f"ti.{path}"
        self._reason = reason

    def __getattr__(self, attribute: str) -> Missing:
        return _member(self, attribute)


def _member(owner: Missing | MissingModule, attribute: str) -> Missing:
    if attribute.startswith("_"):
        raise AttributeError(attribute)
    member = vars(owner)[attribute] = Missing(f"{owner._name}.{attribute}", owner._reason)
    return member
