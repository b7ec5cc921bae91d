"""Sets two runs side by side."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from liangyi.bench import figures, storage
from liangyi.bench.apps import record
from liangyi.bench.libraries import OURS
from liangyi.bench.results import reading
from liangyi.bench.results.model import INFO, MERGED, SUITE


@dataclass(frozen=True)
class Timing:
    seconds: float | None
    spread: float | None = None
    failed: bool = False


@dataclass(frozen=True)
class Change:
    name: str
    before: Timing
    after: Timing

    @property
    def ratio(self) -> float | None:
        before, after = self.before.seconds, self.after.seconds
        return after / before if before and after else None

    @property
    def noise(self) -> float | None:
        """Two standard deviations of the ratio of one sample to another."""
        known = [each.spread for each in (self.before, self.after) if each.spread is not None]
        return 2 * math.hypot(*known) if known else None

    def verdict(self, threshold: float) -> str:
        if self.ratio is None:
            return "fails" if self.after.failed and self.before.seconds else ""
        factor = max(self.ratio, 1 / self.ratio)
        if factor <= 1 + threshold:
            return ""
        if factor <= 1 + (self.noise or 0):
            return "within noise"
        return "slower" if self.ratio > 1 else "faster"


def geometric_mean(changes: list[Change]) -> float | None:
    ratios = [change.ratio for change in changes if change.ratio]
    return statistics.geometric_mean(ratios) if ratios else None


def timings(path: Path) -> dict[str, Timing]:
    """Of a folder of microbenchmarks, a merged file, or a record of applications."""
    if path.is_dir():
        is_record = (path / record.FILE_NAME).exists()
        is_record &= not any((path / name).exists() for name in (INFO, MERGED))
    else:
        is_record = path.exists() and "format" in storage.read_object(path)
    return _of_apps(path) if is_record else _of_cases(path)


def _of_cases(path: Path) -> dict[str, Timing]:
    return {
        f"{arch} {name}" if suite == SUITE else f"{suite} {arch} {name}": Timing(
            case["result"] and case["result"] / 1000, case.get("spread"), "error" in case
        )
        for suite, arch, _, plan in reading.read(path).plans()
        for name, case in plan.cases.items()
    }


def _of_apps(path: Path) -> dict[str, Timing]:
    """The title is part of the name, so that different sizes are never compared."""
    results = record.load(path)
    return {
        f"{results.settings.get('arch')} {name} ({app.title})": Timing(
            ours.median(app.figure),
            figures.spread(ours.samples.get(app.figure, [])),
            ours.status == "failed",
        )
        for name, app in results.apps.items()
        if (ours := app.libraries.get(OURS))
    }
