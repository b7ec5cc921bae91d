"""What an application hands to the harness."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Program:
    """An application whose data is allocated, and whose timed kernels are not compiled yet."""

    run: Callable[[], Any]
    result: Callable[[], Any]
    """An array that depends on all that `run` computes. It is compared between libraries."""
    reset: Callable[[], Any] | None = None
    """Loads the first state of a simulation, so that every library times the same steps."""
