"""Finding a definition by its module and its name, as pickle does."""

from __future__ import annotations

import sys
from typing import Any


def is_importable(thing: object, module: str, name: str) -> bool:
    """Whether any process can find it by name."""
    return module not in ("__main__", "__mp_main__") and find(module, name) is thing


def find(module: str, name: str) -> Any:
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
