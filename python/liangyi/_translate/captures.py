"""Decides when a compiled kernel is still valid for the Python values that it captured.

A kernel captures globals, closure variables, and their attributes and items. Each read becomes a
step, which native code repeats at every call and checks, as a JIT compiler does a guard. A step
checks no more than the translation relied on. An object that only leads to others may be replaced
by one of its type, a dense field by one of its layout, and a number that has changed once by any
number. To "pin" an object is to require that very object, and to "fix" a value to require an equal.
"""

from __future__ import annotations

import array
import collections
import dataclasses
import enum
import functools
import operator
import sys
from collections.abc import Callable, Hashable, Mapping
from types import CellType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi._base.primitives import DataType, resolve_dtype
from liangyi._translate.plain_python import Reachable, has_users_code, is_language_function
from liangyi._translate.stand_ins import StandIn, StandInArray, holds_stand_in
from liangyi._translate.steps import (
    BY_EQUALITY,
    Check,
    Read,
    Record,
    Step,
    is_number,
    is_numeric_array,
    is_table,
    record_of,
    snapshot,
    storages_of,
    take,
    token,
)
from liangyi._translate.unchecked import Unchecked
from liangyi._values.matrix import Matrix
from liangyi._values.struct import Struct, struct_of
from liangyi.data import Field, SNode
from liangyi.types.compound import MatrixType, StructType

if TYPE_CHECKING:
    from liangyi._translate.translation import Translation

ABSENT: Any = object()

_HAS_CHANGED = object()
_SMALL_ARRAY = 1024  # Up to this many entries, one comparison is quicker than a step for each read.
_PLAIN = {int, float, bool, str, _core.Expr}
_OTHER_COLLECTIONS = (set, collections.deque, array.array, bytearray)
_CONTAINERS = (list, tuple, dict, Struct, np.ndarray, *_OTHER_COLLECTIONS)
_CONSTANT_KINDS = (DataType, MatrixType, StructType, SNode, enum.Enum)
_CONSTANT_MODULES = {
    *("liangyi", "liangyi._language", "liangyi.math", "liangyi.types"),
    *("taichi", "math", "numpy"),
}
_FIELD_DESCRIPTIONS = {"shape", "dtype", "n", "m", "ndim", "keys", "fill"}
_MUTATORS = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate"),
}


#: What the translations of a kernel for the same arguments have seen, by the path of each step.
History = dict[Hashable, Any]


class Generality(enum.IntEnum):
    """How a translation treats captured numbers that have changed, from most to least general."""

    BRANCHES = 2
    """Arguments, on which an `if` may branch when the kernel runs."""
    ARGUMENTS = 1
    NONE = 0
    """Constants, like any others."""


class Taken(NamedTuple):
    """All that `Captures.finish` needs of a translation."""

    steps: list[Step]
    watched: set[Step]  # Those whose values are in the history.
    of_dataclasses: set[Step]  # Those that read a dataclass argument, or what it passes.
    slots: dict[tuple[Step, _core.Scalar], int]
    members: list[Step]
    used_fields: list[Field]
    anchors: list[object]


