"""The primitive types, and what `int`, `float` and `bool` stand for."""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.hooks import native_hook
from liangyi._base.numpy_habits import for_wrong_type
from liangyi._base.scope import kernel_scope


class DataType:
    """A primitive type. In a kernel, calling it makes an exact literal or casts a scalar."""

    __slots__ = ("bits", "is_integral", "is_real", "is_signed", "name", "numpy", "scalar")

    def __init__(self, name: str, numpy: type) -> None:
        self.name = name
        self.scalar = _core.Scalar[name]
        self.numpy: np.dtype = np.dtype(numpy)
        self.bits = int(name[1:])
        self.is_real = name[0] == "f"
        self.is_integral = not self.is_real
        self.is_signed = name[0] != "u"

    def __call__(self, value: object) -> _core.Expr:
        return kernel_scope(f"calling ti.{self.name}").emitter.typed(self.scalar, value)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str | tuple[object, ...]:
        return self.name

    def to_string(self) -> str:
        return self.name

    def element_type(self) -> DataType:
        """This type itself, as the type of a vector gives that of its entries."""
        return self


#: What names a primitive type. `int`, `float` and `bool` follow the options of `ti.init`.
PrimitiveLike = DataType | type[int] | type[float] | type[bool]

u1: DataType = DataType("u1", np.bool_)
i8: DataType = DataType("i8", np.int8)
i16: DataType = DataType("i16", np.int16)
i32: DataType = DataType("i32", np.int32)
i64: DataType = DataType("i64", np.int64)
u8: DataType = DataType("u8", np.uint8)
u16: DataType = DataType("u16", np.uint16)
u32: DataType = DataType("u32", np.uint32)
u64: DataType = DataType("u64", np.uint64)
f16: DataType = DataType("f16", np.float16)
f32: DataType = DataType("f32", np.float32)
f64: DataType = DataType("f64", np.float64)

uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64
int8, int16, int32, int64 = i8, i16, i32, i64
float16, float32, float64 = f16, f32, f64

ALL_TYPES = (u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64)

_BY_SCALAR = {dtype.scalar: dtype for dtype in ALL_TYPES}
_BY_NUMPY = {dtype.numpy: dtype for dtype in ALL_TYPES}
_defaults: dict[type, DataType] = {bool: u1, int: i32, float: f32}


def set_default_types(default_fp: DataType, default_ip: DataType) -> None:
    """Sets what `float` and `int` mean from now on."""
    _defaults[float] = default_fp
    _defaults[int] = default_ip


def default_unsigned() -> DataType:
    """The unsigned type that is as wide as `int`."""
    return u64 if _defaults[int] is i64 else u32


def is_primitive(candidate: object) -> TypeGuard[PrimitiveLike]:
    """Whether `resolve_dtype` accepts it."""
    return isinstance(candidate, DataType) or (type(candidate) is type and candidate in _defaults)


@native_hook
def resolve_dtype(dtype: object) -> DataType:
    """The primitive type that `dtype` names, with `int`, `float` and `bool` as they are now."""
    if isinstance(dtype, DataType):
        return dtype
    if type(dtype) is type and dtype in _defaults:
        return _defaults[dtype]
    raise TaichiTypeError(
        f"expected a primitive type such as ti.f32 or int, but got {dtype!r}{for_wrong_type(dtype)}"
    )


@native_hook
def dtype_of_scalar(scalar: _core.Scalar) -> DataType:
    return _BY_SCALAR[scalar]


def dtype_of_numpy(dtype: Any) -> DataType | None:
    return _BY_NUMPY.get(np.dtype(dtype))
