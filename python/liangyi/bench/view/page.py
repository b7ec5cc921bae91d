"""Builds the page. All its logic runs in the browser, so it needs no connection once loaded."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from bokeh import models
from bokeh.document import Document
from bokeh.embed import file_html
from bokeh.layouts import column, row
from bokeh.plotting import figure
from bokeh.resources import INLINE

from liangyi.bench.view.dataset import Dataset, PlanData

TITLE = "Liangyi benchmarks"
_QUANTITIES = {
    "result": "time (ms)",
    "gb_per_s": "GB/s",
    "gflop_per_s": "GFLOP/s",
    "roof_share": "share of the machine's roof",
}
_COLUMNS = {
    "label": ("Curve", 330),
    "tag": ("At", 120),
    "result": ("ms", 90),
    "spread": ("Spread", 70),
    "gb_per_s": ("GB/s", 80),
    "gflop_per_s": ("GFLOP/s", 80),
    "roof_share": ("Of roof", 70),
}
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#555555"]
_MARKERS = ["circle", "square", "triangle", "diamond", "inverted_triangle", "plus"]
_SIDEBAR = 270
_NO_FAVICON = "{% block postamble %}<link rel='icon' href='data:,'>{% endblock %}"


def render(data: Dataset) -> str:
    plan = _select("Plan", list(data.plans))
    quantity = _select("Show", list(_QUANTITIES.values()))
    series = _checkboxes(data.series, list(range(len(data.series))), inline=False)
    panels = [_panel(each) for each in data.plans.values()]
    points = _source("points", ["x", "y", "colour", "marker", *_COLUMNS])
    curves = _source("curves", ["xs", "ys", "colour"])
    ticks = _source("ticks", ["text"])
    plot = _plot(points, curves, ticks)
    styles, legend_items = _legend(plot)
    message = _text("")

    update = models.CustomJS(
        code=Path(__file__).with_name("update.js").read_text(encoding="utf-8"),
        args={
            # As text, since Bokeh would give a meaning to some keys of a dictionary.
            "cases_text": json.dumps([each.cases for each in data.plans.values()]),
            "quantities": list(_QUANTITIES),
            "controls": [plan, quantity, series],
            "panels": panels,
            "sources": [points, curves, ticks, styles],
            "legend_items": legend_items,
            "plot": plot,
            "message": message,
        },
    )
    sidebar = column(plan, quantity, *panels, _text("Runs"), series)
    for kind, state in ((models.Select, "value"), (models.CheckboxGroup, "active")):
        for control in sidebar.select({"type": kind}):
            control.js_on_change(state, update)

    origins = map(_text, data.origins)
    main = column(message, plot, _table(points), *origins, sizing_mode="stretch_width")
    body = row(sidebar, main, sizing_mode="stretch_width")
    heading = models.Div(text=f"<h2 style='margin: 0'>{TITLE}</h2>")
    document = Document()
    document.add_root(column(heading, body, sizing_mode="stretch_width", margin=12))
    document.js_on_event("document_ready", update)
    return file_html(document, INLINE, TITLE, template=_NO_FAVICON)


def _select(title: str, options: list[str], value: str | None = None) -> Any:
    chosen = options[0] if value is None else value
    return models.Select(title=title, options=options, value=chosen, width=_SIDEBAR)


def _text(text: str) -> Any:
    return models.Div(text=text, render_as_text=True, disable_math=True, margin=(5, 5, 0, 5))


def _checkboxes(labels: list[str], active: list[int], inline: bool) -> Any:
    wrapping = ".bk-input-group { flex-wrap: wrap; gap: 2px 10px; } label { margin: 0 !important; }"
    return models.CheckboxGroup(
        labels=labels, active=active, inline=inline, width=_SIDEBAR, stylesheets=[wrapping]
    )


def _source(name: str, columns: list[str]) -> Any:
    return models.ColumnDataSource({each: [] for each in columns}, name=name)


def _panel(plan: PlanData) -> Any:
    """The metric, the dimension along the axis, and then a choice of tags for each dimension."""
    keys = list(plan.dimensions)
    sizes = [key for key in keys if key.startswith(("dsize", "thread_for_loop", "block_mn"))]
    along = (sizes or keys or [""])[-1]
    *first, metric = next((c for c in plan.cases if "f32" in c["tags"]), plan.cases[0])["tags"]
    # Not MultiChoice, which takes its options for HTML.
    choices = [
        column(_text(key), _checkboxes(tags, [tags.index(tag)], inline=True))
        for (key, tags), tag in zip(plan.dimensions.items(), first, strict=True)
    ]
    return column(
        _select("Metric", plan.metrics, metric),
        _select("Along the axis", keys or [""], along),
        *choices,
        visible=False,
    )


def _plot(points: Any, curves: Any, ticks: Any) -> Any:
    plot: Any = figure(
        name="plot",
        height=440,
        sizing_mode="stretch_width",
        x_range=models.Range1d(-0.5, 0.5),
        y_range=models.Range1d(0.1, 10),
        y_axis_type="log",
        tools="pan,box_zoom,reset,save",
    )
    plot.toolbar.logo = None
    plot.xaxis.ticker = models.FixedTicker(ticks=[])
    plot.xgrid.visible = False
    plot.xaxis.formatter = models.CustomJSTickFormatter(
        args={"names": ticks}, code="return names.data.text[tick] ?? ''"
    )
    plot.yaxis.formatter = models.CustomJSTickFormatter(code="return `${+tick.toPrecision(3)}`")
    plot.multi_line("xs", "ys", color="colour", line_width=2, source=curves)
    marks = plot.scatter("x", "y", color="colour", marker="marker", size=10, source=points)
    tips = [(title, f"@{key}") for key, (title, _) in _COLUMNS.items()]
    plot.add_tools(models.HoverTool(renderers=[marks], tooltips=tips))
    return plot


def _legend(plot: Any) -> tuple[Any, list[Any]]:
    """The styles and an item for each. Bokeh can draw a legend too early for data that changes."""
    count = len(_COLOURS) * len(_MARKERS)
    styles = {"colour": _COLOURS * len(_MARKERS), "marker": _MARKERS * len(_COLOURS)}
    source = models.ColumnDataSource({**styles, "nowhere": [-1e6] * count})
    key = plot.scatter("nowhere", 1, color="colour", marker="marker", size=10, source=source)
    items = [models.LegendItem(label="", renderers=[key], index=index) for index in range(count)]
    plot.add_layout(models.Legend(border_line_color=None, location="top_left"), "right")
    return source, items


def _table(points: Any) -> Any:
    columns = [
        models.TableColumn(field=key, title=title, width=width, sortable=False)
        for key, (title, width) in _COLUMNS.items()
    ]
    return models.DataTable(
        source=points,
        columns=columns,
        reorderable=False,
        index_position=None,
        height=260,
        sizing_mode="stretch_width",
    )
