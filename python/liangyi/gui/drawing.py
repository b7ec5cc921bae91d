"""The drawing calls of `ti.GUI`, which check their arguments and hand them to the rasteriser."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi import _core
from liangyi.data.container import ShapeError
from liangyi.display import pictures
from liangyi.gui.text import draw_text

WHITE = 0xFFFFFF


class Drawing:
    """Positions go from (0, 0) at the bottom left to (1, 1). Radii and font sizes are in pixels."""

    def __init__(self, res: tuple[int, int], background_color: int) -> None:
        self.res = res
        self.background_color = background_color
        self._canvas = _core.Canvas(*res)
        self._canvas.clear(_color(background_color))
        self._img: np.ndarray | None = None  # Made when it is asked for.

    def clear(self, color: int | None = None) -> None:
        """Fills the canvas with `color`, or with the background."""
        self._canvas.clear(_color(self.background_color if color is None else color))

    def set_image(self, img: ArrayLike) -> None:
        """Replaces the canvas with a field or an array of its size, of 1 to 4 channels."""
        self._canvas.set_image(self._fitting_image(img))
        self._img = None

    def get_image(self) -> np.ndarray:
        """A copy of the canvas, as f32 of the shape (width, height, 4)."""
        self._img = self._canvas.pixels().copy()
        return self._img

    def cook_image(self, img: ArrayLike) -> np.ndarray:
        """An image of any size and type as f32 with four channels."""
        image = pictures.image_array(img)
        canvas = _core.Canvas(*image.shape[:2])
        canvas.set_image(image)
        return canvas.pixels().copy()

    def circle(self, pos: ArrayLike, color: int = WHITE, radius: float = 1) -> None:
        """Draws one disc."""
        self._canvas.circle(*_point(pos), float(radius), _color(color))

    def circles(
        self,
        pos: ArrayLike,
        radius: ArrayLike = 1,
        color: ArrayLike = WHITE,
        palette: ArrayLike | None = None,
        palette_indices: ArrayLike | None = None,
    ) -> None:
        """Draws a disc at each of n positions. With a palette, each has an index into it."""
        (centers,) = _point_arrays(pos=pos)
        n = len(centers)
        if palette is not None:
            color = _from_palette(palette, palette_indices, n)
        self._canvas.circles(centers, _radii(radius, n), _colors(color, n))

    def line(self, begin: ArrayLike, end: ArrayLike, radius: float = 1, color: int = WHITE) -> None:
        """Draws one line with round ends. `radius` is half its width."""
        self._canvas.line(*_point(begin), *_point(end), float(radius), _color(color))

    def lines(
        self, begin: ArrayLike, end: ArrayLike, radius: ArrayLike = 1, color: ArrayLike = WHITE
    ) -> None:
        """Draws n lines."""
        begin, end = _point_arrays(begin=begin, end=end)
        self._canvas.lines(begin, end, _radii(radius, len(end)), _colors(color, len(end)))

    def triangle(self, a: ArrayLike, b: ArrayLike, c: ArrayLike, color: int = WHITE) -> None:
        """Fills one triangle."""
        self._canvas.triangle(*_point(a), *_point(b), *_point(c), _color(color))

    def triangles(self, a: ArrayLike, b: ArrayLike, c: ArrayLike, color: ArrayLike = WHITE) -> None:
        """Fills n triangles."""
        a, b, c = _point_arrays(a=a, b=b, c=c)
        self._canvas.triangles(a, b, c, _colors(color, len(a)))

    def rect(
        self, topleft: ArrayLike, bottomright: ArrayLike, radius: float = 1, color: int = WHITE
    ) -> None:
        """Draws the outline of a rectangle."""
        (left, top), (right, bottom) = _point(topleft), _point(bottomright)
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        for k in range(4):
            self.line(corners[k], corners[(k + 1) % 4], radius, color)

    def arrow(
        self,
        orig: ArrayLike,
        direction: ArrayLike,
        radius: float = 1,
        color: int = WHITE,
        **kwargs: float,
    ) -> None:
        """Draws one arrow. The keywords are `tip_scale` (0.2) and `angle` (45 degrees)."""
        self.arrows([_point(orig)], [_point(direction)], radius, color, **kwargs)

    def arrows(
        self,
        orig: ArrayLike,
        direction: ArrayLike,
        radius: ArrayLike = 1,
        color: ArrayLike = WHITE,
        **kwargs: float,
    ) -> None:
        """Draws n arrows, with the keywords of `arrow`."""
        origins, directions = _point_arrays(orig=orig, direction=direction)
        for begin, end in pictures.arrow_segments(origins, directions, **kwargs):
            self.lines(begin, end, radius, color)

    def text(
        self, content: object, pos: ArrayLike, font_size: float = 15, color: int = WHITE
    ) -> None:
        """Draws text whose top left corner is at `pos`."""
        (x, y), (width, height) = _point(pos), self.res
        draw_text(self._canvas, str(content), x * width, y * height, font_size, _color(color))

    def point_field(self, radius: ArrayLike, color: ArrayLike = WHITE, bound: float = 0.5) -> None:
        """Draws a grid of discs with these radii, `bound` cells in from the edges."""
        radii = pictures.host_array(radius, "radius")
        if radii.ndim != 2:
            raise ShapeError(f"radius must have the shape (w, h), not {radii.shape}")
        self.circles(_even_grid(radii.shape, bound), radii.reshape(-1), color)

    def arrow_field(
        self,
        direction: ArrayLike,
        radius: ArrayLike = 1,
        color: ArrayLike = WHITE,
        bound: float = 0.5,
        **kwargs: float,
    ) -> None:
        """Draws a grid of arrows, `bound` cells in from the edges."""
        vectors = pictures.host_array(direction, "direction")
        if vectors.ndim != 3 or vectors.shape[2] != 2:
            raise ShapeError(f"direction must have the shape (w, h, 2), not {vectors.shape}")
        self.arrows(
            _even_grid(vectors.shape, bound), vectors.reshape(-1, 2), radius, color, **kwargs
        )

    def vector_field(
        self, vector_field: ArrayLike, arrow_spacing: int = 5, color: int = WHITE
    ) -> None:
        """Draws every `arrow_spacing`th vector, with the longest at a tenth of the window."""
        self.arrows(*pictures.sampled_arrows(vector_field, arrow_spacing, 0.1), color=color)

    def contour(self, scalar_field: ArrayLike, normalize: bool = False) -> None:
        """Replaces the canvas with a grid of numbers from 0 to 1, in false colours."""
        self.set_image(pictures.false_colors(scalar_field, "plasma", normalize, self.res))

    def _fitting_image(self, img: ArrayLike) -> np.ndarray:
        image = pictures.image_array(img)
        if image.shape[:2] != self.res:
            raise ShapeError(
                f"the image is {image.shape[:2]}, but the window is {self.res}; "
                "ti.tools.imresize changes an image's size"
            )
        return image


def _point(pos: Any) -> tuple[float, float]:
    try:
        return float(pos[0]), float(pos[1])
    except (TypeError, IndexError):
        raise TypeError(f"a position is a pair of numbers, not {pos!r}") from None


def _color(color: Any) -> int:
    try:
        return int(color) & WHITE
    except (TypeError, ValueError):
        raise TypeError(
            f"a colour is an integer such as 0xFF8000, not {color!r}; see ti.rgb_to_hex"
        ) from None


def _point_arrays(**named: ArrayLike) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    for name, data in named.items():
        array = pictures.host_array(data, name)
        if array.shape != (0,) and array.shape[1:] not in ((2,), (2, 1)):
            raise ShapeError(f"{name} must have the shape (n, 2), not {array.shape}")
        if arrays and len(array) != len(arrays[0]):
            first = next(iter(named))
            raise ShapeError(f"{name} has {len(array)} points, but {first} has {len(arrays[0])}")
        arrays.append(np.ascontiguousarray(array.reshape(-1, 2), np.float32))
    return arrays


def _one_or_each(data: ArrayLike, name: str, n: int) -> np.ndarray:
    if isinstance(data, tuple):  # Three fractions are a colour in ti.ui, and a mistake here.
        raise ValueError(f"{name} must be one number or an array of {n}, not the tuple {data}")
    array = pictures.host_array(data, name)
    if array.shape not in ((), (n,)):
        raise ShapeError(f"{name} must be one number or {n} of them, not the shape {array.shape}")
    return array


def _radii(radius: ArrayLike, n: int) -> np.ndarray:
    return np.ascontiguousarray(_one_or_each(radius, "radius", n), np.float32)


def _colors(color: ArrayLike, n: int) -> np.ndarray:
    return np.ascontiguousarray(_one_or_each(color, "color", n), np.uint32)


def _from_palette(palette: Any, palette_indices: ArrayLike | None, n: int) -> np.ndarray:
    if palette_indices is None:
        raise ShapeError("a palette needs palette_indices, one for each circle")
    colors = pictures.host_array(palette, "palette")
    indices = _one_or_each(palette_indices, "palette_indices", n).astype(np.intp)
    if indices.size and not 0 <= indices.min() <= indices.max() < len(colors):
        raise ShapeError(
            f"palette_indices go from {indices.min()} to {indices.max()}, "
            f"but the palette has {len(colors)} colours"
        )
    return colors.take(indices)


def _even_grid(shape: tuple[int, ...], bound: float) -> np.ndarray:
    return pictures.grid_points(*(np.linspace(bound / n, 1 - bound / n, n) for n in shape[:2]))
