"""The floats and NumPy arrays that a tape gives to Python, which remember where they came from."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from liangyi._values.matrix import Matrix
from liangyi.ad._nodes import Node, Pull, derived, living, unknown

#: For each operand, its partial derivative, from the result and the operands.
_PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda r, a, b: 1, lambda r, a, b: 1),
    "subtract": (lambda r, a, b: 1, lambda r, a, b: -1),
    "multiply": (lambda r, a, b: b, lambda r, a, b: a),
    "divide": (lambda r, a, b: 1 / b, lambda r, a, b: -r / b),
    "power": (lambda r, a, b: b * a ** (b - 1), lambda r, a, b: np.where(r == 0, 0, r * np.log(a))),
    "remainder": (lambda r, a, b: 1, lambda r, a, b: -(a // b)),
    "maximum": (lambda r, a, b: a > b, lambda r, a, b: a <= b),
    "minimum": (lambda r, a, b: a < b, lambda r, a, b: a >= b),
    "negative": (lambda r, a: -1,),
    "positive": (lambda r, a: 1,),
    "absolute": (lambda r, a: np.sign(a),),
    "square": (lambda r, a: 2 * a,),
    "reciprocal": (lambda r, a: -r * r,),
    "sqrt": (lambda r, a: 0.5 / r,),
    "exp": (lambda r, a: r,),
    "log": (lambda r, a: 1 / a,),
    "sin": (lambda r, a: np.cos(a),),
    "cos": (lambda r, a: -np.sin(a),),
    "tanh": (lambda r, a: 1 - r * r,),
    "sinh": (lambda r, a: np.cosh(a),),
    "cosh": (lambda r, a: np.sinh(a),),
    "arctan": (lambda r, a: 1 / (1 + a * a),),
    "arcsinh": (lambda r, a: 1 / np.hypot(a, 1),),
    "arccosh": (lambda r, a: 1 / np.sinh(r),),
    "arctanh": (lambda r, a: 1 / ((1 - a) * (1 + a)),),
    "expm1": (lambda r, a: np.exp(a),),
    "log1p": (lambda r, a: 1 / (1 + a),),
    "log2": (lambda r, a: 1 / (a * math.log(2)),),
    "log10": (lambda r, a: 1 / (a * math.log(10)),),
    "cbrt": (lambda r, a: 1 / (3 * r * r),),
    "erf": (lambda r, a: 2 / math.sqrt(math.pi) * np.exp(-a * a),),
    "erfc": (lambda r, a: -2 / math.sqrt(math.pi) * np.exp(-a * a),),
    "hypot": (
        lambda r, a, b: a / np.where(r == 0, 1, r),
        lambda r, a, b: b / np.where(r == 0, 1, r),
    ),
}
_PARTIALS["true_divide"] = _PARTIALS["divide"]
_STEPWISE = {"floor", "ceil", "rint", "trunc", "sign", "floor_divide"}
_SHAPE_ONLY = {"zeros_like", "ones_like", "empty_like", "full_like"}
_IN_PLACE = {"copyto", "put", "place", "putmask", "fill_diagonal"}


def _arithmetic(name: str, function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: Number, *others: Any) -> Any:
        if others and not isinstance(others[0], int | float):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        values = [plain(each) for each in operands]
        result = function(*values)
        return followed(result, _elementwise(name, result, list(map(node_of, operands)), values))

    return method


class Number(float):
    __slots__ = ("_node",)
    _node: Node

    __add__, __radd__ = (_arithmetic("add", operator.add, side) for side in (False, True))
    __sub__, __rsub__ = (_arithmetic("subtract", operator.sub, side) for side in (False, True))
    __mul__, __rmul__ = (_arithmetic("multiply", operator.mul, side) for side in (False, True))
    __truediv__ = _arithmetic("divide", operator.truediv)
    __rtruediv__ = _arithmetic("divide", operator.truediv, True)
    __pow__, __rpow__ = (_arithmetic("power", operator.pow, side) for side in (False, True))
    __mod__, __rmod__ = (_arithmetic("remainder", operator.mod, side) for side in (False, True))
    __neg__ = _arithmetic("negative", operator.neg)
    __pos__ = _arithmetic("positive", operator.pos)
    __abs__ = _arithmetic("absolute", operator.abs)

    def item(self) -> Number:
        return self

    def __getattr__(self, name: str) -> Any:
        """It may stand for one of NumPy's scalars."""
        if name.startswith("_") or name == "dtype":
            raise AttributeError(name)
        return getattr(_array_of(np.array(float(self)), node_of(self)), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _apply(ufunc, method, inputs, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


class _Memory:
    """What the views of one array share."""

    version = 0
    #: A kernel has written to it, so from then on the tape follows it as it does any other array.
    recorder: Any = None


def _rearranging(name: str, is_view: bool) -> Any:
    def method(self: FollowedArray, *args: Any, **options: Any) -> Any:
        return _rearranged(self, lambda each: getattr(each, name)(*args, **options), is_view)

    return method


def _changing(name: str) -> Any:
    def method(self: FollowedArray, *args: Any, **options: Any) -> None:
        nodes = [node_of(each) for each in (self, *args)]
        getattr(plain(self), name)(*map(plain, args), **options)
        self._change_to(unknown(nodes, "this change to an array"))

    return method


class FollowedArray(np.ndarray):
    _node: Node | None
    _memory: _Memory
    _version: int

    def __array_finalize__(self, source: Any) -> None:
        is_followed = isinstance(source, FollowedArray)
        self._node = unknown([source._node], "this use of an array") if is_followed else None
        self._memory = source._memory if is_followed else _Memory()
        self._version = self._memory.version

    reshape, ravel = _rearranging("reshape", True), _rearranging("ravel", True)
    transpose, squeeze = _rearranging("transpose", True), _rearranging("squeeze", True)
    flatten, copy = _rearranging("flatten", False), _rearranging("copy", False)
    __getitem__ = _rearranging("__getitem__", True)
    item = _rearranging("item", False)
    fill, sort = map(_changing, ("fill", "sort"))

    def __setitem__(self, key: Any, value: Any) -> None:
        shape, value_shape = self.shape, np.shape(plain(value))
        given = gathered(value, np.array(value, float))

        def to_rest(gradient: Any) -> np.ndarray:
            rest = np.array(gradient)
            rest[key] = 0
            return rest

        def to_value(gradient: Any) -> np.ndarray:
            origins = np.zeros(shape, int)  # Counted from 1.
            origins[key] = np.arange(1, given.size + 1).reshape(value_shape)
            shares = np.bincount(origins.ravel(), np.ravel(gradient), given.size + 1)
            return shares[1:].reshape(value_shape)

        node = derived([(node_of(self), to_rest), (node_of(given), to_value)])
        plain(self)[key] = plain(value)
        self._change_to(node)

    @property
    def T(self) -> Any:
        return self.transpose()

    def astype(self, *args: Any, **options: Any) -> Any:
        converted = plain(self).astype(*args, **options)
        if np.may_share_memory(converted, plain(self)):
            return self
        return followed(converted, derived([(node_of(self), lambda gradient: gradient)]))

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def tolist(self) -> Any:
        return (
            [each.tolist() if self.ndim > 1 else each for each in self] if self.ndim else self[()]
        )

    def __repr__(self) -> str:
        return repr(plain(self))

    def __str__(self) -> str:
        return str(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _apply(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("sum", "mean", "reshape", "ravel", "transpose", "squeeze"):
            return super().__array_function__(function, types, args, options)
        if name == "dot" and all(np.ndim(plain(each)) in (1, 2) for each in args):
            return np.matmul(*args, **options)
        if name in ("broadcast_to", "roll", "flip", "copy") and isinstance(args[0], FollowedArray):
            return _rearranged(args[0], lambda each: function(each, *args[1:], **options), True)
        nodes: list[Node | None] = []

        def stripped(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(stripped, value))
            nodes.append(node_of(value))
            return plain(value)

        result = function(*stripped(args), **{key: stripped(each) for key, each in options.items()})
        if name in _SHAPE_ONLY:
            return result
        node = unknown(nodes, f"np.{name}")
        changed = args[0] if name in _IN_PLACE else options.get("out")
        if isinstance(changed, FollowedArray):
            changed._change_to(node)
        if type(result) in (list, tuple):
            return type(result)(followed(each, node) for each in result)
        return followed(result, node)

    def _change_to(self, node: Node | None) -> None:
        self._memory.version = self._version = self._memory.version + 1
        self._node = node


def plain(value: Any) -> Any:
    if isinstance(value, Number):
        return float(value)
    return value.view(np.ndarray) if isinstance(value, FollowedArray) else value


def node_of(value: object) -> Node | None:
    if isinstance(value, Number):
        return living(value._node)
    if not isinstance(value, FollowedArray):
        return None
    if (recorder := value._memory.recorder) is not None and recorder.is_recording:
        return recorder.node_of_array(plain(value))
    if value._version != value._memory.version:
        return unknown([value._node], "an array that was changed through another view of it")
    return living(value._node)


def followed(value: Any, node: Node | None) -> Any:
    """The value with a node, if there is one and the value is real."""
    if node is None:
        return value
    if isinstance(value, float | np.floating):
        number = Number(value)
        number._node = node
        return number
    is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return _array_of(value, node) if is_real else value


def followed_through(name: str, operand: Any, result: np.ndarray) -> Any:
    """`result`, which the function of that name has made of each entry of `operand`."""
    return followed(result, _elementwise(name, result, [node_of(operand)], [np.array(operand)]))


def gathered(given: Any, entries: np.ndarray) -> np.ndarray:
    """`entries`, which NumPy has made of numbers, arrays or lists of them, with their gradients."""
    if isinstance(given, Matrix):
        given = given.entries
    if not isinstance(given, list | tuple):
        node = derived([(node_of(given), lambda gradient: gradient)])
    elif all(type(each) in (int, float) for each in given):
        return entries
    else:
        parts = (gathered(each, entries[k, ...]) for k, each in enumerate(given))
        node = derived((node_of(part), operator.itemgetter(k)) for k, part in enumerate(parts))
    return followed(entries, node)


def _array_of(array: np.ndarray, node: Node | None) -> FollowedArray:
    result = array.view(FollowedArray)
    result._node = node
    return result


def _rearranged(array: FollowedArray, arrange: Callable[[Any], Any], may_be_view: bool) -> Any:
    """The same arrangement of its positions says where each gradient goes."""
    shape, size = array.shape, array.size

    def pull(gradient: Any) -> np.ndarray:
        positions = np.ravel(arrange(np.arange(size).reshape(shape)))
        return np.bincount(positions, np.ravel(gradient), size).reshape(shape)

    moved = arrange(plain(array))
    result = followed(moved, derived([(node_of(array), pull)]))
    if (
        isinstance(result, FollowedArray)
        and may_be_view
        and np.may_share_memory(moved, plain(array))
    ):
        result._memory, result._version = array._memory, array._memory.version
    return result


def _summed_to(gradient: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes broadcasting."""
    gradient = np.sum(gradient, tuple(range(np.ndim(gradient) - len(shape))))
    return np.sum(gradient, tuple(k for k, n in enumerate(shape) if n == 1), keepdims=True)


def _elementwise(
    name: str, result: Any, nodes: Sequence[Node | None], values: Sequence[Any]
) -> Node | None:
    def pull_for(k: int) -> Pull:
        def pull(gradient: Any) -> np.ndarray:
            partial = _PARTIALS[name][k](*(np.asarray(each, float) for each in (result, *values)))
            return _summed_to(np.where(gradient == 0, 0, gradient * partial), np.shape(values[k]))

        return pull

    return derived((node, pull_for(k)) for k, node in enumerate(nodes))


def _product(nodes: Sequence[Node | None], left: np.ndarray, right: np.ndarray) -> Node | None:
    rows, columns = left.reshape(-1, left.shape[-1]), right.reshape(len(right), -1)
    shape = len(rows), columns.shape[1]
    pulls = (
        lambda gradient: (np.reshape(gradient, shape) @ columns.T).reshape(left.shape),
        lambda gradient: (rows.T @ np.reshape(gradient, shape)).reshape(right.shape),
    )
    return derived(zip(nodes, pulls, strict=True))


def _sum(node: Node | None, shape: tuple[int, ...], axis: Any) -> Node | None:
    axes = range(len(shape)) if axis is None else np.atleast_1d(axis) % max(len(shape), 1)
    kept = [1 if k in axes else n for k, n in enumerate(shape)]
    return derived([(node, lambda gradient: np.broadcast_to(np.reshape(gradient, kept), shape))])


def _apply(ufunc: Any, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    inputs = [each.entries if isinstance(each, Matrix) else each for each in inputs]
    nodes = list(map(node_of, inputs))
    name = ufunc.__name__ if any(nodes) and options.get("where", True) is True else ""
    is_known = method == "__call__" and (name in _PARTIALS or name == "matmul")
    is_linear = name in ("add", "subtract", "negative")
    # They may change before the reverse pass.
    values = [np.array(x) if is_known and not is_linear else plain(x) for x in inputs]
    outputs = options.get("out", ())
    if outputs:
        options = {**options, "out": tuple(map(plain, outputs))}
    result = getattr(ufunc, method)(*map(plain, inputs), **options)

    if not any(nodes) or name in _STEPWISE:
        node = None
    elif is_known and name != "matmul":
        node = _elementwise(name, math.nan if is_linear else np.array(result), nodes, values)
    elif is_known and all(each.ndim <= 2 for each in values):
        node = _product(nodes, *values)
    elif (name, method) == ("add", "reduce"):
        node = _sum(nodes[0], np.shape(values[0]), options.get("axis", 0))
    else:
        node = unknown(
            nodes, f"np.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
        )
    for changed in inputs[:1] if method == "at" else outputs:
        if isinstance(changed, FollowedArray):
            changed._change_to(node)
    if len(outputs) == 1 and isinstance(outputs[0], FollowedArray):
        return outputs[0]
    if isinstance(result, tuple):
        return tuple(followed(each, node) for each in result)
    return followed(result, node)
