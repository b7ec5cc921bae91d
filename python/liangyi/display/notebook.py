"""Frames shown inline in Jupyter."""

from __future__ import annotations

import io
import sys
import time
from typing import Any

import numpy as np

_SECONDS_BETWEEN_UPDATES = 1 / 20  # A notebook drops output that comes much faster.


def notebook_shell() -> Any:
    """The IPython shell, if this process is the kernel of a notebook."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return shell if hasattr(shell, "kernel") else None


class InlinePicture:
    """One picture in the output of each cell that shows frames, ending on the cell's last."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._output: Any = None
        self._unsent: np.ndarray | None = None
        self._next_update = 0.0

    def add(self, rgb: np.ndarray) -> None:
        if self._output is None:
            self._shell.events.register("post_run_cell", self._finish_cell)
        self._unsent = rgb
        if self._output is None or time.monotonic() >= self._next_update:
            self._send()

    def _send(self) -> None:
        from IPython import display
        from PIL import Image

        if self._unsent is None:
            return
        png = io.BytesIO()
        Image.fromarray(self._unsent).save(png, "PNG", compress_level=1)
        picture = display.Image(png.getvalue(), format="png")
        if self._output is None:
            self._output = display.display(picture, display_id=True)
        else:
            self._output.update(picture)
        self._unsent = None
        self._next_update = time.monotonic() + _SECONDS_BETWEEN_UPDATES

    def _finish_cell(self, result: object) -> None:
        self._shell.events.unregister("post_run_cell", self._finish_cell)
        self._send()
        self._output = None
