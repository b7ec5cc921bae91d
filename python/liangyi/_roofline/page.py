"""A page of HTML that needs no other file. Text is escaped unless it is `Markup`."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Sequence

# The rules nest in one class, so that they leave the rest of a notebook alone.
_STYLE = """
.liangyi { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff;
           max-width: 1160px; margin: 1em auto; padding: 1em;
& h1 { font-size: 1.6em; margin: 0 0 .3em } & h2 { font-size: 1.2em; margin: 1.8em 0 .4em }
& h3 { font-size: 1em; margin: 1.2em 0 .2em } & p { margin: .4em 0; max-width: 60em }
& :is(h1, h3, p, td) { overflow-wrap: anywhere } & .scroll { overflow-x: auto }
& table { border-collapse: collapse; margin: .5em 0; color: inherit; font-size: inherit;
          table-layout: auto } & tr { background: none !important }
& :is(th, td) { text-align: left; padding: .22em .7em; border-bottom: 1px solid #e2e5ea }
& th { border-bottom-color: #8a93a2 } & :is(th, td):first-child { min-width: 6em }
& .number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
& :is(pre, code) { background: #f4f6f8; color: inherit; font: 13px ui-monospace, monospace }
& pre { padding: .6em .8em; margin: .3em 0; overflow-x: auto } & code { padding: .1em .2em }
& .charts { display: flex; flex-wrap: wrap; gap: 1em 2em }
& figure { margin: 0; width: 560px; max-width: 100% } & figcaption { font-weight: 600 }
& svg { width: 100%; font-size: 12px } & .legend { font-size: 13px; padding-left: 1em }
& .legend span { margin-right: 1.2em; display: inline-block }
& .legend svg { width: 26px; height: 10px } & a { color: #0072b2 } & .faint { color: #5d6675 }
& .advice { border-left: 4px solid #d55e00; background: #fdf6f0; padding: .3em 1em; margin: .7em 0 }
& .advice h3 { margin-top: .3em } & .advice h3 span { font-weight: 400; margin-left: .8em }
& .advice :is(pre, code) { background: #fff } & summary { cursor: pointer; margin-top: 1.8em }
& .shares { display: flex; height: 22px; margin: .5em 0 }
& .key { display: inline-block; width: .8em; height: .8em; margin-right: .5em }
& .source { width: 100%; font-size: 13px } & .source td { border: 0; padding: .05em .6em }
& .source .gap td { border-top: 1px dashed #c4c9d2; padding-top: .5em }
& .source .advised td { background: #fdf6f0 } & .source th { white-space: nowrap }
& .code { font-family: ui-monospace, monospace; white-space: pre }
& .remark { color: #5d6675; min-width: 14em; width: 100% }
& .bar { min-width: 110px; white-space: nowrap }
& .bar i { display: inline-block; height: .8em; background: #d55e00 }
& .bar .called { background: #f2c9a8 }
& .badge { background: #d55e00; color: #fff; border-radius: 3px; padding: 0 .4em;
           margin-right: .5em; white-space: nowrap; scroll-margin-top: 12em }
}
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


def _content(title: str, body: Iterable[Markup]) -> Markup:
    return element("div", element("h1", title), Markup("\n".join(body)), class_="liangyi")


def page(title: str, *body: Markup) -> str:
    head = element(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        element("title", title),
        element("style", Markup(_STYLE)),
    )
    content = element("body", _content(title, body))
    return f"<!DOCTYPE html>\n{element('html', head, content, lang='en')}\n"


def fragment(title: str, *body: Markup) -> str:
    """The same, to stand inside another page."""
    return element("style", Markup(_STYLE)) + _content(title, body)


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
