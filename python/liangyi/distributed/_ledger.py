"""Remembers which values are whole totals already, so that `all_reduce` never counts one again."""

from __future__ import annotations

import collections
import operator
import weakref
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from liangyi._translate.steps import TaggedNumber
from liangyi.ad._recording import paused

_RECENT = 64
_MOST_COMPARED = 4096  # Entries of a container whose later changes are noticed.

#: What kernels with no distributed field have returned of late, in a job of several ranks.
plain_results: collections.deque[float] = collections.deque(maxlen=_RECENT)


class Receipt:
    """Stands for the calls of kernels whose totals have gone into a value."""

    __slots__ = ("calls",)

    def __init__(self, calls: int = 1) -> None:
        self.calls = calls

    def take(self) -> int:
        calls, self.calls = self.calls, 0
        return calls


class Total(TaggedNumber):
    """A number that a kernel has made of whole totals, or a sum of multiples of such."""

    receipt: Receipt
    is_mixed: bool  # Something else has been added, which may be one rank's own.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(plain(self)), (plain(self),)

    def __neg__(self) -> Any:
        return _tagged(-plain(self), self.receipt, self.is_mixed)


class _WholeFloat(Total, float):
    pass


class _WholeInt(Total, int):
    pass


def plain(value: Any) -> Any:
    if isinstance(value, Total):
        return float.__pos__(value) if isinstance(value, float) else int.__pos__(value)  # type: ignore[arg-type]
    return value


def _tagged(value: Any, receipt: Receipt, is_mixed: bool = False) -> Any:
    if type(value) not in (int, float):
        return value
    total: Total = _WholeFloat(value) if isinstance(value, float) else _WholeInt(value)
    total.receipt, total.is_mixed = receipt, is_mixed
    return total


def _arithmetic(function: Callable[[Any, Any], Any], is_reflected: bool) -> Callable[..., Any]:
    def method(self: Total, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        operands = (other, self) if is_reflected else (self, other)
        result = function(*map(plain, operands))
        totals = [each for each in operands if isinstance(each, Total)]
        if function in (operator.add, operator.sub):
            is_linear = len(totals) == 2 or other == 0
        else:
            is_linear = len(totals) == 1 and (function is operator.mul or not is_reflected)
        receipt = Receipt(sum(each.receipt.take() for each in totals))
        return _tagged(result, receipt, not is_linear or any(each.is_mixed for each in totals))

    return method


for _function in (operator.add, operator.sub, operator.mul, operator.truediv):
    setattr(Total, f"__{_function.__name__}__", _arithmetic(_function, False))
    setattr(Total, f"__r{_function.__name__}__", _arithmetic(_function, True))


class _Holder(NamedTuple):
    reference: weakref.ref[Any]
    receipt: Receipt
    checksum: int | None


class Ledger:
    """The totals that kernels have given out on one team."""

    def __init__(self) -> None:
        #: The calls whose totals `all_reduce` has not been shown, which may come to it in disguise.
        self.open_calls = 0
        self.recent: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self._holders: dict[int, _Holder] = {}

    def issue(
        self,
        scalars: list[Any],
        make_result: Callable[[list[Any]], Any],
        containers: Iterable[Any],
        is_whole: bool,
    ) -> Any:
        """Notes a call that has combined totals, and gives its result."""
        self.open_calls += 1
        self.recent.extend(scalars)
        if not is_whole:
            for container in containers:
                _checksum(container, self.recent)
            return make_result(scalars)
        receipt = Receipt()
        for container in containers:
            earlier = self._holders.get(id(container))
            receipt.calls += earlier.receipt.take() if earlier else 0
            self._hold(container, receipt)
        result = make_result([_tagged(each, receipt) for each in scalars])
        for each in result if isinstance(result, list) else [result]:
            if hasattr(each, "entries"):
                self._hold(each, receipt)
        return result

    def claim(self, value: object) -> bool | None:
        """Whether a value is made of whole totals alone, or None if it shows no sign of any."""
        if isinstance(value, list | tuple):
            claims = [self.claim(each) for each in value]
            return None if claims.count(None) == len(claims) else all(claims)
        if isinstance(value, Total):
            self.open_calls -= value.receipt.take()
            return not value.is_mixed
        holder = self._holders.get(id(value))
        if holder is None:
            return None
        self.open_calls -= holder.receipt.take()
        if not hasattr(value, "entries"):  # What it is given next may be each rank's own.
            del self._holders[id(value)]
        return holder.checksum == _checksum(value)

    def _hold(self, value: object, receipt: Receipt) -> None:
        key, holders = id(value), self._holders
        reference = weakref.ref(value, lambda _: holders.pop(key, None))
        holders[key] = _Holder(reference, receipt, _checksum(value, self.recent))


def _checksum(value: Any, seen: collections.deque[float] | None = None) -> int | None:
    if np.prod(getattr(value, "shape", ())) > _MOST_COMPARED:
        return None
    with paused():
        array = np.ascontiguousarray(value.to_numpy() if hasattr(value, "to_numpy") else value)
    if seen is not None and array.size <= _RECENT // 4:
        seen.extend(array.ravel().tolist())
    return zlib.crc32(array.tobytes())
