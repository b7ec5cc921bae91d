"""GIF and video."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageSequence

import liangyi as ti
from liangyi.tools import video

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(k, size=(33, 17)):
    """Red that grows with `k`, and a green bottom left quarter."""
    pixels = np.zeros((*size, 3), np.uint8)
    pixels[..., 0] = 30 * k
    pixels[: size[0] // 2, : size[1] // 2] = (0, 200, 0)
    return pixels


def gif_frames(path):
    with Image.open(path) as gif:
        return [
            (np.asarray(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]


def decoded(path):
    """The frames of a video, as [frame, row, column, channel]."""

    def output(*command):
        return subprocess.run(command, capture_output=True, check=True).stdout

    source = f"file:{path}"
    stream = json.loads(output("ffprobe", "-show_streams", "-of", "json", source))["streams"][0]
    assert (stream["codec_name"], stream["pix_fmt"]) == ("h264", "yuv420p")
    raw = output("ffmpeg", "-i", source, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, stream["height"], stream["width"], 3)


def test_a_gif_keeps_few_colours_exactly_and_its_pace():
    with ti.tools.Recorder("a.gif", framerate=30) as recorder:
        for k in range(6):
            recorder.add(frame(k))
    frames = gif_frames("a.gif")
    assert sum(duration for _, duration in frames) == 200
    for k, (rows, _) in enumerate(frames):
        np.testing.assert_array_equal(rows, frame(k).swapaxes(0, 1)[::-1])
    with pytest.raises(ValueError, match="closed"):
        recorder.add(frame(0))


def test_a_gif_comes_close_to_many_colours():
    x, y = np.mgrid[:1:200j, :1:200j]
    pixels = np.dstack([x, y, x * y])
    with ti.tools.Recorder("a.gif") as recorder:
        recorder.add(pixels)
    assert abs(ti.tools.imread("a.gif") / 255 - pixels).mean() < 0.025


def test_an_image_format_gets_the_last_frame_and_no_frames_make_no_file():
    with ti.tools.Recorder("a.png") as recorder, ti.tools.Recorder("b.gif"):
        recorder.add(frame(1))
        recorder.add(frame(2))
    np.testing.assert_array_equal(ti.tools.imread("a.png"), frame(2))
    assert os.listdir() == ["a.png"]


@needs_ffmpeg
def test_a_video_has_its_frames_and_its_name_stays_text():
    name = "-y $(touch oops); 'a':%03d.mp4"
    with ti.tools.Recorder(name) as recorder:
        for k in range(4):
            recorder.add(frame(k))
        recorder.add(frame(4, (66, 34)))
    assert os.listdir() == [name]
    frames = decoded(name)
    assert frames.shape == (5, 18, 34, 3)
    np.testing.assert_allclose(frames[:, 2, -5, 0], [0, 30, 60, 90, 120], atol=8)
    np.testing.assert_allclose(frames[0, -4, 2], [0, 200, 0], atol=8)


def test_a_recorder_refuses_before_the_first_frame(monkeypatch):
    monkeypatch.setenv("PATH", "")
    for name, message in ("a.mp4", "ffmpeg on PATH"), ("a.wav", "must end"), ("b/a.gif", "folder"):
        with pytest.raises(RuntimeError, match=message):
            ti.tools.Recorder(name)
    with pytest.raises(ValueError, match="frame rate"):
        ti.tools.Recorder("a.gif", 0)


@needs_ffmpeg
def test_the_manager_builds_as_frames_double():
    manager = ti.tools.VideoManager("out", "film.mp4", width=64, height=32)
    manager.write_frames(frame(k) for k in range(5))
    assert len(gif_frames("out/film.gif")) == 4
    assert ti.tools.imread("out/frames/000004.png").shape == (33, 17, 3)
    manager.make_video(gif=False)
    assert decoded(manager.get_output_filename(".mp4")).shape == (5, 32, 64, 3)
    open("out/frames/mine.png", "w").close()
    manager.clean_frames()
    assert os.listdir(manager.get_frame_directory()) == ["mine.png"]


def test_the_videos_of_a_sweep_keep_their_own_names_and_frames():
    names = "dt0.1", "dt0.2.gif"
    managers = [ti.tools.VideoManager("out", name, automatic_build=False) for name in names]
    for k, manager in enumerate(managers):
        manager.write_frame(frame(k + 1))
    for manager in managers:
        manager.make_video(mp4=False)
    assert [gif_frames(f"out/dt0.{k}.gif")[0][0][0, -1, 0] for k in (1, 2)] == [30, 60]


def test_frames_of_sixteen_bits_keep_their_shade():
    ti.tools.imwrite(np.full((2, 2), 0x4000, np.uint16), "0.png", bits=16)
    video.make_video("%d.png", output_path="a.gif")
    assert gif_frames("a.gif")[0][0].max() == 0x40


def test_a_recorder_that_is_never_closed_still_writes(python):
    python("""
        import numpy as np
        import liangyi as ti

        recorder = ti.tools.Recorder("a.gif")
        for shade in 0.0, 1.0:
            recorder.add(np.full((2, 2), shade))
    """)
    assert len(gif_frames("a.gif")) == 2


def test_the_manager_saves_what_it_can_without_ffmpeg(monkeypatch, capsys):
    class Invert:
        def process(self, pixels):
            return 255 - pixels

    ti.reset()
    monkeypatch.setenv("PATH", "")
    manager = ti.tools.VideoManager("out", post_processor=Invert())
    manager.write_frames(frame(k) for k in range(5))
    assert "ffmpeg is not on PATH" in capsys.readouterr().err
    with pytest.raises(RuntimeError, match="ffmpeg"):
        manager.make_video()
    reds = [rows[0, -1, 0] for rows, _ in gif_frames("out/video.gif")]
    assert reds == [255, 225, 195, 165, 135]


@needs_ffmpeg
def test_editing_videos():
    for k in range(8):
        ti.tools.imwrite(frame(k, (64, 32)), f"f{k + 1:02d}.png")
    video.make_video("f%02d.png", frame_rate=8, output_path="a.mp4")
    video.crop_video("a.mp4", "b.mp4", 0, 0.25, 0, 0.25)
    video.scale_video("b.mp4", "b.mp4", 2, 1)
    corner = decoded("b.mp4")
    assert corner.shape == (8, 8, 32, 3)
    assert corner[..., 1].min() > 180
    video.accelerate_video("a.mp4", "c.mp4", 2)
    video.mp4_to_gif("c.mp4", "c.gif", 8)
    assert 400 <= sum(duration for _, duration in gif_frames("c.gif")) <= 760
    with pytest.raises(RuntimeError, match=r"(?s)ffmpeg could not write 'b.mp4'.*absent\.mp4"):
        video.scale_video("absent.mp4", "b.mp4", 2, 2)
    assert os.path.getsize("b.mp4") > 0


def test_interpolating_frames():
    for k in range(3):
        ti.tools.imwrite(frame(2 * k), f"{k + 8}.png")
    video.interpolate_frames(".", mul=2)
    for k in range(4):
        np.testing.assert_array_equal(ti.tools.imread(f"interpolated/{k:05d}.png"), frame(k))
