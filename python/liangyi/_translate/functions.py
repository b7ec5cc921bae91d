"""`ti.func` and `ti.pyfunc`, whose bodies are translated anew at each call."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Any

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import is_primitive, resolve_dtype
from liangyi._translate.containers import KernelArray
from liangyi._translate.frame import Frame
from liangyi._translate.generators import GeneratorFrame
from liangyi._translate.pickling import reduce_definition
from liangyi._translate.source import Source
from liangyi._translate.translation import MAX_CALL_DEPTH, Translation, current_translation
from liangyi._translate.variables import (
    is_numeric,
    leaves_of,
    map_leaves,
    pass_by_value,
    structure_of,
)
from liangyi.runtime.pickling import Reduction
from liangyi.types.annotations import Reference, Template, annotations_of, is_template
from liangyi.types.complex_type import ComplexType, lifted
from liangyi.types.compound import MatrixType, StructType, is_value_type
from liangyi.types.dataclass_type import is_dataclass_type
from liangyi.types.ndarray_type import NdarrayType
from liangyi.types.packs import ArgPackType

_VARIADIC_FLAGS = 0x04 | 0x08


class Func(_core.Method):
    """A function of the kernel language."""

    decorator = "ti.func"

    def __init__(self, function: Callable[..., object]) -> None:
        self.source = source = Source(function)
        functools.update_wrapper(self, function, updated=())
        code = source.code
        if code.co_flags & _VARIADIC_FLAGS or code.co_kwonlyargcount:
            raise TaichiSyntaxError(
                f"the {self.decorator} '{source.name}' cannot have *args, **kwargs or keyword-only "
                "parameters"
            )
        self.names: tuple[str, ...] = code.co_varnames[: code.co_argcount]
        defaults = source.function.__defaults__ or ()
        self.defaults = dict(zip(reversed(self.names), reversed(defaults), strict=False))
        try:
            self._annotations: dict[str, Any] | None = annotations_of(
                source.function, self.placeholders()
            )
        except TaichiSyntaxError:  # It may name a type that is defined further down.
            self._annotations = None
        else:
            self.check_annotations(self.annotations)

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        annotations = self._annotations
        if annotations is None:
            annotations = annotations_of(self.source.function)
            self.check_annotations(annotations)
        if self.names and self._class_name():
            annotations.setdefault(self.names[0], Template())
        return annotations

    def _class_name(self) -> str:
        """That of the class in whose body the function stands, if any."""
        outer = self.source.function.__qualname__.rpartition(".")[0].rpartition(".")[2]
        return "" if outer == "<locals>" else outer

    def placeholders(self) -> dict[str, object]:
        """A method may name its own class. Any struct type will do, since none is enforced."""
        return {self._class_name(): StructType()}

    def check_annotations(self, annotations: dict[str, object]) -> None:
        for name, annotation in annotations.items():
            is_known = is_value_type(annotation) or is_template(annotation)
            if name != "return" and not is_known and not self.accepts(annotation):
                raise TaichiSyntaxError(
                    f"the parameter '{name}' of '{self.source.name}' cannot have the annotation "
                    f"{annotation!r}; give it a type or ti.template()"
                )

    def accepts(self, annotation: object) -> bool:
        is_array = annotation is NdarrayType or isinstance(annotation, NdarrayType)
        return is_array or isinstance(annotation, ArgPackType) or is_dataclass_type(annotation)

    def __reduce__(self) -> Reduction:
        return reduce_definition(self, type(self), self.source, "source", self.annotations)

    def __deepcopy__(self, memo: object) -> Func:
        return self

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        current = current_translation()
        if current is None:
            raise TaichiSyntaxError(
                f"'{self.source.name}' is a {self.decorator}, so only a kernel can call it; to "
                "call it from Python too, make it a ti.pyfunc"
            )
        return self.translate(current, list(args), keywords)

    def translate(
        self,
        translation: Translation,
        args: list[object],
        keywords: dict[str, object],
        is_bound: bool = False,
    ) -> Any:
        """Translates a call, and returns its result. A bound first argument is a reference."""
        if translation.call_depth >= MAX_CALL_DEPTH:
            raise TaichiCompilationError(
                f"calls are inlined more than {MAX_CALL_DEPTH} deep; to let '{self.source.name}' "
                "recurse at run time, make it a ti.real_func"
            )
        translation.expand()
        emitter = translation.emitter
        frame: GeneratorFrame | InlinedFrame
        if self.source.code.co_flags & inspect.CO_GENERATOR:
            frame = GeneratorFrame(translation, self.source)
        else:
            frame = InlinedFrame(translation, self.source, self.annotations.get("return"))
        for name, value in self.bind(translation, args, keywords):
            annotation = self.annotations.get(name, Template if is_bound else None)
            if not is_template(annotation):
                value = translation.captures.unfold(value)
            frame.bind(name, self.parameter(emitter, name, annotation, value))
            is_bound = False
        if isinstance(frame, GeneratorFrame):
            return frame
        static_depth, translation.static_depth = translation.static_depth, 0
        translation.call_depth += 1
        result = frame.inline()
        translation.call_depth -= 1
        translation.static_depth = static_depth
        return result

    def bind(
        self, translation: Translation, args: list[object], keywords: dict[str, object]
    ) -> Iterator[tuple[str, Any]]:
        """Each parameter with its argument."""
        if len(args) == len(self.names) and not keywords:
            return zip(self.names, args, strict=True)
        given = dict(zip(self.names, args, strict=False))
        problem = None
        if len(args) > len(self.names):
            problem = f"takes {len(self.names)} arguments, but got {len(args)}"
        elif unknown := keywords.keys() - set(self.names):
            problem = f"has no parameter '{min(unknown)}'"
        elif repeated := keywords.keys() & given.keys():
            problem = f"got two values for '{min(repeated)}'"
        given |= keywords
        for name, default in self.defaults.items():
            if name not in given:
                given[name] = translation.captures.held_by(self, default)
        if not problem and (missing := [name for name in self.names if name not in given]):
            problem = f"needs a value for '{missing[0]}'"
        if problem:
            raise TaichiSyntaxError(f"{self.source.name}({', '.join(self.names)}) {problem}")
        return ((name, given[name]) for name in self.names)

    def parameter(
        self, emitter: _core.Emitter, name: str, annotation: object, value: object
    ) -> Any:
        """What a parameter stands for in the body."""
        if isinstance(annotation, ComplexType):
            value = annotation(value)
        if annotation is None or isinstance(annotation, StructType):
            return pass_by_value(emitter, value)
        if is_primitive(annotation):
            return emitter.declare(emitter.cast(value, resolve_dtype(annotation).scalar))
        if isinstance(annotation, MatrixType):
            copy = emitter.declare(value)
            if not _matches(annotation.shape, copy.get_shape()):
                raise TaichiSyntaxError(
                    f"'{name}' of '{self.source.name}' is a {annotation}, but got {copy}"
                )
            return copy
        if is_dataclass_type(annotation):
            if not isinstance(value, annotation):
                raise TaichiTypeError(
                    f"'{name}' of '{self.source.name}' takes a {annotation.__qualname__}, but got "
                    f"{value.__class__.__qualname__}"
                )
        elif not is_template(annotation) and not isinstance(annotation, Reference | ArgPackType):
            self._check_array(name, annotation, value)
        return value

    def _check_array(self, name: str, annotation: object, value: object) -> None:
        start = f"'{name}' of '{self.source.name}' takes an array"
        if not isinstance(value, KernelArray):
            raise TaichiTypeError(f"{start} that is an argument of the kernel")
        ndim, dtype = getattr(annotation, "ndim", None), getattr(annotation, "dtype", None)
        if isinstance(ndim, int) and ndim != len(value.shape):
            raise TaichiTypeError(f"{start} of {ndim} axes, but got one of {len(value.shape)}")
        fits = True
        if isinstance(dtype, MatrixType):
            fits = _matches(dtype.shape, value.element_shape) and dtype.dtype in (None, value.dtype)
        elif is_primitive(dtype):
            fits = resolve_dtype(dtype) is value.element_type
        if not fits:
            raise TaichiTypeError(f"{start} of {dtype}, but got one of {value.element_type}")


class PyFunc(Func):
    """A function that is plain Python when no kernel calls it."""

    decorator = "ti.pyfunc"

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        if current_translation() is None:
            return self.source.function(*args, **keywords)
        return super().__call__(*args, **keywords)


def result_types(annotation: object) -> list[Any] | None:
    """The types in a return annotation that has several, or None if it has not."""
    if typing.get_origin(annotation) is tuple:
        return list(typing.get_args(annotation))
    return list(annotation) if isinstance(annotation, tuple | list) else None


class InlinedFrame(Frame):
    """A call that is replaced by the function's body."""

    def __init__(self, translation: Translation, source: Source, annotation: object) -> None:
        super().__init__(translation, source)
        self._annotation = annotation
        self._result: Any = None

    def inline(self) -> Any:
        if not self.source.may_return_early:
            self.run()
            return self._result
        self.emitter.begin_call()
        self.run()
        leaves = iter(self.emitter.end_call())
        if not self.has_left_early:
            return self._result
        return map_leaves(lambda leaf: next(leaves) if is_numeric(leaf) else leaf, self._result)

    def return_(self, value: object) -> None:
        value = self._converted(self._annotation, value)
        if not self.is_conditional and not self.has_left_early:
            self._result = value
            return
        # Which `return` runs is decided at run time, so the results go through variables.
        value = lifted(value)
        if self.has_left_early and structure_of(value) != structure_of(self._result):
            raise TaichiTypeError(
                "this returns another kind of value than an earlier 'return' does; a list, for "
                "one, is not a ti.Vector"
            )
        self._result = value
        self.has_left_early = True
        self.emitter.return_from_call([leaf for leaf in leaves_of(value) if is_numeric(leaf)])

    def fall_off_end(self) -> None:
        if self._result is not None or self._annotation is not None:
            raise TaichiSyntaxError(
                f"'{self.source.name}' must return a value, but can end without a 'return'"
            )

    def _converted(self, annotation: object, value: object) -> Any:
        if is_primitive(annotation):
            return self.emitter.cast(value, resolve_dtype(annotation).scalar)
        if isinstance(annotation, ComplexType):
            return annotation(value)
        if isinstance(annotation, MatrixType) and isinstance(value, list):
            return self.emitter.value(value)
        types = result_types(annotation) if annotation is not None else None
        if types is not None and isinstance(value, tuple | list) and len(types) == len(value):
            return tuple(map(self._converted, types, value))
        return value


def _matches(wanted: tuple[Any, ...], shape: tuple[int, ...]) -> bool:
    return len(wanted) == len(shape) and all(
        size in (None, actual) for size, actual in zip(wanted, shape, strict=True)
    )
