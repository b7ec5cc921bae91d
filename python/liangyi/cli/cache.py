"""show or empty the disk cache of compiled kernels"""

from __future__ import annotations

import argparse
import os

from liangyi.cli.script import CommandError
from liangyi.runtime.config import read_options
from liangyi.runtime.state import disk_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", choices=("info", "clean"), help="show its place and size, or empty it"
    )
    parser.add_argument("--path", help="the offline_cache_file_path of a program that sets one")


def main(options: argparse.Namespace) -> None:
    try:
        config, _ = read_options({"offline_cache_file_path": options.path} if options.path else {})
    except (ValueError, RuntimeError) as error:
        raise CommandError(error) from None
    cache = disk_cache(config)
    folder = os.fsdecode(cache.folder)

    if options.action == "info":
        entries, size = cache.usage()
        print(f"folder   {folder}")
        print(f"entries  {entries}")
        print(f"size     {_mib(size)} of {_mib(config.offline_cache_max_size_of_files)}")
        return

    entries, size = cache.clean()
    print(f"removed {entries} entries ({_mib(size)}) from {folder}")
    if left := cache.usage()[0]:
        raise CommandError(f"{left} entries remain; the folder is read-only or in use")


def _mib(size: int) -> str:
    return f"{size / 2**20:.2f} MiB"
