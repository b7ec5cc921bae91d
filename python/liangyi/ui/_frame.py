"""What a frame is to show, as copies of the user's arrays. Nothing here touches OpenGL."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from liangyi.data.container import ShapeError
from liangyi.display.pictures import host_array

GREY = (0.5, 0.5, 0.5)


@dataclasses.dataclass
class Batch:
    """One call of a shader program. With no `per_vertex` data, each instance is a quad."""

    program: str
    per_vertex: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    per_instance: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    uniforms: dict[str, Any] = dataclasses.field(default_factory=dict)
    indices: np.ndarray | None = None
    wireframe: bool = False


@dataclasses.dataclass
class View:
    """A scene's batches, with its camera and lights."""

    batches: list[Batch]
    camera: Any
    ambient: tuple[float, ...]
    lights: list[tuple[float, ...]]


class Frame:
    """The image is behind the scenes, and those are behind the flat shapes."""

    def __init__(self) -> None:
        self.background: tuple[float, ...] = (0.0, 0.0, 0.0)
        self.clear()

    def clear(self) -> None:
        self.image: np.ndarray | None = None
        self.views: list[View] = []
        self.shapes: list[Batch] = []
        self.is_rendered = False

    def edit(self) -> Frame:
        """Drawing after a capture begins a new frame, since a program need never call `show`."""
        if self.is_rendered:
            self.clear()
        return self


def triple(value: Any, what: str) -> tuple[float, ...]:
    try:
        return tuple(float(value[k]) for k in range(3))
    except (TypeError, IndexError, ValueError):
        raise TypeError(f"{what} must be three numbers, not {value!r}") from None


def points(data: ArrayLike, what: str, axes: int = 3) -> np.ndarray:
    """Rows of x, y and z, with 0 beyond the first `axes` or those that the data has."""
    array = host_array(data, what)
    if array.ndim < 2 or not 2 <= array.shape[-1] <= 4:
        raise ShapeError(f"{what} must hold vectors of 2 or 3 numbers, not the shape {array.shape}")
    rows = np.zeros((array.size // array.shape[-1], 3), np.float32)
    axes = min(axes, array.shape[-1])
    rows[:, :axes] = array.reshape(-1, array.shape[-1])[:, :axes]
    return rows


def colors(color: Any, per_vertex: ArrayLike | None, count: int) -> np.ndarray:
    """Rows of red, green, blue and alpha."""
    if per_vertex is None:
        return np.broadcast_to(np.array([*triple(color, "color"), 1], np.float32), (count, 4))
    array = host_array(per_vertex, "per_vertex_color")
    if array.ndim < 2 or array.shape[-1] not in (3, 4):
        raise ShapeError(
            f"per_vertex_color must hold vectors of 3 or 4 numbers, not the shape {array.shape}"
        )
    rows = np.ones((count, 4), np.float32)
    channels = array.shape[-1]
    rows[:, :channels] = one_each(array.reshape(-1, channels), "per_vertex_color", count)
    return rows


def radii(radius: float, per_vertex: ArrayLike | None, count: int) -> np.ndarray:
    if per_vertex is None:
        return np.broadcast_to(np.float32(radius), (count, 1))
    array = host_array(per_vertex, "per_vertex_radius").reshape(-1, 1)
    return one_each(array, "per_vertex_radius", count).astype(np.float32)


def one_each(rows: np.ndarray, what: str, count: int) -> np.ndarray:
    if len(rows) < count:
        raise ShapeError(f"{what} has {len(rows)} entries, but there are {count} vertices")
    return rows[:count]


def span(what: str, offset: int, count: int | None) -> slice:
    offset = operator.index(offset)
    if offset < 0 or (count is not None and count < 0):
        raise ValueError(f"{what}_offset and {what}_count cannot be negative: {offset} and {count}")
    return slice(offset, None if count is None else offset + int(count))


def primitives(
    corners: int,
    vertices: int,
    indices: ArrayLike | None,
    vertex_span: slice = slice(0, None),
    index_span: slice = slice(0, None),
) -> np.ndarray:
    """A row of vertex numbers for each whole line or triangle."""
    if indices is None:
        numbers = np.arange(vertices)[vertex_span]
    else:
        given = host_array(indices, "indices").reshape(-1)[index_span]
        numbers = given.astype(np.int64) + vertex_span.start
        if numbers.size and not 0 <= numbers.min() <= numbers.max() < vertices:
            raise IndexError(
                f"indices go from {numbers.min()} to {numbers.max()}, "
                f"but there are {vertices} vertices"
            )
    return numbers[: len(numbers) // corners * corners].reshape(-1, corners).astype(np.uint32)


def segments(
    positions: np.ndarray, rgba: np.ndarray, ends: np.ndarray, **uniforms: object
) -> Batch:
    data = {}
    for name, numbers in zip(("begin", "end"), ends.T, strict=True):
        data[name], data[f"{name}_color"] = positions[numbers], rgba[numbers]
    return Batch("lines", per_instance=data, uniforms=uniforms)
