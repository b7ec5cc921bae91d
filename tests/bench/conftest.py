"""What the tests of `liangyi bench` share."""

import json
from typing import NamedTuple

import pytest

from liangyi._roofline.roofs import ACCESSES, Roofs
from liangyi.bench.micro import registry, roofs
from liangyi.cli import main

METRICS = ["kernel_elapsed_time_ms", "end2end_time_ms"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def bench(capsys, tmp_path, monkeypatch):
    """Runs the command in `tmp_path`, on a machine whose roofs are 100 GFLOP/s and 10 GB/s."""
    monkeypatch.chdir(tmp_path)
    round_roofs = Roofs("", {"f32": 1e11}, {access: [(1, 1e10)] for access in ACCESSES})
    monkeypatch.setattr(roofs, "roofs_of", lambda arch, threads: round_roofs)
    registry.load.cache_clear()

    def run(*words):
        try:
            status = main(["bench", *map(str, words)])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def write_results(tmp_path):
    """Writes a folder as Taichi's suite does, from made-up times by dtype and size."""

    def write(name, times, arch="cuda", plan="saxpy", **extra):
        folder = tmp_path / name
        (folder / "microbenchmarks" / arch).mkdir(parents=True)
        dtypes, sizes = (list(dict.fromkeys(tags)) for tags in zip(*times, strict=True))
        files = {
            "_info.json": {
                "commit_hash": "0" * 40,
                "datetime": "2024-01-01T12:00:00",
                "suites": {"microbenchmarks": {"archs": [arch]}},
            },
            f"microbenchmarks/{arch}/_info.json": {
                plan: {"name": plan, "dtype": dtypes, "dsize": sizes, "get_metric": METRICS}
            },
            f"microbenchmarks/{arch}/{plan}.json": {
                "_".join([plan, *tags, metric]): {
                    "tags": [plan, *tags, metric],
                    "result": time and time * factor,
                    **extra,
                }
                for tags, time in times.items()
                for metric, factor in zip(METRICS, (1, 2), strict=True)
            },
        }
        for path, content in files.items():
            (folder / path).write_text(json.dumps(content, indent=4))
        return folder

    return write
