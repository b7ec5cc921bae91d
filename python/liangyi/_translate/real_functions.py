"""`ti.real_func`, which is translated once for each specialisation and so may recurse."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError
from liangyi._core import Expr
from liangyi._translate.functions import Func
from liangyi._translate.results import OutermostFrame, flatten, native_scalars
from liangyi._translate.stand_ins import StandIn
from liangyi._translate.translation import MAX_CALL_DEPTH, Translation
from liangyi._translate.variables import leaves_of, pass_by_value, store
from liangyi.types.annotations import Reference
from liangyi.types.compound import MatrixType, from_scalars, is_value_type


class RealFunc(Func):
    decorator = "ti.real_func"

    def accepts(self, annotation: object) -> bool:
        return isinstance(annotation, Reference) or super().accepts(annotation)

    def placeholders(self) -> dict[str, object]:
        return {}

    def check_annotations(self, annotations: dict[str, object]) -> None:
        super().check_annotations(annotations)
        for name in self.names:
            if name not in annotations and name != "self":
                raise TaichiSyntaxError(
                    f"the parameter '{name}' of the ti.real_func '{self.source.name}' needs a type"
                )

    def translate(
        self,
        translation: Translation,
        args: list[object],
        keywords: dict[str, object],
        is_bound: bool = False,
    ) -> Any:
        emitter = translation.emitter
        given = self.bind(translation, args, keywords)
        arguments = {name: translation.captures.unfold(value) for name, value in given}
        if any(self._needs_inlining(emitter, *argument) for argument in arguments.items()):
            translation.serial_depth += 1
            result = super().translate(translation, args, keywords, is_bound)
            translation.serial_depth -= 1
            return result

        types = {name: _passed_as(self.annotations.get(name)) for name in self.names}
        static = {
            name: self.parameter(emitter, name, self.annotations[name], value)
            for name, value in arguments.items()
            if types[name] is None
        }
        key = (self, translation.allows_nan, *map(_key, static.values()))
        if key not in translation.specializations:
            translation.specializations[key] = Specialization(translation, self, types, static)
        return translation.specializations[key].call(arguments)

    def _needs_inlining(self, emitter: _core.Emitter, name: str, value: object) -> bool:
        """Whether the argument is a reference that copying in and out would not honour."""
        annotation = self.annotations.get(name)
        places = [leaf for leaf in leaves_of(value) if type(leaf) is Expr]
        if isinstance(annotation, Reference):
            return not all(map(emitter.is_private, places))
        return bool(places) and _passed_as(annotation) is None


class Specialization:
    """A `real_func` with its compile-time arguments. Its body is translated after the kernel's."""

    def __init__(
        self,
        translation: Translation,
        func: RealFunc,
        types: dict[str, Any],
        static: dict[str, object],
    ) -> None:
        self._depth = translation.call_depth + 1
        if self._depth > MAX_CALL_DEPTH:
            raise TaichiCompilationError(
                f"'{func.source.name}' is specialised more than {MAX_CALL_DEPTH} deep; "
                "pass what changes from call to call by value, and not as a template"
            )
        translation.expand()
        self._translation = translation
        self._static = static
        self._allows_nan = translation.allows_nan
        self._types = {name: each for name, each in types.items() if each is not None}
        self._references = [
            name for name in self._types if isinstance(func.annotations[name], Reference)
        ]
        annotation = func.annotations.get("return")
        self._frame = OutermostFrame(translation, func.source, annotation)
        self._frame.call_level = 0
        self._frame.outer_depth += 1  # Run-time code decides how often it is called.
        self._number = translation.emitter.declare_function(
            func.source.name,
            native_scalars(list(self._types.values())),
            native_scalars(self._frame.types + [self._types[name] for name in self._references]),
        )

    def call(self, arguments: dict[str, Any]) -> Any:
        emitter = self._translation.emitter
        scalars = []
        for name, each in self._types.items():
            value = arguments[name]
            if isinstance(each, MatrixType):
                value = emitter.cast(value, each.dtype.scalar)
            scalars += flatten(emitter, each, value)
        returned = iter(emitter.call(self._number, scalars))
        results = tuple(from_scalars(each, returned) for each in self._frame.types)
        for name in self._references:
            value = from_scalars(self._types[name], returned)
            if all(getattr(leaf, "_is_place", False) for leaf in leaves_of(arguments[name])):
                store(emitter, arguments[name], value)
        return results if self._frame.returns_several else next(iter(results), None)

    def translate_body(self) -> None:
        frame, emitter = self._frame, self._translation.emitter
        self._translation.call_depth = self._depth
        self._translation.allows_nan = self._allows_nan

        def prepare() -> None:
            scalars = iter(emitter.begin_function(self._number))
            for name, each in self._types.items():
                frame.bind(name, pass_by_value(emitter, from_scalars(each, scalars)))
            for name, value in self._static.items():
                frame.bind(name, value)
            by_value = self._types.keys() - set(self._references)
            frame.read_only = {name: frame.names[name] for name in by_value}
            frame.references = [(self._types[name], frame.names[name]) for name in self._references]

        frame.run(prepare)
        emitter.end_body()


def _passed_as(annotation: object) -> Any:
    """The type of a run-time parameter, or None for a compile-time one."""
    if isinstance(annotation, Reference):
        return annotation.target
    return annotation if is_value_type(annotation) else None


def _key(value: object) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    is_constant = isinstance(value, int | float | str) and not isinstance(value, StandIn)
    return (type(value), value) if is_constant else id(value)
