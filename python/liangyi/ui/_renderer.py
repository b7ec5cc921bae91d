"""Draws frames into an off-screen target, which is then shown or read."""

from __future__ import annotations

import contextlib
from typing import Any

import moderngl
import numpy as np

from liangyi.ui._context import Context
from liangyi.ui._frame import Batch, Frame, View
from liangyi.ui._shaders import MOST_LIGHTS

_WINDOW_TO_CLIP = [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 0], [-1, -1, 0.5, 1]]
_FLAT_VIEW = {
    "view": np.eye(4, dtype=np.float32).tobytes(),
    "projection": np.array(_WINDOW_TO_CLIP, np.float32).tobytes(),
}


class Renderer:
    """Every method needs the context to be current."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.size = (0, 0)
        self._gl = context.gl
        self._attachments: list[Any] = []

    def render(self, frame: Frame, size: tuple[int, int]) -> None:
        gl = self._gl
        if size != self.size:
            self._allocate(size)
        self.target.use()
        self.target.clear(*frame.background, 1.0, depth=0.0)
        gl.enable_only(moderngl.NOTHING)
        if frame.image is not None:
            self._draw_image(frame.image)

        gl.enable_only(moderngl.DEPTH_TEST | moderngl.BLEND)
        gl.depth_func = ">="
        for view in frame.views:
            uniforms = self._uniforms_of(view)
            for batch in view.batches:
                self._draw(batch, uniforms)

        gl.enable_only(moderngl.NOTHING)
        for batch in frame.shapes:
            self._draw(batch, _FLAT_VIEW)

    def copy_to_window(self, size: tuple[int, int]) -> None:
        screen = self._gl.screen
        screen.viewport, screen.scissor = (0, 0, *size), (0, 0, *size)
        screen.use()
        self._gl.enable_only(moderngl.NOTHING)
        self._stretch(self._color, y_direction=1)

    def read_rgb(self) -> np.ndarray:
        """Rows of bytes, from the top down."""
        data = self.target.read(components=4)
        return np.frombuffer(data, np.uint8).reshape(*self.size[::-1], 4)[::-1, :, :3].copy()

    def read_depth(self) -> np.ndarray:
        """As [x, y]."""
        return np.frombuffer(self._depth.read(), np.float32).reshape(self.size[::-1]).T.copy()

    def release(self) -> None:
        while self._attachments:
            self._attachments.pop().release()

    def _allocate(self, size: tuple[int, int]) -> None:
        self._require_texture_size("the window", size)
        self.release()
        self._color = self._gl.texture(size, 4)
        self._depth = self._gl.depth_texture(size)
        self.target = self._gl.framebuffer(self._color, self._depth)
        self._attachments = [self._color, self._depth, self.target]
        self.size = size

    def _require_texture_size(self, what: str, size: tuple[int, ...]) -> None:
        if max(size) > (limit := self._gl.info["GL_MAX_TEXTURE_SIZE"]):
            raise ValueError(f"{what} is {size}, but this OpenGL allows {limit} pixels a side")

    def _draw_image(self, rows: np.ndarray) -> None:
        self._require_texture_size("the image", rows.shape[::-1])
        texture = self._gl.texture(rows.shape[::-1], 4, rows)
        texture.swizzle = "BGRA"
        texture.repeat_x = texture.repeat_y = False
        self._stretch(texture, y_direction=-1)
        texture.release()

    def _stretch(self, texture: Any, y_direction: int) -> None:
        texture.use()
        quad = self._gl.vertex_array(
            self.context.program("image", {"y_direction": y_direction}), []
        )
        quad.render(moderngl.TRIANGLE_STRIP, vertices=4)
        quad.release()

    def _uniforms_of(self, view: View) -> dict[str, Any]:
        to_camera = view.camera.get_view_matrix()
        lights = np.zeros((MOST_LIGHTS, 6), np.float32)
        lights[: len(view.lights)] = np.reshape(view.lights, (-1, 6))
        lights[:, :3] = lights[:, :3] @ to_camera[:3, :3] + to_camera[3, :3]
        return {
            "view": to_camera.tobytes(),
            "projection": view.camera.get_projection_matrix(self.size[0] / self.size[1]).tobytes(),
            "ambient": view.ambient,
            "lights": lights.tobytes(),
            "light_count": len(view.lights),
        }

    def _draw(self, batch: Batch, uniforms: dict[str, Any]) -> None:
        instances = min(map(len, batch.per_instance.values()), default=1)
        if instances == 0 or (batch.indices is not None and batch.indices.size == 0):
            return
        gl = self._gl
        program = self.context.program(
            batch.program, uniforms | batch.uniforms | {"pixels": self.size}
        )
        with contextlib.ExitStack() as temporary:

            def kept(resource: Any) -> Any:
                temporary.callback(resource.release)
                return resource

            layout = []
            for step, arrays in (("v", batch.per_vertex), ("i", batch.per_instance)):
                for name, rows in arrays.items():
                    is_constant = rows.strides[0] == 0
                    buffer = kept(
                        gl.buffer(np.ascontiguousarray(rows[:1] if is_constant else rows))
                    )
                    layout.append(
                        (buffer, f"{rows.shape[1]}f/{'r' if is_constant else step}", name)
                    )
            gl.wireframe = batch.wireframe
            if batch.indices is None:
                quads = kept(gl.vertex_array(program, layout))
                quads.render(moderngl.TRIANGLE_STRIP, vertices=4, instances=instances)
            else:
                triangles = kept(gl.vertex_array(program, layout, kept(gl.buffer(batch.indices))))
                triangles.render(moderngl.TRIANGLES, batch.indices.size, instances=instances)
            gl.wireframe = False
