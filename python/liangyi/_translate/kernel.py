"""`@ti.kernel` and `@ti.data_oriented`, which turn Python functions and methods into kernels."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiSyntaxError
from liangyi._base.hooks import native_hook
from liangyi._base.primitives import is_primitive
from liangyi._base.scope import current_scope
from liangyi._translate.arguments import ArrayInfo, Planner
from liangyi._translate.captures import Captures, Generality, History
from liangyi._translate.debug_notes import NeedsProbes
from liangyi._translate.kernel_body import translate_kernel
from liangyi._translate.pickling import reduce_definition
from liangyi._translate.probes import Probes
from liangyi._translate.signature import Kind, Parameter, Signature
from liangyi._translate.source import Source
from liangyi._translate.steps import Record
from liangyi._translate.stored import StoredTranslations
from liangyi.runtime import inspection, log
from liangyi.runtime.inspection import Translated, label_of, timed_compile
from liangyi.runtime.pickling import Reduction
from liangyi.types.compound import from_scalars

if TYPE_CHECKING:
    from liangyi.types._for_checkers import Kernel

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Class = TypeVar("_Class", bound=type)

_MANY_TRANSLATIONS = 20


class Definition:
    """The Python half of a kernel. The native half calls it when it needs a translation."""

    #: Unless it is None, it is shown the scalars that kernels translated from now on return.
    watch_results: Callable[[list[float]], None] | None = None

    def __init__(self, function: Callable[..., object]) -> None:
        signature = Signature(function)
        self.name = function.__name__
        self.parameters = signature.parameters
        self.defaults = signature.defaults
        self.results = signature.results
        self.annotations = signature.annotations
        self.source = Source(function)

    def specialize(
        self, leaves: Sequence[object], arrays: Sequence[ArrayInfo], history: History
    ) -> tuple[_core.CallPlan, Callable[[list[float]], object] | None, Record]:
        """Translates the body for a call.

        Gives the plan, what makes the result, if any, and the record of what the body captured.
        """
        if current_scope() is not None:
            raise TaichiSyntaxError(
                f"the kernel {self.name} cannot be called from a kernel; make it a ti.func"
            )
        program = programs.current()
        program.materialize()
        label = label_of(self.name, self.source.code)
        with timed_compile(label):
            planner, captures = self._find_or_translate(program, label, leaves, arrays, history)
            record = captures.finish(planner.plan, program, planner.draft)
            planner.draft.declarations.clear()  # A kernel value may outlive the translation.
        history[Definition] = history.get(Definition, 0) + 1
        inspection.note_translation(
            label, lambda: Translated(self._templates(leaves), history[Definition] > 1)
        )
        if history[Definition] == _MANY_TRANSLATIONS:
            log.warn(
                f"{self.source.file}:{self.source.code.co_firstlineno}: the kernel {self.name} has "
                f"been compiled {_MANY_TRANSLATIONS} times, because ti.static, a format or plain "
                "Python needs a captured value that keeps changing; pass it as an argument"
            )
        if self.results is not None and Definition.watch_results is not None:
            make = functools.partial(_watched_result, Definition.watch_results, self.results)
            return planner.plan, make, record
        if self.results is None or is_primitive(self.results):
            return planner.plan, None, record
        return planner.plan, functools.partial(_make_result, self.results), record

    def _templates(self, leaves: Sequence[object]) -> dict[str, object]:
        def flat(parameters: Sequence[Parameter]) -> Iterator[Parameter]:
            for each in parameters:
                yield from flat(each.members) if each.kind is Kind.pack else [each]

        pairs = zip(flat(self.parameters), leaves, strict=False)
        return {each.name: leaf for each, leaf in pairs if each.kind in (Kind.template, Kind.self)}

    def _find_or_translate(
        self,
        program: _core.Program,
        label: str,
        leaves: Sequence[object],
        arrays: Sequence[ArrayInfo],
        history: History,
    ) -> tuple[Planner, Captures]:
        def plan() -> Planner:
            planner = Planner(label, leaves, arrays)
            for parameter in self.parameters:
                planner.declare(parameter)
            return planner

        if not _core.has_disk_cache(program) or inspection.follows_inlining():
            return self._translate(label, leaves, arrays, history, Generality.BRANCHES)
        stored = StoredTranslations(program, self, leaves, plan, history.get(Definition, 0))
        found = stored.find(history)
        if found is None:
            found = self._translate(label, leaves, arrays, history, Generality.BRANCHES)
            stored.add(*found)
        return found

    def _translate(
        self,
        label: str,
        leaves: Sequence[object],
        arrays: Sequence[ArrayInfo],
        history: History,
        generality: Generality,
        is_stepped: bool = False,
    ) -> tuple[Planner, Captures]:
        planner, captures = Planner(label, leaves, arrays), Captures(history, generality)
        parameters = [(each.name, planner.declare(each)) for each in self.parameters]
        probes = Probes() if is_stepped else None
        try:
            distributor = translate_kernel(
                self.source, planner.draft, parameters, self.results, captures, probes
            )
        except NeedsProbes:
            return self._translate(label, leaves, arrays, history, generality, is_stepped=True)
        except Exception:
            # Code that is sound for a constant need not be for an argument: a branch that it rules
            # out may be invalid.
            if not captures.has_stand_ins:
                raise
        else:
            if probes is not None:
                history.setdefault(Probes, []).append(probes.script)  # It lasts as the kernel does.
            if distributor is None:
                return planner, captures
            captures.unchecked.has_effects = True
            if distributor.widen():
                return self._translate(label, leaves, arrays, history, generality)
            make_result = functools.partial(_make_result, self.results)
            distributor.conduct(self.name, planner, parameters, captures, make_result)
            return planner, captures
        return self._translate(label, leaves, arrays, history, Generality(generality - 1))


def _watched_result(
    watch: Callable[[list[float]], None], results: Any, scalars: list[float]
) -> Any:
    watch(scalars)
    return _make_result(results, scalars)


def _make_result(results: Any, scalars: list[float]) -> Any:
    if results is None:
        return None
    remaining = iter(scalars)
    if isinstance(results, tuple):
        return [from_scalars(result, remaining) for result in results]
    return from_scalars(results, remaining)


def kernel(fn: Callable[_Parameters, _Result]) -> Kernel[_Parameters, _Result]:
    """Compiles a function, on its first call, to run its outermost loops in parallel.

    Every parameter needs an annotation: a type, `ti.types.ndarray()` or `ti.template()`.
    """
    if isinstance(fn, staticmethod | classmethod):
        return cast(Any, type(fn)(kernel(fn.__func__)))
    if not inspect.isfunction(fn):
        raise TaichiSyntaxError(f"ti.kernel decorates a function, not {fn!r}")
    definition = Definition(fn)
    native = _core.Kernel(definition)
    native._definition = definition
    return cast(Any, functools.update_wrapper(native, fn))


@native_hook
def reduce_kernel(native: _core.Kernel) -> Reduction:
    source, annotations = native._definition.source, native._definition.annotations
    return reduce_definition(native, kernel, source, "_definition.source", annotations)


def data_oriented(cls: _Class) -> _Class:
    """Lets a class and its subclasses have kernels as methods, compiled for each instance."""
    for name, attribute in list(vars(cls).items()):
        if isinstance(attribute, classmethod) and isinstance(attribute.__func__, _core.Kernel):
            setattr(cls, name, _ClassKernel(attribute.__func__))
    cls._data_oriented = True  # type: ignore[attr-defined]
    return cls


class _ClassKernel(classmethod):
    """A class method that, as in Taichi, receives the instance when it is called through one."""

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self.__func__.__get__(owner if instance is None else instance)
