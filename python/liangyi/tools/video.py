"""Numbered frames in a folder, and the videos that are made of them."""

from __future__ import annotations

import itertools
import os
import re
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from liangyi._media import ffmpeg
from liangyi._media.common import BadDataError, FileError, Path, array_of, suffix_of
from liangyi._media.image import imread, imwrite, to_pillow
from liangyi._media.recorder import VIDEO_SUFFIXES, Recorder
from liangyi.runtime import log

_FRAME_NAME = re.compile(r"\d{6,}\.png")
_FIRST_AUTOMATIC_BUILD = 4

#: The manager that last took each folder of frames.
_holders: weakref.WeakValueDictionary[str, VideoManager] = weakref.WeakValueDictionary()


class VideoManager:
    """Saves frames in `output_dir/frames`, and makes an MP4 and a GIF of them.

    `width` and `height` are the video's. With `automatic_build`, both files are made anew
    each time that the number of frames doubles.
    """

    def __init__(
        self,
        output_dir: Path,
        video_filename: Path | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Any = None,
        framerate: float = 24,
        automatic_build: bool = True,
    ) -> None:
        if (width is None) != (height is None):
            raise BadDataError("give both the width and the height, or neither")
        self.directory = os.fspath(output_dir)
        self.video_filename = video_filename
        self.frame_directory = os.path.join(self.directory, "frames")
        holder = _holders.get(os.path.realpath(self.frame_directory))
        if holder is not None and holder._stem() != self._stem():  # It still needs its frames.
            self.frame_directory += f"-{os.path.basename(self._stem())}"
        _holders[os.path.realpath(self.frame_directory)] = self
        self.width, self.height = width, height
        self.post_processor = post_processor
        self.framerate = framerate
        self.automatic_build = automatic_build
        self.frame_counter = 0
        self._frames: list[str] = []
        os.makedirs(self.frame_directory, exist_ok=True)

    def get_frame_directory(self) -> str:
        """The folder that the frames are written to."""
        return self.frame_directory

    def get_output_filename(self, suffix: str) -> str:
        """The path of the video that has this suffix, such as ".mp4"."""
        return os.path.join(self.directory, self._stem() + suffix)

    def _stem(self) -> str:
        name = os.fspath(self.video_filename or "video")
        is_video = suffix_of(name) in (".gif", ".avi", ".webm", *VIDEO_SUFFIXES)
        return os.path.splitext(name)[0] if is_video else name

    def write_frame(self, img: ArrayLike) -> None:
        """Saves an image as the next frame."""
        pixels = array_of(img)
        if self.post_processor is not None:
            pixels = array_of(self.post_processor.process(pixels))
        path = os.path.join(self.frame_directory, f"{self.frame_counter:06d}.png")
        imwrite(pixels, path)
        if self.width is None:
            self.width, self.height = pixels.shape[:2]
        self._frames.append(path)
        self.frame_counter += 1

        count = len(self._frames)
        if self.automatic_build and count >= _FIRST_AUTOMATIC_BUILD and count.bit_count() == 1:
            can_encode = ffmpeg.is_installed()
            if not can_encode and count == _FIRST_AUTOMATIC_BUILD:
                log.warn("the program ffmpeg is not on PATH, so there will be a GIF and no MP4")
            self.make_video(mp4=can_encode)

    def write_frames(self, images: Iterable[Any]) -> None:
        """`write_frame` for each image."""
        for img in images:
            self.write_frame(img)

    def clean_frames(self) -> None:
        """Deletes the numbered frames in the folder, and starts counting again."""
        for path in _frames_in(self.frame_directory):
            os.remove(path)
        self._frames.clear()
        self.frame_counter = 0

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        """Uses the frames that this manager wrote, or if it wrote none, those in its folder."""
        frames = self._frames or _frames_in(self.frame_directory)
        # The GIF comes first, since it can be made without ffmpeg.
        for suffix in [".gif"] * bool(gif) + [".mp4"] * bool(mp4):
            path = self.get_output_filename(suffix)
            make_video(frames, self.width or 0, self.height or 0, self.framerate, output_path=path)


