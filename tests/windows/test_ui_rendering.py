"""`ti.ui` off screen, against what geometry says each pixel should be."""

import numpy as np
import pytest
from PIL import Image

import liangyi as ti

SIDE = 100
RED, GREEN, BLUE, WHITE, BLACK = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 0, 0)
QUAD = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], np.float32)
FACES = np.array([0, 1, 2, 0, 2, 3])


@pytest.fixture
def window():
    window = ti.ui.Window("test", (SIDE, SIDE), show_window=False)
    yield window
    window.destroy()


@pytest.fixture
def scene(window):
    """Seen from z = 5, so that a unit in the plane z = 0 is 10 pixels."""
    camera = ti.ui.Camera()
    camera.position(0, 0, 5)
    camera.lookat(0, 0, 0)
    camera.fov(90)
    scene = window.get_scene()
    scene.set_camera(camera)
    scene.ambient_light(WHITE)
    return scene


def picture(window, scene=None):
    if scene:
        window.get_canvas().scene(scene)
    return window.get_image_buffer_as_numpy()[..., :3]


def box(image, color=None):
    """The left, right, bottom and top of what has been drawn."""
    xs, ys = np.nonzero(image.any(-1) if color is None else (image == color).all(-1))
    return xs.min(), xs.max() + 1, ys.min(), ys.max() + 1


def depth_at(distance):
    return 0.1 * (1000 - distance) / (999.9 * distance)


def field_of(rows, dtype=ti.f32):
    rows = np.array(rows)
    field = ti.Vector.field(rows.shape[1], dtype, len(rows))
    field.from_numpy(rows)
    return field


def test_flat_sizes_are_fractions_of_the_height():
    window = ti.ui.Window("test", (200, 100), show_window=False)
    canvas = window.get_canvas()
    centers = field_of([[0.25, 0.7], [0.75, 0.7]])
    canvas.circles(centers, 0.1, per_vertex_color=[RED, GREEN], per_vertex_radius=[0.1, 0.2])
    centers.fill(0.5)  # What was drawn is a copy.
    canvas.lines(field_of([[0.1, 0.2], [0, 0], [0.4, 0.2]]), 0.06, np.array([0, 2]), BLUE)
    canvas.triangles(field_of([[0.5, 0.1], [0.7, 0.1], [0.5, 0.3], [0.9, 0.9]]), WHITE)
    image = picture(window)
    assert image.shape == (200, 100, 3)
    assert box(image, RED) == (40, 60, 60, 80)
    assert box(image, GREEN) == (130, 170, 50, 90)
    assert (image == GREEN).all(-1).sum() == pytest.approx(np.pi * 400, rel=0.02)
    assert box(image, BLUE) == (20, 80, 17, 23)
    assert (image == WHITE).all(-1).sum() == 400


