"""Textures: formats, filtering, transfers and mistakes."""

import numpy as np
import pytest
from PIL import Image

import liangyi as ti
from liangyi.math import vec4

map_coordinates = pytest.importorskip("scipy.ndimage").map_coordinates

Format = ti.Format
Colours = ti.types.ndarray(vec4, 1)
close, equal = np.testing.assert_allclose, np.testing.assert_array_equal


def sampled(texture, points):
    @ti.kernel
    def sample(
        texture: ti.types.texture(texture.num_dims),
        points: ti.types.ndarray(ti.types.vector(texture.num_dims), 1),
        out: Colours,
    ):
        for i in points:
            out[i] = texture.sample_lod(points[i], 0.0)

    out = np.zeros((len(points), 4), np.float32)
    sample(texture, np.array(points, np.float32), out)
    return out


def stored_and_fetched(fmt, colour):
    texture = ti.Texture(fmt, (3, 2))

    @ti.kernel
    def paint(texture: ti.types.rw_texture(num_dimensions=2, fmt=fmt, lod=0), colour: vec4):
        for i, j in texture:
            texture.store(ti.Vector([i, j]), colour)

    @ti.kernel
    def fetch(texture: ti.types.texture(num_dimensions=2)) -> vec4:
        return ti.cast(texture.fetch(ti.Vector([2, 1]), 0), float)

    paint(texture, colour)
    return texture.to_numpy()[2, 1].tolist(), fetch(texture).to_list()


@pytest.mark.parametrize(
    ("fmt", "colour", "stored", "fetched"),
    [
        ("r32f", [0.5, 1, 2, 3], [0.5], [0.5, 0, 0, 1]),
        ("rgb16f", [0.5, -1, 2049, 3], [0.5, -1, 2048], [0.5, -1, 2048, 1]),
        ("rgba8", [0.2, 7, -1, np.nan], [51, 255, 0, 0], [0.2, 1, 0, 0]),
        ("bgra8", [0.2, 0.4, 0.6, 1], [51, 102, 153, 255], [0.2, 0.4, 0.6, 1]),
        ("rg16", [0.2, 1, 0, 0], [13107, 65535], [0.2, 1, 0, 1]),
        ("rgba8srgb", [0.50289, 0.00304, 1, 0.2], [188, 10, 255, 51], [0.50289, 0.00304, 1, 0.2]),
        ("rgba8i", [-200, 200, -3, np.nan], [-128, 127, -3, 0], [-128, 127, -3, 0]),
        ("rg32u", [-1, 1e10, 0, 0], [0, 2**32 - 1], [0, 2**32, 0, 1]),
    ],
)
def test_formats(fmt, colour, stored, fetched):
    found = stored_and_fetched(Format[fmt], colour)
    assert found[0] == stored
    close(found[1], fetched, atol=1e-5)


def test_integers_keep_all_their_bits():
    texture = ti.Texture(Format.rg32i, 2)

    @ti.kernel
    def count(texture: ti.types.rw_texture(1, fmt=Format.rg32i)):
        for index in ti.grouped(texture):
            texture.store(index, texture.load(index) + texture.shape[0])

    texture.from_numpy([[2**31 - 4, -5], [2**24 + 1, 0]])
    count(texture)
    assert texture.to_numpy().tolist() == [[2**31 - 2, -3], [2**24 + 3, 2]]


@pytest.mark.parametrize("shape", [(5,), (4, 7), (3, 1, 4)], ids=len)
@pytest.mark.parametrize(
    ("wrap", "mode"), [("repeat", "grid-wrap"), ("clamp", "nearest"), ("mirror", "reflect")]
)
@pytest.mark.parametrize(("filter_", "order"), [("linear", 1), ("nearest", 0)])
def test_filtering_against_scipy(shape, wrap, mode, filter_, order):
    rng = np.random.default_rng(0)
    texels = rng.integers(0, 256, (*shape, 2), np.uint8)
    texture = ti.Texture(Format.rg8, shape, filter=filter_, wrap=wrap)
    texture.from_numpy(texels)
    points = rng.uniform(-2, 3, (60, len(shape)))
    positions = (points * shape - 0.5).T
    channels = [map_coordinates(texels[..., k] / 255, positions, None, order, mode) for k in (0, 1)]
    close(sampled(texture, points), np.stack([*channels, [0] * 60, [1] * 60], 1), atol=1e-5)


def test_the_edges_repeat_by_default_and_no_coordinate_leaves_the_texture():
    ti.init(debug=True)
    texture = ti.Texture(Format.r32f, (4,))
    texture.from_numpy([0, 1, 2, 5])
    points = [[0], [1], [0.125], [0.25], [-1e-9], [1e30], [np.inf], [np.nan]]
    assert sampled(texture, points)[:6, 0].tolist() == [2.5, 2.5, 0, 0.5, 2.5, 2.5]


def test_outside_the_texture_a_fetch_gives_zeros_and_a_store_raises():
    texture = ti.Texture(Format.r32f, (2, 2))
    texture.from_numpy(np.ones((2, 2)))

    @ti.func
    def corner(texture: ti.types.texture(2), i, level):
        return texture.fetch([i, 1], level).sum()

    @ti.kernel
    def look(texture: ti.types.texture(2), n: int) -> vec4:
        return [corner(texture, i, level) for i, level in ((n, 0), (-n, 0), (n + 1, 0), (n, n))]

    @ti.kernel
    def write(texture: ti.types.rw_texture(2, fmt=Format.r32f), n: int):
        texture.store([n, 0], vec4(1))

    assert look(texture, 1).to_list() == [2, 0, 0, 0]
    with pytest.raises(ti.TaichiAssertionError, match="texture"):
        write(texture, 2)
        ti.sync()


