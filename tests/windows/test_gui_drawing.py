"""`ti.GUI` off screen, against each shape's definition computed for every pixel."""

import numpy as np
import pytest
from PIL import Image

import liangyi as ti

RES = (70, 45)  # Neither side is a multiple of the blocks that pixels are packed in.
PIXELS = np.stack(np.meshgrid(*map(np.arange, RES), indexing="ij"), axis=-1).astype(float)


@pytest.fixture
def gui():
    with ti.GUI("test", RES, show_gui=False) as window:
        yield window


def rgb(gui):
    return gui.get_image()[..., :3]


def blended(coverages, colors):
    image = np.zeros((*RES, 3))
    for coverage, color in zip(coverages, colors, strict=True):
        image += (np.array(ti.hex_to_rgb(color)) - image) * np.clip(coverage, 0, 1)[..., None]
    return image


def distance_to_segment(a, b):
    offsets, along = PIXELS + 0.5 - a, b - a
    share = np.clip(offsets @ along / max(along @ along, 1e-30), 0, 1)
    return np.linalg.norm(offsets - share[..., None] * along, axis=-1)


def random_shapes(corners, n=150):
    random = np.random.default_rng(corners)
    points = random.uniform(-0.2, 1.2, (corners, n, 2)).astype(np.float32)
    return points, random.choice([0, 0.4, 1, 1.5, 2.3, 6], n), random.integers(0, 1 << 24, n)


def saved(gui, tmp_path):
    gui.show(tmp_path / "frame.png")
    return np.asarray(Image.open(tmp_path / "frame.png"))[::-1].swapaxes(0, 1)


def test_circles(gui):
    (centers,), radii, colors = random_shapes(1)
    gui.circles(centers, radii, colors)
    distances = np.linalg.norm(PIXELS - (centers * RES)[:, None, None], axis=-1)
    together = rgb(gui)
    np.testing.assert_allclose(
        together, blended(radii[:, None, None] - distances, colors), atol=1e-4
    )

    gui.clear()
    for center, radius, color in zip(centers, radii, colors, strict=True):
        gui.circle(center, color, radius)
    np.testing.assert_array_equal(rgb(gui), together)


def test_lines(gui):
    (begin, end), radii, colors = random_shapes(2, n=60)
    end[-15:-10, 0], end[-10:-5, 1], end[-5:] = begin[-15:-10, 0], begin[-10:-5, 1], begin[-5:]
    gui.lines(begin, end, radii, colors)
    distances = np.array([*map(distance_to_segment, begin * RES, end * RES)])
    np.testing.assert_allclose(
        rgb(gui), blended(radii[:, None, None] - distances, colors), atol=1e-4
    )


def test_triangles(gui):
    corners, _, colors = random_shapes(3, n=20)
    gui.triangles(*corners, color=colors)

    def inside(triangle):
        edges = zip(triangle, np.roll(triangle, 1, axis=0), strict=True)
        sides = np.array([(PIXELS + 0.5 - a) @ [a[1] - b[1], b[0] - a[0]] for a, b in edges])
        return (sides >= 0).all(0) | (sides <= 0).all(0)

    expected = blended(map(inside, corners.swapaxes(0, 1) * RES), colors)
    np.testing.assert_allclose(rgb(gui), expected, atol=1e-6)


def test_triangles_leave_no_seam_on_the_centres_of_pixels():
    gui = ti.GUI("test", 9, show_gui=False)
    corners = [(0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1), (0.5, 1), (0, 1), (0, 0.5)]
    for k in range(8):
        gui.triangle((0.5, 0.5), corners[k - 1], corners[k])
    assert rgb(gui).min() == 1


def test_wild_numbers_draw_nothing_or_are_clipped(gui):
    wild = [np.nan, np.inf, -np.inf]
    for bad in wild:
        gui.circle((bad, 0.5), radius=3)
        gui.line((0.5, 0.5), (0.5, bad))
        gui.triangle((0, 0), (1, 0), (bad, 1))
        gui.text("x", (bad, 0.5))
    for radius in (np.nan, -2, -np.inf):
        gui.circle((0.5, 0.5), radius=radius)
        gui.line((0, 0), (1, 1), radius)
    gui.circles(np.array([[1e30, 0.5], [0.5, -1e30]]))
    gui.lines(np.zeros((0, 2)), [])
    assert not rgb(gui).any()

    gui.line((-1e6, 0.5), (1e6, 0.5))
    assert (rgb(gui)[:, 22] == 1).all() and rgb(gui)[..., 0].sum() == RES[0]
    gui.circle((0.5, 0.5), 0x00FF00, radius=1e30)
    assert (rgb(gui) == (0, 1, 0)).all()


