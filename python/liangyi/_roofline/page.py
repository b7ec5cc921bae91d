"""A page of HTML that needs no other file. Text is escaped unless it is `Markup`."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Sequence

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 1160px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; margin-bottom: .3em } h2 { font-size: 1.2em; margin: 1.8em 0 .4em }
h3 { font-size: 1em; margin: 1.2em 0 .2em } p { margin: .4em 0; max-width: 60em }
h1, h3, p, td { overflow-wrap: anywhere }
.scroll { overflow-x: auto } table { border-collapse: collapse; margin: .5em 0 }
th, td { text-align: left; padding: .22em .7em; border-bottom: 1px solid #e2e5ea }
th { border-bottom-color: #8a93a2 } .number { text-align: right; white-space: nowrap;
     font-variant-numeric: tabular-nums }
pre { background: #f4f6f8; padding: .6em .8em; margin: .3em 0; overflow-x: auto; font-size: 13px }
.charts { display: flex; flex-wrap: wrap; gap: 1em 2em } figure { margin: 0; width: 560px;
          max-width: 100% } figcaption { font-weight: 600 } svg { width: 100%; font-size: 12px }
.legend { font-size: 13px; padding-left: 1em } .legend span { margin-right: 1.2em;
          display: inline-block } .legend svg { width: 26px; height: 10px }
"""


class Markup(str):
    """Text that is HTML already."""


def _escaped(content: object) -> str:
    return content if isinstance(content, Markup) else html.escape(str(content))


def element(tag: str, /, *children: object, **attributes: object) -> Markup:
    """An attribute's name has `_` for `-`, and may end with one to keep clear of a keyword."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{tag}{listed}>{''.join(map(_escaped, children))}</{tag}>")


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], numbers: Iterable[int] = ()
) -> Markup:
    """`numbers` are the columns that align to the right."""
    styles = {column: {"class_": "number"} for column in numbers}

    def row(tag: str, cells: Sequence[object]) -> Markup:
        return element("tr", *(element(tag, c, **styles.get(k, {})) for k, c in enumerate(cells)))

    head = [row("th", headings)] if headings else []
    return element("div", element("table", *head, *(row("td", r) for r in rows)), class_="scroll")


def page(title: str, *body: Markup) -> str:
    head = element(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        element("title", title),
        element("style", Markup(_STYLE)),
    )
    content = element("body", element("h1", title), Markup("\n".join(body)))
    return f"<!DOCTYPE html>\n{element('html', head, content, lang='en')}\n"


def writing_problem(path: str) -> str | None:
    """Why a file could not be written, found out before the work that is to fill it."""
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.isdir(path) or not path:
        return "it is a folder"
    if not os.path.isdir(folder):
        return f"there is no folder {folder!r}"
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        return "it is read-only"
    return None
