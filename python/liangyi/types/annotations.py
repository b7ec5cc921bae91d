"""Annotations that are not types of values, and the reading of postponed annotations."""

from __future__ import annotations

import sys
import typing
from collections.abc import Mapping
from types import FrameType
from typing import Any

from liangyi._base.errors import TaichiSyntaxError

#: Python's types that stand for one of ours, which the module of that one enters here.
ALIASES: dict[type, object] = {}


def without_alias(annotation: Any) -> Any:
    """What `complex` or an `Annotated` stands for, also in a tuple. All else stays as it is."""
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        checked, *notes = typing.get_args(annotation)
        ours = [note for note in notes if _is_ours(note)]
        return without_alias(ours[-1] if ours else checked)
    if origin is tuple:
        return tuple[without_alias(typing.get_args(annotation))]  # type: ignore[misc]
    if type(annotation) in (tuple, list):
        return type(annotation)(map(without_alias, annotation))
    return ALIASES.get(annotation, annotation) if type(annotation) is type else annotation


def _is_ours(note: object) -> bool:
    """Whether it is a type or an annotation of this package, and not a note for another tool."""
    kind = note if isinstance(note, type) else type(note)
    return kind.__module__.startswith("liangyi.")


class Template:
    """Marks a parameter that is bound at compile time, by reference."""

    def __init__(self, tensor: object = None, dim: object = None) -> None:
        """Both arguments are ignored, and accepted for older programs."""

    def __repr__(self) -> str:
        return "ti.template()"


template = Template
"""`ti.template()` annotates a parameter that is bound at compile time, by reference."""


def is_template(annotation: object) -> bool:
    """Whether it is `ti.template()`, with or without the parentheses."""
    return annotation is Template or isinstance(annotation, Template)


class Reference:
    """Marks a parameter of a `real_func` whose changes the caller sees."""

    def __init__(self, target: object) -> None:
        self.target = without_alias(target)


def ref(tp: object) -> Reference:
    """Annotates a parameter of a `real_func` as passed by reference."""
    return Reference(tp)


def annotations_of(
    definition: Any, placeholders: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The annotations of a function or a class, with those that are strings evaluated.

    Call it while the definition is being decorated: a postponed annotation may name a local of the
    enclosing function, which only that function's frame still knows. `placeholders` are for names
    that mean nothing yet.
    """
    written = getattr(definition, "__annotations__", {})
    annotations = {name: without_alias(annotation) for name, annotation in written.items()}
    if not any(isinstance(annotation, str) for annotation in annotations.values()):
        return annotations
    names = {**(placeholders or {}), **_names_around(definition)}
    for name, annotation in annotations.items():
        try:
            # A quoted annotation that is also postponed is a string within a string.
            for _ in range(2):
                if isinstance(annotation, str):
                    annotation = eval(annotation, names)
        except (NameError, AttributeError, SyntaxError) as error:
            raise TaichiSyntaxError(
                f"cannot evaluate the annotation of '{name}' in {definition.__name__}: {error}"
            ) from None
        annotations[name] = without_alias(annotation)
    return annotations


def closure_of(function: Any) -> Mapping[str, Any]:
    """The cells of a function's closure, by name."""
    code = getattr(function, "__code__", None)
    return dict(zip(code.co_freevars, function.__closure__ or (), strict=True)) if code else {}


def _names_around(definition: Any) -> dict[str, Any]:
    module_names = getattr(definition, "__globals__", None)
    enclosing = definition.__qualname__.split(".")[:-1]
    scopes = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if module_names is None and frame.f_globals.get("__name__") == definition.__module__:
            module_names = frame.f_globals
        if frame.f_globals is module_names and frame.f_code.co_name in enclosing:
            scopes.append(frame.f_locals)
        frame = frame.f_back
    names = dict(module_names or {})
    for scope in reversed(scopes):
        names.update(scope)
    for name, cell in closure_of(definition).items():
        try:
            names[name] = cell.cell_contents
        except ValueError:  # Not assigned yet.
            continue
    return names
