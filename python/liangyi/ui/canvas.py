"""Flat drawing in a `ti.ui.Window`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi import _core
from liangyi.display import pictures
from liangyi.ui import _frame
from liangyi.ui._frame import GREY, Batch, Frame
from liangyi.ui.scene import Scene


class Canvas:
    """Positions go from (0, 0) at the bottom left to (1, 1). Sizes are fractions of the height."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def set_background_color(self, color: Any) -> None:
        """Lasts until it is set again."""
        self._frame.edit().background = _frame.triple(color, "color")

    def set_image(self, img: ArrayLike) -> None:
        """Stretches an image over the window, and over the shapes drawn so far."""
        image = pictures.image_array(img)
        rows = np.empty(image.shape[1::-1], np.uint32)
        _core.pack_rows(image, rows)
        frame = self._frame.edit()
        frame.image, frame.shapes = rows, []

    def contour(
        self, scalar_field: ArrayLike, cmap_name: str = "plasma", normalize: bool = False
    ) -> None:
        """Shows a grid of numbers from 0 to 1 in one of Matplotlib's colour maps."""
        self.set_image(pictures.false_colors(scalar_field, cmap_name, normalize))

    def circles(
        self,
        centers: ArrayLike,
        radius: float,
        color: Any = GREY,
        per_vertex_color: ArrayLike | None = None,
        per_vertex_radius: ArrayLike | None = None,
    ) -> None:
        """Draws a disc at each centre."""
        positions = _frame.points(centers, "centers", axes=2)
        data = {
            "center": positions,
            "radius": _frame.radii(radius, per_vertex_radius, len(positions)),
            "color": _frame.colors(color, per_vertex_color, len(positions)),
        }
        self._add(Batch("discs", per_instance=data))

    def lines(
        self,
        vertices: ArrayLike,
        width: float,
        indices: ArrayLike | None = None,
        color: Any = GREY,
        per_vertex_color: ArrayLike | None = None,
    ) -> None:
        """Draws a line for every two vertices, or for every two indices."""
        positions = _frame.points(vertices, "vertices", axes=2)
        rgba = _frame.colors(color, per_vertex_color, len(positions))
        ends = _frame.primitives(2, len(positions), indices)
        self._add(_frame.segments(positions, rgba, ends, width=(0, float(width))))

    def triangles(
        self,
        vertices: ArrayLike,
        color: Any = GREY,
        indices: ArrayLike | None = None,
        per_vertex_color: ArrayLike | None = None,
    ) -> None:
        """Fills a triangle for every three vertices, or for every three indices."""
        positions = _frame.points(vertices, "vertices", axes=2)
        rgba = _frame.colors(color, per_vertex_color, len(positions))
        corners = _frame.primitives(3, len(positions), indices)
        self._add(Batch("triangles", {"position": positions, "color": rgba}, indices=corners))

    def vector_field(
        self,
        vector_field: ArrayLike,
        arrow_spacing: int = 5,
        scale: float = 0.1,
        width: float = 0.002,
        color: Any = (0, 0, 0),
    ) -> None:
        """Draws every `arrow_spacing`th vector as an arrow, the longest `scale` long."""
        arrows = pictures.sampled_arrows(vector_field, arrow_spacing, scale)
        for ends in pictures.arrow_segments(*arrows, angle=30):
            self.lines(np.stack(ends, axis=1), width, color=color)

    def scene(self, scene: Scene) -> None:
        """Draws what has been added to a scene, and empties it."""
        if not isinstance(scene, Scene):
            raise TypeError(f"canvas.scene takes window.get_scene(), not {type(scene).__name__}")
        self._frame.edit().views.append(scene._take())

    def _add(self, batch: Batch) -> None:
        self._frame.edit().shapes.append(batch)
