"""The names of the language. `liangyi` exports them all, together with the libraries.

A library whose kernels need them imports this module as `ti`, and so not the package above it.
"""

from liangyi import experimental, math, profiler, simt, types
from liangyi._base.errors import (
    TaichiAssertionError,
    TaichiCompilationError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from liangyi._translate.ahead import precompile, wait_for_compiler
from liangyi._translate.containers import get_addr
from liangyi._translate.decompositions import eig, polar_decompose, solve, svd, sym_eig
from liangyi._translate.decorators import func, pyfunc, real_func
from liangyi._translate.kernel import data_oriented, kernel
from liangyi._translate.ops import (
    abs,
    acos,
    asin,
    atan2,
    atomic_add,
    atomic_and,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    cast,
    ceil,
    cos,
    exp,
    floor,
    frexp,
    log,
    max,
    min,
    one,
    pow,
    randn,
    random,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sqrt,
    tan,
    tanh,
    zero,
)
from liangyi._translate.sparse_nodes import (
    activate,
    append,
    deactivate,
    is_active,
    length,
    no_activate,
    rescale_index,
)
from liangyi._translate.static import (
    assume_in_range,
    block_local,
    cache_read_only,
    global_thread_idx,
    grouped,
    loop_config,
    ndrange,
    static,
    static_assert,
    static_print,
)
from liangyi._values.matrix import Matrix, Vector
from liangyi._values.struct import Struct
from liangyi.colors import hex_to_rgb, rgb_to_hex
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
from liangyi.data.snode import (
    BitpackedFields,
    deactivate_all_snodes,
    i,
    ij,
    ijk,
    ijkl,
    ijl,
    ik,
    ikl,
    il,
    j,
    jk,
    jkl,
    jl,
    k,
    kl,
    l,
)
from liangyi.runtime.arch import (
    amdgpu,
    arm64,
    cc,
    cpu,
    cuda,
    dx11,
    dx12,
    extension,
    gles,
    gpu,
    metal,
    opengl,
    vulkan,
    x64,
    x86_64,
)
from liangyi.runtime.log import (
    CRITICAL,
    DEBUG,
    ERROR,
    INFO,
    TRACE,
    WARN,
    is_logging_effective,
    set_logging_level,
)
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
from liangyi.types.packs import ArgPack, argpack

__all__ = [
    "CRITICAL", "DEBUG", "ERROR", "INFO", "TRACE", "WARN", "ArgPack", "Field", "FieldsBuilder",
    "Layout", "Matrix", "MatrixField", "MatrixNdarray", "Ndarray", "SNode", "ScalarField",
    "ScalarNdarray", "Struct", "StructField", "TaichiAssertionError", "TaichiCompilationError",
    "TaichiNameError", "TaichiRuntimeError", "TaichiRuntimeTypeError", "TaichiSyntaxError",
    "TaichiTypeError", "Vector", "VectorNdarray", "abs", "acos", "amdgpu", "argpack", "arm64",
    "asin", "assume_in_range", "atan2", "atomic_add", "atomic_and", "atomic_max", "atomic_min",
    "atomic_mul", "atomic_or", "atomic_sub", "atomic_xor", "axes", "bit_cast", "bit_shr",
    "block_local", "cache_read_only", "cast", "cc", "ceil", "cos", "cpu", "cuda",
    "data_oriented", "dataclass", "dx11", "dx12", "eig", "exp", "experimental", "extension", "f16",
    "f32", "f64", "field", "float16", "float32", "float64", "floor", "frexp", "func", "get_addr",
    "gles", "global_thread_idx", "gpu", "grouped", "hex_to_rgb", "i", "i8", "i16", "i32", "i64",
    "ij", "ijk", "ijkl", "ijl", "ik", "ikl", "il", "init", "int8", "int16", "int32", "int64",
    "is_logging_effective", "j", "jk", "jkl", "jl", "k", "kernel", "kl", "l", "log", "loop_config",
    "math", "max", "metal", "min", "ndarray", "ndrange", "one", "opengl", "polar_decompose", "pow",
    "profiler", "pyfunc", "randn", "random", "raw_div", "raw_mod", "real_func", "ref", "reset",
    "rgb_to_hex", "root", "round", "rsqrt", "select", "set_logging_level", "simt", "sin", "solve",
    "sqrt", "static", "static_assert", "static_print", "svd", "sym_eig", "sync", "tan", "tanh",
    "template", "types", "u1", "u8", "u16", "u32", "u64", "uint1", "uint8", "uint16", "uint32",
    "uint64", "vulkan", "x64", "x86_64", "zero",
]  # fmt: skip
__all__ += [
    "BitpackedFields", "activate", "append", "deactivate", "deactivate_all_snodes", "is_active",
    "length", "no_activate", "rescale_index",
]  # fmt: skip
__all__ += ["precompile", "wait_for_compiler"]
