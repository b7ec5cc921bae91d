"""Images, which are indexed [x, y] or [x, y, channel] from the bottom left."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi._media import deep_png, deep_tiff
from liangyi._media.common import BadDataError, FileError, Path, array_of, replacing, suffix_of

_SAVE_OPTIONS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95}, "PNG": {"compress_level": 3}}
_DEEP_ENCODERS = {"PNG": deep_png.encode, "TIFF": deep_tiff.encode}
_GREY_WEIGHTS = np.array([77, 150, 29], np.uint32)  # Of red, green and blue, in 256ths.


def imwrite(img: ArrayLike, filename: Path, *, bits: int | None = None) -> None:
    """Saves an image in the format that the suffix names. PNG and TIFF can have `bits=16`.

    Floats run from 0 to 1, and unsigned integers over their whole range. One to four channels are
    grey, grey and alpha, RGB, and RGBA. Unless `bits` is given, a TIFF keeps `uint16`, and signed
    grey of up to 32 bits, as it is.
    """
    file_format, rows = format_of(filename), _rows(img)
    if bits is not None or file_format != "TIFF" or not deep_tiff.can_keep(rows):
        rows = _quantised(rows, _sample_type(8 if bits is None else bits))
    if rows.dtype == np.uint8:
        save(_pillow_of(rows), filename)
        return
    if file_format not in _DEEP_ENCODERS:
        raise ValueError(f"only PNG and TIFF are written with 16 bits, not {file_format}")
    encoded = _DEEP_ENCODERS[file_format](rows)
    with replacing(filename) as partial, open(partial, "wb") as file:
        file.write(encoded)


def imread(filename: Path, channels: int = 0, *, bits: int = 8) -> np.ndarray:
    """Loads an image as unsigned integers of the shape (width, height, channels).

    `channels` converts it to grey (1), grey and alpha (2), RGB (3) or RGBA (4). A TIFF of signed,
    32-bit or real numbers holds measurements, with no agreed white, and comes in its own type.
    """
    from PIL import Image

    sample_type = _sample_type(bits)
    if channels not in range(5):
        raise ValueError(f"channels must be from 1 to 4, or 0 for the file's, not {channels!r}")
    try:
        with Image.open(os.fspath(filename)) as image:
            rows = _decoded(image, bits)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot read the image {os.fspath(filename)!r}: {reason}") from None
    if rows.dtype in (np.uint8, np.uint16):
        rows = _quantised(rows, sample_type)
    rows = _with_channels(rows, channels or rows.shape[2])
    return np.array(rows[::-1].swapaxes(0, 1), order="C")


def imresize(img: ArrayLike, w: int, h: int | None = None) -> np.ndarray:
    """Scales to `w` by `h`, or to a square, by repeating or skipping pixels."""
    pixels = array_of(img)
    size = operator.index(w), operator.index(w if h is None else h)
    if pixels.ndim < 2 or min(*size, *pixels.shape[:2]) < 1:
        raise BadDataError(f"an image of the shape {pixels.shape} cannot be resized to {size}")
    for axis, new in enumerate(size):
        pixels = pixels.take(np.arange(new) * pixels.shape[axis] // new, axis)
    return pixels


def to_pillow(img: ArrayLike) -> Any:
    """An image as Pillow's, upright and with 8 bits a channel."""
    return _pillow_of(_quantised(_rows(img), np.uint8))


def _pillow_of(rows: np.ndarray) -> Any:
    from PIL import Image

    return Image.fromarray(np.array(rows[..., 0] if rows.shape[2] == 1 else rows, order="C"))


def format_of(filename: Path) -> str:
    """Pillow's name for the format that a file's suffix asks for."""
    from PIL import Image

    suffix = suffix_of(filename)
    Image.preinit()  # The common formats; loading all of them takes much longer.
    if suffix not in Image.EXTENSION:
        Image.init()
    if Image.EXTENSION.get(suffix) not in Image.SAVE:
        raise FileError(
            f"the name {os.fspath(filename)!r} must end in an image format, such as .png or .jpg"
        )
    return Image.EXTENSION[suffix]


