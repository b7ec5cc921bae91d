"""Keeps translations in the disk cache, so that another process need not walk the source.

A kernel's text, its arguments and the options give a key, under which lie its latest translations.
Each has the steps that it took, and the fingerprint of each step's value. One is used if the steps
give the same fingerprints now, and its declarations then give the same tables. Lines are stored by
their place within a function, so text may move.
"""

from __future__ import annotations

import builtins
import contextlib
import marshal
import sys
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi._translate import known_code
from liangyi._translate.arguments import Planner
from liangyi._translate.captures import Captures, Generality, History, Taken
from liangyi._translate.dataclass_parameters import declare_member, parameter_of_member
from liangyi._translate.fingerprints import Fingerprints, UnknownError, of_data, of_options
from liangyi._translate.signature import Kind, Parameter
from liangyi._translate.source import Source
from liangyi._translate.steps import Check, Read, Step, is_number, snapshot, take
from liangyi._translate.translation import issue_warnings
from liangyi._translate.vouching import ModuleRead, module_reads, vouch_for
from liangyi.runtime import log, state
from liangyi.types.dataclass_type import member_annotations

_MOST_FOR_ONE_KEY = 32
_IDLE_OPTIONS = ("random_seed", "log_level", "cpu_tier", "cpu_max_num_threads")
_READS = {each.value: each for each in Read}
_CHECKS = {each.value: each for each in Check}
_LITERALS = (str, int, float, bool, bytes, type(None))

#: What a step's flags say.
_FIXED, _WATCHED, _OF_DATACLASS = 1, 2, 4


class _Entry(NamedTuple):
    """One translation, as data for `marshal`. It names steps, objects and sources by number."""

    module_reads: list[tuple[ModuleRead, object]]
    steps: list[tuple[int, int, int, tuple[Any, ...], int, object]]
    """The read, the check, flags, operands, the step that it is the same as, and a fingerprint."""
    slots: list[tuple[int, str, int]]
    members: list[int]
    used_fields: list[int]
    anchors: list[int]
    declarations: list[tuple[Any, ...]]
    array_kinds: list[object]
    code: str
    """The key of the IR, which equal translations share."""
    lines: list[tuple[int, int]]
    gradient_stops: list[tuple[int, int]]
    warnings: list[tuple[str, tuple[int, int], str]]


