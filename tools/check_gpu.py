"""Runs the tests and the benchmarks on this machine's GPU, with the Liangyi that is installed.

It needs pytest, and no compiler or network. The most telling steps come first, a crash ends only
its own process, and what each step prints is kept in the folder of results as it comes.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
#: Each step's share of the time. What one leaves goes to those after it.
SHARES = {"doctor": 1, "tests": 16, "random": 2, "probe": 4, "targets": 2, "apps": 16, "micro": 7}
#: These measure nothing, so their commands run side by side.
CHECKS = ("tests", "random")
FIRST_FOLDERS = ("gpu", "cuda", "shaders")
# The checkout may be read-only.
PYTEST = ["-B", "-m", "pytest", "-p", "no:cacheprovider", "--hardware", "--backend"]
LIANGYI = ["-m", "liangyi"]
START = """
import sys, liangyi as ti
print("Liangyi is in", *ti.__path__)
try:
    ti.init(arch=getattr(ti, sys.argv[1]), enable_fallback=False)
except RuntimeError as error:
    sys.exit(str(error))
"""
Command = list[str]


def test_commands(arch: str, is_brief: bool) -> list[Command]:
    """One for each file, since a kernel that crashes takes CUDA from the rest of its process."""
    run = [*PYTEST, arch, "-q", "--tb=short"]
    tests = str(ROOT / ("tests/gpu/test_memory.py" if is_brief else "tests"))
    listing = [sys.executable, *run, "--collect-only", tests]
    found = subprocess.run(listing, capture_output=True, text=True, check=False)
    if found.returncode != 0:
        return [[*run, tests]]  # It fails too, and says why.
    files = {ROOT / line.partition("::")[0] for line in found.stdout.splitlines() if "::" in line}
    ordered = sorted(files, key=lambda file: (file.parent.name not in FIRST_FOLDERS, file))
    return [[*run, str(file)] for file in ordered]


def random_commands(options: argparse.Namespace, seconds: float) -> list[Command]:
    count = 16 if options.brief else 100_000
    hunt = ["-B", "-m", "differential.hunt", "--no-shrink", "--arch", options.arch]
    hunt += ["--seconds", str(seconds / 2)]
    return [[*hunt, str(k * count), str((k + 1) * count)] for k in range(options.jobs)]


def commands(step: str, options: argparse.Namespace, seconds: float) -> list[Command]:
    if step == "tests":
        return test_commands(options.arch, options.brief)
    if step == "random":
        return random_commands(options, seconds)
    arch = ["--arch", options.arch]
    bench = [*arch, "--folder", str(options.folder), *(["--vs", options.vs] if options.vs else [])]
    probe = ["probe", "--json", str(options.folder / "probe.json"), "--runs", "5"]
    command, in_full, in_brief = {
        "doctor": ([*LIANGYI, "doctor"], "", ""),
        "probe": (
            [*LIANGYI, *probe],
            "--filter device/ --filter transfer/copy --filter transfer/latency",
            "--filter device/launch",
        ),
        "targets": (
            [str(ROOT / "benchmarks/gpu_targets.py"), *arch],
            "",
            "--mebibytes 0.25 --calls 1",
        ),
        "apps": (
            [*LIANGYI, "bench", "apps", *bench],
            "core everyday sparse --rounds 3 --seconds 0.1",
            "mpm_2d --scale 0.01 --rounds 1",
        ),
        "micro": (
            [*LIANGYI, "bench", "run", "--quick", *bench],
            "--filter f32_64MB,end2end",
            "--filter saxpy,f32_16KB,end2end",
        ),
    }[step]
    return [command + (in_brief if options.brief else in_full).split()]


class Step:
    """Runs commands until a deadline, and shows and keeps what they print."""

    def __init__(self, log: Path, deadline: float) -> None:
        self._log, self._deadline = log, deadline
        self._writing = threading.Lock()
        log.write_bytes(b"")

    def run(self, arguments: Command) -> str:
        if time.monotonic() >= self._deadline:
            self._write(f"no time for: {' '.join(arguments)}\n".encode())
            return "cut short"
        paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
        with subprocess.Popen(
            [sys.executable, "-u", *arguments],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as child:
            try:
                output = child.communicate(timeout=self._deadline - time.monotonic())[0]
                outcome = "passed" if child.returncode == 0 else "failed"
            except subprocess.TimeoutExpired:
                output, outcome = stop(child), "cut short"
        self._write(output + f"{outcome}: {' '.join(arguments)}\n".encode())
        return outcome

    def _write(self, text: bytes) -> None:
        with self._writing, self._log.open("ab") as kept:
            kept.write(text)
            sys.stdout.buffer.write(text)
            sys.stdout.flush()


def stop(child: subprocess.Popen[bytes]) -> bytes:
    """Ctrl-C makes each of our commands report what it has. A kernel that hangs needs more."""
    os.killpg(child.pid, signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        return child.communicate(timeout=2)[0]
    os.killpg(child.pid, signal.SIGKILL)
    return child.communicate()[0]


def parse_options() -> argparse.Namespace:
    peers = ",".join(name for name in ("taichi", "quadrants") if find_spec(name))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("cuda", "metal", "vulkan", "opengl"), default="cuda")
    parser.add_argument("--vs", metavar="PEER[=PYTHON],...", default=peers, help="measure these")
    parser.add_argument("--only", nargs="+", choices=SHARES, default=SHARES, metavar="STEP")
    parser.add_argument("--minutes", type=float, default=7.5, help="for all steps together")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--brief", action="store_true", help="try a little of each step")
    parser.add_argument("--folder", type=Path, default=Path("gpu-results"))
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    end = time.monotonic() + 60 * options.minutes
    if subprocess.run([sys.executable, "-c", START, options.arch], check=False).returncode != 0:
        print(f"==> nothing was checked, since Liangyi does not start on {options.arch}")
        return 1

    options.folder.mkdir(parents=True, exist_ok=True)
    names, summary = list(options.only), {}
    for number, name in enumerate(names):
        print(f"==> {name}", flush=True)
        start = time.monotonic()
        seconds = (end - start) * SHARES[name] / sum(SHARES[later] for later in names[number:])
        step = Step(options.folder / f"{name}.log", start + seconds)
        with ThreadPoolExecutor(options.jobs if name in CHECKS else 1) as pool:
            outcomes = set(pool.map(step.run, commands(name, options, seconds)))
        worst = next(each for each in ("failed", "cut short", "passed") if each in outcomes)
        summary[name] = {"outcome": worst, "seconds": round(time.monotonic() - start, 1)}
        (options.folder / "summary.json").write_text(json.dumps(summary, indent=2))

    for outcome in ("passed", "cut short", "failed"):
        if steps := [name for name in names if summary[name]["outcome"] == outcome]:
            print(f"==> {outcome}: {', '.join(steps)}")
    return int(any(step["outcome"] != "passed" for step in summary.values()))


if __name__ == "__main__":
    sys.exit(main())
