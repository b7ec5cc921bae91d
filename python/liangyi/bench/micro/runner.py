"""Measures cases in workers, so that a crash or a hang costs one case."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from typing import Any

from liangyi._roofline.roofs import Roofs
from liangyi.bench import figures
from liangyi.bench.errors import NotApplicable
from liangyi.bench.libraries import Library
from liangyi.bench.micro.roofs import limit
from liangyi.bench.micro.selection import Tags
from liangyi.bench.process import Worker, WorkerError

_CASES_PER_WORKER = 100  # In case a library keeps memory across ti.init.


class Pace:
    """Shares out the time of `--quick`, after what compiling and checking have been taking."""

    GOAL, SHORTEST, LONGEST = 280.0, 0.01, 0.2

    def __init__(self, cases: int) -> None:
        self._cases = cases
        self._budgets: list[float] = []
        self._start = time.monotonic()

    def next_budget(self) -> float:
        elapsed, done = time.monotonic() - self._start, len(self._budgets)
        overhead = max(elapsed - sum(self._budgets), 0) / max(done, 1)
        fair = (self.GOAL - elapsed) / (self._cases - done) - overhead
        self._budgets.append(min(max(fair, self.SHORTEST), self.LONGEST))
        return self._budgets[-1]


class Runner:
    """One library on one arch."""

    def __init__(
        self, library: Library, arch: str, plan_files: Sequence[str], roofs: Roofs | None
    ) -> None:
        self._library = library
        self._arch = arch
        self._plan_files = list(plan_files)
        self._roofs = roofs
        self._worker: Worker | None = None
        self._cases = 0

    def measure(self, tags: Tags, repeats: int, budget: float | None) -> dict[str, Any]:
        """A case's entry in the file of its plan, but for the tags."""
        self._cases += 1
        if self._cases % _CASES_PER_WORKER == 0:
            self.close()
        try:
            if self._worker is None:
                self._worker = self._library.worker()
                self._worker.ask("start", arch="cpu", threads=self._library.threads)
            return self._entry(
                **self._worker.ask(
                    "measure_case",
                    plan_files=self._plan_files,
                    tags=tags,
                    arch=self._arch,
                    repeats=repeats,
                    budget=budget,
                )
            )
        except NotApplicable as reason:
            return {"result": None, "skipped": str(reason)}
        except WorkerError as error:
            self.close()
            return {"result": None, "error": str(error)}

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def _entry(
        self, samples: list[float], launches: int, work: dict[str, int], dtype: str
    ) -> dict[str, Any]:
        result = statistics.median(samples)
        seconds = result / 1000
        moved = work["read"] + work["written"] + 2 * work["updated"]
        entry = {
            "result": result,
            "samples": samples,
            "launches": launches,
            "spread": figures.spread(samples),
            "gb_per_s": moved / seconds / 1e9 if moved else None,
            "gflop_per_s": work["operations"] / seconds / 1e9 if work["operations"] else None,
        }
        if self._roofs and (least := limit(self._roofs, dtype, **work)):
            entry |= {"roof_share": least.seconds / seconds, "roof": least.bound}
        return entry
