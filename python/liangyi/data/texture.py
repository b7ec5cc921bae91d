"""`ti.Texture`: an image of one to three axes, which kernels sample, fetch from and store to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError, TaichiRuntimeTypeError
from liangyi._values.matrix import followed_from
from liangyi.data import interop
from liangyi.data.arrays import Ndarray, vector_ndarray
from liangyi.data.container import Container, ShapeError
from liangyi.data.fields import Field
from liangyi.data.snode import Integers, integers
from liangyi.types.texture_type import Format, texel_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Texture:
    """Texels of one format, which start as zeros.

    Args:
        fmt: One of `ti.Format`.
        arr_shape: The extent along x, and along y and z if it has those.
        filter: How `sample_lod` reads between the centres of texels: "linear" or "nearest".
        wrap: What it finds beyond the coordinates 0 and 1: "repeat", "clamp" or "mirror".
        needs_grad: For a format of floats, also makes `texels.grad`.
    """

    def __init__(
        self,
        fmt: Format,
        arr_shape: Integers,
        *,
        filter: str = "linear",
        wrap: str = "repeat",
        needs_grad: bool = False,
    ) -> None:
        self._texel = texel_of(fmt)
        shape = integers(arr_shape, "the shape of a texture")
        if not 1 <= len(shape) <= 3 or min(shape) < 1:
            raise TaichiRuntimeError(f"a texture has 1, 2 or 3 positive extents, not {shape}")
        for name, value, kind in (("filter", filter, _core.Filter), ("wrap", wrap, _core.Wrap)):
            if value not in kind.__members__:
                raise ValueError(f"{name} must be one of {list(kind.__members__)}, not {value!r}")
        texels = vector_ndarray(self._texel.channels, self._texel.dtype, shape, needs_grad)
        self.__arguments__ = {"texels": texels, "description": (fmt.name, len(shape), filter, wrap)}

    @property
    def texels(self) -> Any:
        """The ndarray of what is stored, with a vector of channels for each texel."""
        return self.__arguments__["texels"]

    @property
    def fmt(self) -> Format:
        """The format of a texel."""
        return Format[self.__arguments__["description"][0]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of texels along each axis."""
        return self.texels.shape

    @property
    def num_dims(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def to_numpy(self) -> np.ndarray:
        """A copy of what is stored, indexed by x, y, z and then the channel."""
        return self.texels.to_numpy()

    def from_numpy(self, arr: ArrayLike) -> None:
        """Copies in an array that is indexed as `to_numpy` gives it, with any of the channels.

        Integers are stored as they are. In a format of fractions, floats go from 0 to 1.
        """
        array = followed_from(arr, interop.as_numpy(arr))
        channels = self._texel.channels
        if array.shape == self.shape:
            array = array[..., None]
        if array.shape[:-1] != self.shape or not 1 <= array.shape[-1] <= channels:
            raise ShapeError(
                f"{self!r} needs the shape {(*self.shape, channels)}, not {array.shape}"
            )
        array = self._encoded(array)
        if array.shape[-1] < channels:
            lacking = np.array([0, 0, 0, self._white], array.dtype)[array.shape[-1] : channels]
            array = np.concatenate(
                [array, np.broadcast_to(lacking, self.shape + lacking.shape)], -1
            )
        self.texels.from_numpy(array)

    def from_field(self, field: Field) -> None:
        """Copies a field in. One whose shape is the reverse of this one's is indexed y first."""
        self._copy_from(field, Field)

    def from_ndarray(self, ndarray: Ndarray) -> None:
        """As `from_field`."""
        self._copy_from(ndarray, Ndarray)

    def from_image(self, image: Any) -> None:
        """Copies in a PIL image of the same size, whose top right pixel becomes texel (0, 0)."""
        if not isinstance(image, self._images().Image):
            raise TaichiRuntimeTypeError(
                f"from_image takes a PIL image, not {type(image).__name__}"
            )
        if image.size != self.shape:
            raise ShapeError(f"the image is {image.size}, but the texture is {self.shape}")
        pixels = np.rot90(np.asarray(image.convert("RGBA")))[..., : self._texel.channels]
        self.from_numpy(pixels if self._holds_whole_numbers else pixels / np.float32(255))

    def to_image(self) -> Any:
        """The red, green and blue channels as a PIL image, the other way from `from_image`."""
        images = self._images()
        stored = np.asarray(self.to_numpy(), np.float64)[..., :3]
        scale = 1 if self._holds_whole_numbers else 255 / self._white
        pixels = np.zeros((*self.shape, 3), np.uint8)
        pixels[..., : stored.shape[-1]] = np.rint(np.clip(np.nan_to_num(stored * scale), 0, 255))
        return images.fromarray(np.rot90(pixels, -1))

    def __repr__(self) -> str:
        return f"<ti.Texture of {self.fmt.name}, shape {self.shape}>"

    @property
    def _holds_whole_numbers(self) -> bool:
        return self._texel.encoding is _core.Encoding.plain and self._texel.dtype.is_integral

    @property
    def _white(self) -> int:
        """What is stored for 1."""
        is_plain = self._texel.encoding is _core.Encoding.plain
        return 1 if is_plain else 2**self._texel.dtype.bits - 1

    def _images(self) -> Any:
        if self.num_dims != 2:
            raise ShapeError(f"an image has 2 axes, but {self!r} has {self.num_dims}")
        from PIL import Image

        return Image

    def _encoded(self, array: np.ndarray) -> np.ndarray:
        stored = self._texel.dtype.numpy
        if stored.kind == "f":
            return array if array.dtype.kind == "f" else array.astype(stored)
        if array.dtype.kind == "f" and not self._holds_whole_numbers:
            fractions = np.clip(np.nan_to_num(np.asarray(array, np.float32)), 0, 1)
            return np.rint(fractions * np.float32(self._white)).astype(stored)
        limits = np.iinfo(stored)
        if array.dtype != stored and not limits.min <= array.min() <= array.max() < limits.max + 1:
            raise OverflowError(
                f"{self!r} holds {limits.min} to {limits.max}, but the array has {array.min()} to "
                f"{array.max()}"
            )
        return array.astype(stored, copy=False)

    def _copy_from(self, source: Container, kind: type) -> None:
        if not isinstance(source, kind) or source._members:
            raise TaichiRuntimeTypeError(
                f"from_{kind.__name__.lower()} takes a {kind.__name__} of numbers or vectors, not "
                f"{source!r}"
            )
        array, rank = source.to_numpy(), self.num_dims
        channels, stored = self._texel.channels, self._texel.dtype.numpy
        is_packed = array.dtype.kind in "ui" and array.itemsize == channels * stored.itemsize
        if is_packed and array.ndim == rank and channels > 1:  # One integer holds a whole texel.
            array = array[..., None].view(stored)
        if self.fmt.name.startswith("bgra") and array.shape[rank:] == (4,):
            array = array[..., [2, 1, 0, 3]]
        if array.shape[:rank] == self.shape[::-1]:  # Taichi copies memory, and x is its fastest.
            array = array.transpose(*reversed(range(rank)), *range(rank, array.ndim))
        self.from_numpy(array)
