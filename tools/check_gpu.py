"""Runs the tests and the benchmarks on this machine's GPU, with the Liangyi that is installed.

It needs pytest, and no compiler. What each step prints is also kept in the folder of results.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STEPS = ("doctor", "tests", "targets", "micro", "apps")
# The checkout may be read-only.
PYTEST = ["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--hardware", "--backend"]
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
    tests = str(ROOT / ("tests/gpu/test_memory.py" if is_brief else "tests"))
    listing = [sys.executable, *PYTEST, arch, "--collect-only", tests]
    found = subprocess.run(listing, capture_output=True, text=True, check=False)
    if found.returncode != 0:
        return [[*PYTEST, arch, tests]]  # It fails too, and says why.
    files = [line.partition("::")[0] for line in found.stdout.splitlines() if "::" in line]
    return [[*PYTEST, arch, str(ROOT / file)] for file in dict.fromkeys(files)]


def commands(step: str, options: argparse.Namespace) -> list[Command]:
    if step == "tests":
        return test_commands(options.arch, options.brief)
    arch = ["--arch", options.arch]
    bench = [*arch, "--folder", str(options.folder), *(["--vs", options.vs] if options.vs else [])]
    command, to_be_brief = {
        "doctor": (["-m", "liangyi", "doctor"], ""),
        "targets": ([str(ROOT / "benchmarks/gpu_targets.py"), *arch], "--mebibytes 0.25 --calls 1"),
        "micro": (
            ["-m", "liangyi", "bench", "run", "--quick", *bench],
            "--filter saxpy,f32_16KB,end2end",
        ),
        "apps": (["-m", "liangyi", "bench", "apps", *bench], "mpm_2d --scale 0.01 --rounds 1"),
    }[step]
    return [command + (to_be_brief.split() if options.brief else [])]


def passes(arguments: Command, log: Path) -> bool:
    """Runs Python, showing its output and keeping it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, *arguments], **pipes) as child, log.open("ab") as kept:
        while chunk := child.stdout.read1():
            kept.write(chunk)
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
    return child.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("cuda", "vulkan", "opengl"), default="cuda")
    parser.add_argument("--vs", metavar="PEER[=PYTHON],...", help="also measure these")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS, metavar="STEP")
    parser.add_argument("--brief", action="store_true", help="try a little of each step")
    parser.add_argument("--folder", type=Path, default=Path("gpu-results"))
    options = parser.parse_args()
    if subprocess.run([sys.executable, "-c", START, options.arch], check=False).returncode != 0:
        print(f"==> nothing was checked, since Liangyi does not start on {options.arch}")
        return 1

    options.folder.mkdir(parents=True, exist_ok=True)
    failed = []
    for step in options.only:
        print(f"==> {step}", flush=True)
        log = options.folder / f"{step}.log"
        log.write_bytes(b"")
        outcomes = [passes(command, log) for command in commands(step, options)]
        if not all(outcomes):
            failed.append(step)
    print(f"==> failed: {', '.join(failed)}" if failed else "==> every step ran to its end")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