def test_one_kernel_serves_any_size_and_tells_formats_apart():
    Job = ti.types.argpack(texture=ti.types.texture(1), gain=float)

    @ti.kernel
    def red(job: Job) -> float:
        return job.gain * job.texture.sample_lod(0.5, 0).r

    for fmt, size, expected in ("r8", 1, 0.4), ("r8", 9, 0.4), ("r8u", 9, 102):
        texture = ti.Texture(Format[fmt], size)
        texture.from_numpy([51] * size)
        assert red(Job(texture, 2)) == pytest.approx(expected)
    assert red._specializations == 2


@pytest.mark.parametrize("kind", ["field", "ndarray"])
def test_from_a_container(kind):
    def loaded(fmt, shape, dtype, data):
        source, texture = getattr(ti, kind)(dtype, data.shape[:2]), ti.Texture(fmt, shape)
        source.from_numpy(data)
        getattr(texture, f"from_{kind}")(source)
        return texture.to_numpy()

    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    equal(loaded(Format.r32f, (3, 2), ti.f32, data)[..., 0], data.T)
    equal(loaded(Format.r32f, (2, 2), ti.f32, data[:, :2])[..., 0], data[:, :2].T)
    equal(loaded(Format.r32f, (2, 3), ti.f32, data)[..., 0], data)
    packed = np.full((1, 1), 0x04030201, np.uint32)
    assert loaded(Format.rgba8, (1, 1), ti.u32, packed).ravel().tolist() == [1, 2, 3, 4]
    assert loaded(Format.bgra8, (1, 1), ti.u32, packed).ravel().tolist() == [3, 2, 1, 4]
    colour = np.array([[[0.2, 2, -1]]], np.float32)
    assert loaded(Format.rgba8, (1, 1), ti.math.vec3, colour).ravel().tolist() == [51, 255, 0, 255]


@pytest.mark.parametrize("fmt", [Format.rgba8, Format.rgba32f], ids=str)
def test_images(fmt):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
    texture = ti.Texture(fmt, (4, 2))
    texture.from_image(Image.fromarray(pixels))
    close(sampled(texture, [[0.375, 0.25]]) * 255, [[60, 70, 80, 255]], atol=1e-4)
    equal(np.asarray(texture.to_image()), pixels)
    with pytest.raises(ValueError, match=r"the image is \(2, 4\)"):
        texture.from_image(Image.new("RGB", (2, 4)))


def test_in_a_graph():
    @ti.kernel
    def paint(target: ti.types.rw_texture(1, fmt=Format.r32f)):
        for i in target:
            target.store(i, vec4(i))

    @ti.kernel
    def look(source: ti.types.texture(1), out: Colours):
        out[0] = source.sample_lod(0.5, 0)

    Arg, kinds, builder = ti.graph.Arg, ti.graph.ArgKind, ti.graph.GraphBuilder()
    read_only = Arg(kinds.TEXTURE, "t", ndim=1)
    with pytest.raises(ti.TaichiCompilationError, match="does not suit"):
        builder.dispatch(paint, read_only)
    builder.dispatch(paint, Arg(kinds.RWTEXTURE, "t", ndim=1, fmt=Format.r32f))
    builder.dispatch(look, read_only, Arg(kinds.NDARRAY, "out", vec4, 1))
    graph, out = builder.compile(), ti.ndarray(vec4, 1)
    graph.run({"t": ti.Texture(Format.r32f, 4), "out": out})
    assert out[0].to_list() == [1.5, 0, 0, 1]
    with pytest.raises(ti.TaichiRuntimeError, match="Texture of r8"):
        graph.run({"t": ti.Texture(Format.r8, 4), "out": out})


def test_the_wrong_argument():
    @ti.kernel
    def write(target: ti.types.rw_texture(2, fmt=Format.rgba8)):
        target.store([0, 0], vec4(1))

    write(ti.Texture(Format.rgba8, (2, 2)))
    for wrong in ti.Texture(Format.rgba8u, (2, 2)), ti.Texture(Format.rgba8, 2), np.zeros((2, 2)):
        with pytest.raises(ti.TaichiRuntimeTypeError, match="'target' must be"):
            write(wrong)


@pytest.mark.filterwarnings("ignore:.*is plain Python")
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda t: t.store([0, 0], vec4(1)), "rw_texture"),
        (lambda t: t.fetch([0.5, 0.5], 0), "must be of integers"),
        (lambda t: t.sample_lod([0, 0, 0], 0), "vector of 2"),
        (lambda t: t[0, 0], "takes no subscript"),
    ],
    ids=["store", "float", "rank", "subscript"],
)
def test_the_wrong_use(use, message):
    @ti.kernel
    def run(texture: ti.types.texture(2)):
        use(texture)

    with pytest.raises(ti.TaichiTypeError, match=message):
        run(ti.Texture(Format.r8, (2, 2)))


def test_what_cannot_be_made():
    with pytest.raises(ti.TaichiCompilationError, match="needs a fmt"):
        ti.types.rw_texture(2)
    with pytest.raises(ti.TaichiRuntimeError, match="format unknown"):
        ti.Texture(Format.unknown, 2)
    with pytest.raises(ti.TaichiRuntimeError, match="1, 2 or 3"):
        ti.Texture(Format.r8, (1, 1, 1, 1))
    with pytest.raises(ValueError, match="wrap must be one of"):
        ti.Texture(Format.r8, 2, wrap="border")
    with pytest.raises(OverflowError, match="0 to 255"):
        ti.Texture(Format.r8, 2).from_numpy([1, 256])
