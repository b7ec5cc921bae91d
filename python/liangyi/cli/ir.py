"""show what each kernel of a script becomes, stage by stage"""

from __future__ import annotations

import argparse
import os

from liangyi.cli import script
from liangyi.runtime import arch
from liangyi.runtime.inspection import Watcher, stage_text

STAGES = ("frontend", "shallow", "deep", "llvm", "asm", "ptx", "glsl", "c")
ARCHS = ("cpu", "cuda", "vulkan", "metal", "opengl", "cc")
_MAKERS = {"ptx": "cuda", "glsl": "vulkan", "c": "cc"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    script.add_arguments(parser)
    parser.add_argument(
        "--stage",
        action="append",
        choices=STAGES,
        help="what to show; may be repeated; default: frontend, shallow and deep",
    )
    parser.add_argument(
        "--arch",
        choices=ARCHS,
        help="in place of the script's own, even on a software driver; ptx, glsl and c imply one",
    )


def main(options: argparse.Namespace) -> None:
    watch = script.Watch(options)
    stages = ["layout", *(options.stage or STAGES[:3])]
    name = options.arch or next((_MAKERS[each] for each in stages if each in _MAKERS), None)
    if name is not None:
        if problem := arch.problem_with(getattr(arch, name), allow_software=True):
            raise script.CommandError(f"{name} cannot be used: {problem}")
        os.environ.update(TI_ARCH=name, LIANGYI_SOFTWARE_GPU="1")
    watch.run(Watcher(stages, show_stage=watch.showing(stage_text)))
