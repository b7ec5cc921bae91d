"""time whole programs, beside their versions on other libraries"""

from __future__ import annotations

import argparse
import dataclasses
import shutil
from pathlib import Path

from liangyi._base import files
from liangyi.bench import archs, libraries, provenance
from liangyi.bench.apps import record, report, runner
from liangyi.bench.apps.catalogue import APPS, DEFAULT_GROUP, GROUPS
from liangyi.bench.commands.options import add_measuring, positive, require_known
from liangyi.bench.errors import BenchError
from liangyi.bench.progress import note, progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = f"applications, groups ({', '.join(GROUPS)}) or all; default: {DEFAULT_GROUP}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    add_measuring(parser, libraries.PEERS)
    parser.add_argument("--arch", default=archs.HOST, help="the back end; default: %(default)s")
    for flag, kind, default, meaning in (
        ("--scale", float, 1.0, "multiplies the numbers of pixels, cells and particles"),
        ("--rounds", int, 5, "how many turns each library gets"),
        ("--seconds", float, 0.2, "the length of a turn"),
        ("--processes", int, 1, "repeat everything in this many fresh processes"),
    ):
        text = f"{meaning}; default: {default:g}"
        parser.add_argument(flag, type=positive(kind), default=default, help=text)


def main(options: argparse.Namespace) -> None:
    names = options.names or [DEFAULT_GROUP]
    require_known(names, ["all", *GROUPS, *APPS], "application or group")
    chosen = [
        (group, app)
        for group, apps in GROUPS.items()
        for app in apps
        if app.name in names or ({"all", group} & set(names) and not app.on_request)
    ]
    found, notes = libraries.find(options.vs, libraries.PEERS, options.threads, options.timeout)
    for text in notes:
        note(text)
    (arch,), devices = archs.choose([options.arch], found[0])
    settings = runner.Settings(
        arch, options.scale, options.rounds, options.seconds, options.processes
    )
    results = record.Record(
        provenance.commit_hash(),
        provenance.now(),
        provenance.machine(found[0].threads) | {"device": devices.get(arch)},
        dataclasses.asdict(settings),
        {library.name: library.version for library in found},
    )

    path = Path(options.folder) / record.FILE_NAME
    _make_way(path)
    results.save(path)
    load = provenance.OtherLoad()
    try:
        with progress(len(chosen)) as begin:
            for group, app in chosen:
                begin(app.name)
                title = app.title.format(**app.arguments_at(settings.scale))
                measured = runner.measure(app, found, settings)
                results.apps[app.name] = record.AppResult(title, group, app.figure, measured)
                results.other_load = round(load.share(), 3)
                results.save(path)
                for name, each in measured.items():
                    if each.status == "skipped":
                        note(f"{app.name} on {libraries.title_of(name)} is skipped: {each.problem}")
    finally:
        if results.apps:
            print(f"{report.plain(results)}\nSaved in {path}")
    if problems := report.problems(results):
        for text in problems:
            note(text)
        raise BenchError(f"{len(problems)} of the measurements failed or gave another result")


def _make_way(path: Path) -> None:
    """Keeps the last record, which may have taken long, and is what `compare` wants next."""
    if path.is_file():
        previous = path.with_suffix(".previous.json")
        try:
            with files.replacing(previous) as draft:
                shutil.copy2(path, draft)
        except OSError as error:
            raise BenchError(f"cannot write {previous}: {error.strerror}") from None
