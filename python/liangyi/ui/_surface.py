"""The resources of a `ti.ui.Window`, which are released together when it closes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi._base.extras import require
from liangyi.display.events import EXIT, Event, EventType
from liangyi.display.screen import Screen
from liangyi.ui._context import Context, off_screen_context
from liangyi.ui._frame import Frame
from liangyi.ui._renderer import Renderer

if TYPE_CHECKING:
    from liangyi.ui._widget_layer import WidgetLayer


class Surface:
    """Renders a frame when it is shown or captured, and at most once."""

    def __init__(
        self, title: str, size: tuple[int, int], visible: bool, vsync: bool, position: Any
    ) -> None:
        self.frame = Frame()
        self.screen = Screen(title, size, visible, opengl=True, position=position)
        self._size = size
        self._is_visible = visible
        self._is_closed = False
        self._widgets: WidgetLayer | None = None
        desktop = self.screen.desktop
        self._context = Context(desktop.handle) if desktop else off_screen_context()
        self._renderer = Renderer(self._context)
        if desktop:
            with self._context.current():
                desktop.set_vsync(vsync)

    @property
    def size(self) -> tuple[int, int]:
        return self.screen.desktop.size if self.screen.desktop else self._size

    def widgets(self) -> WidgetLayer:
        self._require_open()
        if self._widgets is None:
            require("slimgui", extra="gui", purpose="a widget of ti.ui")
            from liangyi.ui._widget_layer import WidgetLayer

            self._widgets = WidgetLayer(self.size)
        return self._widgets

    def show(self) -> None:
        with self._rendered():
            if self._is_visible:
                self.screen.begin_frame()
                if desktop := self.screen.desktop:
                    self._renderer.copy_to_window(desktop.size)
                    desktop.swap_buffers()
                self.screen.end_frame(self._renderer.read_rgb)
        self.frame.clear()
        self.take_in_events()

    def read_rgb(self) -> np.ndarray:
        with self._rendered():
            return self._renderer.read_rgb()

    def read_depth(self) -> np.ndarray:
        with self._rendered():
            return self._renderer.read_depth()

    def take_in_events(self) -> None:
        """Widgets get all events, and the program those of keys and buttons."""
        if self.screen.desktop:
            self.screen.desktop.poll()
        if self._widgets:
            self._widgets.size = self.size
        for event in self.screen.input.take_arrived():
            if self._widgets:
                self._widgets.feed(event)
            if isinstance(event, Event) and event.type != EventType.Move and event.key != EXIT:
                self.screen.input.queue.append(event)

    def close(self) -> None:
        self._is_closed = True
        with self._context.current():
            self._renderer.release()
            widgets, self._widgets = self._widgets, None
            if widgets:
                widgets.release()
        self.screen.close()

    @contextlib.contextmanager
    def _rendered(self) -> Iterator[None]:
        self._require_open()
        is_new = not self.frame.is_rendered
        # A hidden window is captured and not shown, so each rendering counts as one of its frames.
        is_counted = is_new and not self._is_visible
        if is_counted:
            self.screen.begin_frame()
        with self._context.current():
            if is_new or (self._widgets and self._widgets.is_open):
                self.frame.is_rendered = True
                self._renderer.render(self.frame, self.size)
                if self._widgets:
                    self._widgets.draw(self._renderer, is_new)
            if is_counted:
                self.screen.end_frame(self._renderer.read_rgb)
            yield

    def _require_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("this window has been destroyed")
