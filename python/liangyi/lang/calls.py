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
from liangyi._core import Expr
from liangyi.data import Field, Ndarray
from liangyi.lang import formatting, loops, ops
from liangyi.lang.containers import KernelArray, field_in_kernel
from liangyi.lang.exception import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi.lang.expressions import evaluate_all
from liangyi.lang.frame import Frame, visits
from liangyi.lang.functions import Func
from liangyi.lang.matrix import Matrix, Vector, holds_kernel_value
from liangyi.lang.nodes import DynamicList, list_node
from liangyi.lang.static import static, static_assert, static_print
from liangyi.lang.values import counterpart
from liangyi.types.compound import StructType
from liangyi.types.primitives import resolve_dtype

_Keywords = dict[str, Any]
_Builtin = Callable[[Frame, Any, list[Any], _Keywords], Any]

_FIELD_METHODS = {"parent", "get_scalar_field", "get_member_field"}
# How nanobind refuses a call, in terms of native types that mean nothing to the user.
_NATIVE_MISMATCH = re.compile(r"incompatible function arguments.*?1\. (\w+)\((.*?)\) ->", re.S)


@visits(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Any:
    callee = frame.evaluate(node.func)
    is_static = callee is static or callee is static_assert or callee is static_print
    frame.translation.static_depth += is_static
    args = evaluate_all(frame, node.args)
    keywords = _keywords(frame, node) if node.keywords else {}
    frame.translation.static_depth -= is_static

    builtin = _BUILTINS.get(id(callee))
    if builtin is not None:
        return builtin(frame, callee, args, keywords)
    owner, function = None, callee
    if type(callee) is MethodType:
        owner, function = callee.__self__, callee.__func__
    if isinstance(function, Func):
        is_bound = function is not callee
        result = function.translate(
            frame.translation, [owner, *args] if is_bound else args, keywords, is_bound
        )
        frame.emitter.locate(frame.location)
        return result
    if isinstance(function, _core.Kernel):
        raise TaichiSyntaxError("a kernel cannot call a kernel; make the one called a @ti.func")
    if isinstance(owner, Field | Ndarray) and callee.__name__ not in _FIELD_METHODS:
        return _container_method(frame, node, callee, args, keywords)
    if type(callee) is BuiltinMethodType and callee.__qualname__ == "str.format":
        return formatting.format_method(str(callee.__self__), args, keywords)
    return _call_python(frame, node, callee, args, keywords)


def _keywords(frame: Frame, node: ast.Call) -> _Keywords:
    keywords: _Keywords = {}
    for keyword in node.keywords:
        value = frame.evaluate(keyword.value)
        more = dict(value) if keyword.arg is None else {keyword.arg: value}
        if repeated := more.keys() & keywords.keys():
            raise TaichiSyntaxError(f"the argument '{min(repeated)}' is given twice")
        keywords |= more
    return keywords


def _container_method(
    frame: Frame, node: Any, method: Any, args: list[Any], keywords: _Keywords
) -> Any:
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


def _call_python(
    frame: Frame, node: ast.Call, callee: Any, args: list[Any], keywords: _Keywords
) -> Any:
    # A dataclass has the user's module as its own, but calling it is part of the language.
    maker = StructType if isinstance(callee, StructType) else callee
    module = getattr(maker, "__module__", None) or type(maker).__module__
    package = module.partition(".")[0]
    is_whole = package == "numpy" and any(isinstance(arg, Field | KernelArray) for arg in args)
    if is_whole and getattr(callee, "__name__", "") != "shape":
        raise TaichiTypeError(
            f"{frame.source.text(node.func)} cannot take a field or an array of the kernel's; "
            "loop over the elements, or call it outside the kernel"
        )
    try:
        result = callee(*args, **keywords)
    except TypeError as error:
        if native := _NATIVE_MISMATCH.search(str(error)):
            names = ", ".join(re.findall(r"(\w+):", native[2]))
            raise TaichiTypeError(f"these arguments do not fit {native[1]}({names})") from None
        advice = counterpart(getattr(callee, "__name__", ""))
        is_numerical = package in ("math", "numpy") or (advice and package == "builtins")
        if is_numerical and holds_kernel_value(args):
            name = frame.source.text(node.func)
            repair = f"{advice}, or" if advice else ";"
            raise TaichiTypeError(
                f"{name} cannot take a kernel value{repair} call it outside the kernel"
            ) from None
        raise
    if package not in ("liangyi", "builtins", "nanobind"):
        frame.emitter.locate(frame.location)
        if not frame.translation.static_depth:
            text = (
                f"{frame.source.text(node.func)} is plain Python, so it runs once, when the kernel "
                "is compiled; put the call in ti.static(...) if that is what you want"
            )
            frame.translation.warn(SyntaxWarning, text, frame.source, node)
    return result


def _print(frame: Frame, _: Any, args: list[Any], keywords: _Keywords) -> None:
    formatting.print_in_kernel(frame.emitter, args, keywords)


def _convert(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> Any:
    is_tensor = len(args) == 1 and (holds_kernel_value(args) or isinstance(args[0], Matrix))
    if not is_tensor:
        return callee(*args, **keywords)
    return frame.emitter.cast(args[0], resolve_dtype(callee).scalar)


def _extremum(_: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> Any:
    if len(args) == 1 and isinstance(args[0], list | tuple):
        args = list(args[0])
        if len(args) == 1:
            return args[0]
    if not any(isinstance(arg, Matrix) or holds_kernel_value(arg) for arg in args):
        return args[0] if len(args) == 1 and ops.is_number(args[0]) else callee(*args, **keywords)
    return (ops.min if callee is min else ops.max)(*args, **keywords)


def _any_or_all(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> Any:
    if len(args) == 1 and (holds_kernel_value(args) or isinstance(args[0], Matrix)):
        value = args[0] if isinstance(args[0], Expr | Matrix) else frame.emitter.value(args[0])
        return getattr(value, callee.__name__)()
    return callee(*args, **keywords)


def _construct(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> Any:
    def construct(arr: Any, dt: Any = None, **_: Any) -> Any:
        scalar = None if dt is None else resolve_dtype(dt).scalar
        if isinstance(arr, list | tuple):
            arr = [row.tolist() if isinstance(row, np.ndarray) else row for row in arr]
        return frame.emitter.tensor(arr.to_list() if isinstance(arr, Matrix) else arr, scalar)

    return (callee if frame.translation.static_depth else construct)(*args, **keywords)


def _super(frame: Frame, callee: Any, args: list[Any], keywords: _Keywords) -> Any:
    source = frame.source
    if not args and "__class__" in source.closure:
        args = [source.closure["__class__"].cell_contents, frame.names[source.code.co_varnames[0]]]
    return callee(*args, **keywords)


_BUILTINS: dict[int, _Builtin] = {
    id(builtins.print): _print,
    id(int): _convert,
    id(float): _convert,
    id(bool): _convert,
    id(min): _extremum,
    id(max): _extremum,
    id(any): _any_or_all,
    id(all): _any_or_all,
    id(Vector): _construct,
    id(Matrix): _construct,
    id(super): _super,
}
