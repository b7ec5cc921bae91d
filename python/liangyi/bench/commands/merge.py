"""gather a folder of results into one results.json"""

from __future__ import annotations

import argparse
from pathlib import Path

from liangyi.bench import storage
from liangyi.bench.results import reading
from liangyi.bench.results.model import MERGED
from liangyi.bench.results.summary import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--folder", default="./results", help="the results to gather; default: %(default)s"
    )
    parser.add_argument(
        "-o",
        "--output_path",
        default="./results",
        help="the folder to write in; default: %(default)s",
    )


def main(options: argparse.Namespace) -> None:
    results = reading.read(Path(options.folder))
    path = Path(options.output_path) / MERGED
    storage.write_json(path, results.merged())
    print(f"{summary(results)}\nwrote {path}")
