"""What to write in place of the things that someone who knows NumPy tries first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

_SAME_NAME = "sin cos tan tanh exp log sqrt floor ceil round abs min max atan2 asin acos pow"
_SAME_NAME += " atan sinh cosh asinh acosh atanh expm1 log1p log2 log10 cbrt hypot erf erfc"
_IN_MATH = "pi e inf nan sign isnan isinf radians degrees eye clamp mix fract normalize"
_IN_MATH += " vec2 vec3 vec4 mat2 mat3 mat4"
_SCALARS = {f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)}

#: For a function of NumPy's or of `math`, what does the same to a kernel's values.
COUNTERPARTS = (
    {name: f"ti.{name}" for name in _SAME_NAME.split()}
    | {name: f"ti.math.{name}" for name in _IN_MATH.split()}
    | {name: f"ti.{name[0]}{name.lstrip('floatuin')}" for name in _SCALARS - {"float8"}}
    | {
        "absolute": "ti.abs",
        "fabs": "ti.abs",
        "arcsin": "ti.asin",
        "arccos": "ti.acos",
        "arctan": "ti.atan",
        "arcsinh": "ti.asinh",
        "arccosh": "ti.acosh",
        "arctanh": "ti.atanh",
        "arctan2": "ti.atan2",
        "minimum": "ti.min",
        "maximum": "ti.max",
        "rint": "ti.round",
        "where": "ti.select",
        "array": "ti.Vector",
        "clip": "ti.math.clamp",
        "deg2rad": "ti.math.radians",
        "rad2deg": "ti.math.degrees",
        "power": "a ** b",
        "square": "a * a",
        "mod": "a % b",
        "matmul": "a @ b",
        "logical_and": "a and b",
        "logical_or": "a or b",
        "dot": "a.dot(b)",
        "cross": "a.cross(b)",
        "outer": "a.outer_product(b)",
        "norm": "a.norm()",
        "sum": "a.sum()",
        "mean": "a.sum() / a.n",
        "inv": "a.inverse()",
        "det": "a.determinant()",
        "trace": "a.trace()",
        "transpose": "a.transpose()",
        "rand": "ti.random()",
    }
)

#: For an attribute of NumPy's arrays, what a kernel's number, vector or matrix has.
ON_VALUES = {
    "T": "a.transpose() for a matrix, and a.dot(b) or a.outer_product(b) for vectors",
    "astype": "a.cast(float) or ti.cast(a, float), with any type",
    "mean": "a.sum() / a.n",
    "size": "a.n, and for a matrix a.m",
    "shape": "a.n, and for a matrix a.m",
    "copy": "a plain assignment, which copies",
    "clip": "ti.math.clamp(a, low, high)",
}

_MAKERS = "zeros ones empty full zeros_like ones_like empty_like array asarray arange linspace"
_REDUCTIONS = {"sum", "mean", "min", "max", "std", "var", "prod", "argmin", "argmax", "any", "all"}
_A_TOTAL = "in a kernel, loop over the elements with 's += x[i]' or ti.atomic_max"

NOT_ITERABLE_IN_KERNELS = (
    "a field or an array cannot be unrolled, unpacked or given to enumerate, zip, sum or the like; "
    "a plain 'for i in x' gives its indices, so read x[i] there, and add up with 's += x[i]'"
)


def for_missing_function(name: str) -> str:
    """The end of the message that `ti` or one of its modules has no such attribute."""
    if name in _MAKERS.split():
        return (
            "; ti.field(float, shape) is an array of zeros, which fill() or from_numpy() can set, "
            "and ti.Vector([...]) is a short vector"
        )
    if name in _REDUCTIONS:
        return f"; for a field, use x.to_numpy().{name}(), or {_A_TOTAL}"
    return f"; use {COUNTERPARTS[name]}" if name in COUNTERPARTS else ""


def missing_from(module: str, name: str) -> AttributeError:
    text = f"module {module!r} has no attribute {name!r}"
    hint = for_missing_function(name)
    # Given the name, Python adds a guess of its own, which would contradict the hint.
    return AttributeError(text + hint, name="") if hint else AttributeError(text)


def for_wrong_type(given: object) -> str:
    """The end of the message that something is no type of ours."""
    if isinstance(given, np.ndarray):
        return "; make a field of its shape, as ti.field(float, a.shape), and call from_numpy(a)"
    if isinstance(given, int | tuple):
        return f"; the type comes before the shape, as in ti.field(float, {given!r})"
    name = given if isinstance(given, str | np.dtype) else getattr(given, "__name__", "")
    return f"; write {COUNTERPARTS[str(name)]}" if str(name) in _SCALARS & set(COUNTERPARTS) else ""


def for_whole_array(array: WholeArray) -> str:
    """What to do where one value is needed."""
    if array._axis_count() == 0:
        return "one of the shape () holds its value at [None], as in total[None]"
    return (
        "work on one element at a time in a kernel, as in 'for i in x: y[i] = 2 * x[i]', or in "
        "Python on x.to_numpy()"
    )


class _Lacking:
    """An attribute of NumPy's arrays. It is absent, but the error says what to write."""

    def __init__(self, name: str, repair: str) -> None:
        self._text = f"a field or an array has no '{name}'; {repair.format(name)}"

    def __get__(self, instance: object, owner: object = None) -> NoReturn:
        raise AttributeError(self._text, name="")


def _refusing(symbol: str) -> Callable[..., Any]:
    def operator(self: WholeArray, other: object = 0) -> Any:
        # NumPy's own operators convert a field, and those of kernel values explain themselves.
        if not isinstance(other, int | float | WholeArray) or isinstance(other, np.generic):
            return NotImplemented
        raise TypeError(f"{symbol} cannot take a whole field or array; {for_whole_array(self)}")

    return operator


class WholeArray:
    """A base of fields and arrays, which says why they do not act as NumPy's arrays do."""

    __slots__ = ()

    def _axis_count(self) -> int | None:
        raise NotImplementedError

    def __len__(self) -> int:
        raise TypeError("a field or an array has no len(); use its shape[0]")

    def __bool__(self) -> bool:
        return True

    def __format__(self, spec: str) -> str:
        return _refusing("a format")(self) if spec else str(self)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _LACKING or hasattr(self, name)]


_THROUGH_NUMPY = "in Python, use x.to_numpy().{0}"
_LACKING = (
    dict.fromkeys(_REDUCTIONS, f"{_THROUGH_NUMPY}(), and {_A_TOTAL}")
    | dict.fromkeys(
        ["reshape", "flatten", "ravel", "tolist", "transpose", "astype"], _THROUGH_NUMPY + "(...)"
    )
    | {
        "T": _THROUGH_NUMPY + ", and in a kernel swap the indices",
        "size": "multiply the entries of its shape, or loop with 'for i in x'",
        "ndim": "use len(x.shape)",
        "numpy": "use to_numpy()",
        "item": "index it, as x[i], or as x[None] if its shape is ()",
        "copy": "make another of the same shape and call its copy_from(x), or use to_numpy()",
    }
)
_BINARY = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "matmul": "@"}
_BINARY |= {"floordiv": "//", "mod": "%"}
_OTHERS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "neg": "-", "abs": "abs"}
_OTHERS |= {"float": "float", "int": "int"}

# They are set here, so that type checkers go on seeing that they are missing.
for _name, _repair in _LACKING.items():
    setattr(WholeArray, _name, _Lacking(_name, _repair))
for _name, _symbol in (_BINARY | {f"r{k}": s for k, s in _BINARY.items()} | _OTHERS).items():
    setattr(WholeArray, f"__{_name}__", _refusing(f"'{_symbol}'"))
