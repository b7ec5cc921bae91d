"""Draws docs/images/examples.jpg from the example programs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

FRAMES = {"julia": 1, "smoke": 170, "marbles": 60, "galaxies": 220, "cloth": 60, "coral": 150}
TILE = (300, 200)
COLUMNS = 3


def last_frame(name: str, frames: int) -> Image.Image:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "frame.png")
        command = ["-m", "liangyi", "example", name, "--frames", str(frames), "--record", path]
        off_screen = os.environ | {"LIANGYI_DISPLAY": "off"}
        subprocess.run([sys.executable, *command], check=True, env=off_screen)
        with Image.open(path) as frame:
            return ImageOps.fit(frame, TILE, Image.Resampling.LANCZOS)


def main() -> None:
    sheet = Image.new("RGB", (COLUMNS * TILE[0], len(FRAMES) // COLUMNS * TILE[1]))
    for k, (name, frames) in enumerate(FRAMES.items()):
        sheet.paste(last_frame(name, frames), (k % COLUMNS * TILE[0], k // COLUMNS * TILE[1]))
    sheet.save(Path(__file__).parent.parent / "docs/images/examples.jpg", quality=85)


if __name__ == "__main__":
    main()
