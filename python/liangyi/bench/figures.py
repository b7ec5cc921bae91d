"""Summarises samples, and spells the numbers."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

_NORMAL_DEVIATIONS_PER_MAD = 1.4826


def spread(samples: Sequence[float]) -> float | None:
    """The standard deviation over the median, estimated so that one outlier does not move it."""
    if len(samples) < 2 or (middle := statistics.median(samples)) <= 0:
        return None
    deviation = statistics.median(abs(sample - middle) for sample in samples)
    return _NORMAL_DEVIATIONS_PER_MAD * deviation / middle


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    for unit, per_second in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * per_second >= 0.9995:
            return f"{three_digits(seconds * per_second)} {unit}"
    return f"{three_digits(seconds * 1e9)} ns"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 9.95 else f"{ratio:.{1 if ratio >= 2 else 2}f}x"
