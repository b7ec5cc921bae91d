"""Types that are stored in a few bits, in a `ti.BitpackedFields` or a `quant_array`."""

from __future__ import annotations

import builtins
import operator
from typing import Any

from liangyi import _core
from liangyi._base.primitives import DataType, PrimitiveLike, default_unsigned, resolve_dtype
from liangyi.runtime.pickling import Reduction

__all__ = ["fixed", "float", "int"]


class QuantType(DataType):
    """Kernels and Python see such a field as one of the type that it computes in."""

    __slots__ = ("compute", "encoding")

    def __init__(self, compute: DataType, *encoding: Any) -> None:
        super().__init__(compute.name, compute.numpy.type)
        self.compute = compute
        self.encoding = encoding  # The kind, the sign, the bits, the exponent's bits and the step.

    def __repr__(self) -> str:
        kind, is_signed, bits, exponent, _ = self.encoding
        return f"quant.{'' if is_signed else 'unsigned_'}{kind.name}{bits + exponent}"

    def __reduce__(self) -> Reduction:
        return QuantType, (self.compute, *self.encoding)


def int(bits: builtins.int, signed: bool = True, compute: PrimitiveLike | None = None) -> QuantType:
    """An integer of `bits` bits, which wraps."""
    default = builtins.int if signed else default_unsigned()
    return _make("integer", default if compute is None else compute, signed, bits)


def fixed(
    bits: builtins.int,
    signed: bool = True,
    max_value: builtins.float = 1.0,
    compute: PrimitiveLike | None = None,
    scale: builtins.float | None = None,
) -> QuantType:
    """A multiple of `scale`, which by default makes the range end just short of `max_value`."""
    step = max_value / 2 ** (bits - 1 if signed else bits) if scale is None else scale
    return _make("fixed", builtins.float if compute is None else compute, signed, bits, 0, step)


def float(
    exp: builtins.int, frac: builtins.int, signed: bool = True, compute: PrimitiveLike | None = None
) -> QuantType:
    """A float with `exp` bits of exponent, and `frac` bits for its fraction and its sign."""
    return _make("real", builtins.float if compute is None else compute, signed, frac, exp)


def _make(
    kind: str,
    compute: PrimitiveLike,
    signed: bool,
    bits: builtins.int,
    exponent: builtins.int = 0,
    step: builtins.float = 1,
) -> QuantType:
    sizes = operator.index(bits), operator.index(exponent), builtins.float(step)
    return QuantType(resolve_dtype(compute), _core.BitFieldKind[kind], bool(signed), *sizes)
