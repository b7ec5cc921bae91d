"""Liangyi and its peers, and which of them can run here."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from liangyi.bench.errors import BenchError, NotApplicable
from liangyi.bench.process import Worker, WorkerError

OURS = "liangyi"
SAME_SOURCE = ("taichi", "quadrants")
PEERS = (*SAME_SOURCE, "numba", "warp", "numpy")


def title_of(name: str) -> str:
    return "NumPy" if name == "numpy" else name.capitalize()


@dataclass(frozen=True)
class Library:
    name: str
    python: str
    version: str
    threads: int
    timeout: float

    def worker(self) -> Worker:
        return Worker(self.python, self.name, self.timeout)


def find(
    wishes: Sequence[str], allowed: Collection[str], threads: int | None, timeout: float
) -> tuple[list[Library], list[str]]:
    """Liangyi and each `NAME` or `NAME=PYTHON` that starts, with a note for each that does not."""
    pythons = {}
    for wish in wishes:
        name, _, python = wish.partition("=")
        if name not in allowed:
            raise BenchError(f"--vs takes {', '.join(allowed)}, not {name!r}")
        pythons[name] = os.path.expanduser(python) or sys.executable
    try:
        found = [_start(OURS, sys.executable, threads, timeout)]
    except (WorkerError, NotApplicable) as error:
        raise BenchError(f"Liangyi does not start: {error}") from None
    notes = []
    for name, python in pythons.items():
        try:
            found.append(_start(name, python, found[0].threads, timeout))
        except (WorkerError, NotApplicable) as error:
            advice = f"--vs {name}=PYTHON names a Python that has it"
            notes.append(f"{title_of(name)} is skipped: {error}; {advice}")
    return found, notes


def _start(name: str, python: str, threads: int | None, timeout: float) -> Library:
    with Worker(python, name, timeout) as worker:
        facts = worker.ask("start", arch="cpu", threads=threads)
        return Library(name, python, worker.ask("version"), facts["threads"], timeout)