class StoredTranslations:
    """Those of one kernel that may suit one call.

    Args:
        plan: Makes a planner that has declared the call's parameters.
        count: How many translations the process has made for the same arguments.
    """

    def __init__(
        self,
        program: _core.Program,
        definition: Any,
        leaves: Sequence[object],
        plan: Callable[[], Planner],
        count: int,
    ) -> None:
        self._program, self._leaves, self._plan = program, leaves, plan
        self._name = definition.name
        self._planner: Planner | None = plan()
        source: Source = definition.source
        self._prints = Fingerprints(source.package)
        self._key: str | None = None
        with self._giving_up():
            kinds = [kind for each in definition.parameters for kind in _kinds_of_leaves(each)]
            described = (
                (known_code.stamp(), of_options(state.config(), _IDLE_OPTIONS), count),
                (self._planner.name, self._prints.of_source(source)),
                [self._of_parameter(each) for each in definition.parameters],
                self._prints.of(definition.results),
                list(map(self._of_argument, kinds, leaves)),
                self._planner.array_kinds,
            )
            self._key = "translations " + _core.digest(ascii(described).encode())

    def find(self, history: History) -> tuple[Planner, Captures] | None:
        """A planner and captures as translating would leave them."""
        for data in self._load():
            entry, prints = _Entry(*marshal.loads(data)), self._prints.copy()
            try:
                steps = self._take_steps(entry, prints)
                found = None if steps is None else self._restore(entry, steps, prints, history)
            except Exception as error:  # Translating tells of any mistake in the program.
                log.debug(f"a stored translation of {self._name} no longer applies: {error!r}")
                continue
            if found is not None:
                warnings = [
                    (text, *_line_at(place, prints), getattr(builtins, kind, None))
                    for text, place, kind in entry.warnings
                ]
                issue_warnings(warnings)
                return found
        return None

    def add(self, planner: Planner, captures: Captures) -> None:
        """Comes before the plan is finished, which takes the draft's IR."""
        if self._key is None:
            return
        with self._giving_up():
            entry, code = self._describe(planner, captures)
            data = marshal.dumps(tuple(entry), 2)  # Later versions vary with reference counts.
            kept = [data, *(each for each in self._load() if each != data)][:_MOST_FOR_ONE_KEY]
            _core.store_entry(self._program, entry.code, code)
            _core.store_entry(self._program, self._key, marshal.dumps(kept))

    def _load(self) -> list[bytes]:
        data = self._key and _core.load_entry(self._program, self._key)
        return marshal.loads(data) if data else []

    @contextlib.contextmanager
    def _giving_up(self) -> Any:
        """Describing a value runs its class's code, which may raise anything."""
        try:
            yield
        except Exception as error:
            log.debug(f"the translation of {self._name} is not stored: {error}")

    def _of_parameter(self, parameter: Parameter) -> object:
        members = list(map(self._of_parameter, parameter.members))
        return parameter.kind.name, parameter.name, self._prints.of(parameter.annotation), members

    def _of_argument(self, kind: _core.ParameterKind, value: object) -> object:
        if kind is Kind.value:
            return None
        if kind is Kind.array:
            return self._prints.of(getattr(value, "element_type", None))
        if isinstance(value, tuple):  # Within a process, too, its items are part of the key.
            return self._prints.of_kind(value), [self._of_argument(kind, each) for each in value]
        data = of_data(value) if type(value) is not frozenset else self._prints.of(value)
        return self._prints.of_kind(value) if data is None else data

    # Storing.

    def _describe(self, planner: Planner, captures: Captures) -> tuple[_Entry, bytes]:
        prints, unchecked, taken = self._prints.copy(), captures.unchecked, captures.taken()
        if not captures.still_hold():
            raise UnknownError("translating it has changed what it read")
        reads = [(each, prints.of(_read(each))) for each in module_reads(unchecked, taken.steps)]
        numbers = {step: number for number, step in enumerate(taken.steps)}
        steps = []
        for step in taken.steps:
            flags = _FIXED * step.is_fixed | _WATCHED * (step in taken.watched)
            flags |= _OF_DATACLASS * (step in taken.of_dataclasses)
            operands = tuple(_encoded(each, numbers, prints) for each in step.operands)
            if step.read is Read.anchored:  # Its owner keeps that very object alive.
                operands = (("object", prints.number_of(step.value)),)
            same = numbers[step.expected] if step.check is Check.same_as else -1
            described = _of_step(step, taken.of_dataclasses, prints)
            steps.append((step.read.value, step.check.value, flags, operands, same, described))
        vouch_for(unchecked, taken.steps, prints)

        code, lines, stops = _core.save_draft(planner.draft)
        places = {
            (source.file, line): (number, position)
            for source, number in prints.sources.items()
            if source in unchecked.sources
            for position, line in enumerate(source.significant_lines)
        }
        entry = _Entry(
            module_reads=reads,
            steps=steps,
            slots=[(numbers[x], scalar.name, slot) for (x, scalar), slot in taken.slots.items()],
            members=[numbers[step] for step in taken.members],
            used_fields=list(map(prints.number_of, taken.used_fields)),
            anchors=list(map(prints.number_of, taken.anchors)),
            declarations=[
                (name, *(_encoded(each, numbers, prints) for each in arguments))
                for name, *arguments in planner.draft.declarations
            ],
            array_kinds=planner.array_kinds,
            code="translated " + _core.digest(code),
            lines=[places[line] for line in lines],
            gradient_stops=stops,
            warnings=[
                (text, places[file, line], kind.__name__ if kind else "")
                for text, file, line, kind in unchecked.warnings
            ],
        )
        return entry, code

    # Finding.

    def _take_steps(self, entry: _Entry, prints: Fingerprints) -> Taken | None:
        """Stops at the first that differs, so no step meets a value that it was not made for."""
        for module_read, described in entry.module_reads:
            if prints.of(_read(module_read)) != described:
                return None
        taken = Taken([], set(), set(), {}, [], [], [])
        steps, objects = taken.steps, prints.objects
        for read, check, flags, encoded, same, described in entry.steps:
            operands = tuple([_decoded(each, steps, objects) for each in encoded])
            step = self._take(_READS[read], _CHECKS[check], operands)
            step.is_fixed = bool(flags & _FIXED)
            if same >= 0:
                step.expected = steps[same]
            if flags & _OF_DATACLASS:
                taken.of_dataclasses.add(step)
            if _of_step(step, taken.of_dataclasses, prints) != described:
                return None
            if flags & _WATCHED:
                taken.watched.add(step)
            steps.append(step)
        return taken

    def _take(self, read: _core.CaptureRead, check: _core.CaptureCheck, operands: Any) -> Step:
        if read is Read.argument:
            value: Any = self._leaves[operands[0]]
        elif read is Read.global_ and check is not Check.absent:
            value = operands[0][operands[1]]
        else:
            value = take(read, operands)
        step = Step(read, operands, value)
        step.check = check
        if check is Check.identity:
            step.expected = value
        elif check is Check.equal:
            step.expected = snapshot(value)
        elif check is Check.method:
            step.expected = value.__func__
        return step

    def _restore(
        self, entry: _Entry, taken: Taken, prints: Fingerprints, history: History
    ) -> tuple[Planner, Captures] | None:
        steps, objects = taken.steps, prints.objects
        code = _core.load_entry(self._program, entry.code)
        if code is None:
            return None
        planner, self._planner = self._planner or self._plan(), None
        for name, *encoded in entry.declarations:
            arguments = [_decoded(each, steps, objects) for each in encoded]
            if name == "member":
                declare_member(planner, *arguments)
            else:
                getattr(planner.draft, name)(*arguments)
        lines = [_line_at(place, prints) for place in entry.lines]
        if planner.array_kinds != entry.array_kinds or not _core.restore_draft(
            planner.draft, code, lines, entry.gradient_stops
        ):
            return None
        taken.slots.update({(steps[x], _core.Scalar[name]): slot for x, name, slot in entry.slots})
        taken.members.extend(steps[number] for number in entry.members)
        taken.used_fields.extend(objects[number] for number in entry.used_fields)
        taken.anchors.extend(objects[number] for number in entry.anchors)
        captures = Captures(history, Generality.NONE)
        captures.adopt(taken)
        return planner, captures


