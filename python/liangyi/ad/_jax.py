"""Kernels as functions of JAX, which XLA calls on its own buffers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from liangyi import _core
from liangyi.ad._bridge import capture, placeholder, require_kernel

_TARGET = "liangyi_kernel"


def jax_function(kernel: Callable[..., object]) -> Callable[..., Any]:
    """Makes a kernel a function that `jax.jit`, `jax.grad` and `jax.vmap` take.

    The function takes the kernel's arguments, outputs included, and changes none of them. It
    returns the new value of the array that the kernel writes, or a tuple in the parameters' order.
    """
    require_kernel(kernel, "ti.ad.jax_function")
    import jax

    _register()
    known: dict[tuple[int, ...], _Function] = {}

    def stand_in_for(value: Any) -> np.ndarray | None:
        if not isinstance(value, jax.Array | np.ndarray):
            return None
        return placeholder(value.shape, jax.dtypes.canonicalize_dtype(value.dtype))

    @functools.wraps(kernel)
    def call(*args: Any, **keywords: Any) -> Any:
        function, arrays = capture(kernel, args, keywords, stand_in_for, feeds_fields=False)
        for array in arrays:
            if stand_in_for(array) is None:
                raise TypeError(
                    f"{kernel.__name__} takes JAX's or NumPy's arrays here, not {array!r}"
                )
        if (key := tuple(function.identity)) not in known:
            known[key] = _Function(function, len(arrays), kernel.__name__)
        results = known[key].apply(*map(jax.numpy.asarray, arrays))
        return results[0] if len(results) == 1 else tuple(results)

    return call


@functools.cache
def _register() -> None:
    import jax

    jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(), platform="cpu")


def _call(
    number: int, arguments: Sequence[Any], results: Sequence[Any], same: dict[int, int]
) -> Any:
    """`results` are like the arrays given. `same` maps arguments to results that replace them."""
    import jax

    types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results]
    call = jax.ffi.ffi_call(_TARGET, types, vmap_method="broadcast_all", input_output_aliases=same)
    return call(*arguments, call=np.uint64(number))


class _Function:
    def __init__(self, function: _core.ArrayFunction, count: int, name: str) -> None:
        import jax

        if function.draws_random_numbers:
            raise TypeError(
                f"{name} calls ti.random, but JAX's functions are pure; pass it an array from "
                "jax.random"
            )
        self._written = [k for k in range(count) if function.writes(k)]
        if not self._written:
            raise TypeError("the kernel writes to no array; what it returns has no gradient")
        self._function, self._count = function, count
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.apply = jax.custom_vjp(self._run)
        self.apply.defvjp(self._forward, self._backward, symbolic_zeros=True)

    def _number(self, arguments: int, gradients: Sequence[int], cleared: Sequence[int]) -> int:
        """The first results are the arrays that the kernel writes."""
        key = arguments, tuple(gradients), tuple(cleared)
        if key not in self._numbers:
            results = {k: arguments + n for n, k in enumerate(self._written)}
            arrays = [results.get(k, k) for k in range(self._count)]
            self._numbers[key] = _core.add_xla_call(self._function, arrays, gradients, cleared)
        return self._numbers[key]

    def _run(self, *arrays: Any) -> list[Any]:
        same = {k: n for n, k in enumerate(self._written)}
        results = [arrays[k] for k in self._written]
        return list(_call(self._number(self._count, (), ()), arrays, results, same))

    def _forward(self, *inputs: Any) -> tuple[list[Any], Any]:
        arrays = [each.value for each in inputs]
        # Only the structure of what is kept stays known while JAX traces.
        wanted = {k: () for k, each in enumerate(inputs) if each.perturbed}
        return self.apply(*arrays), (arrays, wanted)

    def _backward(self, kept: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        import jax

        arrays, wanted = kept
        seeds = {
            k: seed
            for k, seed in zip(self._written, cotangents, strict=True)
            if not isinstance(seed, jax.custom_derivatives.SymbolicZero) and seed.dtype.kind == "f"
        }
        differentiated = sorted({*seeds, *(k for k in wanted if arrays[k].dtype.kind == "f")})
        arguments = [*arrays, *seeds.values()]
        results = {k: len(self._written) + n for n, k in enumerate(differentiated)}
        same = {k: n for n, k in enumerate(self._written)}
        same |= {self._count + n: results[k] for n, k in enumerate(seeds)}
        buffers = [len(arguments) + results[k] if k in results else -1 for k in range(self._count)]
        cleared = [buffers[k] for k in differentiated if k not in seeds]
        number = self._number(len(arguments), buffers, cleared)
        made = _call(number, arguments, [arrays[k] for k in self._written + differentiated], same)
        return tuple(
            made[results[k]] if k in wanted and k in results else None for k in range(self._count)
        )
