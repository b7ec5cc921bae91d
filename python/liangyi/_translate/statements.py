"""The translation of statements, except loops."""

from __future__ import annotations

import ast
from typing import Any

from liangyi._base.errors import TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import resolve_dtype
from liangyi._core import Binary, Expr
from liangyi._translate import formatting, overloads, triplets
from liangyi._translate.captures import Generality
from liangyi._translate.expressions import OPERATORS, is_known, is_static_call
from liangyi._translate.frame import Flow, Frame, visits
from liangyi._translate.generators import GeneratorFrame
from liangyi._translate.source import statements_within
from liangyi._translate.stand_ins import StandIn
from liangyi._translate.targets import assign, bind_alias, names_in, place_of
from liangyi._translate.variables import not_assignable, snapshot
from liangyi._values.operators import has_own_operators
from liangyi._values.struct import Struct
from liangyi.types.annotations import without_alias
from liangyi.types.compound import MatrixType, StructType

_ATOMIC = {
    ast.Add: Binary.add,
    ast.Sub: Binary.sub,
    ast.BitAnd: Binary.bit_and,
    ast.BitOr: Binary.bit_or,
    ast.BitXor: Binary.bit_xor,
}
_UPDATES = {
    ast.Mult: Binary.mul,
    ast.Div: Binary.truediv,
    ast.FloorDiv: Binary.floordiv,
    ast.Mod: Binary.mod,
    ast.Pow: Binary.pow,
    ast.LShift: Binary.lshift,
    ast.RShift: Binary.rshift,
}


@visits(ast.Pass)
def _pass(frame: Frame, node: ast.Pass) -> None:
    pass


@visits(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    if isinstance(frame.evaluate(node.value), GeneratorFrame):
        raise TaichiSyntaxError("this function yields, so it runs only as the range of a 'for'")


@visits(ast.Assign)
def _assign(frame: Frame, node: ast.Assign) -> None:
    value = frame.resolve(node.value)
    if type(value) is not Expr and is_static_call(frame, node.value):
        for target in node.targets:
            for name in names_in(target):
                if frame.is_bound_in_this_block(name.id):
                    frame.blame(name)
                    raise TaichiSyntaxError(f"'{name.id}' already has a meaning in this block")
            bind_alias(frame, target, value)
        return
    value = frame.captures.unfold(value)
    if len(node.targets) > 1:
        value = snapshot(frame.emitter, value)
    for target in node.targets:
        assign(frame, target, value)


@visits(ast.AnnAssign)
def _annotated_assign(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value is None or not isinstance(node.target, ast.Name):
        raise TaichiSyntaxError("an annotation needs a name and a value, as in 'x: ti.f32 = 0'")
    annotation = without_alias(frame.evaluate_statically(node.annotation))
    value = frame.evaluate(node.value)
    if isinstance(annotation, MatrixType):
        value = annotation(value)
    elif isinstance(annotation, StructType):
        value = annotation.cast(value)
    else:
        value = frame.emitter.cast(
            value, frame.check(node.annotation, resolve_dtype, annotation).scalar
        )
    earlier: Any = frame.names.get(node.target.id)
    if type(earlier) is Expr and type(value) is Expr and earlier._scalar != value._scalar:
        raise TaichiSyntaxError(
            f"'{node.target.id}' already has the type {earlier._scalar.name}, which cannot change"
        )
    assign(frame, node.target, value)


@visits(ast.AugAssign)
def _augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    if triplets.try_to_append(frame, node):
        return
    place = place_of(frame, node.target)
    if not isinstance(place, Expr | Struct) and not has_own_operators(place):
        frame.blame(node.target)
        raise not_assignable(place)
    value = frame.evaluate(node.value)
    if overloads.is_overloaded(place, value):
        overloads.update(frame, OPERATORS[type(node.op)], place, value)
    elif type(place) is not Expr:
        frame.blame(node.target)
        raise TaichiTypeError("this struct has no operators; update its members")
    elif type(node.op) in _ATOMIC:
        frame.emitter.atomic(_ATOMIC[type(node.op)], place, value)
    elif type(node.op) in _UPDATES:
        frame.emitter.update(_UPDATES[type(node.op)], place, value)
    else:
        frame.emitter.update_by_product(place, value)


@visits(ast.If)
def _if(frame: Frame, node: ast.If) -> Flow | None:
    condition = frame.evaluate(node.test)
    is_fixed = is_known(frame, node.test, condition)
    if is_fixed and is_static_call(frame, node.test):
        return frame.execute_block(node.body if condition else node.orelse)
    if type(condition) is StandIn and _may_branch_at_run_time(frame, node):
        condition, is_fixed = frame.captures.derive(bool, condition), False
    frame.translation.condition_depth += 1
    if is_fixed:
        flow = frame.execute_block(node.body if condition else node.orelse)
    else:
        frame.check(node.test, frame.emitter.begin_if, condition)
        frame.depth += 1
        first, second = frame.execute_block(node.body), None
        if node.orelse:
            frame.emitter.begin_else()
            second = frame.execute_block(node.orelse)
        frame.depth -= 1
        frame.emitter.end_if()
        flow = first and second
    frame.translation.condition_depth -= 1
    return flow


def _may_branch_at_run_time(frame: Frame, node: ast.If) -> bool:
    """Otherwise a loop within it would no longer be parallel, or a result might change its type."""
    if frame.captures.generality < Generality.BRANCHES or frame.emitter.at_top_level():
        return False
    return ast.Return not in map(type, statements_within(node))


@visits(ast.Return)
def _return(frame: Frame, node: ast.Return) -> Flow:
    value = node.value and frame.evaluate(node.value)
    if frame.translation.probes is not None:
        frame.translation.probes.at_return(frame, value)
    frame.return_(value)
    return Flow.EXIT


@visits(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    condition = frame.evaluate(node.test)
    if is_known(frame, node.test, condition):
        condition = bool(condition)
    frame.check(node.test, frame.emitter.begin_assertion, condition)
    message = frame.evaluate(node.msg) if node.msg else frame.source.text(node.test)
    if not isinstance(message, formatting.Text):
        if formatting.has_kernel_value(message):
            frame.blame(node.msg or node)
            raise TaichiSyntaxError("the message of 'assert' must be text, such as f'x is {x}'")
        message = str(message)
    frame.emitter.end_assertion(list(formatting.pieces_of(message)))
