"""Two ranks of one thread against one process of two, on programs that ask for no messages.

python benchmarks/distributed_steps.py [NAME ...]

The two take turns, ROUNDS times. A name may have a size, as in heat=512. MPIRUN may hold another
launcher, with its options.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import distributed_programs
import numpy as np

#: The size of each, the steps that are timed, and how far the results may differ.
CASES = {
    "heat": (3072, 200, 0),
    "lattice_boltzmann": (1024, 150, 1e-6),
    "dam_break": (64, 30, 1e-5),
}
ROUNDS = int(os.environ.get("ROUNDS", "3"))


def measure(name, size, is_distributed, path):
    import liangyi as ti
    from liangyi import distributed

    ti.init(cpu_max_num_threads=1 if is_distributed else 2)
    kind = distributed.Grid if is_distributed else distributed_programs.OneProcess
    grid, step, result = getattr(distributed_programs, name)(kind, size)
    for _ in range(4):
        step()
    steps, marks = CASES[name][1], [time.perf_counter()]
    before = grid.traffic if is_distributed else (0, 0, 0)
    for _ in range(steps):
        step()
        marks.append(time.perf_counter())
    traffic = np.subtract(grid.traffic if is_distributed else before, before) / steps
    whole = result()
    if distributed.rank == 0:
        np.save(path, whole)
        print(json.dumps([(marks[-1] - marks[0]) / steps, *traffic]))


def compare(name, size, folder):
    launcher = shlex.split(os.environ.get("MPIRUN", "mpirun --bind-to core"))
    commands = {"threads": [], "ranks": [*launcher, "-n", "2"]}
    runs = {mode: [] for mode in commands}
    for _ in range(ROUNDS):
        for mode, start in commands.items():
            command = [*start, sys.executable, __file__, "--as", mode, name, str(size), folder]
            runs[mode].append(json.loads(subprocess.check_output(command)))
    found, expected = (np.load(Path(folder, f"{mode}.npy")) for mode in commands)
    np.testing.assert_allclose(found, expected, rtol=0, atol=CASES[name][2])
    threads, ranks = (statistics.median(run[0] for run in runs[mode]) for mode in commands)
    _, messages, size_in_bytes, collectives = runs["ranks"][0]
    print(
        f"{name} {size}: {threads * 1e3:.3f} ms with threads, {ranks * 1e3:.3f} ms with ranks, "
        f"x{ranks / threads:.2f}; a step sends {messages:.2f} messages of {size_in_bytes:.0f} "
        f"bytes in all, and has {collectives:.2f} collectives"
    )


def main():
    if sys.argv[1:2] == ["--as"]:
        mode, name, size, folder = sys.argv[2:]
        measure(name, int(size), mode == "ranks", Path(folder, f"{mode}.npy"))
        return
    with tempfile.TemporaryDirectory() as folder:
        for case in sys.argv[1:] or CASES:
            name, _, size = case.partition("=")
            compare(name, int(size or CASES[name][0]), folder)


if __name__ == "__main__":
    main()
