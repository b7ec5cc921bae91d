"""show what each kernel of a script becomes, stage by stage"""

from __future__ import annotations

import argparse

from liangyi.cli import script
from liangyi.runtime.inspection import Watcher, stage_text

STAGES = ("frontend", "shallow", "deep", "llvm", "asm", "ptx", "glsl", "c")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    script.add_arguments(parser)
    parser.add_argument(
        "--stage",
        action="append",
        choices=STAGES,
        help="may be repeated; the default is frontend, shallow and deep",
    )


def main(options: argparse.Namespace) -> None:
    watch = script.Watch(options)
    stages = ["layout", *(options.stage or STAGES[:3])]
    watch.run(Watcher(stages, show_stage=watch.showing(stage_text)))
