"""Numbers as people read them."""

from __future__ import annotations

import math
from collections.abc import Sequence


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    if value == 0:
        return "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def _scaled(value: float, units: Sequence[str]) -> str:
    power = 0
    while value >= 999.5 and power + 1 < len(units):
        value, power = value / 1000, power + 1
    text = f"{value:.0f}" if power == 0 and value % 1 == 0 else figure(value)
    return f"{text} {units[power]}".strip()


def duration(seconds: float) -> str:
    if math.isinf(seconds):
        return "never"
    return _scaled(seconds * 1e9, ("ns", "us", "ms", "s")) if seconds else "0"


def count(value: float) -> str:
    return _scaled(value, ("", "k", "M", "G", "T", "P"))


def traffic(size: float) -> str:
    """In powers of 1,000, like a bandwidth."""
    return _scaled(size, ("B", "kB", "MB", "GB", "TB", "PB"))


def working_set(size: float) -> str:
    """In powers of 1,024, like a cache and the names of the probe's cases."""
    for unit, name in ((2**30, "GB"), (2**20, "MB"), (2**10, "KB")):
        if size >= unit:
            return f"{size / unit:.4g}{name}"
    return f"{size:g}B"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"
