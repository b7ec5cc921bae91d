"""A sparse matrix builder as a kernel sees it: `A[i, j] += v` appends a triplet."""

from __future__ import annotations

import ast
import zlib
from typing import Any, NoReturn

from liangyi import _core
from liangyi._base.errors import TaichiIndexError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import dtype_of_scalar, i32, u32
from liangyi._core import Binary, Expr
from liangyi._translate import ops
from liangyi._translate.containers import KernelArray, KernelPack
from liangyi._translate.frame import Frame

_ONLY_USE = "a sparse matrix builder can only be added to, as in A[i, j] += v or A[i, j] -= v"

sites: dict[int, str] = {}
"""The statements that append, by a number that each triplet carries, to name one that is wrong."""


class KernelBuilder(KernelPack):
    """Its members are those of `ti.types.sparse_matrix_builder`."""

    count: KernelArray
    places: KernelArray
    values: KernelArray

    def __getitem__(self, key: object) -> NoReturn:
        raise TaichiSyntaxError(_ONLY_USE)


def try_to_append(frame: Frame, node: ast.AugAssign) -> bool:
    """Translates the statement if its target is an entry of a builder."""
    target = node.target
    if type(target) is not ast.Subscript or type(target.value) is not ast.Name:
        return False
    builder = frame.names.get(target.value.id)
    if type(builder) is not KernelBuilder:
        return False
    if not isinstance(node.op, ast.Add | ast.Sub):
        raise TaichiSyntaxError(_ONLY_USE)

    emitter = frame.emitter
    row, column = frame.check(target, _indices, emitter, frame.evaluate(target.slice))
    value = frame.check(node.value, ops.cast, frame.evaluate(node.value), builder.values.dtype)
    if emitter.value(value).get_shape():
        frame.blame(node.value)
        raise TaichiTypeError("an entry of a sparse matrix is one number, not a vector or a matrix")
    # A hash and not a counter, so that the kernel is the same in every run and stays cached.
    excerpt = frame.source.excerpt(target)
    site = zlib.crc32(excerpt.encode(errors="replace")) >> 1
    sites[site] = excerpt

    # The last slot is a spare, which takes whatever does not fit.
    wanted = emitter.atomic(Binary.add, builder.count[0], 1)
    slot = ops.cast(ops.min(ops.cast(wanted, u32), ops.cast(builder.values.shape[0] - 1, u32)), i32)
    emitter.store(builder.places[slot], [row, column, ops.cast(site, i32)])
    emitter.store(builder.values[slot], value if type(node.op) is ast.Add else -value)
    return True


def _indices(emitter: _core.Emitter, key: Any) -> list[Expr]:
    is_sequence = isinstance(key, tuple | list) or emitter.value(key).get_shape()
    indices = [emitter.value(index) for index in (key if is_sequence else [key])]
    if len(indices) != 2 or any(index.get_shape() for index in indices):
        raise TaichiIndexError("a sparse matrix takes two indices, a row and a column")
    return [_narrowed(index) for index in indices]


def _narrowed(index: Expr) -> Expr:
    """An index as an i32, which is out of range if the index is."""
    dtype = dtype_of_scalar(index._scalar)
    if not dtype.is_integral:
        raise TaichiTypeError(f"the indices of a sparse matrix must be integers, not {dtype}")
    narrow = ops.cast(index, i32)
    if dtype.numpy.itemsize <= 4:
        return narrow
    return ops.select(ops.cast(narrow, dtype) == index, narrow, ops.cast(-1, i32))
