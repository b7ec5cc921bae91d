"""explore results in a browser"""

from __future__ import annotations

import argparse
from pathlib import Path

from liangyi.bench import storage
from liangyi.bench.errors import BenchError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--folder",
        nargs="+",
        action="extend",
        metavar="DIR",
        help="folders of results, or merged results.json files, to overlay; default: results",
    )
    parser.add_argument(
        "--host", default="localhost", help="the address to listen on; default: %(default)s"
    )
    parser.add_argument("--port", type=int, default=5006, help="0 takes a free one; default: 5006")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page instead")


def main(options: argparse.Namespace) -> None:
    from liangyi._base.extras import require
    from liangyi.bench.view import dataset, server

    if not 0 <= options.port <= 65535:
        raise BenchError(f"--port must be from 0 to 65535, not {options.port}")
    paths = [Path(folder) for folder in options.folder or ["results"]]
    data = dataset.gather(paths)
    require("bokeh", extra="view", purpose="liangyi bench view")
    from liangyi.bench.view import page

    if options.html:
        storage.write_text(Path(options.html), page.render(data))
        print(f"wrote {options.html}")
        return
    with server.listen(
        options.host, options.port, lambda: page.render(dataset.gather(paths))
    ) as it:
        print(f"Serving {it.url} until Ctrl-C", flush=True)
        it.serve_forever()
