"""How kernels, functions, fields and ndarrays are pickled.

Pickles are for sending to another process of the same installation. They are not a stored format.
"""

from __future__ import annotations

import importlib
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from liangyi import _program
from liangyi.data import Field, Layout, MatrixField, Ndarray, StructField, field, ndarray
from liangyi.data import matrix_field as _matrix_field
from liangyi.data.container import Container
from liangyi.data.declare import placed
from liangyi.lang.kernel import kernel
from liangyi.lang.source import Source
from liangyi.runtime import state
from liangyi.types.ndarray_type import value_type_of

_Reduced = tuple[Callable[..., Any], tuple[Any, ...]]

# Those that change what a kernel computes.
_OPTIONS = (
    "default_fp",
    "default_ip",
    "debug",
    "check_out_of_bound",
    "fast_math",
    "short_circuit_operators",
)
_starting = threading.Lock()


class _Options:
    """Unpickling it starts a program like the sender's, unless one is running.

    It goes first among a reduction's arguments, since the others may need the program.
    """

    def __reduce__(self) -> _Reduced:
        config = state.running_config()
        return _start, ({name: getattr(config, name) for name in _OPTIONS} if config else None,)


def _start(options: dict[str, Any] | None) -> None:
    with _starting:
        if options is not None and _program.active() is None:
            # With the sender's seed, every worker of a Monte Carlo run would draw the same numbers.
            state.init(**options, random_seed=secrets.randbits(31))


def reduce_kernel(native: Any) -> _Reduced:
    definition = native._definition
    return _reduce(native, kernel, definition.source, "_definition.source", definition.annotations)


def reduce_func(func: Any) -> _Reduced:
    return _reduce(func, type(func), func.source, "source", func.annotations)


def _reduce(
    decorated: Any, decorator: Any, source: Source, path: str, annotations: dict[str, Any]
) -> _Reduced:
    module, name = decorated.__module__, decorated.__qualname__
    if is_importable(decorated, module, name):
        return _import, (_Options(), module, name)
    # Only the pickler knows whether the receiver has this definition. So it is given a plain
    # function, which pickle sends by name and cloudpickle by value, with the globals that it uses.
    twin = source.twin
    twin.__qualname__ = f"{name}.{path}.twin"
    first = source.code.co_firstlineno
    lines = source.lines[first - 1 : source.tree.end_lineno]
    defaults = source.function.__defaults__
    return _redefine, (
        _Options(),
        decorator,
        twin,
        module,
        name,
        path,
        lines,
        annotations,
        defaults,
    )


def is_importable(thing: Any, module: str, name: str) -> bool:
    """Whether any process can find it by name."""
    return module not in ("__main__", "__mp_main__") and _find(module, name) is thing


def _find(module: str, name: str) -> Any:
    found = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _import(_: None, module: str, name: str) -> Any:
    importlib.import_module(module)
    if (found := _find(module, name)) is None:
        raise AttributeError(f"the module {module} has no '{name}' in this process")
    return found


def _redefine(
    _: None,
    decorator: Any,
    twin: FunctionType,
    module: str,
    name: str,
    path: str,
    lines: list[str],
    annotations: dict[str, Any],
    defaults: tuple[Any, ...] | None,
) -> Any:
    if _find(module, f"{name}.{path}.twin") is twin:
        return _find(module, name)
    # In a cycle the twin is still being filled in, but its globals and cells are the final ones.
    code = twin.__code__
    function = FunctionType(code, twin.__globals__, code.co_name, defaults, twin.__closure__)
    function.__module__, function.__qualname__ = module, name
    function.__annotations__ = annotations
    vars(function)["_source_lines"] = ["\n"] * (code.co_firstlineno - 1) + lines
    return decorator(function)


def reduce_ndarray(array: Ndarray) -> _Reduced:
    if through_whole := _reduce_part(array):
        return through_whole
    gradient = None if array.grad is None else array.grad.to_numpy()
    return _new_ndarray, (_Options(), _element_type(array), array.shape, array.to_numpy(), gradient)


def _new_ndarray(_: None, element: Any, shape: tuple[int, ...], data: Any, gradient: Any) -> Any:
    array = ndarray(element, shape, needs_grad=gradient is not None)
    array.from_numpy(data)
    if gradient is not None:
        array.grad.from_numpy(gradient)
    return array


