"""The labels, sliders and buttons of `ti.GUI`, stacked in the top right corner."""

from __future__ import annotations

from liangyi import _core
from liangyi.display.events import MOVE, Event, EventType
from liangyi.gui.text import draw_text

_WIDTH = 200
_ROW = 20
_GAP = 2
_MARGIN = 10
_FACE, _FACE_UNDER_POINTER, _INK, _HANDLE = 0xCCCCCC, 0xE6E6E6, 0x1A1A1A, 0x1F6FB2


class WidgetValue:
    """The number that a label shows or a slider sets."""

    def __init__(self, value: float) -> None:
        self.value = value

    @property
    def value(self) -> float:
        return self._value

    @value.setter
    def value(self, value: float) -> None:
        self._value = float(value)


class _Painter:
    """Draws in pixels from the top left corner of one widget."""

    def __init__(self, canvas: _core.Canvas, res: tuple[int, int], top: int) -> None:
        self._canvas, self._res = canvas, res
        self._left, self._top = res[0] - _WIDTH, res[1] - top

    def box(self, x0: float, y0: float, x1: float, y1: float, color: int) -> None:
        self._canvas.triangle(*self._at(x0, y0), *self._at(x1, y0), *self._at(x1, y1), color)
        self._canvas.triangle(*self._at(x0, y0), *self._at(x0, y1), *self._at(x1, y1), color)

    def text(self, text: str, y: float, size: float) -> None:
        draw_text(self._canvas, text, self._left + _MARGIN / 2, self._top - y, size, _INK)

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return (self._left + x) / self._res[0], (self._top - y) / self._res[1]


class Label:
    height = _ROW

    def __init__(self, text: str, value: float = 0) -> None:
        self.text = text
        self.number = WidgetValue(value)

    def draw(self, painter: _Painter) -> None:
        painter.text(f"{self.text}: {self.number.value:.3f}", 2, 16)


class Slider(Label):
    height = 2 * _ROW
    _TRACK = _WIDTH - 2 * _MARGIN

    def __init__(self, text: str, minimum: float, maximum: float) -> None:
        super().__init__(text, minimum)
        self._minimum, self._span = minimum, maximum - minimum

    def drag_to(self, x: float) -> None:
        self.number.value = self._minimum + self._span * _fraction((x - _MARGIN) / self._TRACK)

    def draw(self, painter: _Painter) -> None:
        super().draw(painter)
        share = _fraction((self.number.value - self._minimum) / (self._span or 1))
        handle = _MARGIN + self._TRACK * share
        painter.box(_MARGIN, 27, _MARGIN + self._TRACK, 30, _INK)
        painter.box(handle - 4, 22, handle + 4, 35, _HANDLE)


class Button:
    height = 2 * _ROW

    def __init__(self, text: str, key: str) -> None:
        self.text, self.key = text, key

    def draw(self, painter: _Painter) -> None:
        painter.text(self.text, 6, 26)


class Panel:
    """The widgets of one window."""

    def __init__(self, res: tuple[int, int]) -> None:
        self._res = res
        self._tops: dict[Label | Button, int] = {}
        self._pressed: Label | Button | None = None

    def add(self, widget: Label | Button) -> None:
        self._tops[widget] = sum(each.height for each in self._tops)

    def draw(self, canvas: _core.Canvas, cursor: tuple[float, float]) -> None:
        under_pointer = self._widget_at(cursor)
        for widget, top in self._tops.items():
            painter = _Painter(canvas, self._res, top)
            face = _FACE_UNDER_POINTER if widget is under_pointer else _FACE
            painter.box(_GAP, _GAP, _WIDTH, widget.height, face)
            widget.draw(painter)

    def respond(self, event: Event) -> list[Event]:
        """Moves sliders, and gives the events of a button that this one completes a click of."""
        if event.key == "LMB" and event.type == EventType.Press:
            self._pressed = self._widget_at(event.pos)
        widget = self._pressed
        if isinstance(widget, Slider) and event.key in ("LMB", MOVE):
            widget.drag_to(self._pixel(event.pos)[0])
        if event.key == "LMB" and event.type == EventType.Release:
            self._pressed = None
            if isinstance(widget, Button) and widget is self._widget_at(event.pos):
                return [Event(EventType.Press, widget.key, event.pos, event.modifier)]
        return []

    def _pixel(self, pos: tuple[float, float]) -> tuple[float, float]:
        return (pos[0] - 1) * self._res[0] + _WIDTH, (1 - pos[1]) * self._res[1]

    def _widget_at(self, pos: tuple[float, float]) -> Label | Button | None:
        x, y = self._pixel(pos)
        for widget, top in self._tops.items():
            if 0 <= x <= _WIDTH and top <= y < top + widget.height:
                return widget
        return None


def _fraction(value: float) -> float:
    return min(max(value, 0.0), 1.0)
