"""Vector, matrix and struct types."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeGuard

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.importable import is_importable
from liangyi._base.primitives import DataType, PrimitiveLike, is_primitive, resolve_dtype
from liangyi._base.scope import current_scope
from liangyi._values import factories
from liangyi._values.matrix import Matrix, matrix_of, within_limit
from liangyi._values.operators import OPERATOR_METHODS
from liangyi._values.struct import Struct, check_member_names, struct_of
from liangyi.types.annotations import annotations_of, without_alias


class CallableShape(tuple[int, ...]):
    """Taichi spells some shapes both as `x.shape` and as `x.shape()`, which is a list."""

    def __call__(self) -> list[int]:
        return list(self)


class MatrixType:
    """The type of a matrix. A size or a dtype of None matches any, in an array's annotation."""

    def __init__(self, n: Any, m: Any, ndim: int, dtype: PrimitiveLike | None) -> None:
        within_limit(tuple(int(size) for size in (n, m) if isinstance(size, int | np.integer)))
        self.n = n
        self.m = m
        self.ndim = ndim
        self._dtype = None if dtype is None else resolve_dtype(dtype)

    @property
    def dtype(self) -> Any:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return CallableShape((self.n, self.m)[: self.ndim])

    def get_shape(self) -> tuple[int, ...]:
        return tuple(self.shape)

    def element_type(self) -> Any:
        """The type of an entry."""
        return self.dtype

    @property
    def tensor_type(self) -> MatrixType:
        """This type itself, which Taichi keeps apart."""
        return self

    def __call__(self, *args: object) -> Any:
        """A value from one scalar for all entries, or from scalars, vectors and lists in order."""
        if not args:
            raise TaichiSyntaxError(f"{self} needs its entries, or one value for all of them")
        if self.dtype is None or None in self.shape:
            raise TaichiTypeError(f"{self} leaves its size or type open, so it cannot make a value")
        current = current_scope()
        if current is not None:
            return current.emitter.assemble(self.dtype.scalar, self.shape, self._parts(args))
        entries = list(_flattened(args))
        count = math.prod(self.shape)
        if len(entries) == 1 and np.isscalar(args[0]):
            entries *= count
        if len(entries) < count:
            raise TaichiCompilationError(f"{self} has {count} entries but got {len(entries)}")
        if len(entries) > count and self.ndim == 2:  # As in GLSL, `vec3(a_vec4)` is meant.
            text = f"only the first {count} of {len(entries)} entries are used"
            warnings.warn(text, stacklevel=2)
        return matrix_of(np.array(entries[:count]).astype(self.dtype.numpy).reshape(self.shape))

    def _parts(self, values: Any) -> list[Any]:
        """The arguments of a call in a kernel, with NumPy's arrays as literals of this type."""
        parts: list[Any] = []
        for value in values:
            if isinstance(value, np.ndarray):
                parts += map(self.dtype, value.astype(self.dtype.numpy).ravel().tolist())
            elif isinstance(value, list | tuple) and np.ndarray in map(type, value):
                parts += self._parts(value)
            else:
                parts.append(value)
        return parts

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Matrix | _core.Expr) and value.get_shape() == self.shape

    def field(self, **options: object) -> Any:
        """A field of this type. The options are those of `ti.Matrix.field`."""
        return Matrix.field(self.n, self.m, self.dtype, **options)

    def ndarray(self, shape: int | Sequence[int], needs_grad: bool = False) -> Any:
        return factories.ndarray(self, shape, needs_grad)

    def to_string(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"matrix({self.n}, {self.m}, {self.dtype})"


class VectorType(MatrixType):
    """The type of a vector."""

    def __init__(self, n: Any, dtype: PrimitiveLike | None) -> None:
        super().__init__(n, 1, 1, dtype)

    def field(self, **options: object) -> Any:
        """A field of this type. The options are those of `ti.Vector.field`."""
        return factories.vector_field(self.n, self.dtype, **options)

    def __repr__(self) -> str:
        return f"vector({self.n}, {self.dtype})"


class StructType:
    """The type of a struct: named members in order, and methods."""

    definition: type | None = None

    def __init__(self, /, **members: Any) -> None:
        self.methods: dict[str, Callable[..., Any]] = dict(members.pop("__struct_methods", {}))
        check_member_names(members)
        self.members = {name: _member_type(name, member) for name, member in members.items()}
        self.__name__ = "struct"
        self._defaults: dict[str, Any] = {}

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        """A value from members by position and then by name. Those left out are zero."""
        given = self._defaults | keywords | dict(zip(self.members, args, strict=False))
        entries = {
            name: _converted(member, given[name]) if name in given else _filled(member, 0)
            for name, member in self.members.items()
        }
        return self.from_members(entries)

    def from_members(self, entries: dict[str, Any]) -> Any:
        """The value that holds these very entries."""
        return struct_of(entries, self.methods, self)

    def fixed(self) -> StructType:
        """The type with what it takes from the options of `ti.init` as that is now."""
        return self

    def cast(self, struct: Struct | dict[str, Any]) -> Any:
        """A copy of a struct or a dict that has the same members, converted to this type."""
        entries = struct.__entries__ if isinstance(struct, Struct) else struct
        if entries.keys() != self.members.keys():
            raise TaichiSyntaxError(
                f"expected the members {list(self.members)} but got {list(entries)}"
            )
        return self(**entries)

    def filled_with_scalar(self, value: object) -> Any:
        """A value that has the scalar in each member, at any depth."""
        return self.from_members({name: _filled(x, value) for name, x in self.members.items()})

    def __mro_entries__(self, bases: object) -> tuple[type]:
        """Lets a dataclass inherit from it."""
        if self.definition is None:
            self.definition = type(self.__name__, (), self.methods | self._defaults)
            self.definition.__members__ = self.members  # type: ignore[attr-defined]
        return (self.definition,)

    def __subclasscheck__(self, other: object) -> bool:
        derived = other.definition if isinstance(other, StructType) else None
        return other is self or (derived is not None and self.definition in derived.__mro__)

    def __instancecheck__(self, value: object) -> bool:
        if isinstance(value, Struct) and self.__subclasscheck__(value.__type__):
            return True
        if not isinstance(value, Struct) or list(value.__entries__) != list(self.members):
            return False
        if value.__type__ is not None:
            return _signature(value.__type__) == _signature(self)
        return all(_could_be(member, value[name]) for name, member in self.members.items())

    def field(self, **options: object) -> Any:
        """A field of this type. The options are those of `ti.Struct.field`."""
        return Struct.field(self.members, self.methods, struct_type=self, **options)

    def __getattr__(self, name: str) -> Any:
        """A method, which pickle looks up through its class."""
        if name in vars(self).get("methods", ()):
            return self.methods[name]
        raise AttributeError(f"a struct type has no attribute '{name}'")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        name = vars(self).get("__qualname__", "")
        return name if is_importable(self, self.__module__, name) else super().__reduce_ex__(2)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle would look the class up by its name, and find this type."""
        return {name: value for name, value in vars(self).items() if name != "definition"}

    def __repr__(self) -> str:
        members = ", ".join(f"{name}={member}" for name, member in self.members.items())
        return f"{self.__name__}({members})"


#: The type of anything that a variable can hold.
ValueType = PrimitiveLike | MatrixType | StructType


def vector(n: int | None = None, dtype: PrimitiveLike | None = None) -> VectorType:
    """The type of a vector of `n` entries."""
    return VectorType(n, dtype)


def matrix(
    n: int | None = None, m: int | None = None, dtype: PrimitiveLike | None = None
) -> MatrixType:
    """The type of a matrix of `n` rows and `m` columns."""
    return MatrixType(n, m, 2, dtype)


def struct(**members: object) -> StructType:
    """The type of a struct that has these members."""
    return StructType(**members)


def dataclass(cls: type) -> Any:
    """Turns a class into a struct type. Annotations give the members, and functions the methods.

    It may inherit from other struct types, whose members then come first, and define operators.
    """
    members: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    for base in reversed(cls.__mro__[:-1]):
        members |= vars(base).get("__members__") or annotations_of(base)
        attributes |= vars(base)
    result = StructType(**members)
    result.definition = cls
    cls.__members__ = {name: result.members[name] for name in annotations_of(cls)}  # type: ignore[attr-defined]
    result.__name__ = cls.__name__
    vars(result).update(__module__=cls.__module__, __qualname__=cls.__qualname__)
    result.__doc__ = cls.__doc__
    result._defaults = {name: attributes.pop(name) for name in members if name in attributes}
    result.methods = {
        name: attribute
        for name, attribute in attributes.items()
        if (not name.startswith("__") or name in OPERATOR_METHODS or name == "__getitem__")
        and (callable(attribute) or hasattr(attribute, "__get__"))
    }
    return result


def is_value_type(candidate: object) -> TypeGuard[ValueType]:
    """Whether it is a primitive, vector, matrix or struct type."""
    return is_primitive(candidate) or isinstance(candidate, MatrixType | StructType)


def scalars_of(value_type: ValueType) -> list[DataType]:
    """The type of each scalar in a value: members in order, and matrices row by row."""
    if isinstance(value_type, MatrixType):
        return [value_type.dtype] * math.prod(value_type.shape)
    if isinstance(value_type, StructType):
        return [dtype for member in value_type.members.values() for dtype in scalars_of(member)]
    return [resolve_dtype(value_type)]


def from_scalars(value_type: ValueType, scalars: Iterator[Any]) -> Any:
    """A value made of the next scalars, in the order of `scalars_of`."""
    if isinstance(value_type, MatrixType):
        entries = [next(scalars) for _ in range(math.prod(value_type.shape))]
        if isinstance(entries[0], _core.Expr):
            return value_type(*entries)
        return matrix_of(np.array(entries, value_type.dtype.numpy).reshape(value_type.shape))
    if isinstance(value_type, StructType):
        members = {name: from_scalars(t, scalars) for name, t in value_type.members.items()}
        return value_type.from_members(members)
    return next(scalars)


def _member_type(name: str, member: object) -> ValueType:
    member = without_alias(member)
    if isinstance(member, MatrixType):
        # The types of ti.math follow ti.init, and a struct's layout must not.
        if member.ndim == 1:
            return VectorType(member.n, member.dtype)
        return MatrixType(member.n, member.m, 2, member.dtype)
    if isinstance(member, StructType):
        return member.fixed()
    if not is_primitive(member):
        raise TaichiTypeError(
            f"member '{name}' needs a primitive, vector, matrix or struct type, but has {member!r}"
        )
    return resolve_dtype(member)


def _converted(member: ValueType, value: Any) -> Any:
    if isinstance(member, MatrixType):
        return member(value)
    if isinstance(member, StructType):
        is_struct = isinstance(value, Struct | dict)
        return member.cast(value) if is_struct else member(value)
    dtype = resolve_dtype(member)
    current = current_scope()
    if current is not None:
        return current.emitter.assemble(dtype.scalar, (), (value,))
    return float(value) if dtype.is_real else int(value)


def _filled(member: ValueType, value: object) -> Any:
    if isinstance(member, StructType):
        return member.filled_with_scalar(value)
    return _converted(member, value)


def _could_be(member: ValueType, value: object) -> bool:
    if isinstance(member, MatrixType | StructType):
        return member.__instancecheck__(value)
    if isinstance(value, _core.Expr):
        return value.get_shape() == ()
    if resolve_dtype(member).is_real:
        return isinstance(value, int | float | np.number)
    return isinstance(value, int | np.integer)


def _signature(value_type: Any) -> Any:
    if isinstance(value_type, StructType):
        return [(name, _signature(member)) for name, member in value_type.members.items()]
    if isinstance(value_type, MatrixType):
        return value_type.shape, value_type.dtype
    return resolve_dtype(value_type)


def _flattened(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Matrix):
            yield from value.entries.flat
        elif isinstance(value, np.ndarray):
            yield from value.flat
        elif isinstance(value, list | tuple):
            yield from _flattened(value)
        else:
            yield value
