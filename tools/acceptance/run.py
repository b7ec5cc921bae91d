"""Runs the examples of an installed Taichi wheel on Taichi and on Liangyi, and compares them.

    xvfb-run -s '-screen 0 1920x1200x24 -noreset' python tools/acceptance/run.py PYTHON

Results are kept in the output folder, so a second run repeats only what failed on Liangyi.
"""

from __future__ import annotations

import argparse
import collections
import html
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path
from typing import Any

from likeness import difference, tone_difference

FRAMES = "5"
ALIKE = 0.2
# A picture that is mostly chance may differ by this many times what a new seed changes, as long as
# its tones are alike.
CHANCE = 1.5
OUT_OF_SCOPE = re.compile(r"ti\.(Mesh|Texture|graph)\b")
NEEDS_NETWORK = re.compile(r"^\s*import wget", re.M)
SEED_LIBRARIES = "import random, numpy\nrandom.seed(0)\nnumpy.random.seed(0)\n"


class Comparison:
    """The two interpreters, and the folder that keeps what they did."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.output: Path = options.output.resolve()
        locate = "import importlib.util as u; print(u.find_spec('taichi').origin)"
        found = subprocess.check_output([options.taichi_python, "-c", locate], text=True)
        self.examples = Path(found.strip()).with_name("examples")
        self.site = self.output / "site"
        self.site.mkdir(parents=True, exist_ok=True)
        (self.site / "sitecustomize.py").write_text(SEED_LIBRARIES)

    def judge(self, script: Path) -> tuple[str, str]:
        """A verdict and its reason."""
        source = script.read_text()
        if match := OUT_OF_SCOPE.search(source):
            return "left out", f"uses {match[0]}"
        if NEEDS_NETWORK.search(source):
            return "left out", "downloads its data"
        if failure := self._on_taichi(script, seed=0):
            return "left out", f"on Taichi: {failure}"
        if self.options.references_only:
            return "not run", ""
        reference, picture = (self.file(script, f"{side}.png") for side in ("taichi0", "liangyi"))
        if failure := self._on_liangyi(script, picture if reference.exists() else None):
            return "failed", failure
        if not reference.exists():
            return "passed", "shows no window"
        if not picture.exists():
            return "failed", "showed nothing"
        measured = difference(picture, reference)
        if measured <= ALIKE or self._on_taichi(script, seed=1):
            return "passed" if measured <= ALIKE else "failed", f"differs by {measured:.3f}"
        by_chance = difference(self.file(script, "taichi1.png"), reference)
        tones = tone_difference(picture, reference)
        verdict = "passed" if measured <= CHANCE * by_chance and tones <= ALIKE else "failed"
        reason = f"differs by {measured:.3f} (another seed: {by_chance:.3f}), in tones by {tones:.3f}"
        return verdict, reason

    def name(self, script: Path) -> str:
        return str(script.relative_to(self.examples))

    def file(self, script: Path, suffix: str) -> Path:
        return self.output / f"{self.name(script).replace('/', '.').removesuffix('py')}{suffix}"

    def _on_taichi(self, script: Path, seed: int) -> str:
        kept = self.file(script, f"taichi{seed}.json")
        if not kept.exists():
            capture = Path(__file__).resolve().with_name("on_taichi.py")
            picture = self.file(script, f"taichi{seed}.png")
            command = [self.options.taichi_python, capture, FRAMES, picture, str(seed), script]
            log = self.file(script, f"taichi{seed}.log")
            kept.write_text(json.dumps(self._run(command, log, TI_GUI_FAST="0")))
        return json.loads(kept.read_text())

    def _on_liangyi(self, script: Path, picture: Path | None) -> str:
        command: list[Any] = [sys.executable, "-m", "liangyi", "run", "--frames", FRAMES]
        if picture:
            picture.unlink(missing_ok=True)
            command += ["--record", picture]
        return self._run([*command, script], self.file(script, "liangyi.log"))

    def _run(self, command: list[Any], log: Path, **variables: str) -> str:
        """Why the command failed, or nothing."""
        variables |= {
            "TI_ARCH": "arm64" if os.uname().machine == "aarch64" else "x64",
            "MPLBACKEND": "Agg",
            "PYTHONPATH": str(self.site),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
            status = subprocess.call(
                ["timeout", "--foreground", "--kill-after=10", str(self.options.timeout), *command],
                cwd=folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        if status == 124:
            return f"still running after {self.options.timeout} s"
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"status {status}: {last_line[:200]}" if status else ""


def write_page(comparison: Comparison, results: dict[Path, tuple[str, str]]) -> Path:
    """A page with each pair of pictures side by side."""
    rows = ["<!doctype html><meta charset=utf-8><title>Taichi (left) and Liangyi (right)</title>"]
    for script, (verdict, reason) in results.items():
        rows.append(f"<p>{html.escape(f'{comparison.name(script)}: {verdict}; {reason}')}</p>")
        pictures = (comparison.file(script, f"{side}.png") for side in ("taichi0", "liangyi"))
        rows += [
            f'<img width=400 src="{urllib.parse.quote(p.name)}">' for p in pictures if p.exists()
        ]
    page = comparison.output / "index.html"
    page.write_text("\n".join(rows))
    return page


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("taichi_python", help="an interpreter that has taichi==1.7.4")
    parser.add_argument("patterns", nargs="*", help="run only paths that match one of these")
    parser.add_argument("--output", type=Path, default=Path("build/acceptance"))
    parser.add_argument("--timeout", type=int, default=600, help="in seconds, for each run")
    parser.add_argument("--again", action="store_true", help="also repeat what has passed")
    parser.add_argument("--references-only", action="store_true", help="run nothing on Liangyi")
    options = parser.parse_args()
    if not os.environ.get("DISPLAY"):
        parser.error("Taichi's ti.ui needs a display; run this under xvfb-run")

    comparison = Comparison(options)
    results = {}
    for script in sorted(comparison.examples.rglob("*.py")):
        name, kept = comparison.name(script), comparison.file(script, "passed")
        if options.patterns and not any(re.search(each, name) for each in options.patterns):
            continue
        if kept.exists() and not options.again:
            verdict, reason = "passed", kept.read_text()
        else:
            kept.unlink(missing_ok=True)
            verdict, reason = comparison.judge(script)
            if verdict == "passed":
                kept.write_text(reason)
        results[script] = verdict, reason
        print(f"{verdict:9}{name:52}{reason}", flush=True)

    counts = collections.Counter(verdict for verdict, _ in results.values())
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "nothing matches")
    print(f"The pictures are in {write_page(comparison, results)}")
    return 1 if counts["failed"] or not results else 0


if __name__ == "__main__":
    sys.exit(main())
