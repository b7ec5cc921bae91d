"""What a rank has done that all must do alike, so that any message can carry a proof of it."""

from __future__ import annotations

import collections
import functools
import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liangyi._base.errors import TaichiRuntimeError

_REMEMBERED = 256
_STAMP = struct.Struct("<QQ")
STAMP_BYTES = _STAMP.size


class Call(NamedTuple):
    """A kind of call. Each one adds 8 bytes for each of the `values`."""

    text: str
    key: bytes
    #: What each value is, and NumPy's name for its type unless it is only a hash.
    values: tuple[tuple[str, str], ...] = ()
    #: What may explain a difference in `key`, the best first, and whether to show each.
    facts: tuple[tuple[str, object, bool], ...] = ()


class Entry(NamedTuple):
    number: int
    digest: int
    call: Call
    data: bytes


@functools.lru_cache(1024)
def plain_call(text: str) -> Call:
    return Call(text, text.encode())


END = plain_call("the end of the program")


class Journal:
    """Numbers the calls, and keeps a running digest and the latest entries."""

    def __init__(self, count: int = 0) -> None:
        self.count = count
        self.entries: collections.deque[Entry] = collections.deque(maxlen=_REMEMBERED)
        self._digest = 0

    def add(self, call: Call, data: bytes = b"") -> None:
        self.count += 1
        self._digest = zlib.crc32(data, zlib.crc32(call.key, self._digest))
        self.entries.append(Entry(self.count, self._digest, call, data))

    def stamp(self) -> bytes:
        return _STAMP.pack(self.count, self._digest)


def disagreement(journals: dict[int, Sequence[Entry]]) -> TaichiRuntimeError | None:
    """The first difference between the latest entries of two ranks, if they show one."""
    (rank, ours), (other, theirs) = sorted(journals.items())
    by_number = {entry.number: entry for entry in theirs}
    for mine in ours:
        if mine.number in by_number and mine.digest != by_number[mine.number].digest:
            return TaichiRuntimeError(_difference(rank, mine, other, by_number[mine.number]))
    for (ended, first), (going, second) in (
        ((rank, ours), (other, theirs)),
        ((other, theirs), (rank, ours)),
    ):
        if first and second and first[-1].call == END and first[-1].number < second[0].number:
            return TaichiRuntimeError(_out_of_step(ended, END.text, going, "another call"))
    return None


def unexplained() -> TaichiRuntimeError:
    return TaichiRuntimeError(
        f"the ranks fell out of step more than {_REMEMBERED} calls ago. Every rank must make the "
        "same calls on a grid and its fields, with the same arguments and in the same order"
    )


def _difference(rank: int, mine: Entry, other: int, theirs: Entry) -> str:
    if mine.call.text != theirs.call.text:
        return _out_of_step(other, theirs.call.text, rank, mine.call.text)

    def differs(what: str, a: object, b: object, is_shown: bool) -> str:
        values = f"is {a} on rank {rank} and {b} on rank {other}"
        return (
            f"in {mine.call.text}, {what} "
            f"{values if is_shown else f'differs between rank {rank} and rank {other}'}. Each rank "
            "runs its share of the same loops, so all must give the same; to divide the work "
            "yourself, loop over the grid's ndrange(...) or test its owns(...)"
        )

    if mine.call.key != theirs.call.key:
        facts = [{what: value for what, value, _ in each.call.facts} for each in (mine, theirs)]
        for what, _, is_shown in (*mine.call.facts, *theirs.call.facts):
            if facts[0].get(what) != facts[1].get(what):
                return differs(what, facts[0].get(what), facts[1].get(what), is_shown)
        return differs("a value that it captures", None, None, False)
    for k, (what, dtype) in enumerate(mine.call.values):
        a, b = (entry.data[8 * k : 8 * k + 8] for entry in (mine, theirs))
        if a != b:
            shown = [np.frombuffer(bits, dtype or "u8", 1)[0] for bits in (a, b)]
            return differs(what, str(shown[0]), str(shown[1]), bool(dtype))
    return str(unexplained())


def _out_of_step(rank: int, call: str, other: int, other_call: str) -> str:
    return (
        f"the ranks are out of step: rank {rank} came to {call} where rank {other} came to "
        f"{other_call}. Every rank must make the same calls on a grid, launch the same kernels on "
        "its fields and change them in the same way, in the same order"
    )
