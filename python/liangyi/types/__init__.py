"""Types, for annotations and for making fields and arrays."""

import typing as _typing

from liangyi._base.primitives import is_primitive as _is_primitive
from liangyi._base.primitives import resolve_dtype as _resolve_dtype
from liangyi.types import quant
from liangyi.types.annotations import ref, template
from liangyi.types.compound import MatrixType as _MatrixType
from liangyi.types.compound import matrix, struct, vector
from liangyi.types.ndarray_type import NdarrayType as ndarray
from liangyi.types.packs import SparseMatrixBuilderType as sparse_matrix_builder
from liangyi.types.packs import argpack
from liangyi.types.texture_type import RWTextureType as rw_texture
from liangyi.types.texture_type import TextureType as texture

# What the reference shows is what comes last.
if not _typing.TYPE_CHECKING:
    from liangyi._base.primitives import (
        f16,
        f32,
        f64,
        float16,
        float32,
        float64,
        i8,
        i16,
        i32,
        i64,
        int8,
        int16,
        int32,
        int64,
        u1,
        u8,
        u16,
        u32,
        u64,
        uint1,
        uint8,
        uint16,
        uint32,
        uint64,
    )
    from liangyi.types.annotations import Template
    from liangyi.types.complex_type import complex64, complex128
    from liangyi.types.ndarray_type import NdarrayType as NDArray
else:
    from liangyi.types._for_checkers import (
        NDArray,
        Template,
        complex64,
        complex128,
        f16,
        f32,
        f64,
        float16,
        float32,
        float64,
        i8,
        i16,
        i32,
        i64,
        int8,
        int16,
        int32,
        int64,
        u1,
        u8,
        u16,
        u32,
        u64,
        uint1,
        uint8,
        uint16,
        uint32,
        uint64,
    )

__all__ = [
    "argpack", "f16", "f32", "f64", "float16", "float32", "float64", "i8", "i16", "i32", "i64",
    "int8", "int16", "int32", "int64", "is_integral", "is_real", "is_signed", "is_tensor", "matrix",
    "ndarray", "quant", "ref", "sparse_matrix_builder", "struct", "template", "u1", "u8", "u16",
    "u32", "u64", "uint1", "uint8", "uint16", "uint32", "uint64", "vector",
]  # fmt: skip
__all__ += ["NDArray", "Template", "complex64", "complex128", "rw_texture", "texture"]


def is_signed(dtype: object) -> bool:
    """Whether it is a primitive type that has negative values."""
    return _is_primitive(dtype) and _resolve_dtype(dtype).is_signed


def is_integral(dtype: object) -> bool:
    """Whether it is an integer type."""
    return _is_primitive(dtype) and _resolve_dtype(dtype).is_integral


def is_real(dtype: object) -> bool:
    """Whether it is a floating-point type."""
    return _is_primitive(dtype) and _resolve_dtype(dtype).is_real


def is_tensor(dtype: object) -> bool:
    """Whether it is a vector or matrix type."""
    return isinstance(dtype, _MatrixType)
