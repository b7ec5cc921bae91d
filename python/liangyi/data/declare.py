"""`ti.field` and the other functions that make a field and, given a shape, place it."""

from __future__ import annotations

import enum
import math
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError, TaichiSyntaxError
from liangyi._base.numpy_habits import for_wrong_type
from liangyi._base.primitives import DataType, PrimitiveLike, is_primitive, resolve_dtype
from liangyi._values.matrix import Matrix, within_limit
from liangyi.data.container import describe_caller
from liangyi.data.fields import Field, MatrixField, ScalarField, StructField
from liangyi.data.snode import Integers, integers
from liangyi.types.annotations import without_alias
from liangyi.types.compound import MatrixType, StructType, ValueType
from liangyi.types.quant import QuantType


class Layout(enum.Enum):
    """Whether an element's components lie together (AOS) or each in an array of its own (SOA)."""

    AOS = 0
    SOA = 1
    NULL = 2


#: Those that programs have declared, for `ti.ad`. A field of structs is here as its members.
ALL_FIELDS: weakref.WeakSet[Field] = weakref.WeakSet()


@overload
def field(  # type: ignore[overload-overlap]
    dtype: PrimitiveLike,
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> ScalarField: ...
@overload
def field(  # type: ignore[overload-overlap]
    dtype: MatrixType | type[Matrix],
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> MatrixField: ...
@overload
def field(
    dtype: StructType | type,
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> StructField: ...
def field(
    dtype: ValueType | type,
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Field:
    """A field of zeros.

    Args:
        dtype: A primitive, vector, matrix or struct type.
        shape: An extent or a tuple of them. With None, the field must be given to `place`.
        order: The axes in memory, outermost first: "ji" is column-major.
        name: What messages call the field.
        offset: The lowest index on each axis.
        needs_grad: Also places `.grad`.
        needs_dual: Also places `.dual`.
        layout: For elements that have components.
    """
    return placed(_of_type(dtype, name), shape, order, offset, needs_grad, needs_dual, layout)


def vector_field(
    n: int,
    dtype: PrimitiveLike | Sequence[object],
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Any:
    """`ti.Vector.field`. `dtype` may be a list, with a type for each component."""
    made = _of_matrices((n,), dtype, name)
    return placed(made, shape, order, offset, needs_grad, needs_dual, layout)


def matrix_field(
    n: int,
    m: int,
    dtype: PrimitiveLike | Sequence[object],
    shape: Integers | None = None,
    order: str | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
    ndim: int | None = None,
) -> Any:
    """`ti.Matrix.field`. `dtype` may be a nested list, with a type for each component."""
    made = _of_matrices((n,) if ndim == 1 and m == 1 else (n, m), dtype, name)
    return placed(made, shape, order, offset, needs_grad, needs_dual, layout)


def struct_field(
    members: Mapping[str, object],
    methods: Mapping[str, object],
    shape: Integers | None = None,
    name: str = "",
    offset: Integers | None = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
    order: str | None = None,
    struct_type: StructType | None = None,
) -> Any:
    """`ti.Struct.field`."""
    made = _of_type(struct_type or StructType(**members, __struct_methods=methods), name)
    return placed(made, shape, order, offset, needs_grad, needs_dual, layout)


def element_shape_of(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    if is_primitive(sizes[0]):
        raise TypeError(
            "the size of a vector or a matrix must be an integer, and comes before the type, as in "
            "ti.Vector.field(3, float, shape)"
        )
    shape = integers(sizes, "the size of a vector or a matrix")
    if min(shape) < 1:
        raise ValueError(
            f"a vector or a matrix needs at least one entry, but has the shape {shape}"
        )
    return within_limit(shape)


def _of_type(element: Any, name: str) -> Field:
    element = without_alias(element)
    if isinstance(element, MatrixType):
        return _of_matrices(element.shape, element.dtype, name)
    if isinstance(element, StructType):
        if not element.members:
            raise ValueError("a field of structs needs at least one member")
        members = {
            key: _of_type(member, f"{name}.{key}" if name else key)
            for key, member in element.members.items()
        }
        return StructField(members, element.fixed(), name)
    if not is_primitive(element):
        given = "an array" if isinstance(element, np.ndarray) else repr(element)
        repair = for_wrong_type(element)
        raise ValueError(
            f"a field needs a type such as ti.f32 or ti.math.vec3, not {given}{repair}"
        )
    dtype = resolve_dtype(element)
    return ScalarField(_new_storage([dtype], (), name), dtype)


def _of_matrices(
    sizes: tuple[Any, ...], dtype: PrimitiveLike | Sequence[object], name: str
) -> MatrixField:
    shape = element_shape_of(sizes)
    count = math.prod(shape)
    given = list(_flattened(dtype)) if isinstance(dtype, list | tuple) else [dtype] * count
    if len(given) != count:
        raise ValueError(f"an element of the shape {shape} needs {count} types, not {len(given)}")
    dtypes = [resolve_dtype(each) for each in given]
    return MatrixField(_new_storage(dtypes, shape, name), dtypes, shape)


def _flattened(items: Any) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if isinstance(item, list | tuple) else [item]


def _new_storage(dtypes: list[DataType], shape: tuple[int, ...], name: str) -> _core.Storage:
    scalars = [dtype.scalar for dtype in dtypes]
    storage = programs.current().new_field(name, scalars, shape, describe_caller("field"))
    for component, dtype in enumerate(dtypes):
        if isinstance(dtype, QuantType):
            _core.quantise(storage, component, *dtype.encoding)
    if all(dtype.is_real and not isinstance(dtype, QuantType) for dtype in dtypes):
        storage.add_companions()
    return storage


def placed(
    made: Field,
    shape: Integers | None,
    order: str | None,
    offset: Integers | None,
    needs_grad: bool,
    needs_dual: bool,
    layout: Layout,
) -> Field:
    ALL_FIELDS.update(made._leaves())
    fields = [made]
    for companion, is_needed in (("adjoint", needs_grad), ("dual", needs_dual)):
        if is_needed:
            if any(getattr(leaf._storage, companion) is None for leaf in made._leaves()):
                raise TaichiRuntimeError("needs_grad and needs_dual are only for real numbers")
            fields.append(made._companion(companion))

    if shape is None:
        if order is not None or offset is not None:
            raise TaichiSyntaxError("a field takes an order or an offset only along with a shape")
        for leaf in (leaf for each in fields for leaf in each._leaves()):
            leaf._storage.must_be_placed = True
        return made

    extents = integers(shape, "a shape")
    first = () if offset is None else integers(offset, "an offset")
    if offset is not None and len(first) != len(extents):
        raise TaichiSyntaxError(f"the offset {first} needs one number for each axis of {extents}")
    groups = [
        [leaf._storage for leaf in group._leaves()]
        for each in fields
        for group in (_parts(each) if layout is Layout.SOA else [each])
    ]
    programs.current().place_dense(groups, extents, _axis_order(order, len(extents)), first)
    return made


def _parts(whole: Field) -> list[Field]:
    if isinstance(whole, MatrixField):
        return [whole.get_scalar_field(i, j) for i in range(whole.n) for j in range(whole.m)]
    return list(whole._members.values()) if isinstance(whole, StructField) else [whole]


def _axis_order(order: str | None, rank: int) -> list[int]:
    if order is None:
        return []
    if not isinstance(order, Iterable):
        raise TypeError(
            f"the third argument of a field is its order, such as 'ji', and not {order!r}; give "
            "several axes as one tuple, as in ti.field(float, (4, 4))"
        )
    letters = "".join(chr(ord("i") + axis) for axis in range(rank))
    if sorted(order) != list(letters):
        raise TaichiSyntaxError(f"the order must have each of '{letters}' once, but is '{order}'")
    return [letters.index(letter) for letter in order]
