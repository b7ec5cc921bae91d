"""Reads all the bits of 16-bit and 32-bit images, which Pillow's own unpacking would cut."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def packing_of(tile: Any) -> str:
    """Pillow's name for how a part of a file holds its pixels, such as "RGB;16B"."""
    return tile[3] if isinstance(tile[3], str) else tile[3][0]


def unpacked(image: Any, change: Callable[[str], str]) -> np.ndarray:
    """An image that has been opened and not loaded, read with `change` of each packing."""
    from PIL import Image

    def changed(tile: Any) -> Any:
        packing = change(packing_of(tile))
        entry = (*tile[:3], packing if isinstance(tile[3], str) else (packing, *tile[3][1:]))
        return tile._make(entry) if hasattr(tile, "_make") else entry

    with Image.open(image.filename) as again:
        again.tile = list(map(changed, again.tile))
        return np.array(again)


def sixteen_bits(image: Any, order: str) -> np.ndarray:
    """Colours of which Pillow keeps the high bytes. `order` is the file's: "B" or "L"."""
    other = "L" if order == "B" else "B"
    high = unpacked(image, lambda packing: f"{packing.partition(';')[0]};16{order}")
    low = unpacked(image, lambda packing: f"{packing.partition(';')[0]};16{other}")
    return high.astype(np.uint16) << 8 | low
