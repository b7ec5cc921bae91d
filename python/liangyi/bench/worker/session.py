"""Answers requests, each a line of JSON, until its input ends."""

from __future__ import annotations

import importlib.util
import json
import os
import signal
import sys
import time
import traceback
from typing import Any

from liangyi.bench.errors import NotApplicable
from liangyi.bench.worker import adapters, cases
from liangyi.bench.worker.application import Application


class Session:
    """Each public method is a request."""

    _adapter: adapters.Adapter
    _application: Application

    def __init__(self, library: str) -> None:
        self._library = library

    def start(self, arch: str, threads: int | None, cache: str | None = None) -> dict[str, Any]:
        if self._library == "liangyi":
            del sys.modules["liangyi"]  # The empty one of entry.py.
        if importlib.util.find_spec(self._library) is None:
            raise NotApplicable("it is not installed")
        before = time.perf_counter()
        self._adapter = adapters.load(self._library, threads)
        threads = self._adapter.start(arch, cache)
        return {"start_up": time.perf_counter() - before, "threads": threads}

    def version(self) -> str:
        import importlib.metadata

        package = "warp-lang" if self._library == "warp" else self._library
        return importlib.metadata.version(package)

    def device(self, arch: str) -> tuple[str, bool]:
        """The name of the device that Liangyi uses, and whether its driver runs on the CPU."""
        from liangyi import _core
        from liangyi.runtime.arch import BACKENDS, Arch

        device = _core.list_devices(BACKENDS[Arch[arch]])[0]
        return device.name, device.is_software

    def prepare_app(
        self, source: str, arguments: dict[str, Any], steps: int, needs: str | None, result: str
    ) -> dict[str, Any]:
        if needs and importlib.util.find_spec(needs) is None:
            raise NotApplicable(f"{needs} is not installed")
        try:
            self._application = Application(source, arguments, steps, self._adapter.sync)
        except Exception as error:
            if "SNode is not supported on this backend" in str(error):  # Taichi's, on Vulkan.
                raise NotApplicable("this back end has no sparse fields") from None
            raise
        first = self._application.run_first_steps(result)
        self._adapter.warm_up()
        return first

    def time_app(self, seconds: float) -> float:
        return self._application.seconds_per_run(seconds)

    def finish(self) -> None:
        self._adapter.finish()

    def measure_case(self, **request: Any) -> dict[str, Any]:
        assert isinstance(self._adapter, adapters.SameSource)
        return cases.measure(self._adapter, **request)


def serve(library: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print banners.
    session = Session(library)
    for line in sys.stdin:
        request, arguments = json.loads(line)
        try:
            reply = ["done", getattr(session, request)(**arguments)]
        except NotApplicable as reason:
            reply = ["not_applicable", str(reason)]
        except Exception as error:
            traceback.print_exc()
            reply = ["error", _describe(error)]
        print(json.dumps(reply), file=replies, flush=True)


def _describe(error: Exception) -> str:
    """Names the last line outside any package, which is the user's when their plan is at fault."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = (os.path.dirname(os.path.dirname(os.path.dirname(__file__))), sys.prefix, "<")
    theirs = [f for f in frames if not f.filename.startswith((*ours, sys.base_prefix))]
    place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error).strip()}{place}"