class Captures:
    """The steps of one translation.

    Args:
        history: What earlier translations for the same arguments have read. This one adds to it.
    """

    def __init__(self, history: History, generality: Generality) -> None:
        self.generality = generality
        self.has_stand_ins = False
        self.package = ""
        """That of the kernel, whose plain functions are the user's wherever it is installed."""
        self.objects: dict[int, Step] = {}
        """What has been captured, by id, apart from numbers, text and small arrays."""
        self._history = history
        self._translation: Any = None
        self._steps: list[Step] = []
        self._known: dict[tuple[Hashable, ...], Step] = {}
        self._constants: set[Step] = set()  # Whose attributes never change.
        self._fixed_containers: set[Step] = set()
        self._followed: set[tuple[Hashable, ...]] = set()  # Reads that turned out to be no steps.
        self._anchors: dict[int, object] = {}
        self.slots: dict[tuple[Step, _core.Scalar], int] = {}
        self._used_fields: list[Field] = []
        self.members: list[Step] = []
        """Those of dataclasses that each call passes as further arguments."""
        self.unchecked = Unchecked()
        self._watched: set[Step] = set()
        self._of_dataclasses: set[Step] = set()

    def begin(self, translation: Translation, package: str) -> None:
        self._translation, self.package = translation, package

    def end(self) -> None:
        """Breaks the cycles, which would keep fields alive."""
        self._used_fields = [field for field, _ in self._translation.fields.values()]
        self._translation = None
        for step in self._steps:
            step.result = step.whole = None

    def taken(self) -> Taken:
        anchors = list(self._anchors.values())
        parts = self._watched, self._of_dataclasses, self.slots, self.members, self._used_fields
        return Taken(self._steps, *parts, anchors)

    def adopt(self, taken: Taken) -> None:
        """In place of a translation, for one that was stored."""
        self._steps, self.slots, self.members = taken.steps, taken.slots, taken.members
        self._used_fields = taken.used_fields
        self._anchors = {id(anchor): anchor for anchor in taken.anchors}
        for step in taken.watched:
            self._note_in_history(step)

    def still_hold(self) -> bool:
        """Whether the values that steps have fixed are as they were when they were read."""
        return all(_holds(step) for step in self._steps if step.check is Check.equal)

    def finish(
        self, plan: _core.CallPlan, program: _core.Program, draft: _core.KernelDraft
    ) -> Record:
        """Makes the plan's kernel, whose fields that nothing has fixed are bound at each call."""
        fields = [x for x in self._steps if not x.is_fixed and issubclass(type(x.value), Field)]
        open_ones = {id(step.value) for step in fields}
        kept = (field for field in self._used_fields if id(field) not in open_ones)
        plan.finish(program, draft, storages_of(step.value for step in fields), storages_of(kept))
        scalars = [(step, slot, scalar) for (step, scalar), slot in self.slots.items()]
        return record_of(self._steps, scalars, fields, self.members, list(self._anchors.values()))

    # The first read of a chain.

    def argument(self, position: int, value: object) -> Any:
        """A template argument, which itself is part of the key."""
        if is_number(value) or isinstance(value, BY_EQUALITY) or self.tracks(value):
            return value
        step = self._add(Read.argument, (position,), value)
        step.is_fixed = step.is_fixed or isinstance(value, Field)
        return step.result

    def global_(self, function: Callable[..., object], name: str) -> Any:
        """`ABSENT` if the function's module has no such name."""
        names = function.__globals__
        step = self._known.get((id(names), name))
        if step is None:
            self._anchors[id(function)] = function
            value = names.get(name, ABSENT)
            step = self._add(Read.global_, (names, name), None if value is ABSENT else value)
            self._known[id(names), name] = step
            if value is ABSENT:
                step.check, step.result = Check.absent, ABSENT
        return step.result

    def cell(self, function: Callable[..., object], cell: CellType) -> Any:
        """Raises ValueError if it is empty."""
        step = self._known.get((id(cell),))
        if step is None:
            self._anchors[id(function)] = function
            step = self._known[(id(cell),)] = self._add(Read.cell, (cell,), cell.cell_contents)
        return step.result

    def held_by(self, owner: object, value: object) -> Any:
        """Something that `owner` keeps for as long as it lives, such as a default argument."""
        if is_number(value) or isinstance(value, BY_EQUALITY):
            return value
        self._anchors[id(owner)] = owner
        return self._step(Read.anchored, value).result

    # Dataclasses that are arguments. The body gets neither them nor their arrays, only stand-ins.

    def untracked(self, read: _core.CaptureRead, operands: tuple[Any, ...], value: object) -> Step:
        """A step that checks only the type of its value."""
        self._steps.append(Step(read, operands, value))
        self._of_dataclasses.add(self._steps[-1])
        return self._steps[-1]

    def attribute_of_step(self, owner: Step, name: str) -> Any:
        return self._step(Read.attribute, owner, sys.intern(name)).result

    # Further reads. Each of these takes any value, captured or not.

    def tracks(self, value: object) -> bool:
        return id(value) in self.objects

    def attribute(self, owner: object, name: str) -> Any:
        step = self.objects.get(id(owner))
        if step is None or step in self._constants:
            if type(owner) is not _core.Expr:
                self.unchecked.attributes[id(owner), name] = owner
            return getattr(owner, name)
        if (known := self._known.get((Read.attribute, step, name))) is not None:
            return known.result
        if isinstance(owner, Struct):
            if name in owner.__entries__:
                return self.item(self._step(Read.attribute, step, "__entries__").result, name)
            self._fix_methods(step)
            self.unchecked.attributes[id(owner), name] = owner
            return getattr(owner if name in owner.__methods__ else self.unfold(owner), name)
        if isinstance(owner, Field) and name not in owner._members:
            if name in _FIELD_DESCRIPTIONS:
                return getattr(owner, name)
            is_constant = name not in ("grad", "dual") and name not in vars(owner)
        elif isinstance(owner, ModuleType):
            is_constant = owner.__name__ in _CONSTANT_MODULES
        else:
            is_constant = isinstance(owner, _CONSTANT_KINDS)
        if is_constant:
            self._pin(step)
            if not isinstance(owner, Field):
                self._constants.add(step)
            self.unchecked.attributes[id(owner), name] = owner
            return getattr(owner, name)
        if name == "get" and isinstance(owner, Mapping):
            return MethodType(self._get, owner)
        if type(getattr(type(owner), name, None)) is MethodDescriptorType:
            self.unchecked.has_effects |= name in _MUTATORS
            self.unchecked.attributes[id(owner), name] = owner
            return getattr(owner if name in _MUTATORS else self.use(owner), name)
        return self._computed(Read.attribute, step, sys.intern(name))

    def item(self, owner: Any, key: Any) -> Any:
        """`key` is a Python value."""
        step = self.objects.get(id(owner))
        if step is None:
            return owner[key if isinstance(owner, StandIn) else self.fix(key)]
        if isinstance(owner, Struct) and isinstance(key, str) and key in owner.__entries__:
            return self.attribute(owner, key)
        if type(owner) in (list, tuple) and type(key) is int and len(owner) <= _SMALL_ARRAY:
            step = self._as_table(step)
            if step.is_fixed:
                return owner[key]
        return self._computed(Read.item, step, self._operand(key))

    def read_by(self, function: Callable[..., object], *args: object) -> Any:
        """The result of a function that only looks at its arguments, such as `len`."""
        return self._computed(Read.call, function, *map(self._operand, args))

    def derive(self, function: Callable[..., object], /, *args: object, **keywords: object) -> Any:
        """The result of a function of Python values, which changes if an argument does."""
        if keywords:
            function = functools.partial(function, **self.fix(keywords))
        if not holds_stand_in(args):
            return function(*self.fix(args))
        result, is_repeated = self.repeat(function, args)
        if not is_repeated:
            self.fix(args)
        return result

    def repeat(
        self, function: Any, args: Any, is_pure: Callable[[], bool] = lambda: True
    ) -> tuple[Any, bool]:
        """Calls a function, and if that gives plain data, has each call of the kernel do so too."""
        if type(function) is MethodType and not self.tracks(function):
            function, args = function.__func__, (function.__self__, *args)
        operands = (self._operand(function), *map(self._operand, args))
        key = (Read.call, *map(token, operands))
        if key not in self._known:
            progress = self._translation.progress()
            value = take(Read.call, operands)
            if not is_pure() or not _is_data(value) or self._translation.progress() != progress:
                return value, False
            self._known[key] = self._add(Read.call, operands, value, varies=True)
        return self.unfold(self._known[key].result), True

    # Uses of what has been read, which tighten its checks.

    def unfold(self, value: object) -> Any:
        """A container as a whole, with stand-ins for those of its numbers that change."""
        step = self.objects.get(id(value))
        if step is None or not isinstance(value, _CONTAINERS):
            return value
        if step.whole is None:
            step.whole = value  # It may hold itself.
            step.whole = self._unfolded(step)
        return step.whole

    def use(self, value: object) -> Any:
        """A value for any use but that of leading to another. A field stays open to rebinding."""
        step = self.objects.get(id(value))
        if step is None or step.is_fixed or isinstance(value, Field):
            return value
        if isinstance(value, _CONTAINERS):
            return self.unfold(value)
        self._pin(step)
        if has_users_code(value, self.package):
            Reachable(self, value).fix()
        return value

    def fix(self, value: object, keeps_stand_ins: bool = False) -> Any:
        """A value for code that cannot be followed. The translation serves no other."""
        if type(value) in _PLAIN:
            return value
        if isinstance(value, StandIn):
            if not keeps_stand_ins:
                self._fix_data(value._step)
            return value if keeps_stand_ins else value._step.value
        step = self.objects.get(id(value))
        if step is not None:
            if isinstance(value, Field):
                self._pin(step)
            elif not isinstance(value, _CONTAINERS):
                self.use(value)
            elif step not in self._fixed_containers:
                self._fixed_containers.add(step)
                whole = self.unfold(value)
                self.fix([whole] if isinstance(whole, StandIn) else _parts_of(whole))
            return value
        return self._fix_parts(value, keeps_stand_ins)

    def pin(self, value: object) -> None:
        """Requires this very object."""
        if (step := self.objects.get(id(value))) is not None and not step.is_fixed:
            self._pin(step)

    def depend_on(self, anchor: object) -> None:
        """The translation ends with this object."""
        self._anchors[id(anchor)] = anchor

    def pass_as_argument(self, step: Step, scalar: _core.Scalar | None) -> _core.Expr:
        value = step.value
        kind: type = bool if isinstance(value, bool | np.bool_) else float
        kind = int if kind is float and isinstance(value, int | np.integer) else kind
        if scalar is None:
            scalar = resolve_dtype(kind).scalar
        emitter = self._translation.emitter
        emitter.typed(scalar, value)  # Refuses what it would refuse as a constant.
        if (step, scalar) not in self.slots:
            self.slots[step, scalar] = self._translation.draft.add_captured_scalar()
        return emitter.argument(scalar, self.slots[step, scalar])

    # What compile-time code itself changes, such as a count or a cache, is not watched, or each
    # translation would call for the next.

    def mark(self) -> int:
        return len(self._steps)

    def read_again(self, container: object) -> None:
        """Makes later reads of a container that has been changed new steps."""
        if (step := self.objects.get(id(container))) is not None:
            self.unchecked.has_effects = True
            step.whole = None
            self._fixed_containers.discard(step)
            self._known = {key: x for key, x in self._known.items() if step not in key}

    def drop_changed(self, numbers: range) -> set[Step]:
        """Drops and returns those of some steps whose values have changed since they were taken."""
        dropped: set[Step] = set()
        resized: set[Step] = set()  # A container's length or keys come before its items.
        for number, step in enumerate(self._steps[numbers.start :], numbers.start):
            parents = {each for each in (*step.operands, step.expected) if type(each) is Step}
            if parents & dropped or (step.read is Read.item and parents & resized):
                dropped.add(step)
            elif number in numbers and not _holds(step):
                dropped.add(step)
                resized |= parents if step.read is Read.call else set()
        if dropped:
            self.unchecked.has_effects = True
            self._steps = [step for step in self._steps if step not in dropped]
            self._known = {key: x for key, x in self._known.items() if x not in dropped}
            self.objects = {key: x for key, x in self.objects.items() if x not in dropped}
            self._fixed_containers.clear()
            for step in (*self.objects.values(), *dropped):
                step.whole = None
            for step in dropped:
                step.result = None
        return dropped

    def _get(self, mapping: Any, key: object, default: object = None) -> Any:
        """`mapping.get`, which relies on no other item."""
        return self.item(mapping, key) if self.read_by(operator.contains, mapping, key) else default

    def _step(self, read: _core.CaptureRead, *operands: object) -> Step:
        key = (read, *map(token, operands))
        if key not in self._known:
            self._known[key] = self._add(read, operands, take(read, operands))
        return self._known[key]

    def _computed(self, read: _core.CaptureRead, *operands: object) -> Any:
        """As `_step`, where a property or the like may turn out to be code of the kernel's."""
        key = (read, *map(token, operands))
        if key not in self._known:
            progress = self._translation.progress()
            value = take(read, operands)
            if self._translation.progress() != progress or _has_kernel_values(value):
                if key not in self._followed:
                    self._followed.add(key)
                    owners = [each.result for each in operands if type(each) is Step]
                    names = [each for each in operands if type(each) is str]
                    if read is Read.attribute:
                        self.unchecked.computed.append((owners[0], names[0]))
                    Reachable(self, owners, names).fix()
                return value
            self._known[key] = self._add(read, operands, value)
        return self._known[key].result

    def _add(
        self, read: _core.CaptureRead, operands: tuple[Any, ...], value: Any, varies: bool = False
    ) -> Step:
        step = Step(read, operands, value)
        step.varies |= varies
        self._steps.append(step)
        if is_number(value):
            self._guard_data(step, StandIn)
        elif isinstance(value, BY_EQUALITY):
            step.require(Check.equal, value)
        elif (first := self.objects.get(id(value))) is not None:
            step.require(Check.same_as, first)
        elif isinstance(value, Matrix):
            entries = Step(Read.attribute, (step, "entries"), value.entries)
            self._steps.append(entries)
            self._guard_data(entries, StandInArray)
            step.whole = entries
            if not entries.is_fixed:
                step.result = StandInArray(self, step)
        elif is_numeric_array(value) and (value.size <= _SMALL_ARRAY or read is Read.itself):
            self._guard_data(step, StandInArray)
        else:
            self.objects[id(value)] = step
            if type(value) is MethodType:
                self._guard_method(step)
            elif isinstance(value, Field) and not _can_be_rebound(value):
                self._pin(step)
        return step

    def _guard_data(self, step: Step, stand_in: type[StandIn]) -> None:
        if not self._has_changed(step):
            return
        step.result = stand_in(self, step)
        if stand_in is StandInArray:
            self._require(Read.attribute, step, "shape")
            self._require(Read.attribute, step, "dtype")

    def _has_changed(self, step: Step) -> bool:
        """If it has not, the step must give the same again."""
        if not step.varies:
            copy = self._note_in_history(step)
        if not step.varies or self.generality is Generality.NONE:
            step.require(Check.equal, snapshot(step.value) if step.varies else copy)
            return False
        self.has_stand_ins = True
        return True

    def _note_in_history(self, step: Step) -> Any:
        """Gives a copy of the value."""
        self._watched.add(step)
        copy, path = snapshot(step.value), step.path()
        earlier = self._history.setdefault(path, copy)
        if earlier is not copy and not _core.is_same_value(copy, earlier):
            self._history[path] = _HAS_CHANGED
            step.varies = True
        return copy

    def _guard_method(self, step: Step) -> None:
        method = step.value
        if step.read is Read.attribute and method.__self__ is step.operands[0].value:
            step.check, step.expected = Check.method, method.__func__
        else:
            self.pin(self._step(Read.attribute, step, "__func__").value)
            self._step(Read.attribute, step, "__self__")

    def _require(self, read: _core.CaptureRead, *operands: object) -> Any:
        step = Step(read, operands, take(read, operands))
        step.require(Check.equal, step.value)
        self._steps.append(step)
        return step.value

    def _fix_data(self, step: Step) -> None:
        step = step.whole or step  # The entries of a matrix.
        if not step.is_fixed:
            step.require(Check.equal, snapshot(step.value))

    def _fix_parts(self, value: object, keeps_stand_ins: bool) -> Any:
        if type(value) is slice:
            return slice(*self.fix([value.start, value.stop, value.step]))
        parts = _parts_of(value)
        return _rebuilt(value, [self.fix(part, keeps_stand_ins) for part in parts], parts)

    def _fix_methods(self, step: Step) -> None:
        name = (
            "__methods__" if step.value.__type__ is None and step.value.__methods__ else "__type__"
        )
        self.fix(self._step(Read.attribute, step, name).result)

    def _as_table(self, step: Step) -> Step:
        """For a table of numbers, a step that checks them all, or varies if one has changed."""
        key = (Read.itself, step)
        if key not in self._known:
            self._known[key] = step
            if is_table(step.value):
                table = self._known[key] = Step(Read.itself, (step,), step.value)
                self._steps.append(table)
                if not self._has_changed(table):
                    self._translation.origins.note_captured(step.value)
        return self._known[key]

    def _unfolded(self, step: Step) -> Any:
        value = step.value
        if isinstance(value, Struct):
            self._fix_methods(step)
            entries = self.unfold(self._step(Read.attribute, step, "__entries__").result)
            return _rebuilt(value, _parts_of(entries), _parts_of(value))
        if is_numeric_array(value):
            whole = Step(Read.itself, (step,), value)
            self._steps.append(whole)
            self._guard_data(whole, StandInArray)
            return whole.result
        if isinstance(value, np.ndarray):
            self.fix(self.read_by(np.ndarray.tolist, value))
            return value
        if isinstance(value, _OTHER_COLLECTIONS):
            self._require(Read.call, tuple, step)
            return value
        if type(value) in (list, tuple) and (step := self._as_table(step)).is_fixed:
            return value
        keys = self._require(Read.call, tuple if isinstance(value, dict) else len, step)
        steps = [
            self._step(Read.item, step, k) for k in (range(keys) if type(keys) is int else keys)
        ]
        parts = [self.unfold(each.result) for each in steps]
        if not _can_be_rebuilt(value):
            self.fix(parts)
            return value
        return _rebuilt(value, parts, [each.value for each in steps])

    def _pin(self, step: Step) -> None:
        value = step.value
        if step.is_fixed or type(value) is MethodType:
            return
        step.is_fixed = True
        is_definition = isinstance(value, FunctionType | ModuleType | type | Field | DataType)
        if is_definition or is_language_function(value) or not _is_checked_by_contents(step):
            if step.read is not Read.argument:
                step.require(Check.identity, value)
            return
        for name in vars(value) if hasattr(value, "__dict__") else _slots_of(value):
            self.fix(self._step(Read.attribute, step, name).result)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, StandIn):
            return value._step
        if (step := self.objects.get(id(value))) is not None:
            return step
        if type(value) in (list, tuple, slice):
            parts = (value.start, value.stop, value.step) if type(value) is slice else value
            operands = [self._operand(part) for part in parts]
            if Step in map(type, operands):
                maker = {list: _list_of, tuple: _tuple_of, slice: slice}[type(value)]
                step = Step(Read.call, (maker, *operands), take(Read.call, (maker, *operands)))
                self._steps.append(step)
                return step
        return snapshot(self.fix(value))


