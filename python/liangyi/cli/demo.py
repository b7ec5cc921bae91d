"""simulate a breaking dam, and write it as a GIF"""

from __future__ import annotations

import argparse
import os
import time
from typing import Any

import numpy as np

import liangyi as ti
from liangyi import _core
from liangyi._base import files
from liangyi.cli.script import CommandError
from liangyi.runtime import inspection, state

STEPS_PER_FRAME = 80
PIXELS = 384


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        default="fluid.gif",
        metavar="FILE",
        help="the GIF to write; default: %(default)s",
    )
    parser.add_argument(
        "--frames",
        type=int,
        default=150,
        metavar="N",
        help="how many to draw; default: %(default)s",
    )


def main(options: argparse.Namespace) -> None:
    from rich.progress import track

    from liangyi.examples import fluid

    if options.frames < 1:
        raise CommandError(f"--frames must be at least 1, not {options.frames}")
    if not os.path.isdir(folder := os.path.dirname(options.output) or "."):
        raise CommandError(f"there is no folder {folder!r} to write the GIF in")

    lanes: dict[str, list[int]] = {}

    def note_lanes(kernel: str, loops: list[_core.LoopReport]) -> None:
        lanes[kernel] = [loop.lanes for loop in loops]

    inspection.watch_all_programs(inspection.Watcher([], show_loops=note_lanes))
    ti.init(arch=ti.cpu)
    simulation = fluid.Fluid()
    first_call = _seconds_for(simulation, steps=1)
    ti.wait_for_compiler()

    seconds = 0.0
    frames = []
    for _ in track(range(options.frames), description="Breaking the dam"):
        seconds += _seconds_for(simulation, STEPS_PER_FRAME)
        frames.append(_draw(simulation.position.to_numpy(), simulation.velocity.to_numpy()))
    try:
        with files.replacing(options.output) as draft:
            frames[0].save(
                draft, "GIF", save_all=True, append_images=frames[1:], duration=30, loop=0
            )
    except OSError as error:
        raise CommandError(f"cannot write {options.output!r}: {error.strerror}") from None

    cells = simulation.cells
    print(f"{simulation.position.shape[0]:,} particles on a {cells} x {cells} grid")
    print(f"speed       {options.frames * STEPS_PER_FRAME / seconds:,.0f} steps a second")
    print(f"first call  {first_call * 1000:.0f} ms")
    print(f"lanes       {', '.join(map(str, lanes['step']))} in the step's parallel loops")
    print(f"threads     {state.config().cpu_max_num_threads}")
    print(f"wrote       {options.output}")


def _seconds_for(simulation: Any, steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        simulation.step()
    return time.perf_counter() - start


def _draw(position: np.ndarray, velocity: np.ndarray) -> Any:
    """One frame, with fast water in lighter colours."""
    from PIL import Image, ImageDraw

    from liangyi.examples.fluid import PILLAR_RADIUS, PILLAR_X, PILLAR_Y

    background, pillar, water, shades = 0, 1, 2, 14
    column, row = (position * (PIXELS - 1)).astype(int).T
    speed = np.linalg.norm(velocity, axis=1)
    pixels = np.full((PIXELS, PIXELS), background, np.uint8)
    for up, right in np.ndindex(2, 2):
        pixels[row + up, column + right] = water + np.minimum(speed * 3, shades - 1)

    image = Image.frombytes("P", (PIXELS, PIXELS), pixels[::-1].tobytes())
    ramp = np.linspace((24, 100, 200), (235, 248, 255), shades).astype(int)
    image.putpalette([12, 20, 34, 222, 160, 84, *ramp.ravel().tolist()])
    centre = np.array([PILLAR_X, 1 - PILLAR_Y])
    box = np.concatenate([centre - PILLAR_RADIUS, centre + PILLAR_RADIUS]) * PIXELS
    ImageDraw.Draw(image).ellipse(box.tolist(), fill=pillar)
    return image
