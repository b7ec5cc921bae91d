"""The translation of loops."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

import numpy as np

from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import dtype_of_scalar
from liangyi._core import Expr, LoopOptions
from liangyi._translate.containers import KernelArray, field_in_kernel
from liangyi._translate.expressions import evaluate_all, is_known, is_static_call, named_by
from liangyi._translate.frame import Flow, Frame, Loop, visits
from liangyi._translate.generators import GeneratorFrame, has_own, translate_loop
from liangyi._translate.source import statements_within
from liangyi._translate.sparse_nodes import cells_of
from liangyi._translate.stand_ins import as_integer
from liangyi._translate.static import Grouped, NdRange, grouped
from liangyi._translate.targets import bind_alias
from liangyi._translate.translation import LoopConfig, Translation
from liangyi._translate.variables import declare
from liangyi.data import Field, SNode
from liangyi.types.complex_type import ComplexType, parts_of


@visits(ast.For)
def _for(frame: Frame, node: ast.For) -> Flow | None:
    _reject_else(node)
    header = _chosen(frame, node.iter)
    if is_static_call(frame, header):
        return _unrolled(frame, node, frame.check(header, iter, frame.evaluate(header)))
    config, frame.translation.next_loop = frame.translation.next_loop, LoopConfig()
    domain = frame.check(header, _domain, frame, header)
    if isinstance(domain, GeneratorFrame):
        translate_loop(frame, node, domain)
        return None
    is_grouped = isinstance(domain, Grouped)
    domain = domain.target if is_grouped else domain
    is_parallel = config.threads != 1 and _may_be_parallel(frame.translation, node)
    threads = config.block_size if is_parallel and frame.translation.is_for_gpu else config.threads
    options = LoopOptions(is_parallel, threads, config.is_unordered)
    if config.name or config.lanes:
        frame.emitter.label_loop(config.name, config.lanes)
    indices = frame.check(header, _begin, frame, header, domain, options)
    if frame.translation.debugging is not None:
        frame.translation.debugging.note_loop(frame, node.target, indices)

    outer = frame.enter_block()
    values = [frame.emitter.tensor(indices, None)] if is_grouped else indices
    frame.check(node.target, _bind_indices, frame, node.target, values, domain, is_grouped)
    _body(frame, node)
    frame.leave_block(outer)
    return None


@visits(ast.While)
def _while(frame: Frame, node: ast.While) -> Flow | None:
    _reject_else(node)
    frame.emitter.begin_while()
    outer = frame.enter_block()
    condition = frame.evaluate(node.test)
    frame.check(node.test, frame.emitter.leave_unless, condition)
    is_endless = isinstance(condition, int) and condition
    loop = _body(frame, node)
    frame.leave_block(outer)
    return Flow.EXIT if is_endless and not loop.is_broken else None


@visits(ast.Break, ast.Continue)
def _exit(frame: Frame, node: ast.Break | ast.Continue) -> Flow:
    loop = frame.loops[-1]
    breaks = isinstance(node, ast.Break)
    if loop.stop_generator is not None:
        if breaks:
            loop.stop_generator()
        frame.emitter.break_loop()
    elif not loop.is_unrolled:
        (frame.emitter.break_loop if breaks else frame.emitter.continue_loop)()
    elif frame.depth == loop.depth and not (breaks and loop.is_continued):
        return Flow.BREAK if breaks else Flow.CONTINUE
    else:
        frame.emitter.leave_scope(loop.scopes[type(node)])
    loop.is_broken |= breaks
    loop.is_continued |= not breaks
    return Flow.EXIT


def fill(translation: Translation, array: KernelArray, value: Any) -> None:
    """`field.fill(value)`, which is a loop like any other."""
    emitter = translation.emitter
    if array._struct_type is not None:
        parts = parts_of(value) if isinstance(array._struct_type, ComplexType) else {}
        for name, member in array._members.items():
            fill(translation, member, parts.get(name, value))
        return
    value = emitter.value(value)
    is_parallel = emitter.at_top_level() and not translation.serial_depth
    emitter.store(array[_begin_for_each(translation, array, LoopOptions(is_parallel))], value)
    emitter.end_loop()


def _begin_for_each(
    translation: Translation, array: KernelArray, options: LoopOptions
) -> list[Expr]:
    indices = translation.emitter.begin_for_each(array._first, options)
    if translation.distributor is not None:
        translation.distributor.add_loop(array._first, indices)
    return indices


def _chosen(frame: Frame, header: ast.expr) -> ast.expr:
    """Of `A if c else B`, the side that the loop goes over. The other is not translated."""
    while isinstance(header, ast.IfExp):
        condition = frame.evaluate(header.test)
        if not is_known(frame, header.test, condition):
            frame.blame(header.test)
            raise TaichiCompilationError(
                "what a loop goes over can depend only on a compile-time condition; move the "
                "choice into the bounds, as in range(n if c else m)"
            )
        header = header.body if condition else header.orelse
    return header


def _reject_else(node: ast.For | ast.While) -> None:
    if node.orelse:
        raise TaichiSyntaxError(
            "a loop cannot have an 'else' in a kernel; set a flag before 'break'"
        )


def _body(frame: Frame, node: ast.For | ast.While) -> Loop:
    frame.depth += 1
    frame.loops.append(Loop(False, frame.depth))
    frame.execute(node.body)
    frame.depth -= 1
    frame.emitter.end_loop()
    loop = frame.loops.pop()
    frame.after_loop()
    return loop


def _unrolled(frame: Frame, node: ast.For, items: Iterable[object]) -> Flow | None:
    translation = frame.translation
    limit = translation.config.unrolling_limit
    loop = Loop(True, frame.depth)
    exits = [kind for kind in (ast.Break, ast.Continue) if has_own(kind, node.body)]
    frame.loops.append(loop)
    if ast.Break in exits:
        loop.scopes[ast.Break] = frame.emitter.begin_scope()
    flow = None
    for count, item in enumerate(translation.unroll(items, frame.source, node)):
        if count == limit != 0:
            text = f"this loop is unrolled more than {limit} times, which slows compilation"
            advice = "ti.init(unrolling_limit=0) silences this"
            translation.warn(SyntaxWarning, f"{text}; {advice}", frame.source, node)
        loop.began, loop.is_continued = translation.expansions, False
        if ast.Continue in exits:
            loop.scopes[ast.Continue] = frame.emitter.begin_scope()
        outer = frame.enter_block()
        bind_alias(frame, node.target, item)
        flow = frame.execute(node.body)
        frame.leave_block(outer)
        if ast.Continue in exits:
            frame.emitter.end_scope()
        if loop.is_continued:
            flow = None  # However the iteration ends, the next one may run.
        if flow is Flow.BREAK or flow is Flow.EXIT:
            break
    if ast.Break in exits:
        frame.emitter.end_scope()
    frame.loops.pop()
    return flow if flow is Flow.EXIT and not loop.is_broken else None


def _may_be_parallel(translation: Translation, node: ast.For) -> bool:
    if translation.serial_depth or not translation.emitter.at_top_level():
        return False
    # Under an `if` that happens to be constant, the author could count on leaving the loop.
    return not translation.condition_depth or not _can_be_left(node)


def _can_be_left(loop: ast.For) -> bool:
    return has_own(ast.Break, loop.body) or ast.Return in map(type, statements_within(loop))


class _Range:
    def __init__(self, bounds: list[Any]) -> None:
        self.bounds = [0, *bounds] if len(bounds) == 1 else bounds


def _domain(frame: Frame, header: ast.expr) -> Any:
    """What a run-time loop goes over."""
    if isinstance(header, ast.Call):
        callee = named_by(frame, header.func)
        if callee is range:
            bounds = evaluate_all(frame, header.args)
            if header.keywords or not 1 <= len(bounds) <= 3:
                raise TaichiSyntaxError("range takes one, two or three arguments, by position")
            return _Range([_range_bound(frame, header, bound) for bound in bounds])
        if callee is grouped and any(is_static_call(frame, each) for each in header.args):
            raise TaichiSyntaxError("ti.static goes outside: write ti.static(ti.grouped(...))")
    domain = frame.evaluate(header)
    return _Range([domain.start, domain.stop, domain.step]) if type(domain) is range else domain


def _range_bound(frame: Frame, header: ast.expr, bound: object) -> Any:
    if isinstance(bound, int | np.integer):
        return as_integer(bound)
    if isinstance(bound, tuple | list):
        raise TaichiTypeError(
            "the bound of a loop must be a scalar, but got a sequence; of a shape, take shape[0], "
            "or loop over all axes with ti.ndrange(*shape)"
        )
    bound = frame.emitter.value(bound)
    dtype = dtype_of_scalar(bound._scalar)
    if dtype.is_real:
        text = f"a bound of this range is cast from {dtype} to i32, which may change it"
        frame.translation.warn(Warning, text, frame.source, header)
    return bound


_LOOPS = {
    "arange": "write range(...)",
    "linspace": "loop over range(n), and compute each value from the index",
    "ndindex": "write ti.ndrange(*shape)",
    "reversed": "loop over range(n) and use n - 1 - i, or unroll it with ti.static(...)",
}


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _begin(frame: Frame, header: Any, domain: object, options: LoopOptions) -> list[Any]:
    if begin_loop := getattr(type(domain), "_begin_loop", None):  # The elements of a mesh.
        return begin_loop(domain, frame.translation, options)
    if isinstance(domain, Field):
        spelling = header.args[0] if getattr(header, "args", None) else header
        domain = field_in_kernel(frame.translation, domain, lambda: frame.source.text(spelling))
    if isinstance(domain, KernelArray):
        return _begin_for_each(frame.translation, domain, options)
    if isinstance(domain, SNode):
        cells = cells_of(frame.translation, domain)
        return frame.emitter.begin_for_each(cells, options)
    if isinstance(domain, _Range):
        axes: list[Any] = [domain.bounds]
    elif isinstance(domain, NdRange):
        axes = domain.bounds
    else:
        repair = "unroll it with ti.static(...)"
        if isinstance(domain, Expr):
            repair = "loop over range(v.n)" if domain.get_shape() else "write range(n)"
        elif isinstance(header, ast.Call) and (name := _last_name(header.func)) in _LOOPS:
            repair = _LOOPS[name]
        elif isinstance(domain, np.ndarray) or hasattr(domain, "from_numpy"):
            repair = "pass an array as an argument annotated with ti.types.ndarray()"
        raise TaichiCompilationError(
            f"a run-time loop goes over a range, a ti.ndrange, a field or an array; {repair}"
        )
    indices = frame.emitter.begin_for(axes, options)
    if isinstance(domain, NdRange):
        domain._note_loop(frame.translation, indices)
    return indices


def _bind_indices(
    frame: Frame, target: ast.expr, values: list[Expr], domain: object, is_grouped: bool
) -> None:
    names = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    if not values and len(names) == 1:  # A field of no axes has one element.
        values = [frame.emitter.value(0)]
    if len(names) != len(values):
        if is_grouped:
            repair = ""
        elif len(names) == 1:
            repair = "; name an index for each axis, or ti.grouped(...) gives them as one vector"
        elif isinstance(domain, NdRange):
            repair = "; a tuple is one axis's (begin, end), so for a shape write ti.ndrange(*shape)"
        else:
            repair = "; it gives an index for each axis, and no element, which is x[i]"
        raise TaichiSyntaxError(
            f"this loop gives {len(values)} value(s) at a time, but has {len(names)} "
            f"target(s){repair}"
        )
    for name, value in zip(names, values, strict=True):
        if not isinstance(name, ast.Name):
            raise TaichiSyntaxError("the targets of a run-time loop must be plain names")
        if name.id in frame.names and name.id != "_" and not isinstance(domain, NdRange):
            raise TaichiSyntaxError(f"'{name.id}' is already a variable; give the index a new name")
        frame.bind(name.id, declare(frame.emitter, value))
