"""Measures an application on several libraries, which take turns."""

from __future__ import annotations

import ast
import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from liangyi.bench.apps.agreement import disagreement, fault_in
from liangyi.bench.apps.catalogue import App
from liangyi.bench.apps.record import Measurement
from liangyi.bench.errors import NotApplicable
from liangyi.bench.libraries import OURS, SAME_SOURCE, Library
from liangyi.bench.process import Worker, WorkerError

_SECONDS_UNTIL_THREADS_SLEEP = 0.03


@dataclass(frozen=True)
class Settings:
    arch: str
    scale: float
    rounds: int
    seconds: float
    processes: int


def source_for(app: App, library: str) -> str | None:
    """The function that is `library`'s version of `app`, if there is one."""
    own_version = library not in (OURS, *SAME_SOURCE)
    if own_version and app.warm_cache:
        return None
    folder = f"{library}_programs" if own_version else "programs"
    module, function = app.source.split(".")
    file = Path(__file__).parent / folder / f"{module}.py"
    definitions = ast.parse(file.read_bytes()).body if file.exists() else []
    if any(isinstance(each, ast.FunctionDef) and each.name == function for each in definitions):
        return f"{__package__}.{folder}.{app.source}"
    return None


def measure(app: App, libraries: Sequence[Library], settings: Settings) -> dict[str, Measurement]:
    libraries = [library for library in libraries if source_for(app, library.name)]
    measurements = {library.name: Measurement() for library in libraries}
    for _ in range(max(app.processes, settings.processes)):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            contest = _Contest(app, settings, measurements, folder, stack)
            for library in libraries:
                contest.enter(library)
            contest.check_results()
            if app.figure == "run":
                contest.take_turns()
    return measurements


class _Contest:
    """One process for each library. All are alive together, and only one works at a time."""

    def __init__(
        self,
        app: App,
        settings: Settings,
        measurements: dict[str, Measurement],
        folder: Path,
        stack: contextlib.ExitStack,
    ) -> None:
        self._app = app
        self._settings = settings
        self._measurements = measurements
        self._folder = folder
        self._stack = stack
        self._workers: dict[str, Worker] = {}

    def enter(self, library: Library) -> None:
        if self._measurements[library.name].status != "ok":
            return
        with self._recording_failure(library.name) as measurement:
            if self._app.warm_cache:
                with library.worker() as filler:
                    self._prepare(filler, library)
                    filler.ask("finish")
            worker = self._workers[library.name] = self._stack.enter_context(library.worker())
            for figure, value in self._prepare(worker, library).items():
                measurement.add(figure, value)

    def check_results(self) -> None:
        ours = None
        for name in list(self._workers):
            with self._recording_failure(name) as measurement:
                result = np.load(self._folder / f"{name}.npy")
                if fault := fault_in(result):
                    raise WorkerError(fault)
                if name == OURS:
                    ours = result
                elif ours is not None and (difference := disagreement(self._app, ours, result)):
                    measurement.status, measurement.problem = "differs", difference

    def take_turns(self) -> None:
        for round_number in range(self._settings.rounds):
            for name in list(self._workers)[:: -1 if round_number % 2 else 1]:
                time.sleep(_SECONDS_UNTIL_THREADS_SLEEP)
                with self._recording_failure(name) as measurement:
                    seconds = self._workers[name].ask("time_app", seconds=self._settings.seconds)
                    measurement.add("run", seconds)

    def _prepare(self, worker: Worker, library: Library) -> dict[str, float]:
        app = self._app
        # Warp's cache cannot be turned off, so it gets an empty one.
        cache = (
            str(self._folder / library.name) if app.warm_cache or library.name == "warp" else None
        )
        started = worker.ask(
            "start", arch=self._settings.arch, threads=library.threads, cache=cache
        )
        return {"start_up": started["start_up"]} | worker.ask(
            "prepare_app",
            source=source_for(app, library.name),
            arguments=app.arguments_at(self._settings.scale),
            steps=app.steps,
            needs=app.needs,
            result=str(self._folder / f"{library.name}.npy"),
        )

    @contextlib.contextmanager
    def _recording_failure(self, name: str) -> Iterator[Measurement]:
        measurement = self._measurements[name]
        try:
            yield measurement
        except (NotApplicable, WorkerError) as error:
            measurement.status = "skipped" if isinstance(error, NotApplicable) else "failed"
            measurement.problem = str(error)
            if worker := self._workers.pop(name, None):
                worker.close()
