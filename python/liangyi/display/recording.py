"""What `liangyi run --frames` and `--record` ask of windows, by way of the environment."""

from __future__ import annotations

import itertools
import os
from typing import Any

import numpy as np

from liangyi.runtime import log

FRAMES_VARIABLE = "LIANGYI_FRAMES"
RECORD_VARIABLE = "LIANGYI_RECORD"

_window_numbers = itertools.count(1)


def frame_limit() -> int | None:
    """How many frames each window may show."""
    text = os.environ.get(FRAMES_VARIABLE)
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"{FRAMES_VARIABLE} must be a positive integer, not {text!r}")
    return int(text) if text else None


class Recording:
    """One window's frames. The files of the second and later windows are numbered."""

    def __init__(self) -> None:
        self._path = os.environ.get(RECORD_VARIABLE, "")
        self._recorder: Any = None

    @property
    def is_wanted(self) -> bool:
        return bool(self._path)

    def add(self, rgb: np.ndarray) -> None:
        if self._recorder is None:
            from liangyi._media.recorder import Recorder

            if (number := next(_window_numbers)) > 1:
                stem, suffix = os.path.splitext(self._path)
                self._path = f"{stem}-{number}{suffix}"
            self._recorder = Recorder(self._path)
        self._recorder.add(rgb[::-1].swapaxes(0, 1))

    def finish(self) -> None:
        recorder, path = self._recorder, self._path
        self._recorder, self._path = None, ""
        if recorder is not None:
            recorder.close()
            log.info(f"saved {path}")
