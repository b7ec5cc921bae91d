"""The lanes of a subgroup, which CUDA calls a warp. The active lanes take part."""

from __future__ import annotations

from liangyi import _core
from liangyi._values.matrix import Operand
from liangyi.simt._threads import SUBGROUP_FENCE, Threads

__all__ = [
    "all_equal", "all_true", "any_true", "barrier", "broadcast", "broadcast_first", "elect",
    "exclusive_add", "exclusive_and", "exclusive_max", "exclusive_min", "exclusive_mul",
    "exclusive_or", "exclusive_xor", "group_size", "inclusive_add", "inclusive_and",
    "inclusive_max", "inclusive_min", "inclusive_mul", "inclusive_or", "inclusive_xor",
    "invocation_id", "memory_barrier", "reduce_add", "reduce_and", "reduce_max", "reduce_min",
    "reduce_mul", "reduce_or", "reduce_xor", "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor",
]  # fmt: skip


def _group(name: str) -> Threads:
    return Threads(f"subgroup.{name}", subgroups=True)


def _reduce(group: Threads, combine: str, value: Operand) -> _core.Expr:
    return group("subgroup_reduce", group.active(), value, combine=combine)


def _from_first(group: Threads, value: Operand) -> _core.Expr:
    return group("shuffle", group.active(), value, _reduce(group, "min", group.lane()))


def group_size() -> _core.Expr:
    """How many lanes a subgroup has."""
    group = _group("group_size")
    return group.i32(group.subgroup_size)


def invocation_id() -> _core.Expr:
    """The number of this lane."""
    return _group("invocation_id").lane()


def barrier() -> None:
    """Waits for the lanes, whose earlier writes are then visible."""
    group = _group("barrier")
    group("subgroup_barrier", group.active())


def memory_barrier() -> None:
    """The subgroup sees this lane's earlier writes before its later ones."""
    _group("memory_barrier")("fence", number=SUBGROUP_FENCE)


def elect() -> _core.Expr:
    """1 on the first lane, and 0 on the others."""
    group = _group("elect")
    return group.i32(group.lane() == _reduce(group, "min", group.lane()))


def all_true(cond: Operand) -> _core.Expr:
    """1 if the condition holds for all lanes."""
    group = _group("all_true")
    return _reduce(group, "and", group.i32(cond != 0))


def any_true(cond: Operand) -> _core.Expr:
    """1 if the condition holds for any lane."""
    group = _group("any_true")
    return _reduce(group, "or", group.i32(cond != 0))


def all_equal(value: Operand) -> _core.Expr:
    """1 if all lanes have the same scalar."""
    group = _group("all_equal")
    return _reduce(group, "and", group.i32(value == _from_first(group, value)))


def broadcast_first(value: Operand) -> _core.Expr:
    """The first lane's value."""
    return _from_first(_group("broadcast_first"), value)


def shuffle(value: Operand, index: Operand) -> _core.Expr:
    """The value of lane `index`."""
    group = _group("shuffle")
    return group("shuffle", group.active(), value, index)


def broadcast(value: Operand, index: Operand) -> _core.Expr:
    """The value of lane `index`, which is the same for all lanes."""
    group = _group("broadcast")
    return group("shuffle", group.active(), value, index)


def shuffle_xor(value: Operand, mask: Operand) -> _core.Expr:
    """The value of the lane whose number differs in the bits of `mask`."""
    group = _group("shuffle_xor")
    return group("shuffle", group.active(), value, group.lane() ^ group.i32(mask))


def shuffle_up(value: Operand, offset: Operand) -> _core.Expr:
    """The value of the lane `offset` before, or where there is none, this lane's own."""
    group = _group("shuffle_up")
    return group.shift(group.active(), value, -group.i32(offset))


def shuffle_down(value: Operand, offset: Operand) -> _core.Expr:
    """The value of the lane `offset` after, or where there is none, this lane's own."""
    group = _group("shuffle_down")
    return group.shift(group.active(), value, offset)


def _collective(kind: str, combine: str, value: Operand) -> _core.Expr:
    group = _group(f"{kind}_{combine}")
    operation = "subgroup_reduce" if kind == "reduce" else "subgroup_scan"
    return group(operation, group.active(), value, combine=combine, number=int(kind == "exclusive"))


def reduce_add(value: Operand) -> _core.Expr:
    """The sum over all lanes."""
    return _collective("reduce", "add", value)


def reduce_mul(value: Operand) -> _core.Expr:
    """The product over all lanes."""
    return _collective("reduce", "mul", value)


def reduce_min(value: Operand) -> _core.Expr:
    """The minimum over all lanes."""
    return _collective("reduce", "min", value)


def reduce_max(value: Operand) -> _core.Expr:
    """The maximum over all lanes."""
    return _collective("reduce", "max", value)


def reduce_and(value: Operand) -> _core.Expr:
    """The bitwise and over all lanes."""
    return _collective("reduce", "and", value)


def reduce_or(value: Operand) -> _core.Expr:
    """The bitwise or over all lanes."""
    return _collective("reduce", "or", value)


def reduce_xor(value: Operand) -> _core.Expr:
    """The bitwise exclusive or over all lanes."""
    return _collective("reduce", "xor", value)


def inclusive_add(value: Operand) -> _core.Expr:
    """The sum over the lanes up to this one."""
    return _collective("inclusive", "add", value)


def inclusive_mul(value: Operand) -> _core.Expr:
    """The product over the lanes up to this one."""
    return _collective("inclusive", "mul", value)


def inclusive_min(value: Operand) -> _core.Expr:
    """The minimum over the lanes up to this one."""
    return _collective("inclusive", "min", value)


def inclusive_max(value: Operand) -> _core.Expr:
    """The maximum over the lanes up to this one."""
    return _collective("inclusive", "max", value)


def inclusive_and(value: Operand) -> _core.Expr:
    """The bitwise and over the lanes up to this one."""
    return _collective("inclusive", "and", value)


def inclusive_or(value: Operand) -> _core.Expr:
    """The bitwise or over the lanes up to this one."""
    return _collective("inclusive", "or", value)


def inclusive_xor(value: Operand) -> _core.Expr:
    """The bitwise exclusive or over the lanes up to this one."""
    return _collective("inclusive", "xor", value)


def exclusive_add(value: Operand) -> _core.Expr:
    """The sum over the lanes before this one."""
    return _collective("exclusive", "add", value)


def exclusive_mul(value: Operand) -> _core.Expr:
    """The product over the lanes before this one."""
    return _collective("exclusive", "mul", value)


def exclusive_min(value: Operand) -> _core.Expr:
    """The minimum over the lanes before this one."""
    return _collective("exclusive", "min", value)


def exclusive_max(value: Operand) -> _core.Expr:
    """The maximum over the lanes before this one."""
    return _collective("exclusive", "max", value)


def exclusive_and(value: Operand) -> _core.Expr:
    """The bitwise and over the lanes before this one."""
    return _collective("exclusive", "and", value)


def exclusive_or(value: Operand) -> _core.Expr:
    """The bitwise or over the lanes before this one."""
    return _collective("exclusive", "or", value)


def exclusive_xor(value: Operand) -> _core.Expr:
    """The bitwise exclusive or over the lanes before this one."""
    return _collective("exclusive", "xor", value)
