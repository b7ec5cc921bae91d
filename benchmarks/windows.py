"""Times whole frames of `ti.GUI` on Liangyi and on Taichi, and checks that the pictures are equal.

xvfb-run -s '-screen 0 1280x1100x24 -noreset' python benchmarks/windows.py TAICHI_PYTHON
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS = 4
FRAMES = 5
TOLERANCE = 4  # Levels of 255. The round ends of lines differ by up to that.


def cases(ti: Any) -> dict[str, tuple[dict[str, Any], Callable[[Any], None]]]:
    """The options of each window, and how to draw one frame in it."""
    random = np.random.default_rng(0)
    points = random.random((100_000, 2), np.float32)
    colors = random.integers(0, 1 << 24, len(points))
    ends = points + random.normal(0, 0.01, (2, *points.shape)).astype(np.float32)
    image = random.random((1024, 1024, 3), np.float32)
    field = ti.Vector.field(3, float, (1024, 1024))
    field.from_numpy(image)
    small, large, fast = {"res": 512}, {"res": 1024}, {"res": 1024, "fast_gui": True}
    return {
        "100,000 circles, 512²": (small, lambda gui: gui.circles(points, 1.5, 0x068587)),
        "100,000 coloured circles, 1024²": (large, lambda gui: gui.circles(points, 3, colors)),
        "100,000 lines, 512²": (small, lambda gui: gui.lines(points, ends[0], 1, colors)),
        "100,000 triangles, 512²": (small, lambda gui: gui.triangles(points, *ends, colors)),
        "set_image of a field, 1024²": (large, lambda gui: gui.set_image(field)),
        "set_image of an array, 1024²": (large, lambda gui: gui.set_image(image)),
        "set_image with fast_gui, 1024²": (fast, lambda gui: gui.set_image(field)),
    }


def measure(package: str, folder: Path) -> None:
    """Saves the seconds of each frame, and what the X server shows after the last."""
    from PIL import ImageGrab

    ti = importlib.import_module(package)
    ti.init(arch=ti.cpu)
    seconds: dict[str, list[float]] = {}
    for number, (name, (options, draw)) in enumerate(cases(ti).items()):
        with ti.GUI(name, **options) as gui:
            gui.fps_limit = None
            times = []
            for _ in range(FRAMES + 2):
                times.append(time.perf_counter())
                draw(gui)
                gui.show()
            seconds[name] = np.diff(times[1:]).tolist()
            time.sleep(0.05)
            border = 1 if package == "taichi" else 0
            box = border, border, *(side + border for side in gui.res)
            shown = ImageGrab.grab(box, xdisplay="")
            np.save(folder / f"{package}{number}.npy", shown)
    (folder / f"{package}.json").write_text(json.dumps(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("taichi_python", help="an interpreter that has taichi==1.7.4 and Pillow")
    pythons = {"taichi": parser.parse_args().taichi_python, "liangyi": sys.executable}
    seconds: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for package in list(pythons) * ROUNDS:
            command = [pythons[package], __file__, "--measure", package, folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            for name, times in json.loads(Path(folder, f"{package}.json").read_text()).items():
                seconds.setdefault(name, {}).setdefault(package, []).extend(times)

        print(f"{'frame':34}{'Taichi':>10}{'Liangyi':>10}{'ratio':>7}  pixels that differ")
        for number, (name, by_package) in enumerate(seconds.items()):
            theirs, ours = (1e3 * statistics.median(by_package[each]) for each in pythons)
            a, b = (np.load(Path(folder, f"{each}{number}.npy")).astype(int) for each in pythons)
            different = (np.abs(a - b) > TOLERANCE).any(axis=-1).mean()
            if different > 1e-3 or a.std() == 0:
                sys.exit(f"{name}: the pictures are blank, or {different:.2%} of them differs")
            print(f"{name:34}{theirs:7.1f} ms{ours:7.1f} ms{theirs / ours:7.1f}  {different:.4%}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], Path(sys.argv[3]))
    else:
        main()
