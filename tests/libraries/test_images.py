"""Reading and writing images."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image

import liangyi as ti


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(1).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def test_the_origin_is_at_the_bottom_left(tmp_path):
    ti.init()
    pixels = ti.Vector.field(3, ti.f32, (3, 2))
    pixels[2, 0] = [1, 0.5, 0]
    ti.tools.imwrite(pixels, tmp_path / "a.png")
    rows = np.asarray(Image.open(tmp_path / "a.png"))
    assert rows.tolist() == [[[0, 0, 0]] * 3, [[0, 0, 0], [0, 0, 0], [255, 127, 0]]]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [8, 16])
def test_png_keeps_every_bit(channels, bits, tmp_path):
    pixels = noise(7, 5, channels, dtype=np.dtype(f"u{bits // 8}"))
    ti.tools.imwrite(pixels, tmp_path / "a.png", bits=bits)
    np.testing.assert_array_equal(
        ti.tools.imread(tmp_path / "a.png", bits=bits), pixels, strict=True
    )
    np.testing.assert_array_equal(ti.tools.imread(tmp_path / "a.png"), pixels >> (bits - 8))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_another_decoder_reads_sixteen_bits(tmp_path):
    pixels = noise(7, 5, 3, dtype=np.uint16)
    ti.tools.imwrite(pixels, tmp_path / "a.png", bits=16)
    command = ["ffmpeg", "-i", tmp_path / "a.png", "-f", "rawvideo", "-pix_fmt", "rgb48le", "-"]
    decoded = subprocess.run(command, capture_output=True, check=True).stdout
    assert decoded == pixels.swapaxes(0, 1)[::-1].tobytes()


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("dtype", "channels"),
    [("u2", 1), ("u2", 3), ("u2", 4), *((t, 1) for t in ("i1", "i2", "i4", "f4"))],
)
def test_another_writers_tiff_keeps_its_values(dtype, channels, order, compression, tmp_path):
    rows = (noise(5, 7, channels, dtype=np.uint16).astype(int) - 30_000).astype(dtype)
    options = {"photometric": "rgb" if channels > 1 else "minisblack", "rowsperstrip": 2}
    tifffile.imwrite(
        tmp_path / "a.tif", rows.squeeze(), byteorder=order, compression=compression, **options
    )
    pixels = rows[::-1].swapaxes(0, 1)
    np.testing.assert_array_equal(ti.tools.imread(tmp_path / "a.tif", bits=16), pixels, strict=True)
    by_default = (pixels >> 8).astype("u1") if dtype == "u2" else pixels
    np.testing.assert_array_equal(ti.tools.imread(tmp_path / "a.tif"), by_default, strict=True)


def test_deep_colours_are_read_exactly_or_refused(tmp_path):
    planes, path = noise(3, 5, 7, dtype=np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(ti.tools.imread(path, bits=16), planes.T[:, ::-1])
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate", compression="zlib")
    np.testing.assert_array_equal(ti.tools.imread(path), planes.T[:, ::-1] >> 8)
    with pytest.raises(OSError, match="save it as interleaved RGB"):
        ti.tools.imread(path, bits=16)
    (tmp_path / "a.ppm").write_bytes(b"P6 1 1 65535 abcdef")
    with pytest.raises(OSError, match="only 8 of its bits"):
        ti.tools.imread(tmp_path / "a.ppm", bits=16)


@pytest.mark.parametrize(("dtype", "channels"), [("u2", 1), ("u2", 3), ("u2", 4), ("i2", 1)])
def test_another_reader_finds_our_values_in_a_tiff(dtype, channels, tmp_path):
    pixels = noise(7, 5, channels, dtype=np.uint16).astype(dtype)
    ti.tools.imwrite(pixels, tmp_path / "a.tif")
    rows = np.atleast_3d(tifffile.imread(tmp_path / "a.tif"))
    np.testing.assert_array_equal(rows[::-1].swapaxes(0, 1), pixels, strict=True)
    np.testing.assert_array_equal(ti.tools.imread(tmp_path / "a.tif", bits=16), pixels)


@pytest.mark.parametrize(("name", "error"), [("a.bmp", 0), ("a.TIF", 0), ("a.jpg", 3)])
def test_other_formats(name, error, tmp_path):
    pixels = np.full((16, 8, 4), (200, 100, 50, 255), np.uint8)
    ti.tools.imwrite(pixels, tmp_path / name)
    assert abs(ti.tools.imread(tmp_path / name, 4).astype(int) - pixels).max() <= error


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([-1, np.nan, 0.999, 0.5, np.inf], "f4"), [0, 0, 254, 127, 255]),
        (np.array([0, 0.25, 1], "f2"), [0, 63, 255]),
        (np.array([255, 256, 65535], "u2"), [0, 1, 255]),
        (np.array([2**63, 2**64 - 1], "u8"), [128, 255]),
        (np.array([False, True]), [0, 255]),
    ],
)
def test_each_type_has_its_white(values, expected, tmp_path):
    ti.tools.imwrite(values[:, None], tmp_path / "a.png")
    assert ti.tools.imread(tmp_path / "a.png").ravel().tolist() == expected


def test_palettes_and_conversions(tmp_path):
    path = tmp_path / "a.png"
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([255, 0, 0, 0, 0, 255])
    image.save(path)
    assert ti.tools.imread(path)[:, 0].tolist() == [[255, 0, 0], [0, 0, 255]]
    assert ti.tools.imread(path, 1)[:, 0].tolist() == [[76], [28]]
    assert ti.tools.imread(path, bits=16)[0, 0].tolist() == [65535, 0, 0]
    image.save(path, transparency=1)
    assert ti.tools.imread(path)[:, 0].tolist() == [[255, 0, 0, 255], [0, 0, 255, 0]]
    assert ti.tools.imread(path, 2)[:, 0].tolist() == [[76, 255], [28, 0]]
    Image.frombytes("1", (2, 1), b"\x80").save(path)
    assert ti.tools.imread(path, 4)[:, 0].tolist() == [[255] * 4, [0, 0, 0, 255]]


def test_resizing_picks_the_nearest_pixel():
    pixels = np.arange(6).reshape(3, 2)
    assert ti.tools.imresize(pixels, 2, 4).tolist() == [[0, 0, 1, 1], [2, 2, 3, 3]]
    assert ti.tools.imresize(noise(4, 5, 3), 9).shape == (9, 9, 3)
    with pytest.raises(ValueError, match="cannot be resized"):
        ti.tools.imresize(pixels, 0)


@pytest.mark.parametrize(
    ("pixels", "name", "error", "message"),
    [
        (np.zeros((2, 2), int), "a.png", ValueError, "int64 does not say which value is white"),
        (np.zeros((2, 2, 5)), "a.png", AssertionError, r"got \(2, 2, 5\)"),
        (np.zeros(4), "a.png", AssertionError, r"got \(4,\)"),
        (np.zeros((0, 2)), "a.png", AssertionError, r"got \(0, 2\)"),
        (np.zeros((2, 2)), "a.txt", RuntimeError, "must end in an image format"),
        (np.zeros((2, 2)), "no/a.png", RuntimeError, "a.png': No such file"),
        (np.zeros((2, 2, 3)), "a.xbm", RuntimeError, "cannot write .*a.xbm"),
    ],
)
def test_a_failed_write_leaves_what_was_there(pixels, name, error, message, tmp_path):
    old = tmp_path / os.path.basename(name)
    old.write_text("precious")
    with pytest.raises(error, match=message):
        ti.tools.imwrite(pixels, tmp_path / name)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(old, "precious")]


def test_unreadable_files_are_named(tmp_path):
    ti.tools.imwrite(noise(50, 50, 3), tmp_path / "cut.png")
    os.truncate(tmp_path / "cut.png", 3000)
    (tmp_path / "text.png").write_text("not an image")
    for name in "cut.png", "text.png", "absent.png":
        with pytest.raises(RuntimeError, match=f"cannot read the image .*{name}"):
            ti.tools.imread(tmp_path / name)
