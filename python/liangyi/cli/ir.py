"""show what each kernel of a script becomes, stage by stage"""

from __future__ import annotations

import argparse
import os

from liangyi.cli import script
from liangyi.runtime.inspection import Watcher, stage_text

STAGES = ("frontend", "shallow", "deep", "llvm", "asm", "ptx", "glsl", "c")
ARCHS = ("cpu", "cuda", "vulkan", "opengl", "cc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    script.add_arguments(parser)
    parser.add_argument(
        "--stage",
        action="append",
        choices=STAGES,
        help="may be repeated; the default is frontend, shallow and deep",
    )
    parser.add_argument(
        "--arch", choices=ARCHS, help="in place of the script's own, even on a software driver"
    )


def main(options: argparse.Namespace) -> None:
    if options.arch is not None:
        os.environ.update(TI_ARCH=options.arch, LIANGYI_SOFTWARE_GPU="1")
    watch = script.Watch(options)
    stages = ["layout", *(options.stage or STAGES[:3])]
    watch.run(Watcher(stages, show_stage=watch.showing(stage_text)))
