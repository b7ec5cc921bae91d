"""The user's images and grids as NumPy arrays, and the geometry of plots."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi._base import files
from liangyi._base.extras import require
from liangyi.data.container import Container, ShapeError
from liangyi.data.texture import Texture


def host_array(data: ArrayLike, what: str) -> np.ndarray:
    """A field, ndarray, tensor or list as an array, which may share its memory."""
    if not isinstance(data, Container | np.ndarray) and hasattr(data, "to_numpy"):
        data = data.to_numpy()
    elif hasattr(data, "detach"):
        data = data.detach().cpu()
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{what} must be a field or an array of numbers, not {type(data).__name__}"
        )
    return array


def image_array(img: ArrayLike) -> np.ndarray:
    """An image as [x, y, channel], of f32, f64 or u8."""
    image = host_array(img, "an image")
    if isinstance(img, Texture):
        if img.num_dims != 2:
            raise ShapeError(f"an image has 2 axes, but {img!r} has {img.num_dims}")
        if image.shape[2] == 1:  # That channel is red, and not grey.
            image = np.pad(image, ((0, 0), (0, 0), (0, 1)))
    if image.ndim == 2:
        image = image[:, :, None]
    if image.ndim == 4 and image.shape[3] == 1:
        image = image[..., 0]
    if image.ndim != 3 or not 1 <= image.shape[2] <= 4 or image.size == 0:
        raise ShapeError(
            f"an image has the shape (width, height) or (width, height, 1 to 4), not {image.shape}"
        )
    if image.dtype.kind == "i":
        raise ValueError(
            f"an image of {image.dtype} has no agreed white; use floats from 0 to 1, or unsigned "
            "integers"
        )
    if image.dtype in (np.float32, np.float64, np.uint8):
        return image if image.flags.aligned else image.copy()
    white = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
    return image.astype(np.float32) / np.float32(white)


def false_colors(field: ArrayLike, colormap: str, normalize: bool, size: Any = None) -> np.ndarray:
    """A grid of numbers as an image, after resampling it to `size` if that is given."""
    values = host_array(field, "a contour plot").astype(np.float32)
    if values.ndim != 2 or values.size == 0:
        raise ShapeError(
            f"a contour plot needs a 2-D grid of numbers, not the shape {values.shape}"
        )
    finite = values[np.isfinite(values)]
    if normalize and finite.size:
        values = (values - finite.min()) / (np.ptp(finite) or 1)
    for count in size or ():
        at = np.linspace(0, len(values) - 1, count, dtype=np.float32)
        below = at.astype(int)
        above, share = np.minimum(below + 1, len(values) - 1), (at - below)[:, None]
        values = (values[below] * (1 - share) + values[above] * share).T
    colormaps = require("matplotlib", extra="gui", purpose="a contour plot").colormaps
    if colormap not in colormaps:
        raise ValueError(f"{colormap!r} is not one of Matplotlib's colour maps")
    return colormaps[colormap](values, bytes=True)


def sampled_arrows(field: ArrayLike, spacing: int, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """The origins and directions of every `spacing`th vector of a grid that fills the window."""
    vectors = host_array(field, "a vector field")
    if vectors.ndim != 3 or vectors.shape[2] != 2:
        raise ShapeError(
            f"a vector field is a 2-D grid of 2-vectors, not the shape {vectors.shape}"
        )
    if spacing < 1:
        raise ValueError(f"arrow_spacing must be at least 1, not {spacing}")
    lengths = np.hypot(vectors[..., 0], vectors[..., 1])
    scale = longest / (lengths[np.isfinite(lengths)].max(initial=0) or 1)
    origins = grid_points(*(np.arange(0, n, spacing) / n for n in vectors.shape[:2]))
    return origins, vectors[::spacing, ::spacing].reshape(-1, 2) * scale


def grid_points(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1).reshape(-1, 2)


def arrow_segments(
    origins: np.ndarray, directions: np.ndarray, tip_scale: float = 0.2, angle: float = 45
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two ends of the shafts, and of the barbs on each side."""
    tips = origins + directions
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    barbs = [directions @ np.array([[cos, s], [-s, cos]]) * tip_scale for s in (sin, -sin)]
    return [(origins, tips), *((tips, tips - barb) for barb in barbs)]


def save_rgb(rgb: np.ndarray, filename: files.Path) -> None:
    """Saves rows of pixels, given from the top down."""
    from liangyi._media.image import imwrite

    imwrite(rgb[::-1].swapaxes(0, 1), filename)
