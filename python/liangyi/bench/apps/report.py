"""Turns a record of applications into tables."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from liangyi.bench import figures
from liangyi.bench.apps.catalogue import DEFAULT_GROUP
from liangyi.bench.apps.record import AppResult, Record
from liangyi.bench.libraries import OURS, title_of
from liangyi.bench.provenance import BUSY_SHARE
from liangyi.bench.tables import Table, markdown_text, printable

_CORE_FIGURES = {"run": "Run time", "first_call": "First call", "peak_memory": "Peak memory"}
_OTHER_GROUPS = {
    "everyday": "Everyday programs",
    "awkward": "Awkward loops",
    "nests": "Nests, recurrences and narrow data",
    "sparse": "Sparse grids",
    "gradients": "Gradients",
    "basics": "Basic costs",
}
_NOISY_SPREAD = 0.1


def in_group(record: Record, group: str) -> dict[str, AppResult]:
    return {name: app for name, app in record.apps.items() if app.group == group}


def geometric_mean(record: Record, peer: str, figure: str) -> tuple[float, int] | None:
    """Of the core applications that both libraries ran with equal results, and their number."""
    ratios = [app.ratio(peer, figure) for app in in_group(record, DEFAULT_GROUP).values()]
    known = [ratio for ratio in ratios if ratio]
    return (statistics.geometric_mean(known), len(known)) if known else None


def problems(record: Record) -> list[str]:
    """Everything that failed or gave another result."""
    return [
        f"{name} on {title_of(library)} {measurement.status}: {measurement.problem}"
        for name, app in record.apps.items()
        for library, measurement in app.libraries.items()
        if measurement.status in ("failed", "differs")
    ]


def plain(record: Record) -> str:
    parts = [f"{title}\n{table.plain()}" for title, table in _tables(record, by_title=False)]
    return "\n\n".join([*parts, printable("\n".join(_conditions(record)))])


def markdown(record: Record, chart: str | None) -> str:
    parts = [markdown_text(" ".join(_conditions(record)))]
    parts += [f"![How many times as long each peer takes]({chart})"] if chart else []
    for title, table in _tables(record, by_title=True):
        parts += [f"### {markdown_text(title)}", table.markdown()]
    return "\n\n".join(parts)


def _tables(record: Record, by_title: bool) -> Iterator[tuple[str, Table]]:
    def table(apps: dict[str, AppResult], figure: str | None) -> Table:
        peers = [p for p in record.peers if any(p in app.libraries for app in apps.values())]
        rows = [
            [app.title if by_title else name]
            + [_cell(app, library, figure or app.figure) for library in (OURS, *peers)]
            for name, app in apps.items()
        ]
        if figure and peers:
            means = [geometric_mean(record, peer, figure) for peer in peers]
            cells = [f"{figures.times(mean[0])} over {mean[1]}" if mean else "" for mean in means]
            rows.append(["Geometric mean", "", *cells])
        return Table(["Program", *map(title_of, (OURS, *peers))], rows)

    for group in dict.fromkeys(app.group for app in record.apps.values()):
        apps = in_group(record, group)
        if group == DEFAULT_GROUP:
            yield from ((title, table(apps, figure)) for figure, title in _CORE_FIGURES.items())
            continue
        title = _OTHER_GROUPS.get(group, group)
        yield title, table(apps, None)
        if all(app.figure == "run" for app in apps.values()):
            first_calls = table(apps, "first_call")
            del first_calls.rows[len(apps) :]
            yield f"{title}: first call", first_calls


def _cell(app: AppResult, library: str, figure: str) -> str:
    if library not in app.libraries:
        return ""
    measurement = app.libraries[library]
    if (value := measurement.median(figure)) is None:
        return measurement.status if measurement.status != "ok" else ""
    text = f"{value / 2**20:,.0f} MiB" if figure == "peak_memory" else figures.duration(value)
    if (spread := figures.spread(measurement.samples[figure]) or 0) > _NOISY_SPREAD:
        text += f" ±{spread:.0%}"
    ratio = None if library == OURS else app.ratio(library, figure)
    return f"{text} ({figures.times(ratio)})" if ratio else text


def _conditions(record: Record) -> list[str]:
    machine, settings = record.machine, record.settings
    versions = ", ".join(f"{title_of(name)} {version}" for name, version in record.versions.items())
    device = f" ({machine['device']})" if machine.get("device") else ""
    lines = [
        f"Measured on {record.datetime[:10]} at commit {record.commit_hash[:10]}: "
        f"{machine.get('processor')}, {machine.get('threads')} threads, {machine.get('system')}, "
        f"arch {settings.get('arch')}{device}, scale {settings.get('scale')}, "
        f"{settings.get('rounds')} turns of {settings.get('seconds')} s.",
        f"{versions}.",
    ]
    if any(len(app.libraries) > 1 for app in record.apps.values()):
        lines.append("In brackets is the peer's figure over Liangyi's: above 1, Liangyi is ahead.")
    else:
        lines.append("No peer ran, so results were checked only for being finite and not all zero.")
    if record.other_load > BUSY_SHARE:
        lines.append(
            f"Other programs took {record.other_load:.0%} of the processors, "
            "so these figures are not to be relied on."
        )
    return lines