def reduce_field(source: Field) -> _Reduced:
    storage = source._first._storage
    leaves: list[Any] = list(source._leaves())
    for leaf in leaves:
        require_plain(leaf, "pickled")
    if through_whole := _reduce_part(source):
        return through_whole
    # By companion, and then by the number of the leaf.
    contents = {"": dict(enumerate(map(_contents, leaves)))}
    for which in "adjoint", "dual":
        others = enumerate(leaf._companion(which) for leaf in leaves)
        contents[which] = {k: _contents(other) for k, other in others if _is_placed(other)}
    options = {
        "shape": source.shape,
        "offset": tuple(storage.lowest_index) or None,
        "order": _order(storage.strides),
        "layout": _layout(source),
        "needs_grad": len(contents["adjoint"]) == len(leaves),
        "needs_dual": len(contents["dual"]) == len(leaves),
    }
    name = source._field_name if isinstance(source, StructField) else storage.name
    dtypes = list(source._dtypes) if isinstance(source, MatrixField) else None
    return _new_field, (_Options(), _element_type(source), dtypes, name, options, contents)


def _reduce_part(part: Container) -> _Reduced | None:
    """A member, a component or a gradient goes with its whole, so that the two stay one."""
    if part._part_of is None or (whole := part._part_of[0]()) is None:
        return None
    storages = [leaf._storage for leaf in whole._leaves()]
    if not all(map(_is_placed, whole._leaves())) or not all(each.is_plain for each in storages):
        return None
    boxes = {(*each.shape, *each.lowest_index) for each in [part._first._storage, *storages]}
    return (part._part_of[1], (whole,)) if len(boxes) == 1 else None


def _is_placed(leaf: Container | None) -> bool:
    return leaf is not None and leaf._storage.tree is not None


def require_plain(container: Container, done: str) -> None:
    """Refuses a field whose state is more than its values."""
    container._storage.require_memory()
    if not container._storage.is_plain:
        raise TypeError(
            f"{container._storage.description} is sparse or quantised, so it cannot be {done}; "
            "use its to_numpy()"
        )


def _new_field(
    _: None, element: Any, dtypes: Any, name: str, options: dict[str, Any], contents: dict[str, Any]
) -> Any:
    if dtypes is None:
        made = field(element, name=name, **options)
    else:
        made = _matrix_field(element.n, element.m, dtypes, name=name, ndim=element.ndim, **options)
    leaves = list(made._leaves())
    for which, by_leaf in contents.items():
        for number, arrays in by_leaf.items():
            leaf = leaves[number]._companion(which) if which else leaves[number]
            if not _is_placed(leaf):  # Only some members have this companion.
                shape, order, offset = options["shape"], options["order"], options["offset"]
                placed(leaf, shape, order, offset, False, False, options["layout"])
            for part, array in zip(_of_one_type(leaf), arrays, strict=True):
                part.from_numpy(array)
    return made


def _element_type(container: Container) -> Any:
    if container._members:
        return container._value_type
    return value_type_of(container.dtype, container._element_shape)


def _components(source: MatrixField) -> list[Field]:
    return [source.get_scalar_field(i, j) for i in range(source.n) for j in range(source.m)]


def _of_one_type(source: Container) -> Iterator[Container]:
    """Parts that each fit one array."""
    for leaf in source._leaves():
        is_mixed = isinstance(leaf, MatrixField) and len(set(leaf._dtypes)) > 1
        yield from _components(leaf) if isinstance(leaf, MatrixField) and is_mixed else [leaf]


def _contents(source: Container) -> list[Any]:
    return [part.to_numpy() for part in _of_one_type(source)]


def _order(strides: list[int]) -> str | None:
    axes = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return None if axes == sorted(axes) else "".join(chr(ord("i") + axis) for axis in axes)


def _layout(source: Field) -> Layout:
    parts = _components(source) if isinstance(source, MatrixField) else source._leaves()
    cells = {(s.tree.serial, s.tree.parent(s.node)) for s in (part._storage for part in parts)}
    return Layout.SOA if len(cells) > 1 else Layout.AOS
