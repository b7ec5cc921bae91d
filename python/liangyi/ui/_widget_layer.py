"""Feeds one window's input to Dear ImGui, and draws what it makes."""

from __future__ import annotations

import ctypes
import time
from typing import Any

import moderngl
from slimgui import imgui

from liangyi.display.events import BUTTONS, WHEEL, WHEEL_NOTCH, Event, EventType
from liangyi.ui._renderer import Renderer

# What it takes to type a number into a slider, after a click with Control down.
_KEYS = {
    "Control": imgui.Key.MOD_CTRL,
    "Shift": imgui.Key.MOD_SHIFT,
    "BackSpace": imgui.Key.KEY_BACKSPACE,
    "Delete": imgui.Key.KEY_DELETE,
    "Escape": imgui.Key.KEY_ESCAPE,
    "Left": imgui.Key.KEY_LEFT_ARROW,
    "Return": imgui.Key.KEY_ENTER,
    "Right": imgui.Key.KEY_RIGHT_ARROW,
    "Tab": imgui.Key.KEY_TAB,
}


class WidgetLayer:
    """ImGui's frame opens at the first widget, and closes when it is drawn."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.is_open = False
        self._context = imgui.create_context()
        imgui.set_current_context(self._context)
        self._io = imgui.get_io()
        self._io.ini_filename = None
        self._io.backend_flags |= imgui.BackendFlags.RENDERER_HAS_TEXTURES
        self._open_panels = 0
        self._last_time = time.perf_counter()
        self._textures: dict[int, Any] = {}

    def imgui(self) -> Any:
        """The module, ready for a widget of this window."""
        imgui.set_current_context(self._context)
        if not self.is_open:
            now = time.perf_counter()
            self._io.delta_time, self._last_time = max(now - self._last_time, 1e-6), now
            self._io.display_size = self.size
            imgui.new_frame()
            self.is_open = True
        return imgui

    def begin_panel(
        self, name: str, corner: tuple[float, float], size: tuple[float, float]
    ) -> None:
        self.imgui()
        width, height = self.size
        imgui.set_next_window_pos((corner[0] * width, corner[1] * height), imgui.Cond.ONCE)
        imgui.set_next_window_size((size[0] * width, size[1] * height), imgui.Cond.ONCE)
        imgui.begin(name)
        self._open_panels += 1

    def end_panel(self) -> None:
        if self._open_panels == 0:
            raise RuntimeError("end() has no begin() in this frame")
        self.imgui().end()
        self._open_panels -= 1

    def feed(self, event: Event | str) -> None:
        imgui.set_current_context(self._context)
        io = self._io
        if isinstance(event, str):
            io.add_input_character(ord(event))
        elif event.key == WHEEL:
            io.add_mouse_wheel_event(*(notches / WHEEL_NOTCH for notches in event.delta))
        elif event.type == EventType.Move:
            io.add_mouse_pos_event(event.pos[0] * self.size[0], (1 - event.pos[1]) * self.size[1])
        elif event.key in BUTTONS:
            io.add_mouse_button_event(BUTTONS.index(event.key), event.type == EventType.Press)
        elif (key := _KEYS.get(event.key.partition("_")[0])) is not None:
            io.add_key_event(key, event.type == EventType.Press)

    def draw(self, renderer: Renderer, is_new_frame: bool) -> None:
        """Needs the OpenGL context to be current."""
        imgui.set_current_context(self._context)
        if self.is_open or is_new_frame:
            while self._open_panels:
                self.end_panel()
            self.imgui().render()
            self.is_open = False
        data: Any = imgui.get_draw_data()
        gl = renderer.context.gl
        for texture in data.textures or ():
            self._update(gl, texture)
        gl.enable_only(moderngl.BLEND)
        for commands in data.commands_lists:
            if commands.idx_buffer_size:
                self._draw_list(renderer, commands)
        renderer.target.scissor = None

    def release(self) -> None:
        """Needs the OpenGL context to be current."""
        while self._textures:
            self._textures.popitem()[1].release()
        imgui.destroy_context(self._context)

    def _update(self, gl: Any, data: Any) -> None:
        status = imgui.TextureStatus
        if data.status == status.WANT_CREATE:
            texture = gl.texture((data.width, data.height), 4)
            self._textures[texture.glo] = texture
            data.set_tex_id(texture.glo)
        if data.status in (status.WANT_CREATE, status.WANT_UPDATES):
            self._textures[data.get_tex_id()].write(data.get_pixels())
            data.set_status(status.OK)
        elif data.status == status.WANT_DESTROY and data.unused_frames > 0:
            self._textures.pop(data.get_tex_id()).release()
            data.set_tex_id(0)
            data.set_status(status.DESTROYED)

    def _draw_list(self, renderer: Renderer, commands: Any) -> None:
        gl, height = renderer.context.gl, renderer.size[1]
        vertices, indices = (
            gl.buffer(ctypes.string_at(address, size))
            for address, size in (
                (commands.vtx_buffer_data, commands.vtx_buffer_size * imgui.VERTEX_SIZE),
                (commands.idx_buffer_data, commands.idx_buffer_size * imgui.INDEX_SIZE),
            )
        )
        program = renderer.context.program("widgets", {"pixels": renderer.size})
        layout = [(vertices, "2f 2f 4f1", "position", "texel", "color")]
        triangles = gl.vertex_array(program, layout, indices, imgui.INDEX_SIZE)
        for command in commands.commands:
            left, top, right, bottom = map(int, command.clip_rect)
            if right > left and bottom > top:
                renderer.target.scissor = left, height - bottom, right - left, bottom - top
                self._textures[command.tex_ref.get_tex_id()].use()
                triangles.render(moderngl.TRIANGLES, command.elem_count, command.idx_offset)
        for resource in (triangles, vertices, indices):
            resource.release()
