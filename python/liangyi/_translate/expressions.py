"""The translation of expressions, except calls."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.numpy_habits import ON_VALUES
from liangyi._core import Binary, Expr, Unary
from liangyi._translate import formatting, overloads
from liangyi._translate.captures import Generality
from liangyi._translate.complex_numbers import complex_from
from liangyi._translate.containers import KernelArray, field_in_kernel
from liangyi._translate.conversion import plain_data
from liangyi._translate.diagnostics import suggestion
from liangyi._translate.frame import Frame, visits
from liangyi._translate.ops import random
from liangyi._translate.stand_ins import StandIn, operate
from liangyi._translate.static import static
from liangyi._translate.targets import assign, bind_alias
from liangyi._translate.variables import is_numeric, leaves_of, map_leaves, snapshot, structure_of
from liangyi._values.matrix import Matrix, holds_kernel_value
from liangyi._values.operators import has_own_operators
from liangyi._values.struct import Struct
from liangyi.data import Field, Ndarray
from liangyi.types.complex_type import is_complex, lifted, parts_of

# A kernel value overloads all of these, so one table serves both kinds of value.
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}

_AGGREGATES = (Field, KernelArray, Struct)


def is_static_call(frame: Frame, node: ast.AST) -> bool:
    """Whether the node has the form `ti.static(...)`, under whatever name."""
    return type(node) is ast.Call and named_by(frame, node.func) is static


def is_known(frame: Frame, node: ast.AST, condition: object) -> bool:
    """Whether Python can test a condition. It would take a field or a struct for true."""
    if isinstance(condition, _AGGREGATES) and not frame.translation.static_depth:
        return is_static_call(frame, node)
    return not isinstance(condition, Expr | Matrix)


def named_by(frame: Frame, node: ast.AST) -> Any:
    """What a name, or a dotted name through modules, stands for. None for any other node."""
    if type(node) is ast.Name:
        return frame.resolve(node)
    if type(node) is ast.Attribute:
        owner = named_by(frame, node.value)
        if isinstance(owner, ModuleType) and hasattr(owner, node.attr):
            return frame.captures.attribute(owner, node.attr)
    return None


def evaluate_all(
    frame: Frame, nodes: list[ast.expr], evaluate: Callable[[Frame, Any], Any] = Frame.evaluate
) -> list[Any]:
    """The items of a display or the arguments of a call, with starred ones unpacked."""
    values: list[Any] = []
    for node in nodes:
        if type(node) is ast.Starred:
            frame.check(node, values.extend, frame.evaluate(node.value))
        else:
            values.append(evaluate(frame, node))
    return values


@visits(ast.Constant)
def _constant(_: Frame, node: ast.Constant) -> object:
    return node.value


@visits(ast.Name)
def _name(frame: Frame, node: ast.Name) -> object:
    names = frame.names
    return names[node.id] if node.id in names else frame.look_up_outside(node.id)


@visits(ast.List)
def _list(frame: Frame, node: ast.List) -> list[object]:
    return evaluate_all(frame, node.elts)


@visits(ast.Tuple)
def _tuple(frame: Frame, node: ast.Tuple) -> tuple[object, ...]:
    return tuple(evaluate_all(frame, node.elts))


@visits(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> dict[object, object]:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        result.update(frame.evaluate(value) if key is None else [_item(frame, key, value)])
    return result


def _item(frame: Frame, key: ast.expr, value: ast.expr) -> tuple[object, object]:
    return frame.captures.fix(frame.evaluate(key)), frame.evaluate(value)


@visits(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> slice:
    return slice(*(part and frame.evaluate(part) for part in (node.lower, node.upper, node.step)))


@visits(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> object:
    owner = frame.resolve(node.value)
    try:
        return frame.captures.attribute(owner, node.attr)
    except AttributeError as error:
        known = (
            [*owner.__entries__, *owner.__methods__] if isinstance(owner, Struct) else dir(owner)
        )
        if node.attr in known:  # A property failed.
            raise
        hint = ""
        if isinstance(owner, Expr | Matrix) and node.attr in ON_VALUES:
            hint = f"; use {ON_VALUES[node.attr]}"
        elif owner is random:
            hint = "; call ti.random() itself, or ti.randn() for a normal distribution"
        elif error.name != "":  # An error with a hint of its own asks for no guess.
            hint = suggestion(node.attr, known)
        raise TaichiCompilationError(f"{error}{hint}") from None


@visits(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> object:
    owner = frame.resolve(node.value)
    key = frame.evaluate(node.slice)
    if type(owner) is Expr:
        return owner[_entry(frame, owner, key) if frame.captures.has_stand_ins else key]
    if isinstance(owner, KernelArray):
        return owner[key]
    if isinstance(owner, Field):
        return field_in_kernel(frame.translation, owner, lambda: frame.source.text(node.value))[key]
    if isinstance(owner, Ndarray):
        raise TaichiCompilationError(
            "an ndarray must reach a kernel as an argument annotated with ti.types.ndarray()"
        )
    if isinstance(owner, Matrix):
        is_sliced = slice in map(type, key if isinstance(key, tuple) else (key,))
        if is_sliced or holds_kernel_value(key):
            return frame.emitter.value(owner)[key]
    elif isinstance(owner, dict) and type(key) is Expr and key in owner:
        return owner[key]  # That very variable is a key.
    elif isinstance(owner, Struct) and not isinstance(key, str):
        return overloads.apply_unary(frame, operator.itemgetter(key), frame.captures.use(owner))
    elif isinstance(owner, list | tuple | dict | np.ndarray) and holds_kernel_value(key):
        repair = "make it a ti.Vector, or unroll the loop with ti.static"
        if isinstance(owner, np.ndarray):
            repair = "pass it to the kernel as an argument annotated with ti.types.ndarray()"
        raise TaichiCompilationError(
            f"a Python {type(owner).__name__} takes only compile-time indices; {repair}"
        )
    if holds_kernel_value(key):
        return frame.captures.use(owner)[key]
    return frame.captures.item(owner, key)


def _entry(frame: Frame, owner: Any, key: object) -> Any:
    """An index that changes is fixed while it is out of range, to be refused as a constant is."""
    indices = key if isinstance(key, tuple) else (key,)
    for index, size in zip(indices, owner.get_shape(), strict=False):
        if type(index) is StandIn and not frame.captures.derive(_is_below, index, size):
            return frame.captures.fix(key)
    return key


def _is_below(index: Any, size: int) -> bool:
    return 0 <= index < size


def _apply_operator(
    frame: Frame, function: Callable[[Any, Any], Any], left: object, right: object
) -> object:
    if overloads.is_overloaded(left, right):
        return overloads.apply(frame, function, left, right)
    if not frame.captures.has_stand_ins or holds_kernel_value((left, right)):
        return function(left, right)
    if isinstance(left, StandIn) or isinstance(right, StandIn):
        return operate(function, left, right)
    if isinstance(left, Matrix | np.ndarray) or isinstance(right, Matrix | np.ndarray):
        return frame.captures.derive(function, left, right)  # The other may be a list of stand-ins.
    return function(left, right)


@visits(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> object:
    left = frame.evaluate(node.left)
    right = frame.evaluate(node.right)
    if type(left) is str and type(node.op) is ast.Mod:
        return formatting.percent_operator(frame.emitter, left, right)
    return _apply_operator(frame, OPERATORS[type(node.op)], left, right)


@visits(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> object:
    operand = frame.evaluate(node.operand)
    if type(node.op) is not ast.Not:
        if type(operand) is not Expr and has_own_operators(operand):
            return overloads.apply_unary(frame, OPERATORS[type(node.op)], operand)
        return OPERATORS[type(node.op)](operand)
    if type(operand) is StandIn:
        return frame.captures.derive(operator.not_, operand)
    if is_known(frame, node.operand, operand):
        return not operand
    return frame.emitter.unary(Unary.logical_not, operand)


def _logical(frame: Frame, op: Binary, operands: Iterator[Any], count: int) -> Any:
    """Joins operands with `and` or `or`. Asking for the next one translates it."""
    emitter = frame.emitter
    result = next(operands)
    for _ in range(count - 1):
        is_aggregate = isinstance(result, _AGGREGATES) and not frame.translation.static_depth
        if is_aggregate or isinstance(result, Expr | Matrix):
            left = emitter.value(result)
            emitter.begin_operand()
            frame.depth += 1
            result = emitter.end_logical(op, left, emitter.value(next(operands)))
            frame.depth -= 1
        elif bool(result) == (op is Binary.logical_or):
            break
        else:
            result = next(operands)
    return result


@visits(ast.BoolOp)
def _bool_op(frame: Frame, node: ast.BoolOp) -> object:
    op = Binary.logical_and if type(node.op) is ast.And else Binary.logical_or
    return _logical(frame, op, map(frame.evaluate, node.values), len(node.values))


@visits(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> object:
    if len(node.ops) == 1:
        evaluate = frame.evaluate if type(node.ops[0]) in OPERATORS else frame.resolve
        return _compared(frame, node.ops[0], evaluate(node.left), evaluate(node.comparators[0]))
    # The first two operands are always evaluated; the others lie in blocks that nest.
    return _chain(frame, frame.evaluate(node.left), node.ops, node.comparators)


def _chain(frame: Frame, left: object, ops: list[ast.cmpop], nodes: list[ast.expr]) -> object:
    def operands() -> Iterator[Any]:
        right = frame.evaluate(nodes[0])
        right = snapshot(frame.emitter, right) if isinstance(right, Expr | Struct) else right
        yield _compared(frame, ops[0], left, right)
        yield _chain(frame, right, ops[1:], nodes[1:])

    return _logical(frame, Binary.logical_and, operands(), min(len(ops), 2))


def _compared(frame: Frame, op: ast.cmpop, left: object, right: object) -> object:
    captures = frame.captures
    if type(op) in OPERATORS:
        if overloads.is_overloaded(left, right):
            return overloads.apply(frame, OPERATORS[type(op)], left, right)
        for whole, other in ((left, right), (right, left)):
            if isinstance(whole, _AGGREGATES) and (is_numeric(other) or isinstance(other, Struct)):
                plain_data(whole)  # Raises, where Python's `==` would compare identities.
        if type(left) is not Expr and type(right) is not Expr:
            left, right = captures.fix((left, right), keeps_stand_ins=True)
        return _apply_operator(frame, OPERATORS[type(op)], left, right)
    if isinstance(op, ast.Is | ast.IsNot):
        if left is not None and right is not None and holds_kernel_value((left, right)):
            raise TaichiSyntaxError("'is' cannot compare kernel values; use '==' or '!='")
        compare = operator.is_ if isinstance(op, ast.Is) else operator.is_not
        if left is None or right is None:  # Every capture keeps its type.
            return compare(left, right)
        if captures.tracks(left) and captures.tracks(right):
            return captures.read_by(compare, left, right)
        return compare(captures.fix(left), captures.fix(right))
    if holds_kernel_value((left, list(right) if type(right) is dict else right)):
        raise TaichiSyntaxError("'in' needs compile-time values; use '==' with 'or'")
    ask = captures.read_by if captures.tracks(right) else captures.derive
    return ask(operator.contains, right, left) == isinstance(op, ast.In)


@visits(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> object:
    emitter = frame.emitter
    condition = frame.evaluate(node.test)
    is_fixed = is_known(frame, node.test, condition)
    if is_fixed and (frame.translation.static_depth or is_static_call(frame, node.test)):
        return frame.evaluate(node.body if condition else node.orelse)
    if type(condition) is StandIn and frame.captures.generality is Generality.BRANCHES:
        tested = emitter.value(frame.captures.derive(bool, condition))
    else:
        tested = emitter.value(bool(condition) if is_fixed else condition)

    # Both sides are translated even when the condition is known, since both decide the type.
    def side(operand: ast.expr) -> Any:
        value = frame.evaluate(operand)
        if isinstance(lifted(value), Struct) and not is_fixed:
            return snapshot(emitter, value)
        return emitter.value(value) if holds_kernel_value(value) else value

    size = emitter.size()
    emitter.begin_operand()
    frame.depth += 1
    first = side(node.body)
    emitter.begin_other_operand()
    second = side(node.orelse)
    frame.depth -= 1
    if is_fixed and not _are_mixable(first, second):
        emitter.abandon_conditional()
        if type(condition) is StandIn and _are_alike(first, second):
            return frame.captures.derive(_chosen, condition, first, second)
        if emitter.size() == size:
            return first if condition else second
        return frame.evaluate(node.body if condition else node.orelse)
    return _chosen_at_run_time(frame, tested, first, second)


def _chosen_at_run_time(frame: Frame, condition: Expr, first: Any, second: Any) -> object:
    emitter = frame.emitter
    sides = [[first], [second]]
    if is_complex(first) or is_complex(second):
        sides = [list(parts_of(side).values()) for side in (first, second)]
    elif isinstance(first, Struct) or isinstance(second, Struct):
        if structure_of(first) != structure_of(second):
            raise TaichiTypeError("the two sides of 'if ... else' must have the same members")
        sides = [leaves_of(first), leaves_of(second)]
    a, b = ([x if type(x) is Expr else emitter.value(x) for x in side] for side in sides)
    chosen = emitter.end_conditional(condition, a, b)
    if is_complex(first) or is_complex(second):
        return complex_from(*chosen)
    remaining = iter(chosen)
    return map_leaves(lambda _: next(remaining), first) if isinstance(first, Struct) else chosen[0]


def _chosen(condition: object, first: object, second: object) -> object:
    return first if condition else second


def _are_alike(first: object, second: object) -> bool:
    """Whether they are Python numbers of one type."""
    return first.__class__ is second.__class__ and first.__class__ in (bool, int, float)


def _are_mixable(first: object, second: object) -> bool:
    """Whether they are kernel values, or one is and the other can become one."""
    return Expr in (type(first), type(second)) and is_numeric(first) and is_numeric(second)


@visits(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> object:
    assign(frame, node.target, frame.evaluate(node.value))
    return frame.evaluate(node.target)


@visits(ast.ListComp)
def _list_comprehension(frame: Frame, node: ast.ListComp) -> list[object]:
    return [frame.evaluate(node.elt) for _ in _iterations(frame, node.generators)]


@visits(ast.DictComp)
def _dict_comprehension(frame: Frame, node: ast.DictComp) -> dict[object, object]:
    return dict(_item(frame, node.key, node.value) for _ in _iterations(frame, node.generators))


def _iterations(frame: Frame, clauses: list[ast.comprehension]) -> Iterator[None]:
    """Binds the targets for each iteration of a comprehension in turn."""
    if not clauses:
        yield
        return
    clause = clauses[0]
    items = frame.check(clause.iter, iter, frame.evaluate_statically(clause.iter))
    for item in frame.translation.unroll(items, frame.source, clause.iter):
        outer = frame.enter_block()
        bind_alias(frame, clause.target, item)
        if all(frame.check(test, static, frame.evaluate_statically(test)) for test in clause.ifs):
            yield from _iterations(frame, clauses[1:])
        frame.leave_block(outer)


@visits(ast.JoinedStr)
def f_string(frame: Frame, node: ast.JoinedStr, is_printed: bool = False) -> Any:
    pieces: list[formatting.Piece] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            conversion = chr(part.conversion) if part.conversion >= 0 else None
            spec = frame.evaluate(part.format_spec) if part.format_spec else ""
            value = frame.evaluate(part.value)
            if is_printed and type(value) is StandIn and conversion is None:
                value = formatting.printable(value, spec, frame.translation.is_for_gpu)
            pieces += formatting.field(value, conversion, spec)
        else:
            pieces.append(frame.evaluate(part))
    return formatting.join(pieces)
