"""Refuses a number that an integer element would wrap."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from liangyi import _core


def require_fit(container: Any, element: np.ndarray) -> None:
    """`element` has one number, or one for each component. A float counts as its whole part."""
    dtypes = getattr(container, "_dtypes", None) or [container._dtype]
    if not any(dtype.is_integral for dtype in dtypes):
        return
    count = max(len(dtypes), element.size)
    pairs = zip(itertools.cycle(dtypes), itertools.cycle(element.ravel().tolist()))
    for dtype, number in itertools.islice(pairs, count):
        if dtype.is_integral and dtype.bits > 1:
            if not math.isfinite(number):
                raise OverflowError(f"{number} does not fit in {dtype}")
            _core.require_fit(int(number), dtype.scalar)
