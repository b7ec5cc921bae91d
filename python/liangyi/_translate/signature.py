"""Reads a kernel's parameters and results from its annotations, when it is decorated."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from liangyi import _core
from liangyi._base.errors import TaichiSyntaxError
from liangyi._base.numpy_habits import for_wrong_type
from liangyi.types.annotations import annotations_of, is_template
from liangyi.types.compound import MatrixType, is_value_type
from liangyi.types.dataclass_type import is_dataclass_type, member_annotations
from liangyi.types.ndarray_type import NdarrayType
from liangyi.types.packs import ArgPackType

Kind = _core.ParameterKind


@dataclass(frozen=True)
class Parameter:
    """Native code reads all of this but the annotation."""

    kind: _core.ParameterKind
    keyword: str
    name: str  # With the packs that hold it, such as "settings.gain".
    annotation: Any = None
    element_rank: int = 0
    needs_grad: bool = False
    members: tuple[Parameter, ...] = ()


def parameter_for(keyword: str, name: str, annotation: Any) -> Parameter:
    """An annotation that is of no other kind is taken for the type of a value."""
    keyword = sys.intern(keyword)
    if annotation is NdarrayType:
        annotation = NdarrayType()
    if is_template(annotation):
        return Parameter(Kind.template, keyword, name)
    if isinstance(annotation, NdarrayType):
        rank = annotation.dtype.ndim if isinstance(annotation.dtype, MatrixType) else 0
        return Parameter(Kind.array, keyword, name, annotation, rank, bool(annotation.needs_grad))
    if isinstance(annotation, ArgPackType):
        members = tuple(
            parameter_for(key, f"{name}.{key}", member)
            for key, member in annotation.members.items()
        )
        return Parameter(Kind.pack, keyword, name, annotation, members=members)
    if is_dataclass_type(annotation):
        member_annotations(annotation)
        return Parameter(Kind.dataclass, keyword, name, annotation)
    return Parameter(Kind.value, keyword, name, annotation)


def _values_in(parameter: Parameter) -> Iterator[Parameter]:
    if parameter.kind is Kind.value:
        yield parameter
    for member in parameter.members:
        yield from _values_in(member)


def _repair_for(annotation: object, is_result: bool) -> str:
    name = getattr(annotation, "__name__", type(annotation).__name__)
    is_field = name == "field" or name.endswith("Field")
    if not is_field and name not in (
        "ndarray",
        "NDArray",
        "Tensor",
        "NdarrayType",
        "array",
        "list",
    ):
        return for_wrong_type(annotation) if isinstance(annotation, type) else ""
    if is_result:
        return "; a kernel cannot return an array, so pass one in for it to fill"
    return (
        "; for a field, write ti.template()"
        if is_field
        else "; for an array, write ti.types.ndarray()"
    )


class Signature:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self.annotations = annotations = annotations_of(function)
        declared = list(inspect.signature(function).parameters.values())
        self.parameters = [self._read(each, annotations, each is declared[0]) for each in declared]
        self.defaults = tuple(each.default for each in declared if each.default is not each.empty)
        #: None, a type, or a tuple of types.
        self.results = self._read_results(annotations.get("return"))

    def _read(
        self, declared: inspect.Parameter, annotations: dict[str, Any], is_first: bool
    ) -> Parameter:
        name = declared.name
        if declared.kind not in (declared.POSITIONAL_ONLY, declared.POSITIONAL_OR_KEYWORD):
            self._refuse(f"'{name}' is {declared.kind.description}, which a kernel does not allow")
        if name in annotations:
            parameter = parameter_for(name, name, annotations[name])
            for value in _values_in(parameter):
                self._require_value_type(value.annotation, f"the parameter '{value.name}'")
            return parameter
        outer = self._function.__qualname__.rpartition(".")[0]
        if is_first and (name == "self" or (outer and not outer.endswith("<locals>"))):
            return Parameter(Kind.self, name, name)
        self._refuse(
            f"the parameter '{name}' needs an annotation, such as {name}: float, "
            f"{name}: ti.types.ndarray() or {name}: ti.template()"
        )

    def _read_results(self, annotation: object) -> Any:
        if annotation is None or annotation is type(None):
            return None
        if typing.get_origin(annotation) is tuple:
            annotation = typing.get_args(annotation)
        if not isinstance(annotation, tuple | list):
            self._require_value_type(annotation, "the result")
            return annotation
        for result in annotation:
            self._require_value_type(result, "each result")
        return tuple(annotation)

    def _require_value_type(self, annotation: object, what: str) -> None:
        is_open = isinstance(annotation, MatrixType) and None in (
            annotation.dtype,
            *annotation.shape,
        )
        if is_open or not is_value_type(annotation):
            repair = _repair_for(annotation, is_result=what.endswith("result"))
            self._refuse(
                f"{what} must have a type that kernels know, such as ti.f32 or ti.math.vec3, "
                f"and not {annotation!r}{repair}"
            )

    def _refuse(self, problem: str) -> NoReturn:
        code = inspect.unwrap(self._function).__code__
        raise TaichiSyntaxError(
            f'\nFile "{code.co_filename}", line {code.co_firstlineno}, in {code.co_name}\n{problem}'
        )