def make_video(
    input_files: Sequence[Path] | Path,
    width: int = 0,
    height: int = 0,
    frame_rate: float = 24,
    crf: float = 20,
    output_path: Path = "video.mp4",
) -> None:
    """Makes a video or a GIF of image files: a list, or a pattern such as `frames/%06d.png`."""
    if isinstance(input_files, str | os.PathLike):
        input_files = _numbered(os.fspath(input_files))
    files = list(input_files)
    if not files:
        raise ValueError(f"there are no frames to make {os.fspath(output_path)!r} of")
    for path in files:
        if not os.path.isfile(path):
            raise FileError(f"there is no frame {os.fspath(path)!r}")
    with Recorder(output_path, frame_rate, crf=crf) as recorder:
        for path in files:
            image = to_pillow(imread(path, 3))
            recorder._add_pillow(image.resize((width or image.width, height or image.height)))


def mp4_to_gif(input_fn: Path, output_fn: Path, framerate: float) -> None:
    """Converts a video to a GIF of the same length, with `framerate` frames a second."""
    chain = f"fps={_positive(framerate)},split[a][b];[a]palettegen[colours];[b][colours]paletteuse"
    ffmpeg.convert(input_fn, output_fn, ["-vf", chain])


def scale_video(input_fn: Path, output_fn: Path, ratiow: float, ratioh: float) -> None:
    """Multiplies the width and the height."""
    _filter(input_fn, output_fn, f"scale=iw*{_positive(ratiow)}:ih*{_positive(ratioh)}")


def crop_video(
    input_fn: Path, output_fn: Path, x_begin: float, x_end: float, y_begin: float, y_end: float
) -> None:
    """Keeps a box, which is given in fractions of the size from the bottom left."""
    if not (0 <= x_begin < x_end <= 1 and 0 <= y_begin < y_end <= 1):
        raise ValueError("a box runs from 0 to 1 on each axis, and begins before it ends")
    box = map(float, (x_end - x_begin, y_end - y_begin, x_begin, 1 - y_end))
    _filter(input_fn, output_fn, "crop=iw*{}:ih*{}:iw*{}:ih*{}".format(*box))


def accelerate_video(input_fn: Path, output_fn: Path, speed: float) -> None:
    """Makes a video play `speed` times as fast."""
    _filter(input_fn, output_fn, f"setpts=PTS/{_positive(speed)}")


def interpolate_frames(frame_dir: Path, mul: int = 4) -> None:
    """Fades from each PNG in a folder to the next in `mul` steps, into `./interpolated`."""
    if mul < 1:
        raise ValueError(f"mul must be at least 1, not {mul!r}")
    names = sorted(
        (name for name in os.listdir(frame_dir) if name.endswith(".png")), key=_by_number
    )
    os.makedirs("interpolated", exist_ok=True)
    images = (imread(os.path.join(frame_dir, name), 3) for name in names)
    for k, (before, after) in enumerate(itertools.pairwise(images)):
        for step in range(mul):
            blend = before + (after - before.astype(float)) * (step / mul)
            imwrite(blend.round().astype("uint8"), f"interpolated/{k * mul + step:05d}.png")


def _filter(source: Path, output: Path, chain: str) -> None:
    is_gif = os.fspath(output).lower().endswith(".gif")
    ffmpeg.convert(source, output, ["-vf", chain] if is_gif else ffmpeg.h264([chain]))


def _positive(number: float) -> float:
    if not number > 0:
        raise ValueError(f"expected a positive number, but got {number!r}")
    return float(number)


def _frames_in(folder: str) -> list[str]:
    names = filter(_FRAME_NAME.fullmatch, os.listdir(folder))
    return [os.path.join(folder, name) for name in sorted(names, key=_by_number)]


def _by_number(name: str) -> list[Any]:
    """Sorts `9.png` before `10.png`."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


def _numbered(pattern: str) -> list[str]:
    """The files that a pattern gives for 0 or 1 and the numbers after it, up to the first gap."""
    number = re.search(r"%\d*d(?=[^%]*$)", pattern)
    if number is None:
        raise ValueError(f"{pattern!r} needs a place for the frame's number, such as %06d")

    def name(k: int) -> str:
        return pattern[: number.start()] + number[0] % k + pattern[number.end() :]

    first = 0 if os.path.exists(name(0)) else 1
    return list(itertools.takewhile(os.path.exists, map(name, itertools.count(first))))
