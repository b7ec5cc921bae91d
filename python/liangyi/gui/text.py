"""Draws text on the canvas, with glyphs from Pillow's FreeType."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from liangyi import _core

_EM = 0.87  # Of the font size, which is the height of a line.
_BASELINE = 0.82


@functools.lru_cache(maxsize=32)
def _font(size: float, is_ascii: bool) -> Any:
    from PIL import ImageFont

    if not is_ascii:  # Pillow's own font has little else.
        try:
            return ImageFont.truetype("DejaVuSans.ttf", size * _EM)
        except OSError:
            pass
    return ImageFont.load_default(size * _EM)


@functools.lru_cache(maxsize=256)
def _coverage(line: str, size: float) -> tuple[np.ndarray, int, int]:
    """Rows of bytes, and how far right of and below the start of the baseline they begin."""
    from PIL import Image, ImageDraw

    font = _font(size, line.isascii())
    left, top, right, bottom = font.getbbox(line, anchor="ls")
    image = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(image).text((-left, -top), line, fill=255, font=font, anchor="ls")
    return np.asarray(image), left, top


def draw_text(canvas: _core.Canvas, text: str, x: float, y: float, size: float, color: int) -> None:
    """Draws lines of text whose top left corner is at (x, y) in pixels."""
    if size * _EM < 1 or not (abs(x) < 1e9 and abs(y) < 1e9):
        return
    for number, line in enumerate(text.splitlines()):
        coverage, left, top = _coverage(line, size)
        baseline = round(y - (number + _BASELINE) * size)
        if coverage.size:
            canvas.stamp(coverage, round(x) + left, baseline - top - 1, color)
