"""`ti.ui`: windows with a canvas, a 3-D scene and widgets, drawn by OpenGL."""

from liangyi.ui import utils
from liangyi.ui.camera import Camera, ProjectionMode
from liangyi.ui.canvas import Canvas
from liangyi.ui.imgui import Gui
from liangyi.ui.scene import Scene
from liangyi.ui.utils import check_ggui_availability
from liangyi.ui.window import PRESS, RELEASE, Window

SHIFT, CTRL, ALT, CAPSLOCK = "Shift", "Control", "Alt", "CapsLock"
ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
LMB, MMB, RMB = "LMB", "MMB", "RMB"

__all__ = [
    "ALT", "BACKSPACE", "CAPSLOCK", "CTRL", "DOWN", "ESCAPE", "LEFT", "LMB", "MMB", "PRESS",
    "RELEASE", "RETURN", "RIGHT", "RMB", "SHIFT", "SPACE", "TAB", "UP", "Camera", "Canvas", "Gui",
    "ProjectionMode", "Scene", "Window", "check_ggui_availability", "make_camera", "utils",
]  # fmt: skip


def make_camera() -> Camera:
    """An older spelling of `Camera()`."""
    return Camera()
