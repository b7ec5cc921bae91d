"""The 32 lanes of a CUDA warp. A `mask` has a bit for each lane that takes part."""

from __future__ import annotations

from collections.abc import Callable

from liangyi import _core
from liangyi._base.primitives import DataType, f32, i32
from liangyi._values.matrix import Operand
from liangyi.simt._threads import Threads

__all__ = [
    "active_mask", "all_nonzero", "any_nonzero", "ballot", "match_all", "match_any",
    "shfl_down_f32", "shfl_down_i32", "shfl_sync_f32", "shfl_sync_i32", "shfl_up_f32",
    "shfl_up_i32", "shfl_xor_i32", "sync", "unique",
]  # fmt: skip


def _warp(name: str) -> Threads:
    return Threads(f"warp.{name}", cuda_only=True)


def active_mask() -> _core.Expr:
    """The lanes that are running this call together."""
    return _warp("active_mask").active()


def sync(mask: Operand) -> None:
    """Waits for the lanes, whose earlier writes are then visible."""
    warp = _warp("sync")
    warp("subgroup_barrier", warp.mask(mask))


def ballot(predicate: Operand) -> _core.Expr:
    """A bit for each of the warp's lanes whose predicate holds, as an i32."""
    warp = _warp("ballot")
    return warp.i32(warp("ballot", warp.active(), predicate))


def any_nonzero(mask: Operand, predicate: Operand) -> _core.Expr:
    """1 if the predicate holds for any lane."""
    warp = _warp("any_nonzero")
    return warp.i32(warp("ballot", warp.mask(mask), predicate) != 0)


def all_nonzero(mask: Operand, predicate: Operand) -> _core.Expr:
    """1 if the predicate holds for all lanes."""
    warp = _warp("all_nonzero")
    return warp.i32(warp("ballot", warp.mask(mask), predicate == 0) == 0)


def unique(mask: Operand, predicate: Operand) -> _core.Expr:
    """1 if the predicate holds for all lanes or for none."""
    warp = _warp("unique")
    holds = warp("ballot", warp.mask(mask), predicate)
    fails = warp("ballot", warp.mask(mask), predicate == 0)
    return warp.i32((holds == 0) | (fails == 0))


def match_any(mask: Operand, value: Operand) -> _core.Expr:
    """The lanes that have this lane's value."""
    warp = _warp("match_any")
    return warp("match", warp.mask(mask), value)


def match_all(mask: Operand, value: Operand) -> _core.Expr:
    """The mask, if all of its lanes have one value, and otherwise 0."""
    warp = _warp("match_all")
    same = warp("match", warp.mask(mask), value)
    everyone = warp("ballot", warp.mask(mask), 1)
    return warp.emitter.select((same == everyone, same, warp.mask(0)))


_MOVES: dict[str, Callable[[Threads, Operand, Operand, Operand], _core.Expr]] = {
    "sync": lambda warp, mask, val, lane: warp("shuffle", mask, val, lane),
    "up": lambda warp, mask, val, offset: warp.shift(mask, val, -warp.i32(offset)),
    "down": Threads.shift,
    "xor": lambda warp, mask, val, bits: warp("shuffle", mask, val, warp.lane() ^ warp.i32(bits)),
}


def _shuffle(
    move: str, dtype: DataType, mask: Operand, val: Operand, offset: Operand
) -> _core.Expr:
    warp = _warp(f"shfl_{move}_{dtype.name}")
    return _MOVES[move](warp, warp.mask(mask), warp.emitter.cast(val, dtype.scalar), offset)


def shfl_sync_i32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The i32 `val` of lane `offset`."""
    return _shuffle("sync", i32, mask, val, offset)


def shfl_sync_f32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The f32 `val` of lane `offset`."""
    return _shuffle("sync", f32, mask, val, offset)


def shfl_up_i32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The i32 `val` of the lane `offset` before."""
    return _shuffle("up", i32, mask, val, offset)


def shfl_up_f32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The f32 `val` of the lane `offset` before."""
    return _shuffle("up", f32, mask, val, offset)


def shfl_down_i32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The i32 `val` of the lane `offset` after."""
    return _shuffle("down", i32, mask, val, offset)


def shfl_down_f32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The f32 `val` of the lane `offset` after."""
    return _shuffle("down", f32, mask, val, offset)


def shfl_xor_i32(mask: Operand, val: Operand, offset: Operand) -> _core.Expr:
    """The i32 `val` of the lane whose number differs in the bits of `offset`."""
    return _shuffle("xor", i32, mask, val, offset)
