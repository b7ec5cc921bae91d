"""Complex numbers: Python's own outside a kernel, and in one a struct of `real` and `imag`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiTypeError
from liangyi._base.hooks import native_hook
from liangyi._base.primitives import DataType, PrimitiveLike, f32, f64, resolve_dtype
from liangyi._base.scope import current_scope
from liangyi._values.struct import Struct, struct_of
from liangyi.types.annotations import ALIASES
from liangyi.types.compound import StructType

#: The operators and functions of a kernel's complex number, which the translator fills in.
METHODS: dict[str, Callable[..., Any]] = {}


class ComplexType(StructType):
    """The type of a complex number whose parts are of one float type."""

    def __init__(self, part: PrimitiveLike) -> None:
        self._part = part
        self.methods = METHODS
        self.__name__ = "complex"
        self._defaults = {}

    @property
    def part(self) -> DataType:
        """The type of `real` and of `imag`."""
        return f64 if resolve_dtype(self._part) is f64 else f32

    @property
    def members(self) -> dict[str, Any]:  # type: ignore[override]
        return {"real": self.part, "imag": self.part}

    @property
    def numpy(self) -> np.dtype:
        return complex_dtype(2 * self.part.bits)

    def __call__(self, /, real: Any = 0, imag: Any = None) -> Any:  # type: ignore[override]
        """A value from its two parts, or from one number of any kind."""
        parts = parts_of(real) if imag is None else {"real": real, "imag": imag}
        if current_scope() is not None:
            parts = {name: self.part(each) for name, each in parts.items()}
        return self.from_members(parts)

    def from_members(self, entries: dict[str, Any]) -> Any:
        # A kernel's values stay apart, and so do numbers that a tape follows.
        if all(
            type(x) in (bool, int, float) or isinstance(x, np.generic) for x in entries.values()
        ):
            return complex(entries["real"], entries["imag"])
        return super().from_members(entries)

    def fixed(self) -> StructType:
        return complex_of(self.part)

    def cast(self, struct: Any) -> Any:
        return self(struct)

    def filled_with_scalar(self, value: object) -> Any:
        return self(value)

    def __instancecheck__(self, value: object) -> bool:
        return is_python_complex(value) or (is_complex(value) and super().__instancecheck__(value))

    def __mro_entries__(self, bases: object) -> tuple[type]:
        raise TaichiTypeError("a dataclass cannot inherit from a complex type; make that a member")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return "default_complex" if self._part is float else repr(self)

    def __repr__(self) -> str:
        return f"complex{2 * self.part.bits}"


complex64, complex128 = ComplexType(f32), ComplexType(f64)
default_complex = ALIASES[complex] = ComplexType(float)


def complex_of(part: DataType) -> ComplexType:
    return complex128 if part is f64 else complex64


@native_hook
def complex_dtype(bits: int) -> np.dtype:
    return np.dtype(f"complex{bits}")


def is_python_complex(value: object) -> bool:
    return isinstance(value, complex | np.complexfloating)


def is_complex(value: object) -> bool:
    """Whether it is a complex number in the form of a struct."""
    return isinstance(value, Struct) and isinstance(value.__type__, ComplexType)


def parts_of(value: Any) -> dict[str, Any]:
    """The members of any number as a complex one."""
    if is_python_complex(value) or is_complex(value):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, dict) and value.keys() == {"real", "imag"}:
        return value
    is_scalar = value.get_shape() == () if isinstance(value, _core.Expr) else False
    if not is_scalar and not isinstance(value, int | float | np.number | np.bool_):
        raise TaichiTypeError(f"expected a complex number or a real one, but got {value!r}")
    return {"real": value, "imag": 0}


def lifted(value: object) -> Any:
    """One of Python's complex numbers as a struct. Anything else stays as it is."""
    if not is_python_complex(value):
        return value
    return struct_of(parts_of(value), METHODS, default_complex.fixed())
