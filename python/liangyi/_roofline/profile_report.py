"""A profile as text and as a page, which say the same things."""

from __future__ import annotations

import math
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from liangyi._roofline import figures, page
from liangyi._roofline.charts import Dot, roofline
from liangyi._roofline.estimate import Estimate, Range
from liangyi._roofline.figures import duration, figure, percent
from liangyi._roofline.page import Markup, element
from liangyi._roofline.profile import KernelProfile, Profile


class _Table(NamedTuple):
    """Every column but the first and the last holds numbers."""

    headings: list[str]
    rows: list[list[str]]


class _Heading(str):
    pass


class _Findings(NamedTuple):
    kernel: str
    text: str


_Part = str | _Table | _Findings


@dataclass(frozen=True)
class Report:
    profile: Profile
    estimates: Sequence[Estimate]
    only: str | None = None  # The name of the one kernel to list.

    def shows(self, kernel: KernelProfile) -> bool:
        return self.only in (None, kernel.name)

    @property
    def kernels(self) -> list[KernelProfile]:
        return [kernel for kernel in self.profile.kernels if self.shows(kernel)]

    def name_of(self, kernel: KernelProfile) -> str:
        """With where it is defined, if another has the same name."""
        namesakes = {each.definition for each in self.profile.kernels if each.name == kernel.name}
        if len(namesakes) == 1 or kernel.definition is None:
            return kernel.name
        file, line = kernel.definition
        files = [os.path.abspath(each[0]) for each in namesakes if each]
        shared = os.path.commonpath([os.path.dirname(each) for each in files])
        return f"{kernel.name} at {os.path.relpath(file, shared)}:{line}"

    def title_of(self, kernel: KernelProfile) -> str:
        if len(self.profile.ceilings) == 1:
            return self.name_of(kernel)
        threads = f", {kernel.place.threads}t" if kernel.place.threads else ""
        return f"{self.name_of(kernel)} ({kernel.place.backend}{threads})"


def _marked(text: str, is_estimate: bool) -> str:
    return f"~{text}" if is_estimate else text


def _kernel_row(report: Report, kernel: KernelProfile) -> list[str]:
    row = [
        report.title_of(kernel),
        f"{kernel.calls:,}",
        duration(kernel.seconds),
        duration(kernel.compile_seconds),
    ]
    if kernel.why_uncounted:
        return [*row, *["?"] * 6]
    bandwidth, speed = kernel.rates
    return [
        *row,
        _marked(figures.traffic(kernel.work.bytes_moved), kernel.estimates_bytes),
        _marked(figures.count(kernel.work.flops), kernel.estimates_flops),
        figure(bandwidth / 1e9),
        figure(speed / 1e9),
        "?" if kernel.share is None else _marked(percent(kernel.share), kernel.estimates_share),
        kernel.bound or "?",
    ]


def _notes(report: Report) -> Iterator[str]:
    kernels = report.kernels
    counted = [kernel for kernel in kernels if not kernel.why_uncounted]
    if any(k.estimates_bytes or k.estimates_flops or k.is_slowed_by_counting for k in counted):
        yield "~ marks an estimate."
    if slowed := [report.title_of(k) for k in kernels if k.is_slowed_by_counting]:
        yield (
            f"Every call of {', '.join(slowed)} also counted its own work, which takes time; "
            "a few more calls would give a clean figure."
        )
    for kernel in kernels:
        if kernel.why_uncounted:
            yield (
                f"The work of {report.name_of(kernel)} could not be counted, since the device "
                f"refused the profiler's own 64-bit counters ({kernel.why_uncounted})."
            )
    if any((kernel.share or 0) > 1.1 for kernel in kernels):
        yield (
            "A share over 100% means that a count is too high, or that the probe was disturbed; "
            "`liangyi probe` takes it again."
        )
    yield from report.profile.problems


def _time_shares(profile: Profile) -> list[tuple[str, float]]:
    copies = "host-device copies" if profile.used_a_device else "copies to and from arrays"
    shares = [
        ("kernels", profile.kernel_seconds),
        ("compiling", profile.compile_seconds),
        (copies, profile.copy_seconds),
    ]
    rest = profile.recording.seconds - sum(seconds for _, seconds in shares)
    return [*shares, ("Python, profiling and the rest", max(rest, 0))]


def _time_table(profile: Profile) -> _Table:
    shares = _time_shares(profile)
    total = sum(seconds for _, seconds in shares)
    rows = [[name, duration(seconds), percent(seconds / total), ""] for name, seconds in shares]
    rows[2][3] = "; ".join(
        f"{traffic.copies:,} {way}, {figures.traffic(traffic.bytes)}"
        for way, traffic in zip(("in", "out"), profile.copies.values(), strict=True)
        if traffic.copies
    )
    return _Table(["where the time went", "time", "share", ""], rows)


