"""PNG with 16 bits a channel, which Pillow handles only for grey. Arrays are [row, column, k]."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np

from liangyi._media.unpacking import packing_of, sixteen_bits, unpacked

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_SUBTRACT_ROW_ABOVE = 2


def encode(rows: np.ndarray) -> bytes:
    height, width, channels = rows.shape
    data = np.ascontiguousarray(rows, ">u2").view(np.uint8).reshape(height, -1)
    filtered = np.full((height, 1 + data.shape[1]), _SUBTRACT_ROW_ABOVE, np.uint8)
    filtered[:, 1:] = data
    filtered[1:, 1:] -= data[:-1]
    header = struct.pack(">IIBBBBB", width, height, 16, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(filtered.tobytes(), 3), b"IEND"]
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def is_deep_colour(image: Any) -> bool:
    """Whether Pillow would drop the low bytes of an image that it has opened and not loaded."""
    return image.format == "PNG" and image.tile[0][3] in ("LA;16B", "RGB;16B", "RGBA;16B")


def decode(image: Any) -> np.ndarray:
    """All bits of such an image."""
    if packing_of(image.tile[0]) == "LA;16B":
        return unpacked(image, lambda _: "RGBA").view(">u2").astype(np.uint16)
    return sixteen_bits(image, "B")
