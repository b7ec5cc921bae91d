"""How kernels and functions are pickled: by name if they can be imported, or else by value."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import FunctionType
from typing import Any

from liangyi._base.importable import find, is_importable
from liangyi._translate.source import Source
from liangyi.runtime.pickling import Reduction, SenderOptions


def reduce_definition(
    decorated: Any,
    decorator: Callable[..., object],
    source: Source,
    path: str,
    annotations: dict[str, object],
) -> Reduction:
    """`path` is the chain of attributes that leads from `decorated` to `source`."""
    module, name = decorated.__module__, decorated.__qualname__
    if is_importable(decorated, module, name):
        return _import, (SenderOptions(), module, name)
    # Only the pickler knows whether the receiver has this definition. So it is given a plain
    # function, which pickle sends by name and cloudpickle by value, with the globals that it uses.
    plain_function = source.plain_function
    plain_function.__qualname__ = f"{name}.{path}.plain_function"
    first = source.code.co_firstlineno
    lines = source.lines[first - 1 : source.tree.end_lineno]
    defaults = source.function.__defaults__
    return _redefine, (
        SenderOptions(),
        decorator,
        plain_function,
        module,
        name,
        path,
        lines,
        annotations,
        defaults,
    )


def _import(_: None, module: str, name: str) -> object:
    importlib.import_module(module)
    if (found := find(module, name)) is None:
        raise AttributeError(f"the module {module} has no '{name}' in this process")
    return found


def _redefine(
    _: None,
    decorator: Callable[..., object],
    plain_function: FunctionType,
    module: str,
    name: str,
    path: str,
    lines: list[str],
    annotations: dict[str, object],
    defaults: tuple[object, ...] | None,
) -> object:
    if find(module, f"{name}.{path}.plain_function") is plain_function:
        return find(module, name)
    # In a cycle it is still being filled in, but its globals and cells are the final ones.
    code = plain_function.__code__
    function = FunctionType(
        code, plain_function.__globals__, code.co_name, defaults, plain_function.__closure__
    )
    function.__module__, function.__qualname__ = module, name
    function.__annotations__ = annotations
    vars(function)["_source_lines"] = ["\n"] * (code.co_firstlineno - 1) + lines
    return decorator(function)