def _kinds_of_leaves(parameter: Parameter) -> list[_core.ParameterKind]:
    if parameter.kind is not Kind.pack:
        return [parameter.kind]
    return [kind for member in parameter.members for kind in _kinds_of_leaves(member)]


def _read(read: ModuleRead) -> object:
    return getattr(sys.modules[read[0]], read[1])


def _line_at(place: tuple[int, int], prints: Fingerprints) -> tuple[str, int]:
    source = prints.source_list[place[0]]
    return source.file, source.significant_lines[place[1]]


def _of_step(step: Step, of_dataclasses: set[Step], prints: Fingerprints) -> object:
    """All that the translation can have seen of a step's value."""
    value, check = step.value, step.check
    if check is Check.absent:
        return step.operands[1] in step.operands[0]
    if step in of_dataclasses:  # It is an argument, which the kernel's tables describe.
        described: object = prints.of(type(value))
    elif check is Check.same_as:
        described = value is step.expected.value
    elif check is Check.method:
        is_own = type(value) is MethodType and value.__self__ is step.operands[0].value
        described = is_own and prints.of(value.__func__)
    elif step.is_fixed:
        described = prints.of(value)
    else:  # A number that is an argument must still fit its type, as an equal one does.
        described = prints.of(value) if is_number(value) else prints.of_kind(value)
    if step.read is Read.attribute and step.operands[0] in of_dataclasses:
        return described, _of_annotation(step.operands[0].value, step.operands[1], prints)
    return described


def _of_annotation(owner: object, name: str, prints: Fingerprints) -> object:
    """It decides how a member of a dataclass is passed, if it means anything to kernels."""
    if not hasattr(owner, "__dataclass_fields__") or name not in member_annotations(type(owner)):
        return None
    parameter = parameter_of_member(owner, name, name)
    return parameter.kind.name, prints.of(parameter.annotation)


def _encoded(operand: Any, numbers: dict[Step, int], prints: Fingerprints) -> object:
    """A step's number, or a pair of a tag and what `_decoded` needs."""
    kind = type(operand)
    if kind is Step:
        return numbers[operand]
    if kind in _LITERALS or operand is Ellipsis:
        return "literal", operand
    if kind is slice or (kind in (tuple, list) and not prints.has_met(operand)):
        parts = (operand.start, operand.stop, operand.step) if kind is slice else operand
        return kind.__name__, [_encoded(part, numbers, prints) for part in parts]
    if isinstance(operand, np.integer):
        return "numpy", (operand.dtype.str, int(operand))
    if (name := known_code.name_of(operand)) is not None:
        return "named", name
    return "object", prints.number_of(operand)


def _decoded(encoded: Any, steps: list[Step], objects: list[Any]) -> Any:
    if type(encoded) is int:
        return steps[encoded]
    tag, data = encoded
    if tag == "literal":
        return sys.intern(data) if type(data) is str else data
    if tag == "object":
        return objects[data]
    if tag == "named":
        return known_code.named(data)
    if tag == "numpy":
        return np.dtype(data[0]).type(data[1])
    parts = [_decoded(part, steps, objects) for part in data]
    return slice(*parts) if tag == "slice" else tuple(parts) if tag == "tuple" else parts
