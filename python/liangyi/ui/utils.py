"""Directions as angles, and whether `ti.ui` can work."""

from __future__ import annotations

import math
from typing import Any

from liangyi._base.extras import require
from liangyi._values.matrix import Vector


def check_ggui_availability() -> None:
    """Raises an error that says what to install, unless `ti.ui` has the packages that it needs."""
    require("moderngl", extra="gui", purpose="ti.ui")


def euler_to_vec(yaw: float, pitch: float) -> Any:
    """The unit vector that is turned `yaw` from +z towards +x, and raised by `pitch`."""
    level = math.cos(pitch)
    return Vector([math.sin(yaw) * level, math.sin(pitch), math.cos(yaw) * level])


def vec_to_euler(v: Any, eps: float = 1e-6) -> tuple[float, float]:
    """The yaw and the pitch of a direction. Within `eps` of the vertical, the yaw is 0."""
    level = math.hypot(v[0], v[2])
    yaw = math.atan2(v[0], v[2]) if level > eps * abs(v[1]) else 0.0
    return yaw, math.atan2(v[1], level)
