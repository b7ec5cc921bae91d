"""The window of `ti.ui`: frames, captures and input."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any

import numpy as np

from liangyi._base import files
from liangyi.data.container import ShapeError
from liangyi.display import events, pictures
from liangyi.display.screen import window_size
from liangyi.ui.canvas import Canvas
from liangyi.ui.imgui import Gui
from liangyi.ui.scene import Scene
from liangyi.ui.utils import check_ggui_availability

PRESS = "Press"
"""The kind of event that a key or a button makes as it goes down."""
RELEASE = "Release"
"""The kind of event that a key or a button makes as it comes up."""

_SHORT_NAMES = {f"{key}_{side}": key for key in ("Shift", "Control", "Alt") for side in "LR"}
_SHORT_NAMES["Caps_Lock"] = "CapsLock"


@dataclasses.dataclass
class Event:
    """A key or a mouse button that went down or up."""

    key: str = ""


class Window:
    """A window to draw in. With no display it draws off screen, and in Jupyter it shows inline."""

    def __init__(
        self,
        name: str,
        res: Any,
        vsync: bool = False,
        show_window: bool = True,
        fps_limit: float | None = 1000,
        pos: tuple[int, int] = (100, 100),
    ) -> None:
        size, corner = window_size(res), (int(pos[0]), int(pos[1]))
        check_ggui_availability()
        from liangyi.ui._surface import Surface

        self._surface = Surface(str(name), size, bool(show_window), bool(vsync), corner)
        self._surface.screen.fps_limit = fps_limit
        self._close = weakref.finalize(self, self._surface.close)
        self._input = self._surface.screen.input
        self._input.cursor = (0.0, 1.0)  # Until the pointer comes; `ti.GUI` has it at (0, 0).
        self._scene = Scene()
        self.event = Event()

    @property
    def running(self) -> bool:
        """False once the user has asked to close the window. Assign to it to do or undo that."""
        return not self._input.should_close

    @running.setter
    def running(self, value: bool) -> None:
        self._input.should_close = not value

    def show(self) -> None:
        """Shows what has been drawn, takes in events and begins an empty frame."""
        self._surface.show()
        self._scene._take()

    def destroy(self) -> None:
        """Removes the window from the screen."""
        self._close()

    def get_canvas(self) -> Canvas:
        """The canvas, which draws images, 2-D shapes and a scene in this window."""
        return Canvas(self._surface.frame)

    def get_scene(self) -> Scene:
        """The window's 3-D scene, which `Canvas.scene` draws."""
        return self._scene

    def get_gui(self) -> Gui:
        """What makes the window's panels and widgets."""
        return Gui(lambda: self._surface.widgets())  # This keeps the window alive.

    @property
    def GUI(self) -> Gui:
        """An older spelling of `get_gui()`."""
        return self.get_gui()

    def get_window_shape(self) -> tuple[int, int]:
        """The width and the height in pixels, which the user may change."""
        return self._surface.size

    def save_image(self, filename: files.Path) -> None:
        """Saves the frame that `show` is about to show."""
        pictures.save_rgb(self._surface.read_rgb(), filename)

    def get_image_buffer_as_numpy(self) -> np.ndarray:
        """The frame that `show` is about to show, as f32 of the shape (width, height, 4)."""
        rgb = self._surface.read_rgb()[::-1].swapaxes(0, 1)
        image = np.ones((*rgb.shape[:2], 4), np.float32)
        np.divide(rgb, np.float32(255), out=image[..., :3])
        return image

    def get_depth_buffer_as_numpy(self) -> np.ndarray:
        """The scene's depths as [x, y]: 1 at the near plane, and 0 at the far one or at nothing."""
        return self._surface.read_depth()

    def get_depth_buffer(self, depth: Any) -> None:
        """Copies the depths to a field or an ndarray of the window's shape."""
        if not hasattr(depth, "from_numpy"):
            raise TypeError(f"depth must be a field or an ndarray, not {type(depth).__name__}")
        depths = self._surface.read_depth()
        if depth.shape != depths.shape:
            raise ShapeError(f"depth has the shape {depth.shape}, but the window is {depths.shape}")
        depth.from_numpy(depths)

    def get_event(self, tag: str | None = None) -> bool:
        """Puts the first of `get_events` in `event`, and says whether there was one."""
        for event in self._waiting(tag):
            self.event = self._take(event)
            return True
        return False

    def get_events(self, tag: str | None = None) -> list[Event]:
        """Takes all waiting events, or only each `PRESS` or each `RELEASE`."""
        return [self._take(event) for event in self._waiting(tag)]

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of the keys or mouse buttons is down."""
        return any(_SHORT_NAMES.get(key, key) in keys for key in self._input.held)

    def get_cursor_pos(self) -> tuple[float, float]:
        """Where the pointer is, from (0, 0) at the bottom left to (1, 1)."""
        return self._input.cursor

    def _waiting(self, tag: str | None) -> list[events.Event]:
        if tag not in (None, PRESS, RELEASE):
            raise ValueError(f"tag must be ti.ui.PRESS, ti.ui.RELEASE or None, not {tag!r}")
        self._surface.take_in_events()
        return [event for event in self._input.queue if tag in (None, event.type.name)]

    def _take(self, event: events.Event) -> Event:
        self._input.queue.remove(event)
        return Event(_SHORT_NAMES.get(event.key, event.key))
