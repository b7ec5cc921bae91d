"""A texture as a kernel sees it."""

from __future__ import annotations

from typing import Any, NoReturn

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._core import Expr
from liangyi._translate.containers import KernelArray
from liangyi._values.matrix import Operand
from liangyi.types.texture_type import Description, Format, RWTextureType, TextureType, texel_of


class KernelTexture(KernelArray):
    """It has the shape and the loops of an array, and methods in place of subscripts."""

    def __init__(self, annotation: TextureType, texels: KernelArray, description: Any) -> None:
        super().__init__(texels._emitter, texels._members)
        fmt, self.num_dims, filter_, wrap = Description(*description)
        self.fmt = Format[fmt]
        self._is_writable = isinstance(annotation, RWTextureType)
        self._texture = _core.KernelTexture(
            texels._members, texel_of(self.fmt).encoding, _core.Filter[filter_], _core.Wrap[wrap]
        )

    def sample_lod(self, uv: Operand, lod: Operand = 0) -> Expr:
        """The filtered colour at coordinates from 0 to 1. Any `lod` means the only level."""
        return self._texture.sample(self._emitter, uv)

    def fetch(self, index: Operand, lod: Operand = 0) -> Expr:
        """The colour of one texel, or zeros outside the texture."""
        return self._texture.load(self._emitter, index, lod)

    def load(self, index: Operand) -> Expr:
        """`fetch(index, 0)`."""
        return self.fetch(index)

    def store(self, index: Operand, value: Operand) -> None:
        """Sets one texel to a colour, as nearly as the format can."""
        if not self._is_writable:
            raise TaichiTypeError(
                f"to be stored to, '{self._first.name}' must be annotated with ti.types.rw_texture"
            )
        self._texture.store(self._emitter, index, value)

    def __getitem__(self, key: object) -> NoReturn:
        raise TaichiTypeError("a texture takes no subscript; call its fetch, load or store")
