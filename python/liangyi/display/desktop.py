"""A real window, through GLFW on X11. Wayland desktops run it through Xwayland."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

from liangyi.display import x11
from liangyi.display.events import BUTTONS, MOVE, WHEEL, WHEEL_NOTCH, EventType, Input

os.environ.setdefault("PYGLFW_LIBRARY_VARIANT", "x11")

import glfw


class NoWindowError(RuntimeError):
    """The display, or a window on it, could not be opened."""


def _attempt(action: Callable[[], object]) -> Any:
    """GLFW's binding reports a failure as a warning and a false result."""
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if result := action():
            return result
    raise NoWindowError("; ".join(str(each.message) for each in complaints))


@functools.cache
def _connect() -> int:
    glfw.init_hint(glfw.PLATFORM, glfw.PLATFORM_X11)
    _attempt(glfw.init)
    return _attempt(glfw.get_x11_display)


class DesktopWindow:
    """A window that feeds an `Input`. One with OpenGL can be resized; one without shows pixels."""

    def __init__(
        self,
        title: str,
        size: tuple[int, int],
        state: Input,
        *,
        opengl: bool = False,
        fullscreen: bool = False,
        position: tuple[int, int] | None = None,
    ) -> None:
        self._display = _connect()
        self._input = state
        self._repeats_keys = not opengl
        self._picture_size = None if opengl else size

        glfw.default_window_hints()
        glfw.window_hint(glfw.RESIZABLE, opengl)
        if opengl:
            glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
            glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
            glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
        else:
            glfw.window_hint(glfw.CLIENT_API, glfw.NO_API)
        if position:
            glfw.window_hint(glfw.POSITION_X, position[0])
            glfw.window_hint(glfw.POSITION_Y, position[1])
        monitor = glfw.get_primary_monitor() if fullscreen else None
        width, height = glfw.get_video_mode(monitor).size if monitor else size
        self.handle = _attempt(lambda: glfw.create_window(width, height, title, monitor, None))
        self.size: tuple[int, int] = glfw.get_framebuffer_size(self.handle)
        try:
            window = glfw.get_x11_window(self.handle)
            self.presenter = None if opengl else x11.Presenter(self._display, window, size)
        except RuntimeError as error:
            glfw.destroy_window(self.handle)
            raise NoWindowError(str(error)) from None

        glfw.set_key_callback(self.handle, self._on_key)
        glfw.set_char_callback(self.handle, lambda _, code: state.arrived.append(chr(code)))
        glfw.set_mouse_button_callback(self.handle, self._on_button)
        glfw.set_cursor_pos_callback(self.handle, self._on_move)
        glfw.set_scroll_callback(self.handle, self._on_scroll)
        glfw.set_framebuffer_size_callback(self.handle, self._on_resize)
        glfw.set_window_close_callback(self.handle, lambda _: state.request_close())

    def poll(self, patience: float = 0) -> None:
        """Takes in what the user has done, waiting up to `patience` seconds for something."""
        if patience:
            glfw.wait_events_timeout(patience)
        else:
            glfw.poll_events()

    def set_vsync(self, is_on: bool) -> None:
        """Needs the window's OpenGL context to be current."""
        glfw.swap_interval(int(is_on))

    def swap_buffers(self) -> None:
        glfw.swap_buffers(self.handle)

    def hide(self) -> None:
        glfw.hide_window(self.handle)

    def close(self) -> None:
        if self.presenter:
            self.presenter.close()
        glfw.destroy_window(self.handle)

    def _on_key(self, _: object, key: int, scancode: int, action: int, modifiers: int) -> None:
        if action != glfw.REPEAT or self._repeats_keys:
            self._input.post(_kind(action), x11.key_name(self._display, scancode))

    def _on_button(self, _: object, button: int, action: int, modifiers: int) -> None:
        if button < len(BUTTONS):
            self._input.post(_kind(action), BUTTONS[button])

    def _on_move(self, _: object, x: float, y: float) -> None:
        width, height = self._picture_size or self.size
        left, top = (self.size[0] - width) // 2, (self.size[1] - height) // 2
        self._input.cursor = (x - left) / width, 1 - (y - top) / height
        self._input.post(EventType.Move, MOVE)

    def _on_scroll(self, _: object, x: float, y: float) -> None:
        self._input.post(EventType.Move, WHEEL, (round(x * WHEEL_NOTCH), round(y * WHEEL_NOTCH)))

    def _on_resize(self, _: object, width: int, height: int) -> None:
        self.size = max(width, 1), max(height, 1)


def _kind(action: int) -> EventType:
    return EventType.Release if action == glfw.RELEASE else EventType.Press