def _roof_lines(profile: Profile) -> Iterator[str]:
    for ceiling in filter(None, profile.ceilings.values()):
        roofs, probe = ceiling.roofs, ceiling.probe
        peaks = " and ".join(f"{figure(v / 1e9)} in {kind}" for kind, v in roofs.peak.items())
        yield (
            f"Roofs of {roofs.name}, probed at {probe.time}: GFLOP/s {peaks}; "
            f"{figure(roofs.bandwidth('read', math.inf) / 1e9)} GB/s of reads from memory; "
            f"{duration(ceiling.launch_seconds)} a launch."
        )
        if probe.was_busy:
            yield "The machine was busy then, so they may be low; `liangyi probe` takes them again."


def _span(seconds: Range) -> str:
    best, cautious = duration(seconds.best), duration(seconds.cautious)
    return best if best == cautious else f"{best} to {cautious}"


def _estimate_parts(report: Report, estimate: Estimate) -> Iterator[_Part]:
    yield _Heading(f"Estimates for {estimate.device.roofs.name}")
    rows = [
        [
            report.title_of(each.kernel),
            duration(each.kernel.seconds),
            _span(each.resident),
            duration(each.launch_seconds),
            duration(each.copy_seconds),
            _span(each.alone),
            each.verdict,
        ]
        for each in estimate.kernels
        if report.shows(each.kernel)
    ]
    yield _Table(["kernel", "here", "there", "launches", "copies", "alone", "moving it"], rows)
    yield (
        f"Moving the whole program {estimate.verdict}: its kernels and copies take "
        f"{duration(estimate.here)} here and {_span(estimate.there)} there, of which "
        f"{duration(estimate.copy_seconds)} is copies that Python asks for."
    )
    yield (
        "A range runs from the device's roofs to the share of them that the kernel reaches here. "
        '"There" keeps fields on the device; "alone" copies the data in and out at each call.'
    )


def _kernel_parts(report: Report) -> Iterator[_Part]:
    headings = ["kernel", "calls", "time", "compile", "bytes", "FLOPs", "GB/s", "GFLOP/s"]
    rows = [_kernel_row(report, kernel) for kernel in report.kernels]
    yield _Table([*headings, "of roof", "bound by"], rows)
    yield from _notes(report)
    yield _time_table(report.profile)
    yield from _roof_lines(report.profile)


def _later_parts(report: Report) -> Iterator[_Part]:
    for estimate in report.estimates:
        yield from _estimate_parts(report, estimate)
    yield _Heading("Findings")
    for name, findings in {report.name_of(k): k.findings for k in report.kernels}.items():
        yield _Findings(name, "\n".join(findings))


def _table_lines(table: _Table) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(table.headings, *table.rows, strict=True)]
    for first, *numbers, last in (table.headings, *table.rows):
        middle = [cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=False)]
        yield "  ".join([first.ljust(widths[0]), *middle, last]).rstrip()


def as_text(report: Report) -> str:
    lines: list[str] = []
    for part in (*_kernel_parts(report), *_later_parts(report)):
        if isinstance(part, _Table):
            lines += ["", *_table_lines(part), ""]
        elif isinstance(part, _Findings):
            lines += [f"kernel {part.kernel}", *(f"  {line}" for line in part.text.split("\n"))]
        elif isinstance(part, _Heading):
            lines += ["", part, ""]
        else:
            lines += textwrap.wrap(part, 100)
    # A name from a file must not steer the terminal.
    shown = ["".join(c if c.isprintable() else "?" for c in line) for line in lines]
    return "".join(f"{b}\n" for a, b in zip(["", *shown], shown, strict=False) if a or b)


def _markup(part: _Part) -> Markup:
    if isinstance(part, _Table):
        return page.table(part.headings, part.rows, range(1, len(part.headings) - 1))
    if isinstance(part, _Findings):
        return element("div", element("h3", part.kernel), element("pre", part.text))
    return element("h2" if isinstance(part, _Heading) else "p", part)


def _rooflines(report: Report) -> Iterator[Markup]:
    for place, ceiling in report.profile.ceilings.items():
        if ceiling is None:
            continue
        kernels = [k for k in report.kernels if k.place == place and all(k.rates)][:12]
        dots = [
            Dot(report.name_of(k), (k.rates[1] / k.rates[0], k.rates[1] / 1e9)) for k in kernels
        ]
        yield roofline("The slowest kernels that have both FLOPs and bytes", [ceiling.roofs], dots)


def as_page(report: Report) -> str:
    return page.page(
        f"Profile of {report.profile.script}",
        *map(_markup, _kernel_parts(report)),
        element("h2", "Roofline"),
        element("div", *_rooflines(report), class_="charts"),
        *map(_markup, _later_parts(report)),
    )
