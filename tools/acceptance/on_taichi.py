"""Runs a program on Taichi, saves its window's last frame and stops it.

python on_taichi.py FRAMES PICTURE SEED SCRIPT
"""

from __future__ import annotations

import itertools
import os
import runpy
import sys
from typing import Any, NoReturn

import taichi as ti


def main(frames: str, picture: str, seed: str, script: str) -> None:
    init, set_image = ti.init, ti.GUI.set_image
    show_gui, show_window = ti.GUI.show, ti.ui.Window.show
    shown = itertools.count(1)

    def stop() -> NoReturn:
        sys.stdout.flush()
        os._exit(0)

    def seeded_init(*arguments: Any, **options: Any) -> None:
        init(*arguments, **options | {"random_seed": options.get("random_seed", 0) + int(seed)})

    def capture_fast_image(gui: Any, img: Any) -> None:
        set_image(gui, img)
        if gui.fast_gui:  # Then the image stays on the screen, and `show` cannot save it.
            ti.tools.imwrite(img.to_numpy()[..., :3], picture)

    def capture_gui(gui: Any, file: str | None = None) -> None:
        show_gui(gui, None if gui.fast_gui else picture)
        if next(shown) == int(frames):
            stop()

    def capture_window(window: Any) -> None:
        if next(shown) == int(frames):
            window.save_image(picture)
            stop()
        show_window(window)

    ti.init, ti.GUI.set_image = seeded_init, capture_fast_image
    ti.GUI.show, ti.ui.Window.show = capture_gui, capture_window
    sys.argv = [script]
    sys.path[0] = os.path.dirname(script)
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
