"""Compares the probe with likwid-bench, case by case, and prints a table in Markdown.

The two take turns, so that both meet the same disturbances, and the round with the median ratio is
shown. Needs an x86-64 processor with FMA, Debian's package `likwid`, and a machine that is
otherwise idle. Fails unless every pair agrees within 10%.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

from liangyi._roofline import machine
from liangyi._roofline.figures import figure, working_set
from liangyi._roofline.probe_file import Result

KB, MB = 2**10, 2**20
SECONDS_OF_LIKWID = 0.1


class Pair(NamedTuple):
    case: str  # Without its size and threads.
    test: str  # Without the name of the instructions.
    size: int
    threads: int


def pairs(threads: int) -> list[Pair]:
    return [
        Pair("fma/f32", "peakflops_sp_{}_fma", 16 * KB, 1),
        Pair("fma/f32", "peakflops_sp_{}_fma", 16 * KB * threads, threads),
        Pair("fma/f64", "peakflops_{}_fma", 16 * KB * threads, threads),
        Pair("bandwidth/read/warm", "load_{}", 16 * KB, 1),
        Pair("bandwidth/read/warm", "load_{}", 2 * MB, 1),
        Pair("bandwidth/read/warm", "load_{}", 256 * MB, threads),
        Pair("bandwidth/write/warm", "store_{}", 256 * MB, threads),
        Pair("bandwidth/copy/warm", "copy_{}", 256 * MB, threads),
        Pair("bandwidth/update/warm", "update_{}", 256 * MB, threads),
    ]


def run_probe(pair: Pair) -> tuple[Result, str]:
    """The result, and likwid's name for the instructions that it used."""
    size = "" if "fma" in pair.case else f"/{working_set(pair.size)}"
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "probe.json")
        flags = ["--device", "cpu", "--filter", f"cpu/{pair.case}{size}/{pair.threads}t"]
        subprocess.run([machine.PROGRAM, *flags, "--json", path], check=True, capture_output=True)
        probe = machine.load(path)
    if probe.was_busy:
        sys.exit(f"the machine is busy ({', '.join(probe.busy_processes)}), so nothing compares")
    return probe.results[0], "avx512" if "512" in probe.instructions else "avx"


def run_likwid(pair: Pair, test: str, ours: Result) -> float:
    """In the probe's unit."""
    is_peak = ours.unit == "GFLOP/s"
    work_of_pass = pair.size * (8 if is_peak else 1)  # Roughly, to choose the number of passes.
    passes = max(round(ours.typical * SECONDS_OF_LIKWID / work_of_pass), 10)
    done = subprocess.run(
        ["likwid-bench", "-t", test, "-w", f"N:{pair.size}B:{pair.threads}", "-i", str(passes)],
        env=os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},  # As the probe's pages.
        check=True,
        capture_output=True,
        text=True,
    )
    (rate,) = re.findall(rf"^{'MFlops' if is_peak else 'MByte'}/s:\s*(\S+)", done.stdout, re.M)
    return float(rate) / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, choices=range(1, 100), metavar="N")
    rounds = parser.parse_args().rounds
    if shutil.which("likwid-bench") is None:
        sys.exit("likwid-bench is not installed; on Debian: sudo apt-get install likwid")

    print("| Case | likwid-bench test | Unit | Probe | likwid-bench | Ratio |")
    print("|---|---|---|--:|--:|--:|")
    worst = 0.0
    for pair in pairs(len(os.sched_getaffinity(0))):
        figures = []
        for _ in range(rounds):
            result, instructions = run_probe(pair)
            test = pair.test.format(instructions)
            figures.append((result.median, run_likwid(pair, test, result)))
        ours, theirs = sorted(figures, key=lambda both: both[0] / both[1])[rounds // 2]
        worst = max(worst, abs(ours / theirs - 1))
        cells = [f"`{result.name}`", f"`{test}`", result.unit, figure(ours), figure(theirs)]
        print(f"| {' | '.join(cells)} | {ours / theirs:.2f} |", flush=True)
    return int(worst > 0.1)


if __name__ == "__main__":
    sys.exit(main())
