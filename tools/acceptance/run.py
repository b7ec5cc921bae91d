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
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path
from typing import Any

from likeness import difference, tone_difference

HERE = Path(__file__).resolve().parent
FRAMES = "5"
ALIKE = 0.2
# A picture that is mostly chance may differ by this many times what a new seed changes, as long as
# its tones are alike.
CHANCE = 1.5
NEEDS_NETWORK = re.compile(r"^\s*import wget", re.M)
WRITE_PAST_AN_EDGE = ("diff_sph", "differential_evolution")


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
        shutil.copy(HERE / "repeatable.py", self.site / "sitecustomize.py")
        shutil.copy(HERE / "plot_capture.py", self.site)

    def judge(self, script: Path) -> tuple[str, str]:
        """A verdict and its reason."""
        source = script.read_text()
        if NEEDS_NETWORK.search(source):
            return "left out", "downloads its data"
        if failure := self._on_taichi(script, seed=0):
            return "left out", f"on Taichi: {failure}"
        if self.options.references_only:
            return "not run", ""
        has_window = self.file(script, "taichi0.png").exists()
        if failure := self._on_liangyi(script, has_window):
            return "failed", failure
        for kind in ("png", "plot.png"):
            if self.file(script, f"taichi0.{kind}").exists():
                return self._compare(script, kind)
        return "passed", "shows nothing"

    def name(self, script: Path) -> str:
        return str(script.relative_to(self.examples))

    def file(self, script: Path, suffix: str) -> Path:
        return self.output / f"{self.name(script).replace('/', '.').removesuffix('py')}{suffix}"

    def _compare(self, script: Path, kind: str) -> tuple[str, str]:
        first, second, ours = (
            self.file(script, f"{side}.{kind}") for side in ("taichi0", "taichi1", "liangyi")
        )
        if not ours.exists():
            return "failed", "showed nothing"
        measured = difference(ours, first)
        reason = f"differs by {measured:.3f}"
        if measured <= ALIKE or self._on_taichi(script, seed=1):
            return "passed" if measured <= ALIKE else "failed", reason
        by_chance = difference(second, first)
        tones = min(tone_difference(ours, first), tone_difference(ours, second))
        verdict = "passed" if measured <= CHANCE * by_chance and tones <= ALIKE else "failed"
        return verdict, f"{reason} (another seed: {by_chance:.3f}), in tones by {tones:.3f}"

    def _on_taichi(self, script: Path, seed: int) -> str:
        side = f"taichi{seed}"
        kept = self.file(script, f"{side}.json")
        if not kept.exists():
            capture = [HERE / "on_taichi.py", FRAMES, self.file(script, f"{side}.png"), str(seed)]
            command = [self.options.taichi_python, *capture]
            kept.write_text(json.dumps(self._run(command, script, side)))
        return json.loads(kept.read_text())

    def _on_liangyi(self, script: Path, has_window: bool) -> str:
        command: list[Any] = [sys.executable, "-m", "liangyi", "run", "--frames", FRAMES]
        if has_window:
            command += ["--record", self.file(script, "liangyi.png")]
        return self._run(command, script, "liangyi")

    def _run(self, command: list[Any], script: Path, side: str) -> str:
        """Why the script failed, or nothing."""
        log, picture, plot = (self.file(script, f"{side}.{x}") for x in ("log", "png", "plot.png"))
        picture.unlink(missing_ok=True)
        plot.unlink(missing_ok=True)
        variables = {
            "TI_ARCH": "arm64" if os.uname().machine == "aarch64" else "x64",
            "MPLBACKEND": "module://plot_capture",
            "ACCEPTANCE_PLOT": str(plot),
            "PYTHONPATH": str(self.site),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LIANGYI_DROP_OUT_OF_BOUND_WRITES": str(int(script.stem in WRITE_PAST_AN_EDGE)),
        }
        limit = ["timeout", "--foreground", "--kill-after=10", str(self.options.timeout)]
        with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
            status = subprocess.call(
                [*limit, *command, script],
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
        names = ("taichi0.png", "liangyi.png", "taichi0.plot.png", "liangyi.plot.png")
        pictures = (comparison.file(script, name) for name in names)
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
    options = parser.parse_intermixed_args()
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
