"""Whether two pictures look alike, when their random numbers may differ."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

_CELLS = 24
_LEAST_CONTRAST = 1e-3  # In levels of 255; a blank reference has none.


def difference(picture: Path, reference: Path) -> float:
    """0 for equal pictures, and about 1 for one that is as far from `reference` as a blank is."""
    return _relative_distance(picture, reference, _blurred)


def tone_difference(picture: Path, reference: Path) -> float:
    """As `difference`, but of how much there is of each shade, wherever it is."""
    return _relative_distance(picture, reference, _sorted_shades)


def _relative_distance(
    picture: Path, reference: Path, describe: Callable[[Image.Image], np.ndarray]
) -> float:
    with Image.open(picture) as ours, Image.open(reference) as theirs:
        if ours.size != theirs.size:
            return float("inf")
        a, b = (describe(image.convert("RGB")).reshape(3, -1) for image in (ours, theirs))
    contrast = np.abs(b - np.median(b, axis=1, keepdims=True)).mean()
    return float(np.abs(a - b).mean() / max(contrast, _LEAST_CONTRAST))


def _sorted_shades(image: Image.Image) -> np.ndarray:
    return np.sort(np.asarray(image).reshape(-1, 3).T, kind="stable").astype(np.float32)


def _blurred(image: Image.Image) -> np.ndarray:
    channels = [channel.convert("F") for channel in image.split()]
    return np.array([c.resize((_CELLS, _CELLS), Image.Resampling.BILINEAR) for c in channels])
