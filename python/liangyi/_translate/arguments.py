"""Checks the arguments of a kernel's first call, and plans how every later call passes them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeTypeError, TaichiSyntaxError
from liangyi._base.primitives import dtype_of_scalar, i32, i64, is_primitive, resolve_dtype
from liangyi._translate.parameters import Binding, ByMember, ByReference, ByValue, Pack, Static
from liangyi._translate.signature import Kind, Parameter
from liangyi._translate.unchecked import Draft
from liangyi.data.arrays import Ndarray, StructNdarray
from liangyi.types.compound import MatrixType, StructType, ValueType, scalars_of
from liangyi.types.ndarray_type import NdarrayType, fields_of, type_of_numpy, value_type_of
from liangyi.types.texture_type import TextureType

#: An array argument's scalar type or structured dtype, its whole shape, and how many of those axes
#: make an element.
ArrayInfo = tuple[_core.Scalar | np.dtype, tuple[int, ...], int]


class ElementTypeError(TypeError, ValueError):
    """Taichi raises one base for an ndarray and the other for an external array."""


class Planner:
    """Declares parameters in order, in a kernel's draft and in the plan for its calls.

    Args:
        leaves: The arguments, with each argpack replaced by its members.
        arrays: One for each array among them.
    """

    def __init__(self, name: str, leaves: Sequence[object], arrays: Sequence[ArrayInfo]) -> None:
        self.draft = Draft(name)
        self.plan = _core.CallPlan()
        self.name = name
        self._leaves = enumerate(leaves)
        self._member_positions = itertools.count(len(leaves))
        self._arrays = iter(arrays)
        #: The members of dataclasses that the body has used and that are no arrays.
        self.member_values: list[tuple[str, ByValue]] = []
        self.array_names: list[str] = []
        #: What the translation knows of each of those arrays.
        self.array_kinds: list[object] = []
        #: For each `add_array` of the draft, the place of its argument among the arrays.
        self.array_positions: list[int] = []

    def declare(self, parameter: Parameter) -> Binding:
        if parameter.kind is Kind.pack:
            members = {member.keyword: self.declare(member) for member in parameter.members}
            if isinstance(parameter.annotation, TextureType):
                parameter.annotation.require(parameter.name, members["description"].value)  # type: ignore[union-attr]
            return Pack(members, parameter.annotation)
        position, argument = next(self._leaves)
        if parameter.kind is Kind.array:
            return self._declare_array(parameter, argument, next(self._arrays))
        if parameter.kind is Kind.dataclass:
            require_instance(parameter, argument)
            return ByMember(argument, position, self.declare_member)
        if parameter.kind is Kind.value:
            return self._declare_value(parameter, position)
        if parameter.kind is Kind.self and not hasattr(argument, "_data_oriented"):
            raise TaichiSyntaxError(
                f"the kernel {self.name} is a method, so its class {type(argument).__name__} "
                "needs the decorator @ti.data_oriented"
            )
        return Static(argument, position)

    def add_conductor(
        self, conductor: Callable[[_core.ConductedCall], object], arrays: int
    ) -> None:
        """It launches each call, and passes further arrays, which the draft has already."""
        for position in range(len(self.array_names), len(self.array_names) + arrays):
            self.plan.add_array(position, [0], False, False)
        self.plan.set_conductor(conductor)

    def declare_member(self, parameter: Parameter, value: object) -> ByValue | ByReference:
        position = next(self._member_positions)
        if parameter.kind is Kind.array:
            info = self.plan.add_member_array(position, parameter, value)
            return self._declare_array(parameter, value, info)
        binding = self._declare_value(parameter, position)
        self.member_values.append((parameter.name, binding))
        return binding

    def _declare_value(self, parameter: Parameter, position: int) -> ByValue:
        value_type = parameter.annotation
        if not isinstance(value_type, MatrixType | StructType):
            value_type = resolve_dtype(value_type)
        slot = self.draft.add_scalars(len(scalars_of(value_type)))
        self.plan.add_value(position, slot, _value_layout(parameter.name, value_type))
        return ByValue(value_type, slot)

    def _declare_array(self, parameter: Parameter, argument: Any, info: ArrayInfo) -> ByReference:
        position, (stored, shape, element_rank) = len(self.array_names), info
        self.array_names.append(parameter.name)
        annotation = parameter.annotation
        rank = len(shape) - element_rank
        structured = stored if isinstance(stored, np.dtype) else None
        if isinstance(argument, StructNdarray):
            element = argument.element_type
        elif isinstance(stored, np.dtype):
            element = type_of_numpy(stored, parameter.name)
        else:
            element = value_type_of(dtype_of_scalar(stored), shape[rank:])
        _check_array(parameter.name, annotation, argument, element, shape[:rank])
        if isinstance(annotation.dtype, StructType):
            element = annotation.dtype  # It has the methods.

        members = list(_members(element, structured, "", 0))
        extents = i64 if max(shape, default=0) >= 2**31 else i32
        self.array_kinds.append((repr(stored), rank, shape[rank:], extents.name))

        # Not recursive: a cycle would keep the call's arguments alive until a collection.
        def declare(gradient: Callable[[], ByReference] | None = None) -> ByReference:
            is_gradient = gradient is None
            accesses = self.draft.add_array(
                f"{parameter.name}.grad" if is_gradient else parameter.name,
                [description for description, _ in members],
                rank,
                extents.scalar,
                0 if structured is None else structured.itemsize,
            )
            offsets = [offset for _, offset in members]
            self.plan.add_array(position, offsets, is_gradient, annotation.needs_grad is False)
            self.array_positions.append(position)
            return ByReference(
                _nested(element, iter(accesses)),
                annotation.boundary == "clamp",
                None if structured is None else element,
                gradient,
            )

        return declare(functools.cache(declare))


def require_instance(parameter: Parameter, argument: object) -> None:
    if not isinstance(argument, parameter.annotation):
        raise TaichiRuntimeTypeError(
            f"the argument '{parameter.name}' must be a {parameter.annotation.__qualname__}, but "
            f"got {type(argument).__qualname__}"
        )


def _check_array(
    name: str, annotation: NdarrayType, argument: Any, element: ValueType, shape: tuple[int, ...]
) -> None:
    got = f"{type(argument).__name__} of {element} and the shape {shape}"
    wanted = annotation.dtype
    wanted = resolve_dtype(wanted) if is_primitive(wanted) else wanted
    # Programs rely on two checks that Taichi makes only of its own ndarrays: the scalar type of a
    # vector or a matrix, and ndim when there is no dtype.
    is_own = isinstance(argument, Ndarray)
    if isinstance(wanted, MatrixType) and not is_own:
        accepted = value_type_of(None, wanted.shape)
    else:
        accepted = wanted
    if wanted is not None and not _matches(accepted, element):
        repair = "drop the type from the annotation"
        if is_primitive(accepted) and is_primitive(element) and isinstance(argument, np.ndarray):
            repair = f"convert it with .astype(np.{resolve_dtype(accepted).numpy}), or {repair}"
        raise ElementTypeError(
            f"the argument '{name}' must be an array of {wanted}, but got {got}; {repair}"
        )
    if (is_own or wanted is not None) and annotation.ndim not in (None, len(shape)):
        raise ValueError(f"the argument '{name}' must have ndim={annotation.ndim}, but got {got}")
    if annotation.needs_grad and is_own and argument.grad is None:
        raise ValueError(f"the argument '{name}' must be an ndarray made with needs_grad=True")


def _matches(wanted: object, element: ValueType) -> bool:
    if isinstance(wanted, StructType):
        return (
            isinstance(element, StructType)
            and wanted.members.keys() == element.members.keys()
            and all(_matches(t, element.members[key]) for key, t in wanted.members.items())
        )
    if isinstance(wanted, MatrixType):
        return (
            isinstance(element, MatrixType)
            and wanted.ndim == element.ndim
            and wanted.dtype in (None, element.dtype)
            and all(size in (None, n) for size, n in zip(wanted.shape, element.shape, strict=True))
        )
    return resolve_dtype(wanted) is element


def _members(
    element: ValueType, structured: Any, path: str, offset: int
) -> Iterator[tuple[Any, int]]:
    """Each part of an element that is not a struct, as `add_array` takes it, and its offset."""
    if isinstance(element, StructType):
        for key, member in element.members.items():
            dtype, start = fields_of(structured)[key][:2]
            yield from _members(member, dtype, f"{path}.{key}" if path else key, offset + start)
    else:
        shape = element.shape if isinstance(element, MatrixType) else ()
        yield (path, scalars_of(element)[0].scalar, shape), offset


def _nested(element: ValueType, accesses: Iterator[Any]) -> Any:
    if isinstance(element, StructType):
        return {key: _nested(member, accesses) for key, member in element.members.items()}
    return next(accesses)


def _value_layout(name: str, value_type: ValueType) -> tuple[Any, ...]:
    """As `CallPlan.add_value` takes it."""
    if isinstance(value_type, StructType):
        members = {key: _value_layout(f"{name}.{key}", t) for key, t in value_type.members.items()}
        return name, str(value_type), None, (), members
    if isinstance(value_type, MatrixType):
        return name, str(value_type), value_type.dtype.scalar, value_type.shape, {}
    dtype = resolve_dtype(value_type)
    return name, str(dtype), dtype.scalar, (), {}
