"""Colours as integers of the form 0xRRGGBB."""

from __future__ import annotations

from typing import Any

import numpy as np


def rgb_to_hex(c: Any) -> Any:
    """Packs red, green and blue, each from 0 to 1. Each may be an array."""
    red, green, blue = (np.clip(np.asarray(c[k]) * 255, 0, 255).astype(np.int32) for k in range(3))
    return (red << 16) + (green << 8) + blue


def hex_to_rgb(color: int) -> tuple[float, float, float]:
    """Unpacks red, green and blue, each from 0 to 1."""
    return (color >> 16 & 0xFF) / 255, (color >> 8 & 0xFF) / 255, (color & 0xFF) / 255
