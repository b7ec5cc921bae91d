"""`ti.ui`: windows with a canvas, a 3-D scene and widgets, drawn by OpenGL."""

from liangyi.ui import utils
from liangyi.ui.camera import Camera, ProjectionMode
from liangyi.ui.canvas import Canvas
from liangyi.ui.imgui import Gui
from liangyi.ui.scene import Scene
from liangyi.ui.utils import check_ggui_availability
from liangyi.ui.window import PRESS, RELEASE, Window

SHIFT = "Shift"
"""A Shift key."""
CTRL = "Control"
"""A Control key."""
ALT = "Alt"
"""An Alt key."""
CAPSLOCK = "CapsLock"
"""The Caps Lock key."""
ESCAPE = "Escape"
"""The Escape key."""
RETURN = "Return"
"""The Return key."""
TAB = "Tab"
"""The Tab key."""
BACKSPACE = "BackSpace"
"""The Backspace key."""
SPACE = " "
"""The space bar."""
UP = "Up"
"""The up arrow key."""
DOWN = "Down"
"""The down arrow key."""
LEFT = "Left"
"""The left arrow key."""
RIGHT = "Right"
"""The right arrow key."""
LMB = "LMB"
"""The left mouse button."""
MMB = "MMB"
"""The middle mouse button."""
RMB = "RMB"
"""The right mouse button."""

__all__ = [
    "ALT", "BACKSPACE", "CAPSLOCK", "CTRL", "DOWN", "ESCAPE", "LEFT", "LMB", "MMB", "PRESS",
    "RELEASE", "RETURN", "RIGHT", "RMB", "SHIFT", "SPACE", "TAB", "UP", "Camera", "Canvas", "Gui",
    "ProjectionMode", "Scene", "Window", "check_ggui_availability", "make_camera", "utils",
]  # fmt: skip


def make_camera() -> Camera:
    """An older spelling of `Camera()`."""
    return Camera()
