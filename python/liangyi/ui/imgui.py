"""Immediate-mode widgets, by Dear ImGui."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from liangyi.ui._frame import triple

if TYPE_CHECKING:
    from liangyi.ui._widget_layer import WidgetLayer


class Gui:
    """Call for each widget in every frame. One with a value takes the old and returns the new."""

    def __init__(self, layer: Callable[[], WidgetLayer]) -> None:
        self._layer = layer

    @contextlib.contextmanager
    def sub_window(
        self, name: str, x: float, y: float, width: float, height: float
    ) -> Iterator[Gui]:
        """`begin`, and `end` at the end of a `with` block."""
        self.begin(name, x, y, width, height)
        try:
            yield self
        finally:
            self.end()

    def begin(self, name: str, x: float, y: float, width: float, height: float) -> None:
        """Opens a panel. Its first place and size are fractions of the window, from top left."""
        self._layer().begin_panel(_label(name), (x, y), (width, height))

    def end(self) -> None:
        """Closes the panel."""
        self._layer().end_panel()

    def text(self, text: object, color: Any = None) -> None:
        """Shows text, in a colour of three numbers from 0 to 1 if one is given."""
        imgui = self._layer().imgui()
        if color is None:
            imgui.text(str(text))
        else:
            imgui.text_colored((*triple(color, "color"), 1), str(text))

    def button(self, text: str) -> bool:
        """Whether it has just been clicked."""
        return self._layer().imgui().button(_label(text))

    def checkbox(self, text: str, old_value: bool) -> bool:
        """A box to tick. Returns whether it is ticked now."""
        return self._layer().imgui().checkbox(_label(text), bool(old_value))[1]

    def slider_int(self, text: str, old_value: int, minimum: int, maximum: int) -> int:
        """A slider over integers. Returns its value now."""
        numbers = int(old_value), int(minimum), int(maximum)
        _require_within(2**30 - 1, *numbers)
        return self._layer().imgui().slider_int(_label(text), *numbers)[1]

    def slider_float(self, text: str, old_value: float, minimum: float, maximum: float) -> float:
        """A slider over floats. Returns its value now."""
        numbers = float(old_value), float(minimum), float(maximum)
        _require_within(1e38, *numbers[1:])
        changed, value = self._layer().imgui().slider_float(_label(text), *numbers)
        return value if changed else numbers[0]

    def color_edit_3(self, text: str, old_value: Any) -> tuple[float, ...]:
        """An editor of red, green and blue, each from 0 to 1. Returns the colour now."""
        color = triple(old_value, "old_value")
        changed, value = self._layer().imgui().color_edit3(_label(text), color)
        return tuple(value) if changed else color


def _label(text: object) -> str:
    return str(text) or "##"  # ImGui tells widgets apart by their labels, and refuses an empty one.


def _require_within(limit: float, *numbers: float) -> None:
    if not all(abs(number) <= limit for number in numbers):
        raise ValueError(f"a slider's numbers must be between -{limit} and {limit}, not {numbers}")