def save(image: Any, filename: Path) -> None:
    """Saves one of Pillow's images."""
    file_format = format_of(filename)
    if file_format == "JPEG" and image.mode in ("LA", "RGBA"):
        image = image.convert(image.mode.removesuffix("A"))
    elif file_format != "PNG" and image.mode == "LA":
        image = image.convert("RGBA")
    with replacing(filename) as partial:
        image.save(partial, file_format, **_SAVE_OPTIONS.get(file_format, {}))


def _sample_type(bits: int) -> Any:
    if bits not in (8, 16):
        raise ValueError(f"bits must be 8 or 16, not {bits!r}")
    return np.uint8 if bits == 8 else np.uint16


def _rows(img: ArrayLike) -> np.ndarray:
    """An image in the order of a file: [row from the top, column, channel]."""
    pixels = array_of(img)
    shape = pixels.shape
    if len(shape) == 2 or shape[3:] == (1,):
        pixels = pixels.reshape(shape[:3] if len(shape) > 2 else (*shape, 1))
    if pixels.ndim != 3 or pixels.size == 0 or pixels.shape[2] > 4:
        raise BadDataError(
            "an image has the shape (width, height), or (width, height, channels) with 1 to 4 "
            f"channels, but got {shape}"
        )
    return pixels.swapaxes(0, 1)[::-1]


def _quantised(samples: np.ndarray, sample_type: Any) -> np.ndarray:
    white = np.iinfo(sample_type).max
    if samples.dtype.kind == "i":
        raise ValueError(
            f"{samples.dtype} does not say which value is white; convert the image to floats "
            "from 0 to 1, or to uint8"
        )
    if samples.dtype.kind == "u":
        spare_bits = 8 * (samples.itemsize - np.dtype(sample_type).itemsize)
        if spare_bits < 0:
            return samples.astype(sample_type) * sample_type(white // 255)
        return (samples >> spare_bits).astype(sample_type) if spare_bits else samples
    scaled = np.fmax(samples, 0, dtype=np.result_type(samples, np.float32))  # NaN becomes black.
    np.minimum(scaled, 1, out=scaled)
    scaled *= white
    return scaled.astype(sample_type)


def _decoded(image: Any, bits: int) -> np.ndarray:
    """[row, column, channel], at the depth of the file."""
    if deep_png.is_deep_colour(image):
        return deep_png.decode(image)
    if deep_tiff.is_deep(image):
        return deep_tiff.decode(image, needs_all_bits=bits == 16)
    if image.mode == "F":
        return _quantised(np.asarray(image), np.uint16)[..., None]
    if image.mode.startswith("I"):
        return np.asarray(image).clip(0, 65535).astype(np.uint16)[..., None]
    if bits == 16 and image.format == "PPM" and _has_deep_ppm_colours(image):
        raise ValueError("only 8 of its bits a channel can be read; save it as a PNG or a TIFF")
    has_alpha = "transparency" in image.info or image.mode in ("LA", "PA", "RGBA")
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if has_alpha else "")
    return np.atleast_3d(np.asarray(image.convert(mode)))


def _has_deep_ppm_colours(image: Any) -> bool:
    decoder, _, _, options = image.tile[0]
    return decoder.startswith("ppm") and image.mode == "RGB" and options[-1] > 255


def _with_channels(rows: np.ndarray, channels: int) -> np.ndarray:
    have = rows.shape[2]
    if have == channels:
        return rows
    colour = rows[..., :3] if have >= 3 else rows[..., :1]
    if have >= 3 > channels:
        colour = (colour @ _GREY_WEIGHTS >> 8)[..., None]
    opaque = 1 if rows.dtype.kind == "f" else np.iinfo(rows.dtype).max
    result = np.full((*rows.shape[:2], channels), opaque, rows.dtype)
    result[..., : 3 if channels >= 3 else 1] = colour
    if have % 2 == 0 and channels % 2 == 0:
        result[..., -1] = rows[..., -1]
    return result
