"""show a saved result of `bench apps`, or write it into a Markdown page with a chart"""

from __future__ import annotations

import argparse
from pathlib import Path
from urllib.parse import quote

from liangyi.bench import storage
from liangyi.bench.apps import chart, record, report
from liangyi.bench.errors import BenchError

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", nargs="?", default="results", help="apps.json or its folder")
    parser.add_argument(
        "--page",
        metavar="FILE.md",
        help=f"replace what lies between {BEGIN} and {END}, and write the chart as FILE.svg",
    )


def main(options: argparse.Namespace) -> None:
    results = record.load(Path(options.result))
    if options.page is None:
        print(report.plain(results))
        return
    page = Path(options.page)
    if page.suffix != ".md":
        raise BenchError(f"--page takes a file whose name ends in .md, not {options.page!r}")
    text = storage.read_text(page) if page.exists() else f"{BEGIN}\n{END}\n"
    before, _, rest = text.partition(BEGIN)
    _, marked, after = rest.partition(END)
    if not marked:
        raise BenchError(f"{page} needs the lines {BEGIN} and {END} where the tables belong")

    link = None
    if image := chart.draw(results):
        storage.write_text(page.with_suffix(".svg"), image)
        link = quote(page.with_suffix(".svg").name)
    storage.write_text(page, f"{before}{BEGIN}\n\n{report.markdown(results, link)}\n\n{END}{after}")
    print(f"wrote {page}" + (f" and {page.with_suffix('.svg')}" if image else ""))