def test_a_palette_and_fields_as_arguments(gui):
    centers, indices = ti.Vector.field(2, float, 2), ti.field(int, 2)
    centers.from_numpy(np.array([[0.2, 0.4], [0.8, 0.4]]))
    indices[0] = 1
    gui.circles(centers, 3, palette=[0xFF0000, 0x0000FF], palette_indices=indices)
    assert rgb(gui)[[14, 56], 18].tolist() == [[0, 0, 1], [1, 0, 0]]


def test_compound_shapes_are_made_of_simple_ones(gui):
    def picture(*calls):
        gui.clear()
        for call, *arguments in calls:
            call(*arguments)
        return rgb(gui)

    def same(call, *parts):
        assert picture(call).any()
        np.testing.assert_allclose(picture(call), picture(*parts), atol=1e-4)

    a, b, c, d = (0.1, 0.9), (0.6, 0.9), (0.6, 0.2), (0.1, 0.2)
    same((gui.rect, a, c), (gui.lines, [a, b, c, d], [b, c, d, a]))
    tip, barb = (0.7, 0.5), 0.1 / np.sqrt(2)
    barbs = [(0.7 - barb, 0.5 - barb), (0.7 - barb, 0.5 + barb)]
    same((gui.arrow, (0.2, 0.5), (0.5, 0)), (gui.lines, [(0.2, 0.5), tip, tip], [tip, *barbs]))
    cells = [(0.25, 0.5), (0.75, 0.5)]
    same((gui.point_field, np.array([[2], [4]])), (gui.circles, cells, np.array([2, 4])))
    vectors = np.array([[[0.1, 0.2]], [[0, -0.3]]])
    same((gui.arrow_field, vectors), (gui.arrows, cells, vectors[:, 0]))
    flow = np.zeros((2, 2, 2))
    flow[1, 1] = 3, 4
    origins = [(0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)]
    same((gui.vector_field, flow, 1), (gui.arrows, origins, flow.reshape(4, 2) / 50))


def test_contour(gui):
    from matplotlib import colormaps

    gui.contour(np.array([[2.0, 2.0], [6.0, 6.0]]), normalize=True)
    expected = colormaps["plasma"](np.linspace(0, 1, RES[0]))[:, None, :3]
    np.testing.assert_allclose(rgb(gui), np.broadcast_to(expected, (*RES, 3)), atol=0.02)


def test_text_hangs_from_its_corner_and_is_clipped(gui):
    gui.text("Hg", (10 / 70, 40 / 45), font_size=20, color=0xFF0000)
    whole = rgb(gui)
    xs, ys, channels = np.nonzero(whole)
    assert 10 <= xs.min() <= 13 and 28 <= xs.max() <= 36
    assert 18 <= ys.min() <= 21 and 34 <= ys.max() < 40
    assert set(channels) == {0}

    gui.clear()
    gui.text("Hg", (-5 / 70, 55 / 45), font_size=20, color=0xFF0000)
    gui.text(" \n", (0.5, 0.5))
    np.testing.assert_array_equal(rgb(gui)[:-15, 15:], whole[15:, :-15])


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8", "?"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
def test_images_of_every_type_are_shown_upright(channels, dtype, fast, tmp_path):
    white = np.iinfo(dtype).max if dtype[0] == "u" else 1
    image = (np.random.default_rng(0).random((*RES, *channels)) * white).astype(dtype)
    expected = np.zeros((*RES, 3))
    values = image.reshape(*RES, -1)[..., :3] / np.float64(white)
    expected[..., : 2 if channels == (2,) else 3] = values
    gui = ti.GUI("test", RES, show_gui=False, fast_gui=fast)
    for layout in (image, np.asfortranarray(image[::-1])[::-1]):
        gui.set_image(layout)
        np.testing.assert_allclose(rgb(gui), expected, atol=1.01 / 255 if fast else 1e-6)
        error = expected * 255 - saved(gui, tmp_path)
        assert error.min() > -0.01 and error.max() < (1e-4 if dtype == "u1" else 1.001)


def test_shown_values_are_clipped(gui, tmp_path):
    image = np.zeros(RES, np.float32)
    image[:7, 0] = np.nan, -np.inf, -1, 0.999, 2, 1e20, np.inf
    gui.set_image(image)
    assert saved(gui, tmp_path)[:7, 0, 1].tolist() == [0, 0, 0, 254, 255, 255, 255]