def test_an_image_is_upright_and_is_saved_so(window, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
    window.get_canvas().circles([[0.5, 0.5]], 0.2)
    window.get_canvas().set_image(pixels)
    np.testing.assert_allclose(picture(window) * 255, pixels, atol=1e-3)
    window.save_image(tmp_path / "frame.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "frame.png"), pixels.swapaxes(0, 1)[::-1])

    window.get_canvas().set_image(np.array([[0.0], [1.0]]))
    ramp = np.clip((np.arange(SIDE) + 0.5) / 50 - 0.5, 0, 1)
    np.testing.assert_allclose(picture(window)[:, 7, 2], ramp, atol=0.01)


@pytest.mark.parametrize("arch", ["cc", "vulkan", "opengl"])
def test_both_kinds_show_the_fields_of_other_back_ends(arch, window):
    ti.init(arch=getattr(ti, arch), enable_fallback=False)
    pixels, gui = ti.Vector.field(3, float, (SIDE, SIDE)), ti.GUI("test", SIDE, show_gui=False)

    @ti.kernel
    def paint(edge: int):
        for i, j in pixels:
            pixels[i, j].y = 1.0 if i < edge and j >= 50 else 0.0

    for edge in (10, 30):
        paint(edge)
        gui.set_image(pixels)
        window.get_canvas().set_image(pixels)
        assert box(picture(window)) == box(gui.get_image()[..., :3]) == (0, edge, 50, SIDE)


def test_plots(window):
    from matplotlib import colormaps

    canvas = window.get_canvas()
    canvas.contour(np.array([[3.0], [5.0]]), "viridis", normalize=True)
    expected = colormaps["viridis"]([0.0, 1.0])[:, :3]
    np.testing.assert_allclose(picture(window)[[0, -1], 0], expected, atol=0.01)
    flow = np.zeros((2, 2, 2))
    flow[1, 1] = 7, 0
    canvas.vector_field(flow, 1, scale=0.4, width=0.02, color=RED)
    assert box(picture(window)) == pytest.approx((50, 90, 45, 55), abs=1)


def test_each_frame_starts_with_only_the_background(window):
    canvas = window.get_canvas()
    canvas.set_background_color(BLUE)
    for end_frame in (window.show, window.get_image_buffer_as_numpy):
        canvas.circles([[0.2, 0.2]], 0.1, RED)
        end_frame()
        canvas.circles([[0.8, 0.8]], 0.1, RED)
        assert box(picture(window), RED) == (70, 90, 70, 90)
    window.show()
    assert (picture(window) == BLUE).all()


def test_depth_decides_and_can_be_read(window, scene):
    scene.mesh(QUAD + (1, 0, 1), FACES, color=RED)
    scene.mesh(field_of(QUAD), field_of(FACES.reshape(2, 3), ti.i32), color=GREEN)
    window.get_canvas().circles([[0.55, 0.5]], 0.02, BLUE)
    image = picture(window, scene)
    assert box(image, RED)[:2] == (50, 75) and box(image, GREEN) == (40, 50, 40, 60)
    assert tuple(image[55, 50]) == BLUE
    depth = ti.field(float, (SIDE, SIDE))
    window.get_depth_buffer(depth)
    found = [depth[45, 50], depth[70, 50], depth[50, 70]]
    assert found == pytest.approx([depth_at(5), depth_at(4), 0], abs=1e-6)
    np.testing.assert_array_equal(window.get_depth_buffer_as_numpy(), depth.to_numpy())


@pytest.mark.parametrize(
    ("faces", "options", "share"),
    [
        (FACES, {}, 0.8),
        (FACES[::-1], {}, 0),
        (FACES[::-1], {"two_sided": True}, 0.8),
        (FACES, {"normals": [[2, 0, 0]] * 4}, 0.6),
    ],
)
def test_light_falls_by_the_cosine(faces, options, share, window, scene):
    scene.ambient_light((0.1, 0.1, 0.1))
    scene.point_light((300, 0, 400), (1, 0.5, 0))
    scene.point_light((300, 0, 400), (0, 0, 0.25))
    scene.mesh(QUAD, faces, color=(1, 1, 0.5), **options)
    expected = (0.1 + share * np.array([1, 0.5, 0.25])) * (1, 1, 0.5)
    np.testing.assert_allclose(picture(window, scene)[50, 50], expected, atol=0.01)

    scene.mesh(QUAD, faces, color=WHITE)  # The lights are gone, and the ambient light is not.
    np.testing.assert_allclose(picture(window, scene)[50, 50], 0.1, atol=0.01)


def test_particles_are_lit_balls(window, scene):
    scene.ambient_light(BLACK)
    scene.point_light((0, 1000, 0), WHITE)
    scene.particles([[3, 3, 0], [0, 0, 0], [-3, 3, 0]], 2, WHITE, index_offset=1, index_count=1)
    image, depth = picture(window, scene), window.get_depth_buffer_as_numpy()
    assert box(depth[..., None]) == (30, 70, 30, 70)
    assert depth[50, 50] == pytest.approx(depth_at(3), rel=1e-3)
    np.testing.assert_allclose(image[50, [40, 55, 65], 0], [0, 5.5 / 20, 15.5 / 20], atol=0.01)


def test_particles_have_taichis_size_in_a_wide_window(scene):
    wide = ti.ui.Window("test", (150, 100), show_window=False)
    scene.particles([[0, 0, 0]], 2)
    assert box(picture(wide, scene)) == (45, 105, 20, 80)


def test_alpha_blends_in_a_scene(window, scene):
    window.get_canvas().set_background_color(BLUE)
    scene.particles([[0, 0, 0]], 1, per_vertex_color=[(*RED, 0.25)])
    np.testing.assert_allclose(picture(window, scene)[50, 50], (0.25, 0, 0.75), atol=0.01)


def test_lines_are_as_wide_in_pixels_at_any_depth(window, scene):
    scene.lines([[-8, 2, -5], [0, 2, -5]], 4, color=RED)
    scene.lines([[0, -1, 0], [0, -1, 20]], 6, color=GREEN)  # It passes the camera.
    scene.lines([[1, 1, 9], [-1, -1, 20]], 6, color=BLUE)  # It is all behind.
    image = picture(window, scene)
    assert box(image, RED) == (10, 50, 58, 62)
    assert box(image, GREEN) == (47, 53, 0, 40)
    assert not image[..., 2].any()


def test_ranges(window, scene):
    two = np.concatenate([QUAD - (3, 0, 0), QUAD + (3, 0, 0)])
    scene.mesh(two, FACES, color=RED, vertex_offset=4)
    scene.mesh(two, [*FACES + 4, *FACES, *FACES + 4], color=GREEN, index_offset=6, index_count=6)
    scene.mesh(np.roll(QUAD[FACES], 1, axis=0), color=BLUE, vertex_offset=1, vertex_count=4)
    scene.lines(two + (0, 3, 0), 2, color=WHITE, vertex_offset=4, vertex_count=2)
    scene.particles(np.zeros((0, 3)), 1)
    scene.mesh(two, FACES, index_count=0)
    image = picture(window, scene)
    assert box(image, RED) == (70, 90, 40, 60) and box(image, GREEN) == (10, 30, 40, 60)
    assert (image == BLUE).all(-1).sum() == pytest.approx(200, abs=10)
    assert box(image, WHITE) == (70, 90, 69, 71)


def test_instances_move_and_turn_their_normals(window, scene):
    matrices = np.array([np.eye(4)] * 3)
    matrices[:, 1, 3] = -3, 3, 0
    matrices[2, :3, :3] = [[0.6, 0, 0.8], [0, 1, 0], [-0.8, 0, 0.6]]
    transforms = ti.Matrix.field(4, 4, float, 3)
    transforms.from_numpy(matrices)
    scene.ambient_light(BLACK)
    scene.point_light((0, 0, 1000), WHITE)
    scene.mesh_instance(QUAD, FACES, color=WHITE, transforms=transforms, instance_offset=1)
    np.testing.assert_allclose(picture(window, scene)[50, [20, 80, 50], 0], [0, 1, 0.6], atol=0.01)


def test_wireframe(window, scene):
    scene.mesh(QUAD * 3, FACES, color=RED, show_wireframe=True)
    image = picture(window, scene)
    assert box(image) == pytest.approx((20, 80, 20, 80), abs=1)
    assert 250 < image.any(-1).sum() < 350


def test_orthogonal_projection(window, scene):
    camera = ti.ui.Camera()
    camera.position(0, 0, 50)
    camera.lookat(0, 0, 0)
    camera.projection_mode(ti.ui.ProjectionMode.Orthogonal)
    camera.left(-2), camera.right(8), camera.top(-5), camera.bottom(5)
    scene.set_camera(camera)
    camera.left(-100)  # The scene has a copy.
    scene.mesh(QUAD, FACES, color=RED)
    scene.particles([[5, 2, -20]], 1, GREEN)
    image = picture(window, scene)
    assert box(image, RED) == (10, 30, 40, 60) and box(image, GREEN) == (60, 80, 60, 80)


def test_camera_matrices_act_on_rows():
    camera = ti.ui.Camera()
    camera.position(3, 0, 4)
    camera.lookat(0, 0, 0)
    seen = np.array([0.8, 2, -0.6, 1]) @ camera.get_view_matrix()
    np.testing.assert_allclose(seen, [1, 2, -5, 1], atol=1e-6)
    camera.fov(90)
    clip = seen @ camera.get_projection_matrix(2)
    np.testing.assert_allclose(clip[:3] / clip[3], [0.1, 0.4, depth_at(5)], rtol=1e-5)
    camera.position(0, 5, 0)
    assert np.isfinite(camera.get_view_matrix()).all()


def test_angles():
    direction = ti.ui.utils.euler_to_vec(np.pi / 2, np.pi / 6)
    assert list(direction) == pytest.approx([np.sqrt(0.75), 0.5, 0])
    assert ti.ui.utils.vec_to_euler(direction * 3) == pytest.approx((np.pi / 2, np.pi / 6))


def test_widgets_are_drawn_and_keep_untouched_values(window):
    other = ti.ui.Window("other", (SIDE, SIDE), show_window=False)
    other.get_gui().begin("", 0, 0, 0.5, 0.5)
    window.get_canvas().set_background_color(WHITE)
    for _ in range(2):
        window.show()
        with window.get_gui().sub_window("Panel", 0.1, 0.2, 0.8, 0.7) as gui:
            gui.text("100%s %n", RED)
            assert gui.slider_float("f", 0.1, 0, 1) == 0.1 and gui.slider_int("i", 3, 0, 9) == 3
            assert gui.checkbox("", True) and not gui.button("b")
            assert gui.color_edit_3("c", [0.1, 0.2, 0.3]) == (0.1, 0.2, 0.3)
    image = picture(window)
    assert box(1 - image) == (10, 90, 10, 80)
    assert box(image, RED)[1] > 60
    assert picture(other)[:50, 50:].any() and not picture(other)[50:].any()


MISTAKES = [
    (lambda w: w.get_scene().mesh(QUAD, [0, 1, 4]), IndexError, "to 4, but there are 4 vertices"),
    (lambda w: w.get_scene().mesh(QUAD, FACES, vertex_offset=-1), ValueError, "negative"),
    (lambda w: w.get_scene().mesh_instance(QUAD, transforms=np.eye(3)), ValueError, "4x4"),
    (lambda w: w.get_scene().particles(QUAD, 1, per_vertex_color=[RED]), ValueError, "1 entries"),
    (lambda w: w.get_scene().set_camera(None), TypeError, "ti.ui.Camera"),
    (lambda w: [w.get_scene().point_light(RED, RED) for _ in range(65)], ValueError, "64 point"),
    (lambda w: w.get_canvas().circles(np.zeros(5), 1), ValueError, "centers must hold vectors"),
    (lambda w: w.get_canvas().circles(QUAD, 1, 0xFF0000), TypeError, "color must be three"),
    (lambda w: w.get_canvas().contour(QUAD, "plaid"), ValueError, "'plaid' is not"),
    (lambda w: w.get_depth_buffer(ti.field(float, 3)), ValueError, r"shape \(3,\)"),
    (lambda w: w.get_gui().end(), RuntimeError, "no begin"),
    (lambda w: w.get_gui().slider_float("f", 0, 0, np.inf), ValueError, "between"),
    (lambda w: w.get_events("a"), ValueError, "ti.ui.PRESS"),
]


@pytest.mark.parametrize(("mistake", "error", "words"), MISTAKES)
def test_a_mistake_is_named_and_loses_nothing(mistake, error, words, window):
    window.get_canvas().circles([[0.5, 0.5]], 0.1, RED)
    with pytest.raises(error, match=words):
        mistake(window)
    assert box(picture(window)) == (40, 60, 40, 60)


def test_a_destroyed_window_says_so(window):
    window.destroy()
    assert not window.running
    with pytest.raises(RuntimeError, match="destroyed"):
        window.show()


def test_a_texture_is_shown_as_a_field_is(window):
    texture = ti.Texture(ti.Format.rgba8, (2, 2))
    texture.from_numpy(np.array([[RED, GREEN], [BLUE, WHITE]], np.float32))
    window.get_canvas().set_image(texture)
    corners = picture(window)[:: SIDE - 1, :: SIDE - 1]
    np.testing.assert_allclose(corners, [[RED, GREEN], [BLUE, WHITE]], atol=0.01)
    one_channel = ti.Texture(ti.Format.r32f, (1, 1))
    one_channel.from_numpy([[1.0]])
    window.get_canvas().set_image(one_channel)
    np.testing.assert_allclose(picture(window)[5, 5], RED, atol=0.01)
