"""The formats of textures, and the annotations of parameters that take one."""

from __future__ import annotations

import enum
import operator
import re
from typing import Any, NamedTuple

from liangyi._base import primitives
from liangyi._base.errors import TaichiCompilationError, TaichiRuntimeError, TaichiRuntimeTypeError
from liangyi._base.primitives import DataType
from liangyi._core import Encoding
from liangyi.types.annotations import Template
from liangyi.types.ndarray_type import NdarrayType
from liangyi.types.packs import ArgPackType


class Format(enum.Enum):
    """The channels of a texel, the bits of each, and what those stand for.

    With no suffix they are fractions from 0 to 1. `f` is for floats, `u` and `i` for integers, and
    `srgb` for fractions that are stored through the sRGB curve.
    """

    # fmt: off
    unknown, r8, rg8, rgba8, rgba8srgb, bgra8, bgra8srgb = range(7)
    r8u, rg8u, rgba8u, r8i, rg8i, rgba8i = range(7, 13)
    r16, rg16, rgb16, rgba16, r16u, rg16u, rgb16u, rgba16u = range(13, 21)
    r16i, rg16i, rgb16i, rgba16i, r16f, rg16f, rgb16f, rgba16f = range(21, 29)
    r32u, rg32u, rgb32u, rgba32u, r32i, rg32i, rgb32i, rgba32i = range(29, 37)
    r32f, rg32f, rgb32f, rgba32f, depth16, depth24stencil8, depth32f = range(37, 44)
    # fmt: on


class Texel(NamedTuple):
    """How a format is stored. Its channels always lie in the order red, green, blue, alpha."""

    channels: int
    dtype: DataType
    encoding: Encoding


def texel_of(fmt: object) -> Texel:
    if not isinstance(fmt, Format):
        raise TaichiRuntimeTypeError(f"fmt must be one of ti.Format, such as rgba8, not {fmt!r}")
    parts = re.fullmatch(r"([rgba]+)(\d+)(|[fui]|srgb)", fmt.name.replace("depth", "r"))
    if parts is None:
        raise TaichiRuntimeError(f"a texture cannot have the format {fmt.name}")
    channels, bits, suffix = parts.groups()
    encoding = {"": Encoding.normalized, "srgb": Encoding.srgb}.get(suffix, Encoding.plain)
    kind = suffix if encoding is Encoding.plain else "u"
    return Texel(len(channels), getattr(primitives, kind + bits), encoding)


class Description(NamedTuple):
    """What a kernel is compiled for: all of a texture but its extents and its contents."""

    fmt: str
    rank: int
    filter: str
    wrap: str


class TextureType(ArgPackType):
    """Annotates a parameter that takes a `ti.Texture` of so many axes, to sample and fetch from."""

    fmt: Format | None = None

    def __init__(self, num_dimensions: int) -> None:
        self.num_dimensions = operator.index(num_dimensions)
        if not 1 <= self.num_dimensions <= 3:
            raise TaichiCompilationError(f"a texture has 1, 2 or 3 axes, not {num_dimensions}")
        self.members = {"texels": NdarrayType(), "description": Template()}

    def require(self, name: str, given: tuple[Any, ...]) -> None:
        """Refuses the argument `name` unless its description fits."""
        fmt, rank, *_ = given
        if rank != self.num_dimensions or (self.fmt is not None and fmt != self.fmt.name):
            raise TaichiRuntimeTypeError(
                f"the argument '{name}' must be a {self}, but got a texture with "
                f"num_dimensions={rank} and the format {fmt}"
            )

    def __instancecheck__(self, value: object) -> bool:
        return getattr(value, "__arguments__", {}).keys() == self.members.keys()

    def __repr__(self) -> str:
        return f"ti.types.texture(num_dimensions={self.num_dimensions})"


class RWTextureType(TextureType):
    """Annotates a parameter that takes a `ti.Texture` of one format, to load from and store to."""

    fmt: Format

    def __init__(self, num_dimensions: int, lod: int = 0, fmt: Format | None = None) -> None:
        super().__init__(num_dimensions)
        if fmt is None:
            raise TaichiCompilationError("ti.types.rw_texture needs a fmt, such as ti.Format.rgba8")
        if lod != 0:
            raise TaichiCompilationError(f"a texture has only the level 0, so lod cannot be {lod}")
        texel_of(fmt)
        self.fmt, self.lod = fmt, lod

    def __repr__(self) -> str:
        return f"ti.types.rw_texture(num_dimensions={self.num_dimensions}, fmt=ti.{self.fmt})"
