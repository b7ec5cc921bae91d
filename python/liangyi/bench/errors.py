"""What can go wrong in a benchmark."""

from __future__ import annotations


class BenchError(Exception):
    """A mistake in a command or a file, which needs no traceback."""


class NotApplicable(Exception):
    """Raised while a case is prepared, to say that it cannot run here. Its result is null."""
