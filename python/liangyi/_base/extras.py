"""Imports the packages that only some features need."""

from __future__ import annotations

import importlib
from typing import Any


class MissingExtraError(ImportError, RuntimeError):
    """A feature needs a package that is not installed."""


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Imports `module`, which `purpose` needs and `pip install 'liangyi[extra]'` provides."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise  # The package is there and is broken, which its own error explains better.
        raise MissingExtraError(
            f"{purpose} needs the package '{package}'; install it with: "
            f"pip install 'liangyi[{extra}]'",
            name=package,
        ) from None
