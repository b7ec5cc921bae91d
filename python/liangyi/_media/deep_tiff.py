"""TIFF whose samples are not unsigned bytes. Arrays are [row, column, k]."""

from __future__ import annotations

import io
import sys
from typing import Any

import numpy as np

from liangyi._media.unpacking import packing_of, sixteen_bits, unpacked

_BITS, _PLANES, _SAMPLE_FORMAT = 258, 284, 339  # Numbers of tags.
_KINDS = {1: "u", 2: "i", 3: "f"}  # By sample format.
_SEPARATE = 2
# libtiff gives samples in the machine's byte order, which Pillow would then swap again.
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}


def can_keep(pixels: np.ndarray) -> bool:
    """Whether `encode` can write the integers of an image as they are, and Pillow could not."""
    is_grey = pixels.shape[2] == 1
    return pixels.dtype == np.uint16 or (
        is_grey and pixels.dtype.name in ("int8", "int16", "int32")
    )


def encode(rows: np.ndarray) -> bytes:
    from PIL import TiffImagePlugin as tiff

    if rows.shape[2] == 2:
        rows = rows[..., [0, 0, 0, 1]]  # Few programs read grey with alpha.
    height, width, channels = rows.shape
    tags = tiff.ImageFileDirectory_v2(prefix=b"II")
    tags.update({
        tiff.IMAGEWIDTH: width,
        tiff.IMAGELENGTH: height,
        tiff.BITSPERSAMPLE: (8 * rows.itemsize,) * channels,
        tiff.COMPRESSION: 1,
        tiff.PHOTOMETRIC_INTERPRETATION: 1 if channels == 1 else 2,
        tiff.STRIPOFFSETS: 0,  # Counted from the end of the tags.
        tiff.SAMPLESPERPIXEL: channels,
        tiff.ROWSPERSTRIP: height,
        tiff.STRIPBYTECOUNTS: rows.nbytes,
        tiff.SAMPLEFORMAT: (1 if rows.dtype.kind == "u" else 2,) * channels,
    })  # fmt: skip
    if channels == 4:
        tags[tiff.EXTRASAMPLES] = 2  # Alpha, by which the colours are not multiplied.
    head = io.BytesIO()
    tags.save(head)
    return head.getvalue() + rows.astype(rows.dtype.newbyteorder("<"), copy=False).tobytes()


def is_deep(image: Any) -> bool:
    return image.format == "TIFF" and (_sample(image)[0] != "u" or _sample(image)[1] > 8)


def decode(image: Any, needs_all_bits: bool) -> np.ndarray:
    """Such an image, which Pillow has opened and not loaded, with the file's type of sample."""
    kind, bits = _sample(image)
    by_libtiff = image.tile[0][0] == "libtiff"
    if len(image.getbands()) == 1:
        samples = unpacked(image, lambda own: _NATIVE.get(own, own) if by_libtiff else own)
        return samples.astype(f"{kind}{-(-bits // 8)}")[..., None]

    is_plain = image.mode in ("RGB", "RGBA") and "a" not in packing_of(image.tile[0])
    is_separate = image.tag_v2.get(_PLANES) == _SEPARATE
    if is_plain and not (by_libtiff and is_separate):
        is_little = sys.byteorder == "little" if by_libtiff else image.tag_v2.prefix == b"II"
        return sixteen_bits(image, "L" if is_little else "B")
    if needs_all_bits or (is_separate and not by_libtiff):
        raise ValueError(
            "its 16-bit colours are CMYK, premultiplied, or in compressed planes of their own, "
            "and cannot be read exactly; save it as interleaved RGB"
        )
    return np.asarray(image.convert("RGBA" if image.mode == "RGBA" else "RGB"))


def _sample(image: Any) -> tuple[str, int]:
    tags = image.tag_v2
    return _KINDS.get(tags.get(_SAMPLE_FORMAT, (1,))[0], "u"), tags.get(_BITS, (1,))[0]
