"""Checks that the device has an operation, and emits it."""

from __future__ import annotations

from typing import Any

from liangyi import _core
from liangyi._base import programs
from liangyi._base.errors import TaichiCompilationError
from liangyi._translate.translation import translation_for
from liangyi._values.matrix import Operand

# As `ir::FenceScope`.
SUBGROUP_FENCE, BLOCK_FENCE, DEVICE_FENCE = range(3)


class Threads:
    """The threads of the kernel being translated, for the function `ti.simt.<name>`."""

    def __init__(self, name: str, *, cuda_only: bool = False, subgroups: bool = False) -> None:
        name = f"ti.simt.{name}"
        translation = translation_for(name)
        device = _core.device_of(programs.current())
        self.emitter = translation.emitter
        self.is_cuda = device is not None and device.backend == _core.Backend.cuda
        if device is None or (cuda_only and not self.is_cuda):
            raise TaichiCompilationError(
                f"{name} needs {'CUDA' if cuda_only else 'a GPU'}, but this program runs on "
                f"{translation.config.arch.name}"
            )
        self.subgroup_size: int = device.subgroup_size
        if subgroups and not self.subgroup_size:
            raise TaichiCompilationError(f"{name} needs subgroups, which {device.name} lacks")

    def __call__(
        self, operation: str, *operands: Operand, combine: str = "", number: int = 0
    ) -> _core.Expr:
        return _core.thread_operation(self.emitter, operation, operands, combine, number)

    def lane(self) -> _core.Expr:
        return self("thread_index") % self.i32(self.subgroup_size)

    def active(self) -> Any:
        """The mask of the lanes that are here, which only CUDA must be told."""
        return self("active_lanes") if self.is_cuda else self.mask(-1)

    def i32(self, value: Operand) -> _core.Expr:
        return self.emitter.typed(_core.Scalar.i32, value)

    def mask(self, value: Operand) -> Operand:
        """Programs write a full mask as -1 or as 0xFFFFFFFF."""
        return self.emitter.typed(_core.Scalar.u32, value % 2**32) if type(value) is int else value

    def shift(self, mask: Operand, value: Operand, distance: Operand) -> _core.Expr:
        """The value of the lane `distance` further on, or where there is none, this lane's own."""
        own = self.lane()
        other = own + self.i32(distance)
        exists = (other >= 0) & (other < self.subgroup_size)
        return self("shuffle", mask, value, self.emitter.select((exists, other, own)))
