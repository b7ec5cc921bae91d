"""Writes frames to one file as they come."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import weakref
from typing import IO, Any

from numpy.typing import ArrayLike

from liangyi._media import ffmpeg
from liangyi._media.common import FileError, Path, replacing, suffix_of
from liangyi._media.image import format_of, save, to_pillow

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov")
_FASTEST_GIF = 50  # Frames a second; browsers play a faster one at 10.
_PALETTE_SAMPLE = (160, 160)


class Recorder:
    """Makes a GIF or a video of the frames that it is given. An image format gets the last one.

    The file appears when the recorder is closed or dropped, or the program ends, unless there were
    no frames. `crf` is H.264's measure of loss, from 0 to 51.
    """

    def __init__(self, path: Path, framerate: float = 30, *, crf: float = 20) -> None:
        if not 0 < framerate < math.inf:
            raise ValueError(f"the frame rate must be positive, not {framerate!r}")
        path = os.path.abspath(path)  # The program may change its working directory.
        self._sink: _Video | _Gif | _Still | None
        if suffix_of(path) in VIDEO_SUFFIXES:
            self._sink = _Video(path, framerate, crf)
        else:
            self._sink = _Gif(path, framerate) if format_of(path) == "GIF" else _Still(path)
        if not os.path.isdir(folder := os.path.dirname(path)):
            raise FileError(f"cannot write {path!r}: there is no folder {folder!r}")
        self._size: tuple[int, int] | None = None
        self._finish: weakref.finalize | None = None
        self.frames = 0

    def add(self, img: ArrayLike) -> None:
        """Takes what `imwrite` takes. Alpha is dropped, and all frames get the first one's size."""
        self._add_pillow(to_pillow(img))

    def close(self) -> None:
        """Finishes the file. A second call does nothing."""
        sink, self._sink = self._sink, None
        if sink is not None and self._finish is not None:
            self._finish.detach()
            sink.finish()

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _add_pillow(self, image: Any) -> None:
        if self._sink is None:
            raise ValueError("the recorder is closed")
        self._size = self._size or image.size
        self._sink.add(image.convert("RGB").resize(self._size))
        self.frames += 1
        if self._finish is None:
            self._finish = weakref.finalize(self, _finish_unclosed, self._sink, os.getpid())


def _finish_unclosed(sink: _Video | _Gif | _Still, process: int) -> None:
    if os.getpid() == process:  # A forked child has only some of the frames.
        sink.finish()


class _Still:
    def __init__(self, path: str) -> None:
        self._path = path

    def add(self, image: Any) -> None:
        self._last = image

    def finish(self) -> None:
        save(self._last, self._path)


class _Gif:
    def __init__(self, path: str, framerate: float) -> None:
        self._path = path
        self._framerate = min(framerate, _FASTEST_GIF)
        self._frames: list[Any] = []

    def add(self, image: Any) -> None:
        from PIL import Image

        if image.getcolors(256) is not None:
            self._frames.append(image.quantize(256))
        else:  # Choosing colours from every pixel would take ten times as long.
            palette = image.resize(_PALETTE_SAMPLE, Image.Resampling.NEAREST).quantize(256)
            self._frames.append(image.quantize(palette=palette, dither=Image.Dither.NONE))

    def finish(self) -> None:
        first, *rest = self._frames
        # A GIF counts in hundredths of a second. Rounding each frame's end keeps the total right.
        ends = [10 * round(100 * k / self._framerate) for k in range(len(self._frames) + 1)]
        durations = [end - start for start, end in itertools.pairwise(ends)]
        duration = durations if rest else durations[0]
        with replacing(self._path) as partial:
            first.save(
                partial,
                "GIF",
                save_all=True,
                append_images=rest,
                duration=duration,
                loop=0,
                optimize=False,
            )


class _Video:
    def __init__(self, path: str, framerate: float, crf: float) -> None:
        ffmpeg.require()
        self._path = path
        self._framerate = float(framerate)
        self._encoding = ffmpeg.h264(crf=crf)
        self._running = contextlib.ExitStack()
        self._input: IO[bytes] | None = None

    def add(self, image: Any) -> None:
        if self._input is None:
            source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*image.size)]
            options = [*source, "-r", str(self._framerate), "-i", "pipe:", *self._encoding]
            self._input = self._running.enter_context(ffmpeg.writing(self._path, options))
        try:
            self._input.write(image.tobytes())
        except BrokenPipeError:
            self.finish()  # Raises with ffmpeg's reason for stopping.
            raise

    def finish(self) -> None:
        self._running.close()
