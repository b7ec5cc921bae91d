"""One captured read from Python with its check, and the record of all of them for native code."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi._base import programs
from liangyi._values.matrix import Matrix, matrix_of
from liangyi.data import Field

Read = _core.CaptureRead
Check = _core.CaptureCheck

_TAKE: dict[_core.CaptureRead, Callable[..., Any]] = {
    Read.global_: dict.get,
    Read.cell: operator.attrgetter("cell_contents"),
    Read.anchored: lambda value: value,
    Read.itself: lambda value: value,
    Read.attribute: getattr,
    Read.item: operator.getitem,
    Read.call: lambda function, *args: function(*args),
}


BY_EQUALITY = (str, bytes, type(None), range, np.dtype, frozenset)


class Step:
    """One value, how it is got from earlier steps and constants, and what a call checks of it."""

    __slots__ = (
        "check",
        "expected",
        "is_fixed",
        "operands",
        "read",
        "result",
        "value",
        "varies",
        "whole",
    )

    def __init__(self, read: _core.CaptureRead, operands: tuple[Any, ...], value: Any) -> None:
        self.read = read
        self.operands = operands
        self.value = value
        self.check: _core.CaptureCheck = Check.type
        self.expected: Any = type(value)
        self.is_fixed = False
        """Whether the check covers more than the type."""
        self.varies: bool = any(type(each) is Step and each.varies for each in operands)
        self.result = value
        """What the kernel's code gets, which may be a stand-in."""
        self.whole: Any = None
        """Of a container that has been read to the end: itself, or a copy with stand-ins."""

    def require(self, check: _core.CaptureCheck, expected: object) -> None:
        self.check, self.expected, self.is_fixed = check, expected, True

    def path(self) -> tuple[Hashable, ...]:
        """Equal for the same step of another translation."""
        return self.read, *(x.path() if type(x) is Step else token(x) for x in self.operands)

    def evaluate_again(self) -> Any:
        if self.read is Read.argument:
            return self.value
        return _TAKE[self.read](
            *(x.evaluate_again() if type(x) is Step else x for x in self.operands)
        )


def take(read: _core.CaptureRead, operands: Iterable[object]) -> Any:
    return _TAKE[read](*[each.value if type(each) is Step else each for each in operands])


def token(operand: Any) -> Hashable:
    """Equal for operands that mean the same."""
    kind: type = type(operand)
    if kind is Step or kind is str or kind is int:
        return operand
    if kind is tuple:
        return tuple(map(token, operand))
    return kind, repr(operand) if is_number(operand) or kind is slice else id(operand)


class TaggedNumber:
    """A base of subclasses of `int` and `float` that are numbers like any other to a kernel."""


_NUMBERS = np.integer, np.floating, np.bool_, complex, np.complexfloating, TaggedNumber


def is_number(value: object) -> bool:
    kind = type(value)
    return kind in (float, int, bool) or issubclass(kind, _NUMBERS)


def is_numeric_array(value: Any) -> bool:
    return (
        issubclass(type(value), np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8
    )


def is_table(value: Any, depth: int = 8) -> bool:
    """Whether it is lists and tuples with only numbers in them."""
    if type(value) not in (list, tuple) or depth == 0:
        return False
    return all(is_number(item) or is_table(item, depth - 1) for item in value)


def snapshot(value: Any) -> Any:
    """A copy that changes in place cannot reach."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, Matrix):
        return matrix_of(value.entries.copy())
    if type(value) not in (list, tuple):
        return value
    items = [snapshot(item) for item in value]
    if type(value) is list:
        return items
    return value if all(map(operator.is_, items, value)) else tuple(items)


#: A step whose value is passed to the kernel, with its slot and the type that it is passed in.
PassedScalar = tuple[Step, int, _core.Scalar]


class Record(NamedTuple):
    """What native code takes over from a translation."""

    steps: list[tuple[object, ...]]
    values: list[object]
    scalars: list[tuple[int, int, _core.Scalar]]  # As `PassedScalar`, with steps by number.
    fields: list[int]  # The steps whose fields are bound at each call.
    members: list[int]  # The steps whose values follow the call's arguments.
    anchors: list[object]  # What the steps know by address, without keeping it alive.
    storages_of: Callable[[Sequence[Field]], list[_core.Storage] | None]


def record_of(
    steps: list[Step],
    scalars: list[PassedScalar],
    fields: list[Step],
    members: list[Step],
    anchors: list[object],
) -> Record:
    needed = {x for step in steps for x in (*step.operands, step.expected) if type(x) is Step}
    steps = [step for step in steps if step.read is not Read.argument or step in needed]
    numbers = {step: number for number, step in enumerate(steps)}

    def encoded(operand: object) -> Any:
        return numbers[operand] if type(operand) is Step else (operand,)

    def described(step: Step) -> tuple[object, ...]:
        operands = step.operands if step.read is Read.argument else map(encoded, step.operands)
        return step.read, step.check, list(operands), encoded(step.expected)

    by_address = (Check.identity, Check.type, Check.method)
    anchors = anchors + [step.expected for step in steps if step.check in by_address]
    kinds = [_kind_of(step.value, anchors) for step in fields]
    return Record(
        list(map(described, steps)),
        [step.value for step in steps],
        [(numbers[step], slot, scalar) for step, slot, scalar in scalars],
        [numbers[step] for step in fields],
        [numbers[step] for step in members],
        list({id(anchor): anchor for anchor in anchors}.values()),
        functools.partial(_storages_if_alike, kinds),
    )


def storages_of(fields: Iterable[Field]) -> list[_core.Storage]:
    return [leaf._storage for field in fields for leaf in field._leaves()]


def _storages_if_alike(kinds: list[object], fields: Sequence[Field]) -> list[_core.Storage] | None:
    programs.current().materialize()
    return storages_of(fields) if [_kind_of(field, []) for field in fields] == kinds else None


def _kind_of(field: Field, anchors: list[object]) -> Any:
    """What a translation can see of a field, apart from how it lies in memory."""
    if not field._members:
        return field._storage.shape, field._element_shape, field._dtype, field._is_distributed
    methods = field._value_type.methods
    anchors += methods.values()
    members = [(name, _kind_of(member, anchors)) for name, member in field._members.items()]
    return members, {name: id(method) for name, method in methods.items()}
