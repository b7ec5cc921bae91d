"""The translation of calls: to functions of the language, to builtins, and to plain Python."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import resolve_dtype
from liangyi._core import Expr
from liangyi._translate import formatting, loops, ops
from liangyi._translate.captures import Captures
from liangyi._translate.containers import KernelArray, field_in_kernel
from liangyi._translate.conversion import counterpart
from liangyi._translate.debug_notes import break_here
from liangyi._translate.expressions import evaluate_all, f_string
from liangyi._translate.frame import Frame, visits
from liangyi._translate.functions import Func
from liangyi._translate.mutation import containers_in
from liangyi._translate.plain_python import Reachable, constructor_of, has_users_code
from liangyi._translate.sparse_nodes import DynamicList, list_node
from liangyi._translate.stand_ins import StandIn, holds_stand_in
from liangyi._translate.static import static, static_assert, static_print
from liangyi._translate.steps import Step
from liangyi._values.matrix import ENTRIES_IN_A_LIST, Matrix, Vector, holds_kernel_value
from liangyi._values.struct import Struct
from liangyi.data import Field, Ndarray
from liangyi.data.arrays import ndarray
from liangyi.data.declare import field
from liangyi.types.complex_type import default_complex
from liangyi.types.compound import StructType

_Keywords = dict[str, Any]
_Builtin = Callable[[Frame, Any, list[Any], _Keywords], Any]

# These only pass items on, and work on stand-ins.
_STRUCTURAL = set(map(id, (enumerate, zip, reversed, list, tuple, dict, iter, next, len, range)))
_STRUCTURAL |= {id(isinstance)}
_SEARCHES = {"index", "count", "remove", "sort"}
_PURE_MODULES = {"liangyi._translate.ops", "liangyi._values.matrix", "liangyi.math"}
_PURE_MODULES |= {"liangyi.math.quaternions"}
_FIELD_METHODS = {"parent", "get_scalar_field", "get_member_field"}
_GENERATORS = {"Random", "RandomState", "Generator"}  # Of Python's and of NumPy's random numbers.
# How nanobind refuses a call, in terms of native types that mean nothing to the user.
_NATIVE_MISMATCH = re.compile(r"incompatible function arguments.*?1\. (\w+)\((.*?)\) ->", re.S)


@visits(ast.Call)
def _call(frame: Frame, node: ast.Call) -> object:
    captures = frame.captures
    callee = frame.resolve(node.func)
    is_static = callee is static or callee is static_assert or callee is static_print
    frame.translation.static_depth += is_static
    args = evaluate_all(frame, node.args, _printed if callee is print else Frame.resolve)
    keywords = _keywords(frame, node) if node.keywords else {}
    frame.translation.static_depth -= is_static

    owner, function = None, callee
    if type(callee) is MethodType:
        owner, function = callee.__self__, callee.__func__
    captures.pin(callee)
    if isinstance(function, Func):
        is_bound = function is not callee
        result = function.translate(
            frame.translation, [owner, *args] if is_bound else args, keywords, is_bound
        )
        frame.emitter.locate(frame.location)
        if frame.translation.probes is not None:
            frame.translation.probes.after(frame, [])
        return result
    if args and not keywords and (reader := _READERS.get(id(callee))) and captures.tracks(args[0]):
        return reader(captures, callee, *args)
    if has_users_code(callee, captures.package) or has_users_code(
        constructor_of(callee), captures.package
    ):
        return _call_python(frame, node, callee, args, keywords, _run_users_code)
    args = list(map(captures.use, args))
    if keywords:
        keywords = {name: captures.use(each) for name, each in keywords.items()}
    builtin = _BUILTINS.get(id(callee))
    if builtin is not None:
        return builtin(frame, callee, args, keywords)
    if isinstance(function, _core.Kernel):
        raise TaichiSyntaxError("a kernel cannot call a kernel; make the one called a @ti.func")
    if isinstance(owner, Field | Ndarray) and callee.__name__ not in _FIELD_METHODS:
        return _container_method(frame, node, callee, args, keywords)
    if type(callee) is BuiltinMethodType and callee.__qualname__ == "str.format":
        return formatting.format_method(str(callee.__self__), args, keywords)
    return _call_python(frame, node, callee, args, keywords, _run_library_code)


def _printed(frame: Frame, node: ast.expr) -> object:
    if isinstance(node, ast.JoinedStr):
        return frame.check(node, f_string, frame, node, True)
    return frame.evaluate(node)


def _keywords(frame: Frame, node: ast.Call) -> _Keywords:
    keywords: _Keywords = {}
    for keyword in node.keywords:
        value = (frame.evaluate if keyword.arg is None else frame.resolve)(keyword.value)
        more = dict(value) if keyword.arg is None else {keyword.arg: value}
        if repeated := more.keys() & keywords.keys():
            raise TaichiSyntaxError(f"the argument '{min(repeated)}' is given twice")
        keywords |= more
    return keywords


def _container_method(
    frame: Frame, node: ast.Call, method: Any, args: list[Any], keywords: _Keywords
) -> object:
    values = [*args, *keywords.values()]
    if method.__name__ in ("append", "length", "deactivate"):
        dynamic = list_node(method.__self__)
        if dynamic is None:
            raise TaichiTypeError(f"{method.__name__} needs a field that is in a dynamic node")
        return getattr(DynamicList(dynamic, []), method.__name__)(*args, **keywords)
    if method.__name__ != "fill" or not isinstance(method.__self__, Field):
        raise TaichiCompilationError(
            f"{method.__name__} works only in Python scope, not in a kernel"
        )
    if len(values) != 1:
        raise TaichiSyntaxError("fill takes one value")
    spelling = getattr(node.func, "value", node.func)
    array = field_in_kernel(frame.translation, method.__self__, lambda: frame.source.text(spelling))
    loops.fill(frame.translation, array, values[0])
    return None


def _call_python(
    frame: Frame,
    node: ast.Call,
    callee: object,
    args: list[Any],
    keywords: _Keywords,
    run: _Builtin,
) -> object:
    package = _module_of(callee).partition(".")[0]
    if isinstance(callee, type):
        frame.captures.unchecked.classes.append(callee)
    is_whole = package == "numpy" and any(isinstance(arg, Field | KernelArray) for arg in args)
    if is_whole and getattr(callee, "__name__", "") != "shape":
        raise TaichiTypeError(
            f"{frame.source.text(node.func)} cannot take a field or an array of the kernel's; "
            "loop over the elements, or call it outside the kernel"
        )
    try:
        result = run(frame, callee, args, keywords)
    except TypeError as error:
        if native := _NATIVE_MISMATCH.search(str(error)):
            names = ", ".join(re.findall(r"(\w+):", native[2]))
            raise TaichiTypeError(f"these arguments do not fit {native[1]}({names})") from None
        advice = counterpart(getattr(callee, "__name__", ""))
        is_numerical = package in ("math", "numpy") or (advice and package == "builtins")
        if is_numerical and holds_kernel_value(args):
            name = frame.source.text(node.func)
            if getattr(callee, "__name__", "") in ("zeros", "ones", "empty"):
                advice = "; use ti.Vector.zero(float, 3) for a fixed size, pass an array in"
            repair = f"{advice}, or" if advice else ";"
            raise TaichiTypeError(
                f"{name} cannot take a kernel value{repair} call it outside the kernel"
            ) from None
        raise
    draws = type(getattr(callee, "__self__", None)).__name__ in _GENERATORS
    if draws or package not in ("liangyi", "builtins", "nanobind"):
        frame.emitter.locate(frame.location)
        if not frame.translation.static_depth:
            text = (
                f"{frame.source.text(node.func)} is plain Python, so it runs before the kernel "
                "does, and not in it; put the call in ti.static(...) if that is what you want"
            )
            if draws:
                text += ", or for a new number each time use ti.random() or ti.randn()"
            frame.translation.warn(SyntaxWarning, text, frame.source, node)
    return result


def _module_of(callee: object) -> str:
    # A dataclass has the user's module as its own, but calling it is part of the language.
    maker = StructType if isinstance(callee, StructType) else callee
    return getattr(maker, "__module__", None) or type(maker).__module__


def _run_library_code(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    captures, module = frame.captures, _module_of(callee)
    if module.startswith("liangyi"):
        is_pure = captures.has_stand_ins and module in _PURE_MODULES and not keywords
        if is_pure and holds_stand_in(args) and not formatting.has_kernel_value(args):
            result, is_repeated = captures.repeat(callee, args)
            if is_repeated:
                return result
        return callee(*args, **keywords)
    if id(callee) in _STRUCTURAL:
        return callee(*args, **keywords)
    owner, origins = getattr(callee, "__self__", None), frame.translation.origins
    is_own_container = isinstance(owner, list | tuple | dict) and not captures.tracks(owner)
    if is_own_container:
        origins.note(frame, (*args, *keywords.values()))  # It may keep them.
    with origins.guard(frame, [owner, *args, *keywords.values()]):
        if is_own_container and callee.__name__ not in _SEARCHES:
            return callee(*args, **keywords)
        if is_own_container:
            captures.fix(owner, keeps_stand_ins=True)
        if isinstance(owner, list | dict | set) or formatting.has_kernel_value(args):
            keeps_stand_ins = not captures.tracks(owner)
            return callee(*captures.fix(args, keeps_stand_ins), **captures.fix(keywords))
        return captures.derive(callee, *args, **keywords)


def _run_users_code(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    """It runs at compile time, or before each launch once a number that it reads has changed."""
    captures = frame.captures
    mark = captures.mark()
    has_kernel_value = formatting.has_kernel_value([args, keywords])
    given = [*args, *keywords.values()]
    # Arithmetic on kernel values works on stand-ins too, so those that it is given need no fixing.
    followed = [each for each in given if not (has_kernel_value and isinstance(each, StandIn))]
    reachable = Reachable(captures, [constructor_of(callee) or callee, *followed])
    steps = range(mark, captures.mark())
    reached = [] if frame.translation.static_depth else reachable.containers
    dropped: set[Step] = set()

    def changed_nothing() -> bool:
        dropped.update(captures.drop_changed(steps))
        return not dropped

    with frame.translation.origins.guard(frame, [*containers_in(given), *reached]):
        if has_kernel_value or not reachable.stand_ins:
            result, is_repeated = callee(*args, **keywords), False
            changed_nothing()
        else:
            call = [callee, tuple(keywords), *given]
            result, is_repeated = captures.repeat(_with_keywords, call, changed_nothing)
    if not is_repeated:
        captures.fix([each for each in reachable.stand_ins if each._step not in dropped])
    return result


def _with_keywords(function: Any, names: tuple[str, ...], *values: object) -> object:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def _get_attribute(
    captures: Captures, _: object, owner: object, name: str, *default: object
) -> object:
    if default and not captures.read_by(hasattr, owner, name):
        return default[0]
    return captures.attribute(owner, name)


def _is_instance(captures: Captures, _: object, value: object, kinds: Any) -> bool:
    # Every capture keeps its class, but a struct type looks at the members.
    return isinstance(
        captures.unfold(value) if isinstance(value, Struct) else value, captures.fix(kinds)
    )


def _print(frame: Frame, _: object, args: list[Any], keywords: _Keywords) -> None:
    formatting.print_in_kernel(frame.emitter, args, keywords)


def _convert(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    is_tensor = len(args) == 1 and (holds_kernel_value(args) or isinstance(args[0], Matrix))
    if not is_tensor:
        return frame.captures.derive(callee, *args, **keywords)
    return frame.emitter.cast(args[0], resolve_dtype(callee).scalar)


def _complex(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    if formatting.has_kernel_value([args, keywords]):
        return default_complex.fixed()(*args, **keywords)
    return frame.captures.derive(callee, *args, **keywords)


def _extremum(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    if len(args) == 1 and isinstance(args[0], list | tuple):
        args = list(args[0])
        if len(args) == 1:
            return args[0]
    if not any(isinstance(arg, Matrix) or holds_kernel_value(arg) for arg in args):
        if len(args) == 1 and ops.is_number(args[0]):
            return args[0]
        return frame.captures.derive(callee, *args, **keywords)
    return _run_library_code(frame, ops.min if callee is min else ops.max, args, keywords)


def _any_or_all(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    if len(args) == 1 and (holds_kernel_value(args) or isinstance(args[0], Matrix)):
        value = args[0] if isinstance(args[0], Expr | Matrix) else frame.emitter.value(args[0])
        return getattr(value, callee.__name__)()
    return callee(*args, **keywords)


def _construct(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    def construct(arr: Any, dt: Any = None, *more: object, **_: object) -> Any:
        if more or isinstance(dt, int | float | Expr):
            raise TaichiTypeError(ENTRIES_IN_A_LIST)
        scalar = None if dt is None else resolve_dtype(dt).scalar
        if isinstance(arr, list | tuple):
            arr = [row.tolist() if isinstance(row, np.ndarray) else row for row in arr]
        return frame.emitter.tensor(arr.to_list() if isinstance(arr, Matrix) else arr, scalar)

    if frame.translation.static_depth and not holds_kernel_value(args):
        return frame.captures.derive(callee, *args, **keywords)
    return (callee if frame.translation.static_depth else construct)(*args, **keywords)


def _declare(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    if not frame.translation.static_depth:
        raise TaichiSyntaxError(
            "a kernel cannot make a field or an ndarray; make it before the kernel, or for a few "
            "numbers use ti.Vector.zero(float, n)"
        )
    return callee(*args, **keywords)


def _super(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    source = frame.source
    if not args and "__class__" in source.closure:
        args = [source.closure["__class__"].cell_contents, frame.names[source.code.co_varnames[0]]]
    if len(args) == 2 and isinstance(args[0], StructType):
        args[0] = args[0].definition
    if len(args) == 2 and frame.captures.tracks(args[1]):
        return frame.captures.read_by(callee, frame.captures.held_by(args[0], args[0]), args[1])
    return callee(*args, **keywords)


def _type(_: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> object:
    if len(args) == 1 and isinstance(args[0], Struct) and args[0].__class__ is not type(args[0]):
        return args[0].__type__  # So that a method can make a value of a derived dataclass.
    is_stand_in = len(args) == 1 and isinstance(args[0], StandIn)
    return args[0].__class__ if is_stand_in else callee(*args, **keywords)


_BUILTINS: dict[int, _Builtin] = {
    id(builtins.print): _print,
    id(builtins.breakpoint): break_here,
    id(int): _convert,
    id(float): _convert,
    id(bool): _convert,
    id(complex): _complex,
    id(min): _extremum,
    id(max): _extremum,
    id(any): _any_or_all,
    id(all): _any_or_all,
    id(Vector): _construct,
    id(Matrix): _construct,
    id(field): _declare,
    id(ndarray): _declare,
    id(super): _super,
    id(type): _type,
}

# These look at a captured object without relying on all of it.
_READERS: dict[int, Callable[..., Any]] = {
    **dict.fromkeys(map(id, (len, hasattr, type, int, float, bool)), Captures.read_by),
    id(getattr): _get_attribute,
    id(isinstance): _is_instance,
    id(static): lambda captures, _, x, *xs: static(*map(captures.unfold, (x, *xs))) if xs else x,
}
