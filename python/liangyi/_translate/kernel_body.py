"""Translates a whole kernel, from its source and parameters to frontend IR."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from liangyi._base import scope
from liangyi._base.primitives import is_primitive
from liangyi._translate import calls, statements  # noqa: F401 (they register their visitors)
from liangyi._translate.captures import Captures, Generality
from liangyi._translate.containers import KernelPack, array_parameter, mark_block_local
from liangyi._translate.dataclass_parameters import dataclass_parameter, passed_value
from liangyi._translate.debug_notes import DebugNotes, is_wanted
from liangyi._translate.diagnostics import located
from liangyi._translate.parameters import Binding, ByMember, ByReference, ByValue, Static
from liangyi._translate.probes import Probes
from liangyi._translate.results import OutermostFrame, native_scalars
from liangyi._translate.source import Source
from liangyi._translate.textures import KernelTexture
from liangyi._translate.translation import MAX_CALL_DEPTH, Distributor, Translation
from liangyi._translate.triplets import KernelBuilder
from liangyi._translate.unchecked import Draft
from liangyi._translate.variables import pass_by_value
from liangyi.runtime import state
from liangyi.types.packs import SparseMatrixBuilderType
from liangyi.types.texture_type import TextureType

_FRAMES_PER_CALL = 25


def translate_kernel(
    source: Source,
    draft: Draft,
    parameters: list[tuple[str, Binding]],
    results: Any,
    captures: Captures | None = None,
    probes: Probes | None = None,
) -> Distributor | None:
    """Fills the IR of `draft`. `results` is None, a type, or a tuple of types.

    With no `captures` to note them in, all values that the body reads from Python are constants.
    """
    config = state.config()
    translation = Translation(draft, config, captures or Captures({}, Generality.NONE))
    if probes is not None or is_wanted(config):
        translation.debugging, translation.probes = DebugNotes(translation, probes), probes
    translation.captures.begin(translation, source.package)
    scope.switch_to(translation)
    failure = None  # Raised outside the handler, so that the traceback omits the translator.
    try:
        with _deep_stack():
            _translate(translation, source, parameters, results)
    except Exception as error:
        if config.print_full_traceback:
            raise
        failure = located(error)
    finally:
        scope.switch_to(None)
        translation.captures.end()
        translation.specializations.clear()  # A cycle, which would keep fields alive.
        if probes is not None:
            probes.end()
    if failure is not None:
        raise failure
    translation.issue_warnings()
    return translation.distributor


def _translate(
    translation: Translation, source: Source, parameters: list[tuple[str, Binding]], results: Any
) -> None:
    emitter = translation.emitter
    frame = OutermostFrame(translation, source, results)
    emitter.declare_results(native_scalars(frame.types))

    def prepare() -> None:
        for name, parameter in parameters:
            frame.bind(name, _parameter(translation, name, parameter))
            if isinstance(parameter, ByValue):
                frame.read_only[name] = frame.names[name]

    frame.run(prepare)
    emitter.end_body()
    done = 0
    while pending := list(translation.specializations.values())[done:]:
        for specialization in pending:
            specialization.translate_body()
        done += len(pending)
    for target in translation.block_local:
        mark_block_local(translation, target)
    if translation.distributor is not None:
        translation.distributor.finish(translation)
    if translation.debugging is not None:
        translation.debugging.finish(translation, frame)


def _parameter(translation: Translation, name: str, parameter: Binding) -> Any:
    emitter = translation.emitter
    if isinstance(parameter, Static):
        return translation.captures.argument(parameter.position, parameter.value)
    if isinstance(parameter, ByValue):
        value = passed_value(translation, parameter)
        return value if is_primitive(parameter.type) else pass_by_value(emitter, value)
    if isinstance(parameter, ByReference):
        return array_parameter(emitter, name, parameter)
    if isinstance(parameter, ByMember):
        return dataclass_parameter(translation, name, parameter)
    if isinstance(parameter.type, TextureType):
        parts = (_parameter(translation, name, each) for each in parameter.members.values())
        return KernelTexture(parameter.type, *parts)
    members = parameter.members.items()
    kind = KernelBuilder if isinstance(parameter.type, SparseMatrixBuilderType) else KernelPack
    return kind({key: _parameter(translation, f"{name}.{key}", each) for key, each in members})


class _StackUsers:
    lock = threading.Lock()
    count = 0
    usual_limit = 0


@contextlib.contextmanager
def _deep_stack() -> Iterator[None]:
    """Raises Python's recursion limit, so that the limit which users meet is the stated one."""
    with _StackUsers.lock:
        if _StackUsers.count == 0:
            _StackUsers.usual_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(_StackUsers.usual_limit + MAX_CALL_DEPTH * _FRAMES_PER_CALL)
        _StackUsers.count += 1
    try:
        yield
    finally:
        with _StackUsers.lock:
            _StackUsers.count -= 1
            if _StackUsers.count == 0:
                sys.setrecursionlimit(_StackUsers.usual_limit)
