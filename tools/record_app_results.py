"""Records what Taichi computes for the applications, at the size at which the tests run them.

usage: python tools/record_app_results.py PYTHON_WITH_TAICHI [APPLICATION ...]
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np

from liangyi.bench.apps.catalogue import APPS
from liangyi.bench.apps.runner import source_for
from liangyi.bench.process import Worker

FILE = Path(__file__).parent.parent / "tests" / "bench" / "taichi_results.npz"
SCALE = 0.01
KEPT = 509


def sample(result: np.ndarray) -> np.ndarray:
    chosen = np.linspace(0, result.size - 1, min(result.size, KEPT)).astype(int)
    return result.ravel()[chosen].astype(np.float32)


def main(python: str, *names: str) -> None:
    recorded = dict(np.load(FILE)) if names else {}
    with Worker(python, "taichi", timeout=3600) as worker, tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/result.npy"
        for app in [APPS[name] for name in names] or [a for a in APPS.values() if not a.needs]:
            worker.ask("start", arch="cpu", threads=1)
            worker.ask(
                "prepare_app",
                source=source_for(app, "taichi"),
                arguments=app.arguments_at(SCALE),
                steps=app.steps,
                needs=None,
                result=file,
            )
            recorded[app.name] = sample(np.load(file))
    np.savez_compressed(FILE, **recorded)


if __name__ == "__main__":
    main(*sys.argv[1:])