def _list_of(*items: object) -> list[object]:
    return list(items)


def _tuple_of(*items: object) -> tuple[object, ...]:
    return items


def _parts_of(value: object) -> list[Any]:
    if isinstance(value, Struct):
        value = value.__entries__
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []


def _can_be_rebuilt(value: object) -> bool:
    return type(value) in (list, tuple, dict, collections.OrderedDict) or hasattr(value, "_make")


def _rebuilt(container: Any, parts: list[object], earlier: list[object]) -> Any:
    if all(map(operator.is_, parts, earlier)):
        return container
    if isinstance(container, Struct):
        entries = dict(zip(container.__entries__, parts, strict=True))
        return struct_of(entries, container.__methods__, container.__type__)
    if isinstance(container, dict):
        return type(container)(zip(container, parts, strict=True))
    return getattr(container, "_make", type(container))(parts)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_data, value))
    return is_number(value) or is_numeric_array(value) or isinstance(value, Matrix | str | range)


def _has_kernel_values(value: object) -> bool:
    """Whether a property has made kernel values. It would not put them deep in a container."""
    return any(isinstance(each, _core.Expr | StandIn) for each in (value, *_parts_of(value)[:8]))


def _can_be_rebound(field: Field) -> bool:
    return all(leaf._storage.is_plain and not leaf._is_distributed for leaf in field._leaves())


def _slots_of(value: object) -> list[str]:
    names = (name for base in type(value).__mro__ for name in vars(base).get("__slots__", ()))
    return [name for name in names if not name.startswith("__") and hasattr(value, name)]


def _is_checked_by_contents(step: Step) -> bool:
    """Whether checking the object's identity would always fail, or would keep it alive."""
    kind = type(step.value)
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        return True
    if not kind.__weakrefoffset__ and hasattr(kind, "__slots__"):
        return True
    return step.evaluate_again() is not step.value


def _holds(step: Step) -> bool:
    try:
        value = ABSENT if step.check is Check.absent else step.evaluate_again()
    except (AttributeError, LookupError, ValueError):
        return False
    if step.check is Check.absent:
        return step.operands[1] not in step.operands[0]
    if step.check is Check.equal:
        return _core.is_same_value(value, step.expected)
    if is_number(value):
        return _core.is_same_value(value, step.value)
    return value is step.value or (type(value) is MethodType and value == step.value)
