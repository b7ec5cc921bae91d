"""The page of `liangyi probe --html`."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections.abc import Iterator

from liangyi._roofline import figures
from liangyi._roofline.charts import Axis, Point, Series, chart, roofline
from liangyi._roofline.page import Markup, element, page, table
from liangyi._roofline.probe_file import Probe, ProbeError, Result
from liangyi._roofline.roofs import ACCESSES

_SIZES = Axis("working set", 2, figures.working_set)
_THREADS = Axis("threads", None, is_whole=True)
_BANDWIDTH = Axis("GB/s")


def render(probe: Probe) -> str:
    sections = [
        ("Roofline", [_roofline(probe)]),
        ("Memory", [*_memory_charts(probe), _levels(probe)]),
        ("Threads", list(_scaling_charts(probe))),
        ("Copies and the crossover", [*_transfer_charts(probe), *_crossovers(probe)]),
    ]
    body = [_conditions(probe)]
    for heading, parts in sections:
        if any(parts):
            body += [element("h2", heading), element("div", *parts, class_="charts")]
    body += [element("h2", "All cases"), _cases(probe)]
    return page(f"Probe of {probe.host_name}", *body)


def _conditions(probe: Probe) -> Markup:
    unknown = "not shown by the system"
    load = f"{probe.busy_cpus:.1f} CPUs busy before the run"
    threads = f"{probe.cores} cores, {probe.threads} threads"
    rows = [
        ("Taken", probe.time + ("" if probe.is_complete else ", and interrupted")),
        ("Processor", f"{probe.cpu_name}; {threads}; {probe.instructions}"),
        ("Frequency", f"{probe.megahertz:.0f} MHz" if probe.megahertz else unknown),
        ("Governor", probe.governor or unknown),
        ("Free memory", figures.working_set(probe.free_memory_bytes)),
        ("System", probe.system),
        ("Load", "; ".join([load, *probe.busy_processes])),
        *(("Device", f"{device.title}; driver {device.driver}") for device in probe.devices),
    ]
    return table([], rows)


def _curve(probe: Probe, kind: str, group: str, **wanted: object) -> list[Point]:
    return sorted((r.bytes, r.median) for r in probe.select(kind, group, **wanted))


def _roofline(probe: Probe) -> Markup:
    roofs = []
    with contextlib.suppress(ProbeError):
        roofs.append(probe.cpu_roofs())
    for device in probe.devices:
        with contextlib.suppress(ProbeError):
            roofs.append(probe.device_roofs(device))
    return roofline("The most that a kernel can reach, from the best samples", roofs)


def _memory_charts(probe: Probe) -> Iterator[Markup]:
    marks = [(level.name, level.largest_bytes) for level in probe.levels[:-1]]
    for threads in sorted({r.threads for r in probe.select("cpu", "bandwidth")}):
        series = [
            Series(
                access + (", after evicting" if state == "cold" else ""),
                _curve(probe, "cpu", "bandwidth", variant=f"{access}/{state}", threads=threads),
                colour,
                is_dashed=state == "cold",
            )
            for state in ("warm", "cold")
            for colour, access in enumerate(ACCESSES)
        ]
        title = f"Bandwidth of {'one thread' if threads == 1 else f'{threads} threads'}"
        yield chart(title, _SIZES, _BANDWIDTH, series, marks=marks if threads == 1 else [])
    latency = Series("dependent loads in a random order", _curve(probe, "cpu", "latency"), 0)
    yield chart("Latency", _SIZES, Axis("ns"), [latency], marks=marks)


def _levels(probe: Probe) -> Markup:
    if not probe.levels:
        return Markup("")
    rows = [
        (
            level.name,
            "" if level is probe.levels[-1] else figures.working_set(level.largest_bytes),
            figures.figure(level.gb_per_s),
            figures.figure(level.latency_ns) if level.latency_ns else "",
        )
        for level in probe.levels
    ]
    caption = element("figcaption", "Levels inferred from one thread's reads")
    return element("figure", caption, table(["level", "up to", "GB/s", "ns"], rows, (1, 2, 3)))


def _scaling_charts(probe: Probe) -> Iterator[Markup]:
    for variant, title in (("fma", "Scaling of f32 arithmetic"), ("read", "Scaling of reads")):
        results = [r for r in probe.select("cpu", "scaling", variant=variant) if r.threads]
        if not results:
            continue
        points: list[Point] = sorted((r.threads, r.median) for r in results)
        (fewest, rate), most = points[0], points[-1][0]
        ideal = [points[0], (most, rate * most / fewest)]
        series = [Series("measured", points, 0), Series("in proportion", ideal, 6, True, False)]
        marks = [("physical cores", probe.cores)] if probe.cores < most else []
        yield chart(title, _THREADS, Axis(results[0].unit, None), series, marks=marks)


def _order(result: Result) -> float:
    return math.sqrt(result.bytes / 12)


def _transfer_charts(probe: Probe) -> Iterator[Markup]:
    for device in probe.devices:
        series = [
            Series(
                f"{direction.replace('_', ' ')}, {memory}",
                _curve(
                    probe, "transfer", "copy", variant=f"{direction}/{memory}", device=device.id
                ),
                colour,
                is_dashed=memory == "pageable",
            )
            for colour, direction in enumerate(("to_device", "to_host"))
            for memory in ("pinned", "pageable")
        ]
        size = _SIZES._replace(title="size of a copy")
        yield chart(f"Copies: {device.title}", size, Axis("GB/s", None), series)

    series = []
    sides = [("", "CPU"), *((device.id, device.title) for device in probe.devices)]
    for colour, (name, title) in enumerate(sides):
        results = sorted(probe.select("transfer", "matmul", device=name), key=_order)
        series.append(Series(title, [(_order(r), r.median) for r in results], colour))
        if name:
            times = [(_order(r), statistics.median(r.phases.get("compute", [0]))) for r in results]
            series.append(Series("its compute alone", [p for p in times if p[1]], colour, True))
    marks = [(f"{each.device} wins", each.order) for each in probe.crossovers if each.order]
    orders = Axis("order of the matrices", 2)
    yield chart("Matrix multiplication, end to end", orders, Axis("ms"), series, marks=marks)


def _crossovers(probe: Probe) -> Iterator[Markup]:
    for device, order, largest in probe.crossovers:
        verdict = (
            f"{device} is faster than the CPU from order {order} on"
            if order
            else f"{device} does not overtake the CPU, up to order {largest}"
        )
        cpu = {r.bytes: r.median for r in probe.select("transfer", "matmul", device="")}
        results = probe.select("transfer", "matmul", device=device)
        phases = list(dict.fromkeys(phase for r in results for phase in r.phases))
        rows = [
            [
                f"{_order(r):.0f}",
                *(figures.figure(statistics.median(r.phases.get(p, [0]))) for p in phases),
                figures.figure(r.median),
                figures.figure(cpu[r.bytes]) if r.bytes in cpu else "",
            ]
            for r in results
        ]
        headings = ["order", *phases, "total", "CPU"]
        caption = element("figcaption", f"{verdict} (ms)")
        yield element("figure", caption, table(headings, rows, range(len(headings))))


def _cases(probe: Probe) -> Markup:
    software = {device.id for device in probe.devices if device.is_software}
    rows = []
    for r in probe.results:
        if r.status != "ok":
            rows.append([r.name, "", "", "", "", f"{r.status}: {r.reason}"])
            continue
        notes = ["noisy"] * r.is_noisy + ["software device"] * (r.device in software)
        numbers = map(figures.figure, (r.median, r.mean, r.deviation))
        rows.append([r.name, *numbers, r.unit, ", ".join(notes)])
    return table(["case", "median", "mean", "sd", "unit", "notes"], rows, (1, 2, 3))
