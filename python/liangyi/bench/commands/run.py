"""measure the microbenchmarks, saving each case as it ends"""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import Any

from liangyi.bench import archs, figures, libraries, provenance, storage
from liangyi.bench.commands.options import add_list, add_measuring, add_selection, selected
from liangyi.bench.errors import BenchError
from liangyi.bench.libraries import OURS, SAME_SOURCE, Library
from liangyi.bench.micro import roofs
from liangyi.bench.micro.plan import Plan
from liangyi.bench.micro.runner import Pace, Runner
from liangyi.bench.micro.selection import Tags, repeats
from liangyi.bench.progress import note, progress
from liangyi.bench.results import comparison
from liangyi.bench.results.model import INFO, PEERS_FOLDER
from liangyi.bench.results.summary import summary
from liangyi.bench.results.writing import Folder

# Not --vs and --plans: a folder of results must never choose which programs are run.
_REMEMBERED = ("arch", "plan", "filter", "with")
Job = tuple[str, Tags, Library]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_list(parser, "--arch", "ARCH,...", f"some of {', '.join(archs.ALL)}; default: all present")
    add_selection(parser)
    parser.add_argument("--quick", action="store_true", help="take about five minutes in all")
    parser.add_argument("--resume", action="store_true", help="measure only what the folder lacks")
    add_measuring(parser, SAME_SOURCE)


def main(options: argparse.Namespace) -> None:
    root = Path(options.folder)
    if options.resume:
        _recall(options, root / INFO)
    plans, cases = selected(options)
    found, notes = libraries.find(options.vs, SAME_SOURCE, options.threads, options.timeout)
    for text in notes:
        note(text)
    options.arch, devices = archs.choose(options.arch, found[0])
    folders = {
        library.name: Folder(_folder_of(library, root), _info(library, devices, options), plans)
        for library in found
    }

    jobs: list[Job] = []
    for arch in options.arch:
        for library in found:
            if library.name != OURS and (reason := archs.absence(arch, library)):
                note(f"{libraries.title_of(library.name)} is skipped on {arch}: {reason}")
                continue
            folder = folders[library.name]
            wanted = [tags for tags in cases if not (options.resume and folder.has(arch, tags))]
            folder.make_room(arch, wanted)
            jobs += [(arch, tags, library) for tags in wanted]
    place = {tags: index for index, tags in enumerate(cases)}
    jobs.sort(key=lambda job: (options.arch.index(job[0]), place[job[1]]))

    try:
        failures = _measure(jobs, plans, folders, options) if jobs else 0
    except KeyboardInterrupt:
        note(f"Stopped. What was measured is in {root}; add --resume to go on.")
        raise
    _report(folders)
    if failures:
        raise BenchError(f"{failures} of {len(jobs)} cases failed; their errors are in the files")


def _folder_of(library: Library, root: Path) -> Path:
    return root if library.name == OURS else root / PEERS_FOLDER / library.name


def _info(library: Library, devices: dict[str, str], options: argparse.Namespace) -> dict[str, Any]:
    return {
        "commit_hash": provenance.commit_hash(),
        "datetime": provenance.now(),
        "library": {"name": library.name, "version": library.version},
        "machine": provenance.machine(library.threads),
        "devices": devices,
        "request": {key: getattr(options, key) for key in (*_REMEMBERED, "quick")},
    }


def _recall(options: argparse.Namespace, path: Path) -> None:
    """Takes the options that are not given from the run that is resumed."""
    if not path.exists():
        return
    request = storage.expect(storage.read_object(path).get("request", {}), dict, path, "'request'")
    for key in _REMEMBERED:
        if not getattr(options, key):
            setattr(options, key, storage.expect_texts(request.get(key, []), path, repr(key)))
    options.quick |= request.get("quick") is True


def _measure(
    jobs: list[Job], plans: dict[str, Plan], folders: dict[str, Folder], options: argparse.Namespace
) -> int:
    """Returns how many failed."""
    limits = {arch: roofs.roofs_of(arch, jobs[0][2].threads) for arch in {job[0] for job in jobs}}
    pace = Pace(len(jobs)) if options.quick else None
    load = provenance.OtherLoad()
    runners: dict[tuple[str, str], Runner] = {}
    failures = 0
    with contextlib.ExitStack() as stack:
        begin = stack.enter_context(progress(len(jobs)))
        for arch, tags, library in jobs:
            label = f"{library.name} {arch} {'_'.join(tags)}"
            begin(label)
            if (key := (library.name, arch)) not in runners:
                runners[key] = Runner(library, arch, options.plans, limits[arch])
                stack.callback(runners[key].close)
            count = repeats(plans[tags[0]], tags, arch)
            entry = runners[key].measure(tags, count, pace.next_budget() if pace else None)
            folders[library.name].add(arch, tags, entry)
            if "error" in entry:
                note(f"{label} failed: {entry['error']}")
                failures += 1

    share = load.share()
    for folder in folders.values():
        folder.note_other_load(share)
    if share > provenance.BUSY_SHARE:
        note(f"Other programs took {share:.0%} of the processors, which disturbs the figures.")
    return failures


def _report(folders: dict[str, Folder]) -> None:
    ours = folders[OURS]
    print(summary(ours.results))
    mine = comparison.timings(ours.path)
    for name, folder in folders.items():
        if name != OURS and (folder.path / INFO).exists():
            theirs = comparison.timings(folder.path)
            changes = [comparison.Change(k, mine[k], theirs[k]) for k in mine if k in theirs]
            if mean := comparison.geometric_mean(changes):
                count = sum(change.ratio is not None for change in changes)
                print(
                    f"{libraries.title_of(name)} takes {figures.times(mean)} as long, "
                    f"in the geometric mean of {count} cases"
                )
    print(f"Saved in {ours.path}")
