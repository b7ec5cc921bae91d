"""Images, which are indexed [x, y] or [x, y, channel] from the bottom left."""

from __future__ import annotations

import sys

import numpy as np
from numpy.typing import ArrayLike

from liangyi._media.image import imread, imresize, imwrite, to_pillow

__all__ = ["imread", "imresize", "imshow", "imwrite"]


def imshow(img: ArrayLike, title: str = "imshow") -> None:
    """Shows an image: inline in a notebook, and elsewhere in a window until Escape is pressed."""
    image = to_pillow(img)
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(image)
        return

    from liangyi.gui import GUI  # Slow to import, and the other tools do without it.

    pixels = np.asarray(image.convert("RGB"))[::-1].swapaxes(0, 1)
    with GUI(title, image.size) as window:
        while window.running and not window.get_event(window.ESCAPE):
            window.set_image(pixels)
            window.show()
            if not window._is_interactive:
                break  # Nobody could close it.
