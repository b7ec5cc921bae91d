"""The ranks of one communicator, and waiting for them without hanging or hogging a core."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from liangyi.distributed._journal import (
    END,
    STAMP_BYTES,
    Journal,
    disagreement,
    plain_call,
    unexplained,
)
from liangyi.distributed._ledger import Ledger

_Result = TypeVar("_Result")

NOTICE_TAG, BULK_TAG, HALO_TAG = range(3)

_MESSAGE_BYTES = 2**30  # MPI counts in 32 bits.
_MEETING_BYTES = 256
_MEETING_HEADER = STAMP_BYTES + 8
#: What a meeting carries for each rank with no further collective.
SMALL_BYTES = _MEETING_BYTES - _MEETING_HEADER
_POLLING_SECONDS = 0.002  # A longer wait sleeps.
_PATIENCE_SECONDS = 0.25  # A longer wait asks whether the others are at the same call.


class Traffic(NamedTuple):
    """What a rank has sent."""

    messages: int
    bytes: int
    collectives: int


class Team:
    """Moves bytes among ranks. With one rank it needs no MPI.

    All ranks must make the same calls in the same order. Each keeps a journal of them, whose stamp
    goes with every meeting and exchange. One that has waited long, or is ending, shows its journal
    to the next rank. If any two ranks disagree, then two that follow each other do, so the mistake
    is an error and not a deadlock.
    """

    def __init__(self, comm: Any) -> None:
        self.size: int = 1 if comm is None else comm.Get_size()
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.comm: Any = comm.Dup() if self.size > 1 else None
        self.journal = Journal()
        self.ledger = Ledger()
        #: The kernels whose code the ranks have compared.
        self.compared: set[bytes] = set()
        #: Counts the times that Python may have let one rank alone change a cell near a cut.
        self.doubts = 0
        #: The exchanges under way, whose buffers MPI is using.
        self.flights: set[object] = set()
        self._messages = self._bytes = self._collectives = 0
        self._fields = 0
        self._has_heard_end = False
        self._notices: list[Any] = []
        self._mine = bytearray(_MEETING_BYTES)
        self._everyones = bytearray(_MEETING_BYTES * self.size)

    @property
    def traffic(self) -> Traffic:
        return Traffic(self._messages, self._bytes, self._collectives)

    def new_number(self) -> int:
        """By which all ranks know a field."""
        self._fields += 1
        return self._fields

    def begin(self, call: str) -> None:
        """Announces a call that all ranks make."""
        self.journal.add(plain_call(call))

    def wait(self, requests: list[Any]) -> None:
        if requests:
            all_done = type(requests[0]).Testall
            if not all_done(requests):
                self._wait_until(lambda: all_done(requests))

    def send(self, array: np.ndarray, to: int, tag: int = BULK_TAG) -> list[Any]:
        self._messages += 1
        self._bytes += array.nbytes
        return [self.comm.Isend(piece, to, tag) for piece in pieces(array)]

    def receive(self, array: np.ndarray, source: int, tag: int = BULK_TAG) -> list[Any]:
        return [self.comm.Irecv(piece, source, tag) for piece in pieces(array)]

    def swap(
        self, call: str, outgoing: Mapping[int, np.ndarray], incoming: Mapping[int, np.ndarray]
    ) -> None:
        """Sends contiguous arrays to some ranks and fills others from some, with stamps."""
        self.begin(call)
        stamp = np.frombuffer(self.journal.stamp(), np.uint8)
        rooms = {k: np.empty(STAMP_BYTES + array.nbytes, np.uint8) for k, array in incoming.items()}
        sent = {k: np.concatenate([stamp, *pieces(array)]) for k, array in outgoing.items()}
        requests = [each for k, room in rooms.items() for each in self.receive(room, k, HALO_TAG)]
        requests += [each for k, data in sent.items() for each in self.send(data, k, HALO_TAG)]
        self.wait_for_stamps(requests, rooms, stamp.tobytes())
        for other, room in rooms.items():
            incoming[other].reshape(-1).view(np.uint8)[:] = room[STAMP_BYTES:]

    def wait_for_stamps(
        self, requests: list[Any], incoming: Mapping[int, np.ndarray], stamp: bytes
    ) -> None:
        """Raises unless each message begins with the stamp."""
        try:
            self.wait(requests)
        except RuntimeError as error:
            if hasattr(error, "Get_error_class"):  # MPI's own, as for a message that is too long.
                self._dispute(incoming)
            raise
        for other, message in incoming.items():
            if message.data[:STAMP_BYTES] != stamp:
                self._dispute([other])

    def meet(self, data: bytes = b"") -> list[bytes]:
        """The data of each rank. Every rank raises if their journals differ.

        Its first message has one size whatever the call, so any other collective comes after it.
        """
        if self.size == 1:
            return [data]
        header = self.journal.stamp() + len(data).to_bytes(8, "little")
        self._mine[:] = (header + data[:SMALL_BYTES]).ljust(_MEETING_BYTES)
        self._collect([self.comm.Iallgather(self._mine, self._everyones)])
        joined = bytes(self._everyones)
        starts = range(0, len(joined), _MEETING_BYTES)
        if any(not joined.startswith(header[:STAMP_BYTES], start) for start in starts):
            self._settle()
        lengths = [
            int.from_bytes(joined[k + STAMP_BYTES : k + _MEETING_HEADER], "little") for k in starts
        ]
        if max(lengths) > SMALL_BYTES:
            return self._gather(data, np.array(lengths))
        return [
            joined[start + _MEETING_HEADER : start + _MEETING_HEADER + length]
            for start, length in zip(starts, lengths, strict=True)
        ]

    def share(self, value: _Result) -> list[_Result]:
        """The small value of each rank."""
        if self.size == 1:
            return [value]
        return [pickle.loads(data) for data in self.meet(pickle.dumps(value))]

    def together(self, action: Callable[[], _Result]) -> _Result:
        """Runs a step on each rank. If it fails on any, it raises on all, which stay in step."""
        try:
            result = action()
        except Exception as error:
            self.share(portable(error))
            raise
        for failure in self.share(None):
            if failure is not None:
                raise failure
        return result

    def broadcast(self, array: np.ndarray, root: int) -> None:
        if self.size > 1:
            self._collect([self.comm.Ibcast(piece, root) for piece in pieces(array)])

    def reduce(self, array: np.ndarray, operation: str) -> np.ndarray:
        """Combines a contiguous array over all ranks. `operation` is MPI's name, such as "SUM"."""
        if self.size == 1:
            return array.copy()
        from mpi4py import MPI

        result = np.empty_like(array)
        given, made = array.reshape(-1), result.reshape(-1)
        step = _MESSAGE_BYTES // array.itemsize
        parts = (slice(start, start + step) for start in range(0, array.size, step))
        kind = getattr(MPI, operation)
        self._collect([self.comm.Iallreduce(given[s], made[s], kind) for s in parts])
        return result

    def _dispute(self, others: Iterable[int]) -> NoReturn:
        """Finds out why a message from one of these ranks does not have this rank's stamp."""
        asked = set(others)
        for other in asked:
            self._tell(other, wants_answer=True)
        while asked:
            asked -= self._listen()
            time.sleep(0.002)
        raise unexplained()

    def announce_end(self) -> None:
        if self.size > 1:
            self.journal.add(END)
            self._tell((self.rank + 1) % self.size)

    def await_end(self) -> None:
        """Returns once the rank before this one has ended too. Raises if they disagree."""
        if self.size > 1:
            while not self._has_heard_end:
                self._listen()
                time.sleep(0.002)
            for notice in self._notices:
                notice.wait()

    def _collect(self, requests: list[Any]) -> None:
        self._collectives += 1
        self.wait(requests)

    def _gather(self, data: bytes, lengths: np.ndarray) -> list[bytes]:
        joined = np.empty(lengths.sum(), np.uint8)
        self._collect([self.comm.Iallgatherv(np.frombuffer(data, np.uint8), [joined, lengths])])
        return [part.tobytes() for part in np.split(joined, lengths.cumsum()[:-1])]

    def _settle(self) -> NoReturn:
        """All ranks have met, and seen that they disagree. They go on from a common start."""
        data = pickle.dumps((self.journal.count, list(self.journal.entries)))
        length, lengths = np.array([len(data)]), np.empty(self.size, int)
        self._collect([self.comm.Iallgather(length, lengths)])
        counts, journals = zip(*map(pickle.loads, self._gather(data, lengths)), strict=True)
        self.journal = Journal(max(counts) + 1)
        self.compared.clear()
        self.doubts += 1
        for other in range(1, self.size):
            if (error := disagreement({0: journals[0], other: journals[other]})) is not None:
                raise error
        raise unexplained()

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        start = time.perf_counter()
        has_told = False
        while not is_done():
            waited = time.perf_counter() - start
            if waited < _POLLING_SECONDS:
                os.sched_yield()
                continue
            time.sleep(min(waited / 32, 0.002))
            if waited > _PATIENCE_SECONDS:
                if not has_told:
                    self._tell((self.rank + 1) % self.size)
                    has_told = True
                self._listen(is_done)

    def _tell(self, other: int, wants_answer: bool = False) -> None:
        notice = self.rank, wants_answer, list(self.journal.entries)
        self._notices = [each for each in self._notices if not each.Test()]
        self._notices.append(self.comm.isend(notice, other, NOTICE_TAG))

    def _listen(self, is_done: Callable[[], bool] = lambda: False) -> set[int]:
        """Raises if another rank's journal differs. Gives those that it has heard from."""
        heard = set()
        while (message := self.comm.improbe(tag=NOTICE_TAG)) is not None:
            other, wants_answer, entries = message.recv()
            heard.add(other)
            self._has_heard_end |= bool(entries) and entries[-1].call == END
            if wants_answer:
                self._tell(other)
            error = disagreement({self.rank: self.journal.entries, other: entries})
            if error is not None and not is_done():
                raise error
        return heard


def pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """The bytes of a contiguous array, in parts that each fit a message."""
    assert array.flags.c_contiguous
    flat = array.reshape(-1).view(np.uint8)
    return (flat[start : start + _MESSAGE_BYTES] for start in range(0, flat.size, _MESSAGE_BYTES))


def portable(error: BaseException) -> BaseException:
    """The error, or if it cannot be sent to another rank one with its words."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
