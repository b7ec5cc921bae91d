"""Runs the tests and the benchmarks on this machine's GPU, with the Liangyi that is installed.

python tools/check_gpu.py [--arch cuda] [--vs taichi=PYTHON] [--only STEP ...]

It needs pytest, and no compiler. What each step prints is also kept in gpu-results/.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STEPS = ("doctor", "tests", "targets", "micro", "apps")


def commands(arch: str, folder: Path, peers: str | None) -> dict[str, list[str]]:
    bench = ["--arch", arch, "--folder", str(folder), *(["--vs", peers] if peers else [])]
    return {
        "doctor": ["-m", "liangyi", "doctor"],
        "tests": ["-m", "pytest", "-q", str(ROOT / "tests"), "--hardware", "--backend", arch],
        "targets": [str(ROOT / "benchmarks/gpu_targets.py"), "--arch", arch],
        "micro": ["-m", "liangyi", "bench", "run", "--quick", *bench],
        "apps": ["-m", "liangyi", "bench", "apps", *bench],
    }


def passes(arguments: list[str], log: Path) -> bool:
    """Runs Python, showing its output and keeping it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, *arguments], **pipes) as child, log.open("wb") as kept:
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
    parser.add_argument("--folder", type=Path, default=Path("gpu-results"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    steps = commands(options.arch, options.folder, options.vs)
    failed = []
    for step in options.only:
        print(f"==> {step}", flush=True)
        if not passes(steps[step], options.folder / f"{step}.log"):
            failed.append(step)
    print(f"==> failed: {', '.join(failed)}" if failed else "==> every step ran to its end")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
