"""Values that cross the boundary of a kernel or a `real_func`, as flat lists of scalars."""

from __future__ import annotations

from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError
from liangyi._base.primitives import DataType, dtype_of_scalar, resolve_dtype
from liangyi._core import Expr
from liangyi._translate.frame import Frame
from liangyi._translate.functions import result_types
from liangyi._translate.source import Source
from liangyi._translate.translation import Translation
from liangyi._values.struct import Struct
from liangyi.types.complex_type import ComplexType
from liangyi.types.compound import MatrixType, StructType, ValueType, scalars_of


def native_scalars(types: list[ValueType]) -> list[_core.Scalar]:
    return [dtype.scalar for each in types for dtype in scalars_of(each)]


def flatten(emitter: _core.Emitter, value_type: Any, value: object) -> list[Expr]:
    """The scalars of a value that should have a type, converted to it."""
    if isinstance(value_type, ComplexType):
        value = value_type(value)
    if isinstance(value_type, StructType):
        if not isinstance(value, Struct) or list(value.__entries__) != list(value_type.members):
            raise TaichiCompilationError(f"expected a {value_type}")
        members = value_type.members.items()
        return [x for name, member in members for x in flatten(emitter, member, value[name])]
    is_matrix = isinstance(value_type, MatrixType)
    dtype = value_type.dtype if is_matrix else resolve_dtype(value_type)
    if value.__class__ is int and not is_matrix and dtype.bits == 64 and value >= 0:
        value = dtype(value)
    value = emitter.value(value)
    loses_fractions = is_matrix and dtype.is_integral and dtype_of_scalar(value._scalar).is_real
    if loses_fractions or value.get_shape() != (value_type.shape if is_matrix else ()):
        raise TaichiCompilationError(f"expected {value_type if is_matrix else dtype}, got {value}")
    return _scalars(emitter.cast(value, dtype.scalar))


def _scalars(value: Expr) -> list[Expr]:
    return [x for part in value for x in _scalars(part)] if value.get_shape() else [value]


def _fits(declared: Any, value: object) -> bool:
    """False for a struct of another type, and for one of none whose fractions would be lost."""
    if not isinstance(value, Struct) or type(declared) is not StructType:
        return True
    if value.__type__ is not None:
        return isinstance(value, declared)  # type: ignore[arg-type]
    members = [(declared.members.get(name), each) for name, each in value.__entries__.items()]
    return all(_fits(*pair) and not _loses_fractions(*pair) for pair in members)


def _loses_fractions(declared: object, value: object) -> bool:
    is_real = (
        dtype_of_scalar(value._scalar).is_real if type(value) is Expr else isinstance(value, float)
    )
    return is_real and isinstance(declared, DataType) and declared.is_integral


def _describe(value: Struct) -> str:
    return f"a {value.__type__}" if value.__type__ else "a struct with a float for an integer"


class OutermostFrame(Frame):
    """The body of a kernel or of a `real_func`, whose results have declared types."""

    def __init__(self, translation: Translation, source: Source, annotation: object) -> None:
        super().__init__(translation, source)
        several = result_types(annotation)
        self.returns_several = several is not None
        self.types: list[Any] = (
            several if several is not None else [] if annotation is None else [annotation]
        )
        self.references: list[tuple[ValueType, object]] = []
        """The types and variables of parameters whose last values are further results."""

    def return_(self, value: Any) -> None:
        name = self.source.name
        if value is None and self.types:
            raise TaichiSyntaxError(f"'{name}' has a return annotation, so it must return a value")
        if value is not None and not self.types:
            raise TaichiSyntaxError(
                f"to return a value, '{name}' needs a return annotation, such as '-> float'"
            )
        values = value if self.returns_several else [value] * len(self.types)
        if not isinstance(values, tuple | list) or len(values) != len(self.types):
            raise TaichiCompilationError(f"'{name}' must return {len(self.types)} values")
        for declared, each in zip(self.types, values, strict=True):
            if not _fits(declared, each):
                raise TaichiCompilationError(
                    f"'{name}' must return a {declared}, but this is {_describe(each)}; convert "
                    "it with the declared type's cast()"
                )
        results = [*zip(self.types, values, strict=True), *self.references]
        if results or self.is_conditional:
            self.emitter.return_([x for each in results for x in flatten(self.emitter, *each)])

    def fall_off_end(self) -> None:
        if self.types:
            raise TaichiSyntaxError(
                f"'{self.source.name}' has a return annotation, but can end without a 'return'"
            )
        self.return_(None)
