"""Runs the program ffmpeg, with no shell."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

from liangyi._media.common import FileError, Path, replacing


def is_installed() -> bool:
    return shutil.which("ffmpeg") is not None


def require() -> None:
    if not is_installed():
        raise RuntimeError(
            "video needs the program ffmpeg on PATH; install it, for example with "
            "'apt install ffmpeg', or write a GIF, which does not need it"
        )


def file_argument(path: Path) -> str:
    """Spells a path so that ffmpeg cannot take it for an option or an address."""
    return f"file:{os.path.abspath(path)}"


def h264(filters: Sequence[str] = (), crf: float = 20) -> list[str]:
    """Options for video that any player shows. An odd width or height gains a black line."""
    chain = ",".join([*filters, "format=yuv444p,pad=ceil(iw/2)*2:ceil(ih/2)*2:0:0"])
    codec = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    return ["-vf", chain, *codec, "-crf", str(float(crf))]


@contextlib.contextmanager
def writing(output: Path, options: Sequence[str]) -> Iterator[IO[bytes]]:
    """Gives the standard input of an ffmpeg that writes `output`, and then waits for it."""
    require()
    with replacing(output) as partial, tempfile.TemporaryFile() as messages:
        command = ["ffmpeg", "-y", "-nostdin", "-v", "error", *options, file_argument(partial)]
        # In its own session, Ctrl-C does not reach it, so the frames so far can still be saved.
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=messages, stderr=messages, start_new_session=True
        )
        assert process.stdin is not None
        try:
            with contextlib.suppress(BrokenPipeError), process.stdin:
                yield process.stdin
            process.wait()
        finally:
            process.kill()
            process.wait()
        if process.returncode != 0:
            messages.seek(0)
            reason = messages.read().decode(errors="replace").strip()
            raise FileError(f"ffmpeg could not write {os.fspath(output)!r}: {reason}")


def convert(source: Path, output: Path, options: Sequence[str]) -> None:
    with writing(output, ["-i", file_argument(source), *options]):
        pass
