"""The ranks of one communicator, and waiting for them without hanging or hogging a core."""

from __future__ import annotations

import os
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")

NOTICE_TAG, BULK_TAG, FIRST_FREE_TAG = range(3)

_MESSAGE_BYTES = 2**30  # MPI counts in 32 bits.
_POLLING_SECONDS = 0.002  # A longer wait sleeps.
_PATIENCE_SECONDS = 0.25  # A longer wait asks whether the others are at the same call.
_REMEMBERED_CALLS = 1024
_END = "the end of the program"


class Team:
    """Moves bytes among ranks. With one rank it needs no MPI.

    All ranks must make the same calls in the same order. Each numbers its calls, and one that has
    waited long, or is ending, tells the next rank where it is. If any two ranks disagree, then two
    that follow each other do, so the mistake is an error and not a deadlock.
    """

    def __init__(self, comm: Any) -> None:
        self.size: int = 1 if comm is None else comm.Get_size()
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.comm: Any = comm.Dup() if self.size > 1 else None
        self._count = 0
        self._calls = [""] * _REMEMBERED_CALLS
        self._heard = (0, "")
        self._notices: list[Any] = []
        self._next_tag = 0

    def new_tag(self) -> int:
        """A tag for one stream of messages. MPI promises only 15 bits."""
        self._next_tag += 1
        return FIRST_FREE_TAG + self._next_tag % 32000

    def begin(self, call: str) -> None:
        """Announces a call that all ranks make."""
        self._count += 1
        self._calls[self._count % _REMEMBERED_CALLS] = call

    def wait(self, requests: list[Any]) -> None:
        if requests:
            all_done = type(requests[0]).Testall
            if not all_done(requests):
                self._wait_until(lambda: all_done(requests))

    def send(self, array: np.ndarray, to: int, tag: int = BULK_TAG) -> list[Any]:
        return [self.comm.Isend(piece, to, tag) for piece in pieces(array)]

    def receive(self, array: np.ndarray, source: int, tag: int = BULK_TAG) -> list[Any]:
        return [self.comm.Irecv(piece, source, tag) for piece in pieces(array)]

    def broadcast(self, array: np.ndarray, root: int) -> None:
        if self.size > 1:
            self.wait([self.comm.Ibcast(piece, root) for piece in pieces(array)])

    def reduce(self, array: np.ndarray, operation: str) -> np.ndarray:
        """Combines a contiguous array over all ranks. `operation` is MPI's name, such as "SUM"."""
        if self.size == 1:
            return array.copy()
        from mpi4py import MPI

        result = np.empty_like(array)
        given, made = array.reshape(-1), result.reshape(-1)
        step = _MESSAGE_BYTES // array.itemsize
        parts = (slice(start, start + step) for start in range(0, array.size, step))
        self.wait([self.comm.Iallreduce(given[s], made[s], getattr(MPI, operation)) for s in parts])
        return result

    def share(self, value: _Result) -> list[_Result]:
        """The small value of each rank."""
        if self.size == 1:
            return [value]
        mine = np.frombuffer(pickle.dumps(value), np.uint8)
        length, lengths = np.array([mine.size]), np.empty(self.size, int)
        self.wait([self.comm.Iallgather(length, lengths)])
        joined = np.empty(lengths.sum(), np.uint8)
        self.wait([self.comm.Iallgatherv(mine, [joined, lengths])])
        return [pickle.loads(part.data) for part in np.split(joined, lengths.cumsum()[:-1])]

    def together(self, action: Callable[[], _Result]) -> _Result:
        """Runs a step on each rank. If it fails on any, it raises on all, which stay in step."""
        try:
            result = action()
        except Exception as error:
            self._first_failure(error)
            raise
        if (failure := self._first_failure(None)) is not None:
            raise failure
        return result

    def _first_failure(self, mine: Exception | None) -> Exception | None:
        if not self.reduce(np.array([mine is not None], np.int32), "MAX")[0]:
            return None
        reports = self.share(None if mine is None else _portable(mine))
        return next(report for report in reports if report is not None)

    def announce_end(self) -> None:
        if self.size > 1:
            self.begin(_END)
            self._tell_next()

    def await_end(self) -> None:
        """Returns once the rank before this one has ended too. Raises if they disagree."""
        if self.size > 1:
            while self._heard != (self._count, _END):
                self._listen()
                time.sleep(0.002)
            for notice in self._notices:
                notice.wait()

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
                    self._tell_next()
                    has_told = True
                self._listen()

    def _tell_next(self) -> None:
        here = self._count, self._calls[self._count % _REMEMBERED_CALLS]
        self._notices = [notice for notice in self._notices if not notice.Test()]
        self._notices.append(self.comm.isend(here, (self.rank + 1) % self.size, NOTICE_TAG))

    def _listen(self) -> None:
        previous = (self.rank - 1) % self.size
        while (message := self.comm.improbe(previous, NOTICE_TAG)) is not None:
            self._heard = message.recv()
        count, theirs = self._heard
        if count > self._count:
            return
        is_forgotten = count <= self._count - _REMEMBERED_CALLS
        if is_forgotten and theirs != _END:
            return
        ours = "another call" if is_forgotten else self._calls[count % _REMEMBERED_CALLS]
        if ours != theirs:
            raise RuntimeError(
                f"the ranks are out of step: rank {previous} came to {theirs} where rank "
                f"{self.rank} came to {ours}. Every rank must make the same calls on a grid, in "
                "the same order"
            )


def pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """The bytes of a contiguous array, in parts that each fit a message."""
    assert array.flags.c_contiguous
    flat = array.reshape(-1).view(np.uint8)
    return (flat[start : start + _MESSAGE_BYTES] for start in range(0, flat.size, _MESSAGE_BYTES))


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
