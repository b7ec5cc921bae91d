"""The frames, events and widgets of `ti.GUI`."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi import _core
from liangyi._base import files
from liangyi.display import events, pictures
from liangyi.display.events import Event, EventType
from liangyi.display.screen import Screen, window_size
from liangyi.gui import widgets
from liangyi.gui.drawing import Drawing

_FRAMES_AFTER_CLOSING = 5


class EventFilter:
    """Matches events by any of several types, keys and pairs (type, key). With none, all match."""

    def __init__(self, *e_filter: Any) -> None:
        self._wanted = [tuple(each) if isinstance(each, list) else each for each in e_filter]

    def match(self, e: Event) -> bool:
        return not self._wanted or any(x in self._wanted for x in (e.type, e.key, (e.type, e.key)))


class GUI(Drawing):
    """A window to draw in. With no display it draws off screen, and in Jupyter it shows inline."""

    SHIFT, CTRL, ALT, CAPSLOCK = "Shift", "Control", "Alt", "Caps_Lock"
    ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
    UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
    LMB, RMB, MMB = events.BUTTONS
    EXIT, WHEEL, MOVE = events.EXIT, events.WHEEL, events.MOVE
    MOTION, PRESS, RELEASE = EventType.Move, EventType.Press, EventType.Release

    Event = events.Event
    EventFilter = EventFilter
    WidgetValue = widgets.WidgetValue

    def __init__(
        self,
        name: str = "Liangyi",
        res: Any = 512,
        background_color: int = 0x0,
        show_gui: bool = True,
        fullscreen: bool = False,
        fast_gui: bool = False,
    ) -> None:
        super().__init__(window_size(res), background_color)
        self.name = name
        self.fast_gui = self.get_bool_environ("TI_GUI_FAST", fast_gui)
        self.frame = 0
        self.event: events.Event | None = None
        self.key_pressed = events.HeldKeys()
        self._is_visible = self.get_bool_environ("TI_GUI_SHOW", show_gui)
        fullscreen = self.get_bool_environ("TI_GUI_FULLSCREEN", fullscreen)
        self._screen = Screen(str(name), self.res, self._is_visible, fullscreen=fullscreen)
        self._screen.fps_limit = 60
        self._close = weakref.finalize(self, self._screen.close)
        self._input = self._screen.input
        self._panel = widgets.Panel(self.res)
        self._own_rows = np.zeros(self.res[::-1], np.uint32)
        self._frames_since_closing = 0

    def __enter__(self) -> GUI:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Removes the window from the screen."""
        self._close()

    @staticmethod
    def get_bool_environ(key: str, default: bool) -> bool:
        """An environment variable that is 0 or 1, or `default` if it is not set."""
        text = os.environ.get(key, "")
        if text not in ("", "0", "1"):
            raise ValueError(f"{key} must be 0 or 1, not {text!r}")
        return text == "1" if text else bool(default)

    @property
    def running(self) -> bool:
        """False once the user has asked to close the window. Assign to it to do or undo that."""
        return not self._input.should_close

    @running.setter
    def running(self, value: bool) -> None:
        self._input.should_close = not value
        self._frames_since_closing = 0

    @property
    def fps_limit(self) -> float | None:
        """The most frames that are shown in a second, or None for no limit."""
        return self._screen.fps_limit

    @fps_limit.setter
    def fps_limit(self, value: float | None) -> None:
        if value is not None and not value > 0:
            raise ValueError(f"fps_limit must be positive, or None for no limit, not {value!r}")
        self._screen.fps_limit = value

    @property
    def img(self) -> np.ndarray:
        """The picture of the last `set_image` or `get_image`, as f32 of (width, height, 4).

        With `fast_gui` it is a number 0xRRGGBB for each pixel, row by row from the top.
        """
        if self.fast_gui:
            return self._rows.ravel() & np.uint32(0xFFFFFF)
        if self._img is None:
            self._img = self._canvas.image().copy()
        return self._img

    @img.setter
    def img(self, picture: np.ndarray) -> None:
        self._img = picture

    def set_image(self, img: ArrayLike) -> None:
        """Replaces the canvas with a field or an array of its size, of 1 to 4 channels."""
        if self.fast_gui:
            _core.pack_rows(self._fitting_image(img), self._rows)
        else:
            super().set_image(img)

    def get_image(self) -> np.ndarray:
        """A copy of the canvas, as f32 of the shape (width, height, 4)."""
        if self.fast_gui:
            return self.cook_image(_rgb_of(self._rows)[::-1].swapaxes(0, 1))
        return super().get_image()

    def show(self, file: files.Path | None = None) -> None:
        """Shows the canvas, saves it to `file` if given, takes in events and clears the canvas."""
        self._screen.begin_frame()
        self._require_attention_to_closing()
        if self._is_visible and not self.fast_gui:
            self._panel.draw(self._canvas, self._input.cursor)
        desktop = self._screen.desktop
        if desktop and desktop.presenter:
            self._pack()
            desktop.presenter.present(desktop.size)

        def read_rgb() -> np.ndarray:
            if not desktop:
                self._pack()
            return _rgb_of(self._rows)

        if file is not None:
            pictures.save_rgb(read_rgb(), file)
        self._screen.end_frame(read_rgb)
        self._queue_events()
        self.frame += 1
        self.clear()

    def slider(
        self, text: str, minimum: float, maximum: float, step: float = 1
    ) -> widgets.WidgetValue:
        """Adds a slider, which starts at `minimum`. It moves smoothly, whatever `step` is."""
        slider = widgets.Slider(str(text), minimum, maximum)
        self._panel.add(slider)
        return slider.number

    def label(self, text: str) -> widgets.WidgetValue:
        """Adds a label that shows a number."""
        label = widgets.Label(str(text))
        self._panel.add(label)
        return label.number

    def button(self, text: str, event_name: str | None = None) -> str:
        """Adds a button, and returns the key of the `PRESS` event that a click on it causes."""
        button = widgets.Button(str(text), event_name or f"WidgetButton_{text}")
        self._panel.add(button)
        return button.key

    def has_key_event(self) -> bool:
        """Whether an event of any kind is waiting."""
        return bool(self._input.queue)

    def get_key_event(self) -> events.Event:
        """The next event, after waiting for one. Where none can come, the window closes."""
        while not self._input.queue:
            desktop = self._screen.desktop
            if desktop and desktop.presenter and self._is_interactive:
                desktop.poll(patience=0.1)
                desktop.presenter.present(desktop.size)
            elif self.running:
                self._input.request_close()
            else:
                self._screen.begin_frame()
                raise RuntimeError("get_key_event() would wait for ever: there is no window")
            self._queue_events()
        event = self._input.queue.popleft()
        self.key_pressed.follow(event)
        return event

    def get_events(self, *e_filter: Any) -> Iterator[events.Event]:
        """Yields the waiting events that match a type, key or (type, key), and drops the others."""
        wanted = EventFilter(*e_filter)
        while self.has_key_event():
            if wanted.match(event := self.get_key_event()):
                yield event

    def get_event(self, *e_filter: Any) -> bool:
        """Puts the first of `get_events` in `event`, and says whether there was one."""
        for event in self.get_events(*e_filter):
            self.event = event
            return True
        return False

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of the keys is down, according to the events that have been taken."""
        return self.key_pressed.has_any(*keys)

    def get_cursor_pos(self) -> tuple[float, float]:
        """Where the pointer is."""
        return self._input.cursor

    @property
    def _is_interactive(self) -> bool:
        return self._screen.is_interactive

    @property
    def _rows(self) -> np.ndarray:
        desktop = self._screen.desktop
        return desktop.presenter.rows if desktop and desktop.presenter else self._own_rows

    def _pack(self) -> None:
        if not self.fast_gui:
            _core.pack_rows(self._canvas.pixels(), self._rows)

    def _queue_events(self) -> None:
        for event in self._input.take_arrived():
            if isinstance(event, Event):
                self._input.queue.extend([event, *self._panel.respond(event)])

    def _require_attention_to_closing(self) -> None:
        if self.running or not self._is_visible:
            return
        self._frames_since_closing += 1
        if self._frames_since_closing > _FRAMES_AFTER_CLOSING:
            raise RuntimeError(
                "the window was closed, but the program goes on showing it; "
                "loop with 'while gui.running:' to end when it closes"
            )


def _rgb_of(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.uint8).reshape(*rows.shape, 4).take((2, 1, 0), axis=2)
