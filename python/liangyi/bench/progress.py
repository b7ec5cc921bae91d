"""Shows how far a long run is, and the time left."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from liangyi.bench.tables import printable

_SECONDS_BETWEEN_LINES = 10


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call with the name of each piece of work, before it begins.

    Nothing is drawn between calls, since a thread that redraws would disturb the timings.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    bar = Progress(
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
    )
    task = bar.add_task("", total=total)
    start, last_line, done = time.monotonic(), -float("inf"), 0

    def begin(name: str) -> None:
        nonlocal last_line, done
        now = time.monotonic()
        left = round((now - start) / done * (total - done)) if done else None
        estimate = "" if left is None else f", {left // 60}:{left % 60:02} left"
        text = printable(f"{done}/{total}{estimate}: {name}")
        if console.is_terminal:
            bar.update(task, completed=done, description=text, refresh=True)
        elif now - last_line > _SECONDS_BETWEEN_LINES:
            note(text)
            last_line = now
        done += 1

    with bar if console.is_terminal else contextlib.nullcontext():
        yield begin
