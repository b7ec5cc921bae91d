"""Liangyi compiles data-parallel kernels written in Python. `import liangyi as ti`."""

from liangyi import types
from liangyi.data import (
    Field,
    FieldsBuilder,
    Layout,
    MatrixField,
    MatrixNdarray,
    Ndarray,
    ScalarField,
    ScalarNdarray,
    SNode,
    StructField,
    VectorNdarray,
    axes,
    field,
    ndarray,
    root,
)
from liangyi.data.snode import i, ij, ijk, ijkl, ijl, ik, ikl, il, j, jk, jkl, jl, k, kl, l
from liangyi.types.packs import ArgPack
from liangyi.lang.exception import (
    TaichiAssertionError,
    TaichiCompilationError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from liangyi.lang.matrix import Matrix, Vector
from liangyi.lang.struct import Struct
from liangyi.runtime.arch import cpu, cuda, gpu
from liangyi.runtime.state import init, reset, sync
from liangyi.types import (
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
    ref,
    template,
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
from liangyi.types.compound import dataclass
