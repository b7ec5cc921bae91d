"""Real windows on Xvfb, with real keys and clicks.

Each runs in a process of its own, since Xlib ends a process whose server has gone.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import desktop_user as user
import numpy as np
import pytest

import liangyi as ti

NOISE = np.random.default_rng(0).integers(0, 256, (301, 200, 3), np.uint8)


@contextlib.contextmanager
def x_server(*options):
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "640x480x24"]
    with subprocess.Popen(
        [*command, "-noreset", *options], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


def play(scenario, *server_options):
    with x_server(*server_options) as display:
        done = subprocess.run(
            [sys.executable, "-c", f"import test_desktop; test_desktop.{scenario.__name__}()"],
            cwd=Path(__file__).parent,
            env=os.environ | {"DISPLAY": display},
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0, done.stderr
    return done.stderr


def gui_pictures():
    for fast in (False, True):
        with ti.GUI("gui-test", NOISE.shape[:2], fast_gui=fast) as gui:
            user.focus("gui-test")
            for image in (NOISE, 255 - NOISE):
                gui.set_image(image)
                user.until(
                    lambda: (gui.set_image(image), gui.show()),
                    lambda: (user.screenshot(301, 200) == image).all(),
                )
        assert not gui.running
    gui = ti.GUI("gui-test", (40, 20), 0xFFFFFF, fullscreen=True)
    user.until(gui.show, lambda: (user.screenshot(640, 480)[300:340, 230:250] == 255).all())


@pytest.mark.parametrize("options", [(), ("-extension", "MIT-SHM"), ("-extension", "GLX")])
def test_gui_shows_its_exact_pixels(options):
    assert "off screen" not in play(gui_pictures, *options)


def gui_input():
    gui = ti.GUI("gui-test", (400, 200))
    speed, count, go = gui.slider("speed", 2, 12), gui.label("count"), gui.button("go")
    number = user.focus("gui-test")

    def events_of(commands, *wanted):
        user.do(f"{commands} key z")
        seen = []
        user.until(
            lambda: (gui.show(), seen.extend(gui.get_events(*wanted, "z"))),
            lambda: seen and (seen[-1].type, seen[-1].key) == (gui.RELEASE, "z"),
        )
        return seen[:-2]

    keys = events_of("mousemove 100 50 key a 1 space Escape Up F1 shift+b click 3", gui.PRESS)
    assert [e.key for e in keys] == ["a", "1", " ", "Escape", "Up", "F1", "Shift_L", "b", gui.RMB]
    assert (keys[0].modifier, keys[-2].modifier) == ([], [gui.SHIFT])
    assert keys[-1].pos == gui.get_cursor_pos() == (0.25, 0.75)
    assert [e.delta for e in events_of("click 4 click 5", gui.WHEEL)] == [(0, 120), (0, -120)]
    assert len(events_of("key q key w", (gui.RELEASE, "w"))) == 1

    events_of("keydown Control_L mousedown 1")
    assert gui.is_pressed(gui.CTRL) and gui.is_pressed("x", gui.LMB) and not gui.is_pressed("z")
    events_of("keyup Control_L mouseup 1")
    assert not gui.is_pressed(gui.CTRL, gui.LMB)

    events_of("mousemove 250 28 mousedown 1 mousemove 300 150 mouseup 1 mousemove 390 28")
    assert speed.value == pytest.approx(7)
    assert len(events_of("mousemove 300 80 click 1", go)) == 1
    assert events_of("mousedown 1 mousemove 300 150 mouseup 1", go) == []
    before = user.screenshot(400, 200)[200:, 140:160].copy()
    count.value = 1234
    user.until(gui.show, lambda: (user.screenshot(400, 200)[200:, 140:160] != before).any())

    user.do("key k")
    assert gui.get_key_event().key == "k"
    user.click_close_button(number)
    user.until(gui.show, lambda: not gui.running)
    assert gui.get_event(gui.EXIT)


def test_gui_hears_keys_clicks_and_closing():
    assert "off screen" not in play(gui_input)


def ui_window():
    ti.init(arch=ti.opengl, enable_fallback=False)  # Its context and the window's take turns.
    ticks = ti.field(int, ())

    @ti.kernel
    def tick():
        ticks[None] += 1

    hidden = ti.ui.Window("hidden", (8, 8), show_window=False)  # On EGL, beside one on GLX.
    window = ti.ui.Window("ui-test", NOISE.shape[:2], pos=(0, 0))
    canvas, number = window.get_canvas(), user.focus("ui-test")
    user.until(
        lambda: (canvas.set_image(NOISE), tick(), window.show(), hidden.show()),
        lambda: ticks[None] > 1 and (user.screenshot(301, 200) == NOISE).all(),
    )
    canvas.set_background_color((0, 1, 0))
    user.do(f"windowsize {number} 400 300")
    user.until(window.show, lambda: (user.screenshot(400, 300) == (0, 255, 0)).all())
    assert window.get_window_shape() == (400, 300)
    assert window.get_image_buffer_as_numpy().shape == (400, 300, 4)

    user.do("mousemove 100 75 key a Shift_L Escape click 3 keydown d")
    user.until(window.show, lambda: window.is_pressed("d"))
    assert window.get_event(ti.ui.RELEASE) and window.event.key == "a"
    keys = [event.key for event in window.get_events(ti.ui.PRESS)]
    assert keys == ["a", ti.ui.SHIFT, ti.ui.ESCAPE, ti.ui.RMB, "d"]
    assert len(window.get_events()) == 3 and not window.get_event()
    assert window.get_cursor_pos() == (0.25, 0.75)

    camera = ti.ui.Camera()

    def fly():
        camera.track_user_inputs(window, hold_key=ti.ui.RMB)
        window.show()

    user.until(fly, lambda: camera.curr_position[0] < -1)
    user.do("keyup d mousemove 200 75 mousedown 2")
    user.until(fly, lambda: window.is_pressed(ti.ui.MMB))
    fly()
    assert list(camera.curr_lookat - camera.curr_position) == pytest.approx([0, 0, 1])
    user.do("mouseup 2 mousedown 3 mousemove 300 75")
    user.until(fly, lambda: window.get_cursor_pos()[0] == 0.75)
    fly()
    assert ti.ui.utils.vec_to_euler(camera.curr_lookat - camera.curr_position) == pytest.approx(
        (-0.5, 0)
    )
    user.do("mouseup 3")

    state = {"clicks": 0, "on": False, "speed": 0.0, "count": 0}

    def panel():
        with window.get_gui().sub_window("Panel", 0, 0, 0.75, 0.75) as gui:
            state["clicks"] += gui.button("button")
            state["on"] = gui.checkbox("on", state["on"])
            state["speed"] = gui.slider_float("speed", state["speed"], 0, 1)
            state["count"] = gui.slider_int("count", state["count"], 0, 100)
        window.show()

    panel(), panel()
    user.do("mousemove 20 36 click 1 mousemove 16 59 click 1 mousemove 105 82 click 1")
    user.until(panel, lambda: state["speed"] > 0)
    assert state == {"clicks": 1, "on": True, "speed": pytest.approx(0.5, abs=0.05), "count": 0}
    user.do("mousemove 20 105 keydown Control_L click 1 keyup Control_L key 4 2 Return")
    user.until(panel, lambda: state["count"] == 42)

    user.click_close_button(number)
    user.until(window.show, lambda: not window.running)


def test_ui_shows_resizes_and_hears_keys_clicks_and_closing():
    assert "off screen" not in play(ui_window)


def ui_background():
    window = ti.ui.Window("ui-test", (8, 8))
    window.get_canvas().set_background_color((0, 0, 1))
    assert (window.get_image_buffer_as_numpy() == (0, 0, 1, 1)).all()
    window.show()


def test_ui_draws_off_screen_where_the_server_has_no_opengl():
    assert "no window could be opened" in play(ui_background, "-extension", "GLX")
