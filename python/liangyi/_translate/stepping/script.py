"""What the probes of a kernel mean: their lines, their callers, and the variables they show."""

from __future__ import annotations

import enum
import itertools
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, Protocol

import numpy as np

from liangyi import _core
from liangyi._base.primitives import dtype_of_scalar
from liangyi._translate.source import Source
from liangyi._translate.stepping.arrays import ArrayArgument, StructArrayArgument
from liangyi._values.matrix import Matrix, Vector
from liangyi._values.struct import struct_of

RESULT = "return"
"""The name under which a probe shows what a function returns."""


class Shown(Protocol):
    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        """Takes what it needs of the numbers that the probe has yielded."""


def values_of(
    shown: dict[Any, Shown], numbers: Iterator[Any], launch: _core.PausedLaunch
) -> dict[Any, Any]:
    return {name: each.value(numbers, launch) for name, each in shown.items()}


@dataclass
class Constant:
    constant: object

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return self.constant


@dataclass
class Numbers:
    shape: tuple[int, ...]
    scalar: _core.Scalar

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        if not self.shape:
            return next(numbers)
        dtype = dtype_of_scalar(self.scalar)
        entries = np.fromiter(numbers, dtype.numpy, int(np.prod(self.shape))).reshape(self.shape)
        return (Vector if len(self.shape) == 1 else Matrix)(entries, dtype)


@dataclass
class Items:
    kind: type
    items: list[Shown]

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return self.kind([each.value(numbers, launch) for each in self.items])


@dataclass
class Entries:
    entries: dict[Any, Shown]

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return values_of(self.entries, numbers, launch)


class Attributes(Entries):
    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return SimpleNamespace(**values_of(self.entries, numbers, launch))


@dataclass
class Members(Entries):
    methods: Any
    struct_type: Any

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return struct_of(values_of(self.entries, numbers, launch), self.methods, self.struct_type)


@dataclass
class Array:
    number: int
    rank: int
    scalar: _core.Scalar

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return ArrayArgument(launch, self.number, self.rank, dtype_of_scalar(self.scalar))


@dataclass
class StructArray(Entries):
    struct_type: Any

    def value(self, numbers: Iterator[Any], launch: _core.PausedLaunch) -> object:
        return StructArrayArgument(values_of(self.entries, numbers, launch), self.struct_type)


class Kind(enum.Enum):
    LINE = enum.auto()
    BREAKPOINT = enum.auto()
    VALUES = enum.auto()
    """It only brings the variables up to date."""


@dataclass
class Probe:
    location: int
    kind: Kind
    source: Source
    line: int
    call: int
    """The same for the probes of one inlined call."""
    caller: Probe | None
    """The one before the statement that has inlined it."""
    variables: dict[str, Shown]


class Script:
    """Native code knows it by its number, so that it keeps nothing of Python's alive."""

    _numbers = itertools.count(1)
    by_number: ClassVar[weakref.WeakValueDictionary[int, Script]] = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.probes: dict[int, Probe] = {}
        self.number = next(Script._numbers)
        Script.by_number[self.number] = self

    def ranks(self) -> list[tuple[int, int]]:
        """Each probe's location, and whether it is a breakpoint."""
        return [(at, int(probe.kind is Kind.BREAKPOINT)) for at, probe in self.probes.items()]
