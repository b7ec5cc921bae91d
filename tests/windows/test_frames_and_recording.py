"""Programs with no display, `liangyi run --frames` and `--record`, and Jupyter."""

import base64
import io
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from PIL import Image, ImageSequence

RUN = ("-m", "liangyi", "run")

# Frame k is a grey of 40 k, above a red row.
GREYS = """
    import sys, numpy as np, taichi as ti
    gui = ti.GUI("greys", (32, 16))
    try:
        while {condition}:
            image = np.full((32, 16, 3), 40 * gui.frame % 256, np.uint8)
            image[:, 0] = 255, 0, 0
            gui.set_image(image)
            gui.show()
        print("after the loop")
    finally:
        print(gui.frame, sys.argv[1:])
"""


def greys_of(video):
    decode = ["ffmpeg", "-v", "error", "-i", video, "-pix_fmt", "gray", "-vsync", "passthrough"]
    frames = np.frombuffer(subprocess.check_output([*decode, "-f", "rawvideo", "-"]), np.uint8)
    return frames.reshape(-1, 16, 32)[:, 2, 2]


@pytest.mark.parametrize(
    ("condition", "ending"),
    [
        ("gui.running", "after the loop\n"),
        ("not gui.get_event(gui.EXIT)", "after the loop\n"),
        ("True", ""),
    ],
)
def test_any_loop_ends_cleanly(condition, ending, python, tmp_path):
    options = "--frames=3", "--record", "last.png", "program.py", "--frames", "9"
    done = python(GREYS.format(condition=condition), *RUN, *options)
    assert done.stdout == f"{ending}3 ['--frames', '9']\n"
    last = np.asarray(Image.open(tmp_path / "last.png"))
    assert (last[:-1] == 80).all() and (last[-1] == (255, 0, 0)).all()


def test_a_gif_has_every_frame_even_if_the_program_fails(python, tmp_path):
    source = GREYS.format(condition="1 / (4 - gui.frame)")
    done = python(source, *RUN, "--record", "all.gif", "-m", "program", check=False)
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr
    frames = ImageSequence.Iterator(Image.open(tmp_path / "all.gif"))
    assert [frame.convert("L").getpixel((5, 5)) for frame in frames] == [0, 40, 80, 120]


def test_a_video_has_every_frame(python, tmp_path):
    options = "--record", "a $b.mp4", "--frames", "5", "program.py"
    python(GREYS.format(condition="True"), *RUN, *options)
    np.testing.assert_allclose(greys_of(tmp_path / "a $b.mp4"), np.arange(5) * 40, atol=4)


@pytest.mark.parametrize("name", ["all.gif", "all.mp4"])
def test_control_c_keeps_the_recording(name, tmp_path):
    interrupt = "gui.frame < 4 or os.killpg(0, signal.SIGINT) or time.sleep(300)"
    source = "import os, signal, time\n" + textwrap.dedent(GREYS.format(condition=interrupt))
    (tmp_path / "program.py").write_text(source)
    done = subprocess.run(
        [sys.executable, *RUN, "--record", name, "program.py"],
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
    )
    assert done.returncode == 130
    np.testing.assert_allclose(greys_of(tmp_path / name), np.arange(4) * 40, atol=4)


def test_both_kinds_draw_off_screen_and_say_so_once(python, tmp_path):
    source = """
        import itertools, taichi as ti
        gui = ti.GUI("first", 8, background_color=0xFF0000)
        window = ti.ui.Window("second", (8, 8))
        window.get_canvas().set_background_color((0, 1, 0))
        while window.running:
            gui.show(), window.show(), window.get_events(), window.get_cursor_pos()
        hidden = ti.ui.Window("third", (8, 8), show_window=False)
        for k in itertools.count(1):
            hidden.get_canvas().set_background_color((0, 0, k / 5))
            hidden.get_depth_buffer_as_numpy()
            hidden.save_image("own.png")
    """
    done = python(source, *RUN, "--frames", "2", "--record", "out.png", "program.py")
    assert done.stderr.count("there is no display, so windows draw off screen") == 1
    colors = [Image.open(tmp_path / f"out{n}.png").getpixel((0, 0)) for n in ("", "-2", "-3")]
    assert colors == [(255, 0, 0), (0, 255, 0), (0, 0, 102)]


@pytest.mark.parametrize(
    ("options", "words", "runs"),
    [
        (["--frames", "0"], "must be a positive integer", False),
        (["--record", "out.doc"], "out.doc", False),
        (["--record", "nowhere/out.gif"], "no folder", False),
        (["--record", "out.gif"], "no frame saved", True),
    ],
)
def test_what_cannot_be_recorded_is_an_error(options, words, runs, python):
    done = python("print('ran')", *RUN, *options, "program.py", check=False)
    assert done.returncode and words in done.stderr and "Traceback" not in done.stderr
    assert bool(done.stdout) == runs


def test_libraries_load_on_first_use_and_a_missing_one_names_its_extra(python):
    source = """
        import sys, liangyi as ti
        heavy = {"glfw", "moderngl", "slimgui", "PIL", "matplotlib"}
        assert not {"liangyi.gui", "liangyi.ui"} & sys.modules.keys()
        ti.ui.Camera(), ti.GUI().show()
        assert not heavy & sys.modules.keys()
        for name, use in {
            "moderngl": lambda: ti.ui.Window("w", (8, 8)),
            "slimgui": lambda: ti.ui.Window("w", (8, 8)).get_gui().text("t"),
            "matplotlib": lambda: ti.GUI().contour([[0.0]]),
        }.items():
            sys.modules[name] = None
            try:
                use()
            except ImportError as error:
                print(name in str(error), "liangyi[gui]" in str(error))
            del sys.modules[name]
    """
    assert python(source).stdout == "True True\n" * 3


def test_a_notebook_gets_one_picture_a_cell_that_ends_on_the_last_frame(tmp_path):
    from jupyter_client import KernelManager

    cells = {
        (0, 0, 200): """
            import liangyi as ti
            gui = ti.GUI("test", (12, 8))
            gui.fps_limit = None
            for k in range(201):
                gui.clear(k)
                gui.show()
        """,
        (255, 0, 0): "gui.clear(0xFF0000); gui.show()",
        (0, 255, 0): """
            window = ti.ui.Window("test", (12, 8))
            window.show()
            window.get_canvas().set_background_color((0, 1, 0))
            window.show()
        """,
    }
    manager = KernelManager(transport="ipc", connection_file=str(tmp_path / "kernel.json"))
    manager.ip = str(tmp_path / "k")
    manager.start_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=300)
        for color, cell in cells.items():
            messages = []
            reply = client.execute_interactive(cell, output_hook=messages.append, timeout=300)
            assert reply["content"]["status"] == "ok", reply["content"]
            shown = [each for each in messages if each["msg_type"].endswith("display_data")]
            assert [each["msg_type"] for each in shown].count("display_data") == 1
            last = Image.open(
                io.BytesIO(base64.b64decode(shown[-1]["content"]["data"]["image/png"]))
            )
            assert (last.size, last.getpixel((0, 0))) == ((12, 8), color)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
