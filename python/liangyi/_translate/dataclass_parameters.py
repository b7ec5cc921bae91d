"""A dataclass that is an argument, as a kernel sees it.

A member becomes an argument when the body first uses it, and a captured step reads it at each call.
So a call pays for the members that its kernel uses, however many the dataclass has.
"""

from __future__ import annotations

import inspect
from types import FunctionType, MethodType
from typing import Any

from liangyi._base.errors import TaichiTypeError
from liangyi._translate.arguments import Planner, require_instance
from liangyi._translate.containers import KernelPack, array_parameter
from liangyi._translate.functions import Func
from liangyi._translate.parameters import ByMember, ByReference, ByValue
from liangyi._translate.signature import Kind, Parameter, parameter_for
from liangyi._translate.steps import Read, Step
from liangyi._translate.translation import Translation, translation_for
from liangyi.data import Field
from liangyi.data.arrays import StructNdarray
from liangyi.types.annotations import Template
from liangyi.types.compound import from_scalars, is_value_type, scalars_of
from liangyi.types.dataclass_type import member_annotations
from liangyi.types.ndarray_type import NdarrayType


def dataclass_parameter(translation: Translation, name: str, parameter: ByMember) -> Any:
    step = translation.captures.untracked(Read.argument, (parameter.position,), parameter.value)
    return KernelDataclass(_Members(name, step, parameter.declare))


def passed_value(translation: Translation, parameter: ByValue) -> Any:
    """A scalar, vector, matrix or struct, as the launch gives it."""
    dtypes = enumerate(scalars_of(parameter.type), parameter.slot)
    scalars = (translation.emitter.argument(dtype.scalar, slot) for slot, dtype in dtypes)
    return from_scalars(parameter.type, scalars)


class KernelDataclass(KernelPack):
    """Passes for an instance of the argument's class."""

    __slots__ = ("__members",)

    def __init__(self, members: _Members) -> None:
        self.__members = members

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__members.kind

    def __getattr__(self, name: str) -> Any:
        members = self.__members
        return members.get(name) if name in members.annotations else members.other(name, self)

    def __getitem__(self, name: str) -> Any:
        raise TaichiTypeError(f"{self!r} cannot be indexed; name one of its members")

    def __dir__(self) -> list[str]:
        return [*self.__members.annotations, *dir(self.__members.kind)]

    def __repr__(self) -> str:
        return f"the dataclass '{self.__members.name}'"


def used_members(argument: KernelDataclass) -> dict[str, Any]:
    """Those that the body has used so far."""
    return object.__getattribute__(argument, "_KernelDataclass__members").used


class _Members:
    def __init__(self, name: str, step: Step, declare: Any) -> None:
        self.name = name
        self.kind: type = type(step.value)
        self.annotations = member_annotations(self.kind)
        self._step = step
        self._declare = declare
        self.used: dict[str, Any] = {}

    @property
    def _translation(self) -> Translation:
        """Holding it would make a cycle, which would keep the arrays alive."""
        return translation_for("a dataclass argument")

    def get(self, key: str) -> Any:
        if key not in self.used:
            self.used[key] = self._first_use(key)
        used = self.used[key]
        # A kernel value belongs to the block in which it was made.
        return passed_value(self._translation, used) if type(used) is ByValue else used

    def other(self, name: str, stand_in: KernelDataclass) -> Any:
        """An attribute that is no member: a method, a property or a compile-time value."""
        captures = self._translation.captures
        found = inspect.getattr_static(self._step.value, name, None)
        is_of_class = found is inspect.getattr_static(self.kind, name, None)
        if not is_of_class or not isinstance(found, Func | FunctionType | property):
            return captures.attribute_of_step(self._step, name)
        found = captures.attribute(captures.held_by(self.kind, self.kind), name)
        if isinstance(found, property):
            return captures.use(captures.attribute(found, "fget"))(stand_in)
        return MethodType(captures.use(found), stand_in)

    def _first_use(self, key: str) -> Any:
        translation, captures = self._translation, self._translation.captures
        value = getattr(self._step.value, key)
        parameter = parameter_of_member(self._step.value, key, f"{self.name}.{key}")
        if parameter.kind is Kind.template:
            return captures.attribute_of_step(self._step, key)
        step = captures.untracked(Read.attribute, (self._step, parameter.keyword), value)
        if parameter.kind is Kind.dataclass:
            require_instance(parameter, value)
            return KernelDataclass(_Members(parameter.name, step, self._declare))
        binding = self._declare(parameter, value)
        captures.members.append(step)
        translation.draft.declarations.append(("member", step, parameter.name))
        if isinstance(value, StructNdarray):  # Struct types that lie alike may differ in methods.
            captures.pin(captures.attribute_of_step(step, "element_type"))
        if isinstance(binding, ByReference):
            return array_parameter(translation.emitter, parameter.name, binding)
        return binding


def declare_member(planner: Planner, step: Step, name: str) -> None:
    """Declares again the member that a step of a stored translation reads."""
    owner, key = step.operands
    planner.declare_member(parameter_of_member(owner.value, key, name), step.value)


def parameter_of_member(owner: Any, key: str, name: str) -> Parameter:
    """An annotation that means nothing to kernels, such as `np.ndarray`, leaves it to the value."""
    annotation, value = member_annotations(type(owner))[key], getattr(owner, key)
    parameter = parameter_for(key, name, annotation)
    if parameter.kind is Kind.pack:
        raise TaichiTypeError(f"the member '{name}' is an argpack or a texture; pass it on its own")
    if parameter.kind is not Kind.value or is_value_type(annotation):
        return parameter
    if hasattr(type(value), "__dataclass_fields__"):
        return parameter_for(key, name, type(value))
    is_array = hasattr(value, "__dlpack__") and not isinstance(value, Field)
    return parameter_for(key, name, NdarrayType if is_array else Template)
