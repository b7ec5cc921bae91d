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
_SIDEBAR = 270
_STYLE = "{% block postamble %}<link rel='icon' href='data:,'>{% endblock %}"


def render(data: Dataset) -> str:
    plan = _select("plan", "Plan", list(data.plans))
    quantity = _select("quantity", "Show", list(_QUANTITIES.values()))
    series = models.CheckboxGroup(
        name="series", labels=data.series, active=list(range(len(data.series))), width=_SIDEBAR
    )
    panels = [_panel(name, each) for name, each in data.plans.items()]
    points = _source("points", ["x", "y", "colour", "marker", *_COLUMNS])
    curves = _source("curves", ["xs", "ys", "colour"])
    ticks = _source("ticks", ["text"])
    plot = _plot(points, curves, ticks)
    message = models.Div(name="message", render_as_text=True, disable_math=True)

    update = models.CustomJS(
        code=Path(__file__).with_name("update.js").read_text(encoding="utf-8"),
        args={
            # As text, since Bokeh would give a meaning to some keys of a dictionary.
            "cases_text": json.dumps([each.cases for each in data.plans.values()]),
            "quantities": list(_QUANTITIES),
            "controls": [plan, quantity, series],
            "panels": panels,
            "sources": [points, curves, ticks],
            "plot": plot,
            "message": message,
        },
    )
    series.js_on_change("active", update)
    for control in (plan, quantity, *(child for panel in panels for child in panel.children)):
        control.js_on_change("value", update)

    origins = [
        models.Div(text=text, render_as_text=True, disable_math=True, styles={"color": "#555"})
        for text in data.origins
    ]
    sidebar = column(plan, quantity, *panels, models.Div(text="Runs"), series)
    main = column(message, plot, _table(points), *origins, sizing_mode="stretch_width")
    body = row(sidebar, main, sizing_mode="stretch_width")
    heading = models.Div(text=f"<h2 style='margin: 0'>{TITLE}</h2>")
    document = Document()
    document.add_root(column(heading, body, sizing_mode="stretch_width", margin=12))
    document.js_on_event("document_ready", update)
    return file_html(document, INLINE, TITLE, template=_STYLE)


def _select(name: str, title: str, options: list[str], value: str | None = None) -> Any:
    chosen = options[0] if value is None else value
    return models.Select(name=name, title=title, options=options, value=chosen, width=_SIDEBAR)


def _source(name: str, columns: list[str]) -> Any:
    return models.ColumnDataSource({each: [] for each in columns}, name=name)


def _panel(name: str, plan: PlanData) -> Any:
    """The metric, the dimension along the axis, and then a choice of tags for each dimension."""
    keys = list(plan.dimensions)
    sizes = [key for key in keys if key.startswith(("dsize", "thread_for_loop", "block_mn"))]
    along = (sizes or keys or [""])[-1]
    *first, metric = next((c for c in plan.cases if "f32" in c["tags"]), plan.cases[0])["tags"]
    choices = [
        models.MultiChoice(
            name=f"{name}.{key}",
            title=key,
            options=tags,
            value=[tag],
            placeholder="all",
            width=_SIDEBAR,
        )
        for (key, tags), tag in zip(plan.dimensions.items(), first, strict=True)
    ]
    return column(
        _select(f"{name}.metric", "Metric", plan.metrics, metric),
        _select(f"{name}.along", "Along the axis", keys or [""], along),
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
        args={"ticks": ticks}, code="return ticks.data.text[tick] ?? ''"
    )
    plot.yaxis.formatter = models.CustomJSTickFormatter(code="return `${+tick.toPrecision(3)}`")
    plot.multi_line("xs", "ys", color="colour", line_width=2, source=curves)
    plot.add_layout(models.Legend(border_line_color=None, location="top_left"), "right")
    marks = plot.scatter(
        "x", "y", color="colour", marker="marker", size=10, legend_field="label", source=points
    )
    tips = [(title, f"@{key}") for key, (title, _) in _COLUMNS.items()]
    plot.add_tools(models.HoverTool(renderers=[marks], tooltips=tips))
    return plot


def _table(points: Any) -> Any:
    columns = [
        models.TableColumn(field=key, title=title, width=width, sortable=False)
        for key, (title, width) in _COLUMNS.items()
    ]
    return models.DataTable(
        source=points, columns=columns, index_position=None, height=260, sizing_mode="stretch_width"
    )
