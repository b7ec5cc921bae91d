"""The saved result of `liangyi bench apps`."""

from __future__ import annotations

import dataclasses
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from liangyi.bench import storage
from liangyi.bench.errors import BenchError
from liangyi.bench.libraries import OURS

FILE_NAME = "apps.json"
FORMAT = "liangyi-apps"
FORMAT_VERSION = 1
FIGURES = ("run", "first_call", "start_up", "peak_memory")
STATUSES = ("ok", "differs", "failed", "skipped")


@dataclass
class Measurement:
    """One application on one library. Samples are in seconds, and for memory in bytes."""

    status: str = "ok"
    problem: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)

    def add(self, figure: str, value: float) -> None:
        self.samples.setdefault(figure, []).append(value)

    def median(self, figure: str) -> float | None:
        """None unless the result can be trusted."""
        samples = self.samples.get(figure)
        return statistics.median(samples) if samples and self.status == "ok" else None


@dataclass
class AppResult:
    title: str
    group: str
    figure: str
    libraries: dict[str, Measurement]

    def median(self, library: str, figure: str) -> float | None:
        return self.libraries[library].median(figure) if library in self.libraries else None

    def ratio(self, peer: str, figure: str) -> float | None:
        """The peer's figure over ours, so that more is better for Liangyi."""
        ours, theirs = self.median(OURS, figure), self.median(peer, figure)
        return theirs / ours if ours and theirs else None


@dataclass
class Record:
    commit_hash: str
    datetime: str
    machine: dict[str, Any]
    settings: dict[str, Any]
    versions: dict[str, str]
    other_load: float = 0.0
    apps: dict[str, AppResult] = field(default_factory=dict)

    @property
    def peers(self) -> list[str]:
        return [name for name in self.versions if name != OURS]

    def save(self, path: Path) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        storage.write_json(path, header | dataclasses.asdict(self))


def load(path: Path) -> Record:
    path = path / FILE_NAME if path.is_dir() else path
    document = storage.read_object(path)
    if document.get("format") != FORMAT:
        raise BenchError(f"{path} was not written by `liangyi bench apps`")
    storage.expect_version(document, FORMAT_VERSION, path)

    def member(holder: dict[str, Any], key: str, kind: type, owner: str = "") -> Any:
        return storage.expect(holder.get(key), kind, path, f"{key!r}{owner and f' of {owner}'}")

    def choice(holder: dict[str, Any], key: str, choices: tuple[str, ...], owner: str) -> str:
        if (value := member(holder, key, str, owner)) not in choices:
            raise storage.damaged(path, f"{key!r} of {owner} is {value!r}, not one of {choices}")
        return value

    def measurement(entry: dict[str, Any], owner: str) -> Measurement:
        found = Measurement(choice(entry, "status", STATUSES, owner), member(entry, "problem", str))
        for figure in (samples := member(entry, "samples", dict, owner)):
            for sample in member(samples, figure, list, owner):
                found.add(figure, storage.expect_amount(sample, path, f"a sample of {owner}"))
        return found

    def app(name: str, entry: dict[str, Any]) -> AppResult:
        libraries = member(entry, "libraries", dict, name)
        return AppResult(
            member(entry, "title", str, name),
            member(entry, "group", str, name),
            choice(entry, "figure", FIGURES, name),
            {each: measurement(member(libraries, each, dict, name), name) for each in libraries},
        )

    versions, apps = member(document, "versions", dict), member(document, "apps", dict)
    return Record(
        member(document, "commit_hash", str),
        member(document, "datetime", str),
        member(document, "machine", dict),
        member(document, "settings", dict),
        {name: member(versions, name, str, "'versions'") for name in versions},
        storage.expect_amount(document.get("other_load"), path, "'other_load'"),
        {name: app(name, member(apps, name, dict)) for name in apps},
    )
