"""What type checkers and editors see in place of the types of the language. No program imports it.

At run time `ti.f32` and its like are objects, and a checker allows only classes in an annotation.
"""

from __future__ import annotations

from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from liangyi._values.matrix import Matrix

u1 = int
"""A truth value, which `bool` stands for."""
i8 = int
"""A signed integer of 8 bits."""
i16 = int
"""A signed integer of 16 bits."""
i32 = int
"""A signed integer of 32 bits."""
i64 = int
"""A signed integer of 64 bits."""
u8 = int
"""An unsigned integer of 8 bits."""
u16 = int
"""An unsigned integer of 16 bits."""
u32 = int
"""An unsigned integer of 32 bits."""
u64 = int
"""An unsigned integer of 64 bits."""
f16 = float
"""A float of 16 bits."""
f32 = float
"""A float of 32 bits."""
f64 = float
"""A float of 64 bits."""
uint1 = int
"""Another name for `ti.u1`."""
int8 = int
"""Another name for `ti.i8`."""
int16 = int
"""Another name for `ti.i16`."""
int32 = int
"""Another name for `ti.i32`."""
int64 = int
"""Another name for `ti.i64`."""
uint8 = int
"""Another name for `ti.u8`."""
uint16 = int
"""Another name for `ti.u16`."""
uint32 = int
"""Another name for `ti.u32`."""
uint64 = int
"""Another name for `ti.u64`."""
float16 = float
"""Another name for `ti.f16`."""
float32 = float
"""Another name for `ti.f32`."""
float64 = float
"""Another name for `ti.f64`."""
complex64 = complex
"""A complex number whose parts are `ti.f32`."""
complex128 = complex
"""A complex number whose parts are `ti.f64`."""

Template: TypeAlias = Any
"""Annotates a parameter that is bound at compile time, by reference, as `ti.template()` does."""

MYPY = False  # Which mypy takes to be true.

# mypy allows a number in the brackets only after `Any`, and Pyright only after such a class.
if MYPY:
    NDArray: Any
else:

    class NDArray(Any, Protocol):
        """`NDArray[dtype, ndim]` annotates an array, as `ti.types.ndarray(dtype, ndim)` does."""

        def __class_getitem__(cls, options: Any) -> Any: ...
        def __getitem__(self, key: Any, /) -> Any: ...


class MatrixValue(Matrix):
    """A value of a type such as `ti.math.vec3`, whose methods stand here as those of the class."""

    def __new__(cls, *entries: object) -> Any: ...
    def __init__(self, *entries: object) -> None: ...
    @classmethod
    def ndarray(cls, *args: object, **options: object) -> Any:
        """An ndarray of this type: `ndarray(shape, needs_grad=False)`."""


_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result", covariant=True)


class Kernel(Protocol[_Parameters, _Result]):
    """What `@ti.kernel` makes of a function."""

    __name__: str

    def __call__(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Kernel[..., _Result]: ...
    def grad(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> None:
        """Runs the kernel's reverse-mode derivative, from the gradients of what it writes."""
