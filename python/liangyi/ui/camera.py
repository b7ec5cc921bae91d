"""The point of view of a scene."""

from __future__ import annotations

import enum
import math
import time
from typing import Any

import numpy as np

from liangyi._values.matrix import Vector
from liangyi.ui.utils import euler_to_vec, vec_to_euler

_STEEPEST_PITCH = 0.95 * math.pi / 2
_TICKS_A_SECOND = 60


class ProjectionMode(enum.IntEnum):
    """Whether a camera shows distant things smaller (`Perspective`) or not (`Orthogonal`)."""

    Perspective = 0
    Orthogonal = 1


class Camera:
    """It starts at the origin and looks along +z, with +y up."""

    def __init__(self) -> None:
        self.position(0, 0, 0)
        self.lookat(0, 0, 1)
        self.up(0, 1, 0)
        self._mode = ProjectionMode.Perspective
        self._fov = 45.0
        self._left, self._right, self._top, self._bottom = -1.0, 1.0, -1.0, 1.0
        self._near, self._far = 0.1, 1000.0
        self._last_time: float | None = None
        self._last_cursor: tuple[float, float] | None = None

    def position(self, x: float, y: float, z: float) -> None:
        """Sets where the camera stands."""
        self.curr_position = Vector([float(x), float(y), float(z)])

    def lookat(self, x: float, y: float, z: float) -> None:
        """Sets the point that the camera looks at."""
        self.curr_lookat = Vector([float(x), float(y), float(z)])

    def up(self, x: float, y: float, z: float) -> None:
        """Sets the direction that is up in the picture."""
        self.curr_up = Vector([float(x), float(y), float(z)])

    def projection_mode(self, mode: ProjectionMode) -> None:
        """Chooses a perspective or an orthogonal projection."""
        self._mode = ProjectionMode(mode)

    def fov(self, fov: float) -> None:
        """Sets the vertical angle of view, in degrees."""
        self._fov = float(fov)

    def left(self, left: float) -> None:
        """Sets what an orthogonal projection shows at the window's left edge."""
        self._left = float(left)

    def right(self, right: float) -> None:
        """Sets what an orthogonal projection shows at the window's right edge."""
        self._right = float(right)

    def top(self, top: float) -> None:
        """Sets what an orthogonal projection shows at the window's *lower* edge, as in Taichi."""
        self._top = float(top)

    def bottom(self, bottom: float) -> None:
        """Sets what an orthogonal projection shows at the window's *upper* edge, as in Taichi."""
        self._bottom = float(bottom)

    def z_near(self, z_near: float) -> None:
        """Sets the distance before which nothing is drawn."""
        self._near = float(z_near)

    def z_far(self, z_far: float) -> None:
        """Sets the distance beyond which nothing is drawn."""
        self._far = float(z_far)

    def get_view_matrix(self) -> np.ndarray:
        """The 4x4 matrix that takes a row vector from the world to the camera."""
        eye, front, right = self._axes()
        matrix = np.eye(4)
        matrix[:3, :3] = np.column_stack([right, np.cross(right, front), -front])
        matrix[3, :3] = -eye @ matrix[:3, :3]
        return matrix.astype(np.float32)

    def get_projection_matrix(self, aspect: float) -> np.ndarray:
        """The 4x4 matrix for row vectors. Depth is 1 at the near plane and 0 at the far one."""
        near, far = self._near, self._far
        matrix = np.zeros((4, 4), np.float32)
        try:
            if self._mode == ProjectionMode.Perspective:
                zoom = 1 / math.tan(math.radians(self._fov) / 2)
                matrix[0, 0], matrix[1, 1], matrix[2, 3] = zoom / aspect, zoom, -1
                matrix[2:, 2] = near / (far - near), near * far / (far - near)
                return matrix
            for axis, (low, high) in enumerate(
                [(self._left, self._right), (self._top, self._bottom)]
            ):
                matrix[axis, axis], matrix[3, axis] = 2 / (high - low), (low + high) / (low - high)
            matrix[2:, 2], matrix[3, 3] = (1 / (far - near), far / (far - near)), 1
        except ZeroDivisionError:
            raise ValueError(
                "the camera sees nothing: its fov is 0, or z_near equals z_far, left equals right "
                "or top equals bottom"
            ) from None
        return matrix

    def track_user_inputs(
        self,
        window: Any,
        movement_speed: float = 1.0,
        yaw_speed: float = 2.0,
        pitch_speed: float = 2.0,
        hold_key: str | None = None,
    ) -> None:
        """Moves by W, A, S, D, E and Q, and turns by the mouse while `hold_key`, if any, is down.

        `movement_speed` is for a sixtieth of a second, and the others are radians for a window.
        """
        now = time.perf_counter()
        ticks = 0 if self._last_time is None else (now - self._last_time) * _TICKS_A_SECOND
        self._last_time = now

        eye, front, right = self._axes()
        up = np.array([*self.curr_up])
        moves = {"w": front, "s": -front, "d": right, "a": -right, "e": up, "q": -up}
        held = [move for key, move in moves.items() if window.is_pressed(key)]
        step = np.sum(held, axis=0) * movement_speed * ticks
        self.position(*(eye + step))
        self.lookat(*(np.array([*self.curr_lookat]) + step))

        before, cursor = self._last_cursor, window.get_cursor_pos()
        self._last_cursor = cursor
        if before and before != cursor and (hold_key is None or window.is_pressed(hold_key)):
            dx, dy = np.subtract(cursor, before)
            yaw, pitch = vec_to_euler(front)
            pitch = min(max(pitch + dy * pitch_speed, -_STEEPEST_PITCH), _STEEPEST_PITCH)
            self.lookat(*(self.curr_position + euler_to_vec(yaw - dx * yaw_speed, pitch)))

    def _axes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The position, and unit vectors to the front and to the right."""
        eye = np.array([*self.curr_position])
        front = np.array([*self.curr_lookat]) - eye
        front = front / np.linalg.norm(front) if front.any() else np.array([0.0, 0.0, 1.0])
        right = np.cross(front, [*self.curr_up])
        if not right.any():  # It looks straight up or down, so any right will do.
            right = np.cross(front, np.eye(3)[np.abs(front).argmin()])
        return eye, front, right / np.linalg.norm(right)
