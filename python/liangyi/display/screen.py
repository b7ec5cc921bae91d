"""Sends a window's frames to the desktop, a notebook or nowhere, and counts and paces them."""

from __future__ import annotations

import functools
import operator
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi.display import recording
from liangyi.display.events import Input
from liangyi.display.notebook import InlinePicture, notebook_shell
from liangyi.runtime import log

if TYPE_CHECKING:
    from liangyi.display.desktop import DesktopWindow

_DESTINATIONS = ("window", "inline", "off")
_LONGEST_SIDE = 32767


def window_size(res: Any) -> tuple[int, int]:
    """`res`, which is one number or two, as a width and a height."""
    try:
        sides: list[Any] = [res, res] if np.isscalar(res) else list(res)
        width, height = (operator.index(side) for side in sides)
    except (TypeError, ValueError):
        raise TypeError(f"res must be an integer, or a width and a height, not {res!r}") from None
    if not (0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE):
        raise ValueError(f"each side of a window has 1 to {_LONGEST_SIDE} pixels, but res is {res}")
    return width, height


class Screen:
    """All of a window but its drawing. `options` are those of `DesktopWindow`."""

    def __init__(self, title: str, size: tuple[int, int], visible: bool, **options: object) -> None:
        self.input = Input()
        self.desktop: DesktopWindow | None = None
        self.fps_limit: float | None = None
        self._inline: InlinePicture | None = None
        self._frames_left = recording.frame_limit()
        self._recording = recording.Recording()
        self._next_frame = 0.0
        if not visible:
            return

        wanted = os.environ.get("LIANGYI_DISPLAY") or None
        if wanted not in (None, *_DESTINATIONS):
            raise ValueError(
                f"LIANGYI_DISPLAY is {wanted!r}, not one of {', '.join(_DESTINATIONS)}"
            )
        if wanted in (None, "inline") and (shell := notebook_shell()):
            self._inline = InlinePicture(shell)
        elif wanted == "inline":
            raise RuntimeError("LIANGYI_DISPLAY is 'inline', but this is not a Jupyter kernel")
        elif wanted != "off":
            problem = self._open(title, size, options)
            if problem and wanted:
                raise RuntimeError(f"LIANGYI_DISPLAY is 'window', but {problem}")
            if problem:
                _announce_off_screen(problem)

    def begin_frame(self) -> None:
        """Ends a program that goes on drawing after the last frame that was asked for."""
        if self._frames_left == 0:
            raise SystemExit(0)

    def end_frame(self, read_rgb: Callable[[], np.ndarray]) -> None:
        """`read_rgb` gives a new array of rows, from the top down, and is called only if needed."""
        read_rgb = functools.cache(read_rgb)
        if self._recording.is_wanted:
            self._recording.add(read_rgb())
        if self._inline:
            self._inline.add(read_rgb())
        if self.desktop or self._inline:
            self._keep_pace()
        if self.desktop:
            self.desktop.poll()
        if self._frames_left:
            self._frames_left -= 1
            if self._frames_left == 0:
                self._recording.finish()
                self.input.request_close()
                if self.desktop:
                    self.desktop.hide()

    @property
    def is_interactive(self) -> bool:
        """Whether anyone can cause an event."""
        return self.desktop is not None and self._frames_left != 0

    def close(self) -> None:
        self.input.should_close = True
        desktop, self.desktop = self.desktop, None
        if desktop:
            desktop.close()
        self._recording.finish()

    def _open(self, title: str, size: tuple[int, int], options: dict[str, Any]) -> str | None:
        if not os.environ.get("DISPLAY"):
            return "there is no display"
        from liangyi.display.desktop import DesktopWindow, NoWindowError

        try:
            self.desktop = DesktopWindow(title, size, self.input, **options)
        except NoWindowError as error:
            return f"no window could be opened ({error})"
        return None

    def _keep_pace(self) -> None:
        if self.fps_limit:
            now = time.perf_counter()
            if now < self._next_frame:
                time.sleep(self._next_frame - now)
            self._next_frame = max(now, self._next_frame) + 1 / self.fps_limit


@functools.cache
def _announce_off_screen(problem: str) -> None:
    advice = "; 'liangyi run --frames N --record FILE' ends the program and saves its frames"
    log.warn(f"{problem}, so windows draw off screen{'' if recording.frame_limit() else advice}")
