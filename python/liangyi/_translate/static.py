"""`ti.static` and other compile-time functions, and the ranges and hints of `for` loops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from liangyi._base.primitives import dtype_of_scalar
from liangyi._core import Expr
from liangyi._translate.containers import note_block_local
from liangyi._translate.stand_ins import as_integer
from liangyi._translate.translation import current_translation, translation_for
from liangyi._values.matrix import Operand, Vector


def static(x: Any, *xs: object) -> Any:
    """Evaluates at compile time: unrolls a `for`, decides an `if`, or makes aliases."""
    if xs:
        return [static(value) for value in (x, *xs)]
    if isinstance(x, Expr):
        raise TaichiCompilationError(
            "ti.static needs a value that is known at compile time, but got a kernel value; "
            "an argument is known only if it is annotated with ti.template()"
        )
    return x


def static_assert(cond: object, msg: object = None) -> None:
    """Stops compilation unless a compile-time condition holds."""
    if isinstance(cond, Expr):
        raise TaichiTypeError("ti.static_assert needs a compile-time condition; use 'assert'")
    if not cond:
        raise AssertionError("a static assertion failed" if msg is None else msg)


def static_print(*args: Any, **options: Any) -> None:
    """Prints once, at compile time."""
    print(*args, **options)


class NdRange:
    """A box of integer points, whose last axis varies fastest."""

    def __init__(self, axes: tuple[Any, ...]) -> None:
        self.bounds = [_bounds(axis) for axis in axes]

    def __iter__(self) -> Iterator[Any]:
        if any(isinstance(bound, Expr) for axis in self.bounds for bound in axis):
            raise TaichiCompilationError("to be unrolled, a ti.ndrange needs compile-time bounds")
        axes = [range(*axis) for axis in self.bounds]
        return _points(axes) if all(axes) else iter(())

    def grouped(self) -> Grouped:
        """`ti.grouped(self)`."""
        return Grouped(self)

    def _note_loop(self, translation: Any, indices: list[Any]) -> None:
        """A kernel has begun a loop over it."""


class Grouped:
    """The indices of something, as one vector for each point."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.target, NdRange):
            raise TaichiSyntaxError("ti.grouped can be unrolled only over a ti.ndrange")
        return (Vector(np.array(point, np.int64)) for point in self.target)


def _points(axes: list[range]) -> Iterator[tuple[int, ...]]:
    """As `itertools.product`, which would fill memory with a huge axis before any limit is met."""
    if not axes:
        return iter([()])
    return ((*outer, k) for outer in _points(axes[:-1]) for k in axes[-1])


def ndrange(*args: Operand) -> NdRange:
    """A box to loop over. Each argument is an extent `n` or a pair `(begin, end)`."""
    return NdRange(args)


def grouped(x: Any) -> Grouped:
    """In a loop over a field, an array or a `ti.ndrange`, gives the indices as one vector."""
    return Grouped(x)


def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    unordered: bool = False,
    block_dim_adaptive: bool = True,
    bit_vectorize: bool = False,
    name: str | None = None,
    lanes: int | None = None,
) -> None:
    """Configures the next run-time `for` loop.

    Args:
        block_dim: The threads of each block, on a GPU.
        serialize: Runs it in order, which allows `break` and `return`.
        parallelize: The most threads of a CPU that it may use. 1 is the same as `serialize`.
        unordered: Says that any order of the iterations will do, so a loop whose iterations
            depend on one another keeps its threads.
        block_dim_adaptive, bit_vectorize: Hints that change nothing.
        name: What the profiler calls it.
        lanes: How many of its iterations a CPU runs at once, where it may: a power of two up to 64.
    """
    current = translation_for("ti.loop_config")
    if name is not None:
        if not isinstance(name, str) or not name.isprintable():
            raise TaichiTypeError(f"the name of a loop must be one line of text, not {name!r}")
        current.next_loop.name = name
    if any(isinstance(option, Expr) for option in (serialize, parallelize, unordered, lanes)):
        raise TaichiCompilationError("the options of ti.loop_config must be compile-time values")
    if lanes is not None:
        if lanes not in (1, 2, 4, 8, 16, 32, 64):
            raise TaichiCompilationError(f"lanes must be a power of two up to 64, not {lanes!r}")
        current.next_loop.lanes = int(lanes)
    if current.is_for_gpu and block_dim is not None:
        if isinstance(block_dim, Expr):
            raise TaichiCompilationError("block_dim must be a compile-time value")
        current.next_loop.block_size = min(max(int(block_dim), 0), 2**31 - 1)
    if serialize:
        current.next_loop.threads = 1
    elif parallelize is not None:
        current.next_loop.threads = min(max(int(parallelize), 0), 2**31 - 1)
    current.next_loop.is_unordered |= bool(unordered)
    if current.next_loop.is_unordered and current.next_loop.threads == 1:
        raise TaichiCompilationError("a loop cannot be both serialised and unordered")


def global_thread_idx() -> Any:
    """The number of the thread. On the CPU a loop that asks runs on one thread, so it is 0."""
    current = translation_for("ti.global_thread_idx")
    if current.is_for_gpu:
        return _core.thread_operation(current.emitter, "global_thread", (), "", 0)
    return current.emitter.thread_index()


def assume_in_range(val: object, base: Operand, low: int, high: int) -> Any:
    """Returns `val`. That it lies from `base + low` up to `base + high` is a hint for GPUs."""
    current = current_translation()
    are_known = all(isinstance(n, int | np.integer) and abs(n) < 2**30 for n in (low, high))
    if current is None or not current.is_for_gpu or not isinstance(val, Expr) or not are_known:
        return val
    return _core.assume_in_range(current.emitter, val, base, int(low), int(high))


def loop_unique(val: Any, covers: object = None) -> Any:
    """Returns `val`. That no two iterations share it is left to the compiler to prove."""
    return val


def block_local(*args: object) -> None:
    """Asks a GPU to run the kernel's stencils over these fields on block-local copies."""
    current = current_translation()
    if current is not None and current.is_for_gpu:
        for each in args:
            note_block_local(current, each)


def cache_read_only(*args: object) -> None:
    """A hint that the next loop only reads these fields, which the compiler sees for itself."""


def _bounds(axis: Any) -> tuple[Any, Any]:
    is_pair = axis.get_shape() != () if isinstance(axis, Expr) else np.iterable(axis)
    bounds = list(axis) if is_pair else [0, axis]
    if len(bounds) != 2:
        raise TaichiSyntaxError(
            f"an axis of ti.ndrange is n or (begin, end), but got {len(bounds)} values; "
            "to give a shape, write ti.ndrange(*shape)"
        )
    return _bound(bounds[0]), _bound(bounds[1])


def _bound(bound: object) -> Any:
    current = current_translation()
    if isinstance(bound, int | np.integer):
        return as_integer(bound)
    if current and isinstance(bound, Expr) and dtype_of_scalar(bound._scalar).is_integral:
        return current.emitter.value(bound)
    raise TaichiTypeError(f"the bounds of ti.ndrange must be integers, but got {bound!r}")
