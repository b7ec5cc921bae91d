"""Compute graphs: a sequence of kernel calls, recorded once and run on named arguments."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiRuntimeError
from liangyi._base.primitives import is_primitive, resolve_dtype
from liangyi._translate.signature import Kind, Parameter
from liangyi._values.matrix import Matrix
from liangyi.data import Ndarray
from liangyi.data.texture import Texture
from liangyi.runtime.state import fuse
from liangyi.types.compound import MatrixType, is_value_type
from liangyi.types.texture_type import TextureType

__all__ = ["Arg", "ArgKind", "Graph", "GraphBuilder", "Sequential"]


class ArgKind(enum.Enum):
    """What an argument of a graph takes."""

    SCALAR = 0
    MATRIX = 1
    NDARRAY = 2
    TEXTURE = 3
    RWTEXTURE = 4


_OPTIONS = {
    ArgKind.SCALAR: ["dtype"],
    ArgKind.MATRIX: ["dtype"],
    ArgKind.NDARRAY: ["dtype", "ndim"],
    ArgKind.TEXTURE: ["ndim"],
    ArgKind.RWTEXTURE: ["ndim", "fmt"],
}


class Arg:
    """A named argument of a graph, with the type that its value must have."""

    def __init__(
        self,
        tag: ArgKind,
        name: str,
        dtype: Any = None,
        ndim: int | None = None,
        fmt: Any = None,
        **retired: Any,
    ) -> None:
        if "field_dim" in retired and ndim is None:
            warnings.warn("field_dim is now called ndim", DeprecationWarning, stacklevel=2)
            ndim = retired.pop("field_dim")
        if not isinstance(tag, ArgKind) or not isinstance(name, str):
            raise TaichiRuntimeError(f"an Arg needs an ArgKind and a name, not {tag!r}, {name!r}")
        options = {"dtype": dtype, "ndim": ndim, "fmt": fmt}
        given = [*(key for key, value in options.items() if value is not None), *retired]
        if given != _OPTIONS[tag]:
            raise TaichiRuntimeError(
                f"the {tag.name} '{name}' takes {' and '.join(_OPTIONS[tag])}, but got "
                f"{' and '.join(given) or 'nothing'}"
            )
        suits = {
            ArgKind.SCALAR: is_primitive(dtype),
            ArgKind.MATRIX: isinstance(dtype, MatrixType),
            ArgKind.NDARRAY: is_value_type(dtype),
        }
        if not suits.get(tag, True):
            raise TaichiRuntimeError(f"the {tag.name} '{name}' cannot have the dtype {dtype!r}")
        self.tag, self.name, self.ndim, self.fmt = tag, name, ndim, fmt
        self.dtype: Any = resolve_dtype(dtype) if is_primitive(dtype) else dtype

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={getattr(self, key)}" for key in _OPTIONS[self.tag])
        return f"Arg({self.tag.name}, {self.name!r}, {options})"


@dataclass(frozen=True)
class _Dispatch:
    kernel: Callable[..., object]
    args: tuple[Arg, ...]


class Sequential:
    """Calls that run one after another. It can be appended any number of times."""

    def __init__(self) -> None:
        self._nodes: list[_Dispatch | Sequential] = []

    def dispatch(self, kernel_fn: Callable[..., object], *args: Arg) -> None:
        """Adds a call, with an `Arg` for each parameter of the kernel."""
        kernel = getattr(kernel_fn, "__func__", kernel_fn)
        if not isinstance(kernel, _core.Kernel):
            raise TypeError(f"a graph dispatches a @ti.kernel, not {kernel_fn!r}")
        definition = kernel._definition
        parameters = definition.parameters[kernel is not kernel_fn :]
        if len(args) != len(parameters) or not all(isinstance(each, Arg) for each in args):
            names = ", ".join(each.name for each in parameters)
            raise TaichiCompilationError(
                f"{definition.name}({names}) needs one ti.graph.Arg for each parameter, but got "
                f"{list(args)}"
            )
        for arg, parameter in zip(args, parameters, strict=True):
            if not _suits(arg, parameter):
                raise TaichiCompilationError(
                    f"{arg} does not suit the parameter '{parameter.name}' of {definition.name}, "
                    f"which is a {parameter.annotation or 'template'}"
                )
        self._nodes.append(_Dispatch(kernel_fn, args))

    def _dispatches(self) -> Iterator[_Dispatch]:
        for node in self._nodes:
            yield from node._dispatches() if isinstance(node, Sequential) else [node]


class GraphBuilder:
    """Records the calls of a graph."""

    def __init__(self) -> None:
        self._all = Sequential()

    def dispatch(self, kernel_fn: Callable[..., object], *args: Arg) -> None:
        """Adds a call, with an `Arg` for each parameter of the kernel."""
        self._all.dispatch(kernel_fn, *args)

    def create_sequential(self) -> Sequential:
        """An empty sequence, which runs wherever it is appended."""
        return Sequential()

    def append(self, node: Sequential) -> None:
        """Adds the launches of a sequence that `create_sequential` gave."""
        if not isinstance(node, Sequential):
            raise TypeError(f"append takes what create_sequential gives, not {node!r}")
        self._all._nodes.append(node)

    def compile(self) -> Graph:
        """The graph of the calls so far."""
        return Graph(list(self._all._dispatches()))


class Graph:
    """A fixed sequence of calls. `GraphBuilder.compile` makes one."""

    def __init__(self, dispatches: list[_Dispatch]) -> None:
        declared: dict[tuple[str, bool], Arg] = {}
        for arg in (arg for each in dispatches for arg in each.args):
            # A texture may be written by one kernel and sampled by another.
            first = declared.setdefault((arg.name, arg.tag is ArgKind.RWTEXTURE), arg)
            if first is not arg and repr(first) != repr(arg):
                raise TaichiRuntimeError(f"one name is declared as both {first} and {arg}")
        self._args = list(declared.values())
        numbers = {each: k for k, each in enumerate(dict.fromkeys(dispatches))}
        self._calls = [(each.kernel, [arg.name for arg in each.args]) for each in numbers]
        self._order = [numbers[each] for each in dispatches]

    def run(self, args: Mapping[str, Any]) -> None:
        """Makes the calls in order, once every argument has been found to be of its type."""
        for arg in self._args:
            if arg.name not in args:
                raise TaichiRuntimeError(f"the graph needs a value for {arg}")
            if not _is_value_of(arg, args[arg.name]):
                _refuse(arg, args[arg.name])
        calls = [(kernel, tuple([args[name] for name in names])) for kernel, names in self._calls]
        with fuse():
            for number in self._order:
                kernel, values = calls[number]
                kernel(*values)


def _suits(arg: Arg, parameter: Parameter) -> bool:
    wanted = parameter.annotation
    if arg.tag is ArgKind.NDARRAY:
        return (
            parameter.kind is Kind.array
            and wanted.ndim in (None, arg.ndim)
            and (wanted.dtype is None or _is_type(arg.dtype, wanted.dtype))
        )
    if arg.tag in (ArgKind.SCALAR, ArgKind.MATRIX):
        return parameter.kind is Kind.value and _is_type(arg.dtype, wanted)
    is_texture = isinstance(wanted, TextureType)
    return is_texture and (wanted.num_dimensions, wanted.fmt) == (arg.ndim, arg.fmt)


def _is_type(given: Any, wanted: Any) -> bool:
    """`wanted` may leave parts of a vector or matrix type open."""
    if is_primitive(wanted):
        return given is resolve_dtype(wanted)
    if not isinstance(wanted, MatrixType) or not isinstance(given, MatrixType):
        return str(given) == str(wanted)
    pairs = zip((given.dtype, *given.shape), (wanted.dtype, *wanted.shape), strict=False)
    return given.ndim == wanted.ndim and all(want in (None, have) for have, want in pairs)


def _is_value_of(arg: Arg, value: Any) -> bool:
    if arg.tag is ArgKind.SCALAR:
        return isinstance(value, int | np.integer | np.bool_) or (
            arg.dtype.is_real and isinstance(value, float | np.floating)
        )
    if arg.tag is ArgKind.MATRIX:
        return isinstance(value, Matrix) and value.get_shape() == arg.dtype.shape
    if arg.tag is ArgKind.NDARRAY:
        return (
            isinstance(value, Ndarray)
            and len(value.shape) == arg.ndim
            and _is_type(value.element_type, arg.dtype)
        )
    return (
        isinstance(value, Texture) and value.num_dims == arg.ndim and arg.fmt in (None, value.fmt)
    )


def _refuse(arg: Arg, value: object) -> NoReturn:
    got = (
        repr(value) if isinstance(value, Ndarray | Texture | int | float) else type(value).__name__
    )
    repair = "; copy it into a ti.ndarray" if isinstance(value, np.ndarray) else ""
    raise TaichiRuntimeError(f"the graph needs a value for {arg}, but got {got}{repair}")
