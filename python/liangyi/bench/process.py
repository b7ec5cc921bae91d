"""Starts a worker under a library's own Python, and sends it requests."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from liangyi.bench.errors import NotApplicable

_ENTRY = Path(__file__).parent / "worker" / "entry.py"
# The first two would overrule the arch that we ask for. An installed package has its bytecode.
_UNSET = ("TI_ARCH", "QD_ARCH", "PYTHONDONTWRITEBYTECODE")


class WorkerError(Exception):
    """A request failed. The worker may be in any state, so it is not used again."""


class Worker:
    def __init__(self, python: str, library: str, timeout: float) -> None:
        self._timeout = timeout
        environment = {name: text for name, text in os.environ.items() if name not in _UNSET}
        environment["TI_SKIP_VERSION_CHECK"] = "ON"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [python, str(_ENTRY), library],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment,
            )
        except OSError as error:
            self._log.close()
            raise WorkerError(f"cannot run {python}: {error.strerror}") from None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, request: str, **arguments: object) -> Any:
        """Calls the method `request` of the worker's `Session`."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with contextlib.suppress(BrokenPipeError):
            requests.write(json.dumps([request, arguments]).encode() + b"\n")
            requests.flush()
        if not select.select([replies], [], [], self._timeout)[0]:
            raise WorkerError(f"no answer in {self._timeout:g} s; --timeout allows more")
        if not (line := replies.readline()):
            raise WorkerError(self._cause_of_death())
        try:
            outcome, value = json.loads(line)
        except (ValueError, TypeError):
            raise WorkerError(f"the process answered {line!r:.80}; is it Python?") from None
        if outcome == "not_applicable":
            raise NotApplicable(value)
        if outcome == "error":
            raise WorkerError(value)
        return value

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(BrokenPipeError):
                assert stream
                stream.close()

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip()[-600:]
        ending = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        return f"the process ended ({ending})" + (f": {last_words}" if last_words else "")
