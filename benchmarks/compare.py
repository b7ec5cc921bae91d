"""Runs the same programs on Liangyi and on Taichi, checks that they agree, and prints the times.

Each measurement is a fresh process, and the two libraries take turns. A figure is the median over
the rounds. Run it with nothing else running.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import CATALOGUE, ON_REQUEST

LIBRARIES = ("liangyi", "taichi")
Figures = dict[str, float]


def measure(
    library: str, workload: str, options: argparse.Namespace, folder: Path, cached: bool = False
) -> Figures:
    output = folder / f"{library}.json"
    command = [options.taichi_python if library == "taichi" else sys.executable]
    command += [str(Path(__file__).with_name("worker.py")), library, workload, str(output)]
    command += [f"--threads={options.threads}", f"--budget={0 if cached else options.seconds}"]
    command += [f"--cache={folder / library}"] if cached else []
    environment = os.environ | {"TI_SKIP_VERSION_CHECK": "ON"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        sys.exit(f"{workload} failed on {library}:\n{done.stderr}")
    return json.loads(output.read_text())


def check_agreement(workload: str, figures: Figures, folder: Path) -> None:
    ours, theirs = (np.load(folder / f"{library}.npy") for library in LIBRARIES)
    close = np.abs(ours - theirs) <= figures["tolerance"] * np.abs(theirs).max()
    if ours.shape != theirs.shape or 1 - close.mean() > figures["outliers"]:
        sys.exit(f"{workload}: {1 - close.mean():.2%} of the results differ from Taichi's")


def compare(workload: str, options: argparse.Namespace) -> dict[str, list[Figures]]:
    rounds: dict[str, list[Figures]] = {library: [] for library in LIBRARIES}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for library in LIBRARIES if options.warm else ():
            measure(library, workload, options, folder, cached=True)
        for _ in range(options.rounds):
            for library in LIBRARIES:
                figures = measure(library, workload, options, folder)
                if options.warm:
                    figures["warm"] = measure(library, workload, options, folder, True)["first"]
                rounds[library].append(figures)
            check_agreement(workload, figures, folder)
    return rounds


def duration(seconds: float) -> str:
    scale, unit = next(
        pair
        for pair in [(1, "s"), (1e3, "ms"), (1e6, "µs")]
        if seconds * pair[0] >= 1 or pair[0] == 1e6
    )
    return f"{seconds * scale:.3g} {unit}"


def cells(rounds: dict[str, list[Figures]], figure: str) -> str:
    ours, theirs = (statistics.median(r[figure] for r in rounds[name]) for name in LIBRARIES)
    return f" {duration(ours)} | {duration(theirs)} | {theirs / ours:.1f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of: {', '.join(CATALOGUE)}")
    parser.add_argument("--taichi-python", default=sys.executable, help="a Python that has Taichi")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each steady measurement")
    parser.add_argument("--warm", action="store_true", help="also time a warm disk cache")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(CATALOGUE):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    columns = {"steady": "Run", "first": "First call"}
    columns |= {"warm": "First call, cached"} if options.warm else {}
    print("| Workload |" + "".join(f" {title} | Taichi | Ratio |" for title in columns.values()))
    print("|---|" + "--:|" * 3 * len(columns))
    everything: dict[str, list[Figures]] = {library: [] for library in LIBRARIES}
    for workload in options.workloads or [name for name in CATALOGUE if name not in ON_REQUEST]:
        rounds = compare(workload, options)
        print(f"| `{workload}` |" + "".join(cells(rounds, c) for c in columns), flush=True)
        for library in LIBRARIES:
            everything[library] += rounds[library]
    print("| import and `init` |" + cells(everything, "start_up"))


if __name__ == "__main__":
    main()
