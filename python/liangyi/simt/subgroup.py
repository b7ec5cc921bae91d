"""The lanes of a subgroup, which CUDA calls a warp. The active lanes take part."""

from __future__ import annotations

from collections.abc import Callable

from liangyi import _core
from liangyi._values.matrix import Operand
from liangyi.simt._threads import SUBGROUP_FENCE, Threads

_COMBINES = ("add", "mul", "min", "max", "and", "or", "xor")

__all__ = [
    "all_equal", "all_true", "any_true", "barrier", "broadcast", "broadcast_first", "elect",
    "group_size", "invocation_id", "memory_barrier", "shuffle", "shuffle_down", "shuffle_up",
    "shuffle_xor",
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


def _collective(kind: str, combine: str, lanes: str) -> Callable[[Operand], _core.Expr]:
    name = f"{kind}_{combine}"
    operation = "subgroup_reduce" if kind == "reduce" else "subgroup_scan"

    def collective(value: Operand) -> _core.Expr:
        group = _group(name)
        return group(
            operation, group.active(), value, combine=combine, number=int(kind == "exclusive")
        )

    collective.__name__ = collective.__qualname__ = name
    collective.__doc__ = f"The values of {lanes}, combined by '{combine}'."
    return collective


_COLLECTIVES = {
    f"{kind}_{combine}": _collective(kind, combine, lanes)
    for kind, lanes in (
        ("reduce", "all lanes"),
        ("inclusive", "the lanes up to this one"),
        ("exclusive", "the lanes before this one"),
    )
    for combine in _COMBINES
}
globals().update(_COLLECTIVES)
__all__.extend(_COLLECTIVES)
