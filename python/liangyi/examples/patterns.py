"""Shapes for programs to start from. Taichi's own examples import this module."""

import liangyi as ti


@ti.func
def taichi_logo(pos: ti.Template, scale: float = 0.9):
    """The yin-yang symbol in the unit square: 0 where it is dark, and 1 elsewhere."""
    p = (pos - 0.5) / scale
    from_eye = ti.Vector([p.x, abs(p.y) - 0.25]).norm()
    is_light = p.x > 0
    if from_eye < 0.25:
        is_light = (p.y > 0) == (from_eye < 0.083)
    if p.norm() > 0.495:
        is_light = p.norm() > 0.515
    return int(is_light)