def test_a_field_of_any_layout_is_copied_when_it_is_set(gui):
    pixels = ti.Vector.field(3, float)
    ti.root.dense(ti.ij, (10, 9)).dense(ti.ij, (7, 5)).place(pixels)
    image = np.random.default_rng(0).random((*RES, 3), np.float32)
    for field in (pixels, ti.Vector.field(3, float, RES, layout=ti.Layout.SOA)):
        field.from_numpy(image)
        gui.set_image(field)
        field.fill(0)
        np.testing.assert_array_equal(rgb(gui), image)


def test_show_counts_and_clears(tmp_path):
    gui = ti.GUI("test", RES, background_color=0x102030, show_gui=False)
    gui.clear(0xFF8000)
    assert (saved(gui, tmp_path) == (255, 128, 0)).all()
    assert (saved(gui, tmp_path) == (0x10, 0x20, 0x30)).all()
    assert (gui.frame, gui.running, gui.get_event()) == (2, True, False)


def test_waiting_for_a_key_without_a_window_closes_it(gui):
    assert gui.get_key_event().key == gui.EXIT
    assert not gui.running
    with pytest.raises(RuntimeError, match="would wait for ever"):
        gui.get_key_event()


def test_a_program_that_ignores_closing_is_stopped():
    gui = ti.GUI("test", RES)
    gui.running = False
    with pytest.raises(RuntimeError, match=r"while gui\.running"):
        for _ in range(10):
            gui.show()
    gui.running = True
    gui.show()
    assert gui.frame == 6


POINTS = np.zeros((3, 2))
MISTAKES = [
    (lambda gui: ti.GUI(res=(0, 5)), ValueError, "1 to 32767 pixels"),
    (lambda gui: ti.GUI(res=(1, 2, 3)), TypeError, "a width and a height"),
    (lambda gui: gui.set_image(np.zeros((45, 70))), AssertionError, r"\(45, 70\), but the window"),
    (lambda gui: gui.set_image(np.zeros((*RES, 5))), AssertionError, "1 to 4"),
    (lambda gui: gui.set_image(np.zeros(RES, int)), ValueError, "int64 has no agreed white"),
    (lambda gui: gui.set_image("cat.png"), ValueError, "array of numbers, not str"),
    (lambda gui: gui.circles(np.zeros((3, 3))), AssertionError, r"pos must have the shape \(n, 2"),
    (lambda gui: gui.circles(POINTS, np.ones(2)), AssertionError, "radius must be one number or 3"),
    (lambda gui: gui.circles(POINTS, color=(1, 0, 0)), ValueError, "not the tuple"),
    (lambda gui: gui.circles(POINTS, palette=[1]), AssertionError, "needs palette_indices"),
    (lambda gui: gui.circles(POINTS, 1, 0, [1], [0, 1, 0]), AssertionError, "has 1 colours"),
    (lambda gui: gui.lines(POINTS, POINTS[1:]), AssertionError, "end has 2 points, but begin"),
    (lambda gui: gui.circle(0.5), TypeError, "a pair of numbers"),
    (lambda gui: gui.line((0, 0), (1, 1), color="red"), TypeError, "such as 0xFF8000"),
    (lambda gui: setattr(gui, "fps_limit", 0), ValueError, "None for no limit"),
    (lambda gui: gui.show("/no/such/folder/frame.png"), RuntimeError, "frame.png"),
]


@pytest.mark.parametrize(("mistake", "error", "words"), MISTAKES)
def test_a_mistake_is_named_and_loses_nothing(mistake, error, words, gui):
    gui.clear(0xFFFFFF)
    with pytest.raises(error, match=words):
        mistake(gui)
    assert rgb(gui).min() == 1


def test_img_is_the_last_image_that_was_set_or_got():
    gui = ti.GUI("img", (4, 3), background_color=0xFF0000, show_gui=False)
    assert gui.img.shape == (4, 3, 4) and gui.img.dtype == np.float32 and not gui.img.any()
    for draws in False, True:
        gui.set_image(np.full((4, 3, 3), 0.25 + draws, np.float32))
        if draws:
            gui.circle((0.5, 0.5), radius=9)
        gui.show()
        assert (gui.img[..., :3] == 0.25 + draws).all()
    assert gui.get_image() is gui.img and gui.img[0, 0].tolist() == [1, 0, 0, 1]
    fast = ti.GUI("img", (4, 3), show_gui=False, fast_gui=True)
    fast.set_image(np.full((4, 3, 3), (0, 1, 1), np.float32))
    assert fast.img.tolist() == [0x00FFFF] * 12
