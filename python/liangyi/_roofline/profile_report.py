"""A profile as text and as a page, which say the same things."""

from __future__ import annotations

import functools
import math
import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from liangyi._roofline import figures, page, source_page
from liangyi._roofline.advice import Advice, advise, best
from liangyi._roofline.charts import COLOURS, Dot, roofline
from liangyi._roofline.estimate import Estimate, Range
from liangyi._roofline.figures import duration, figure, percent
from liangyi._roofline.lines import Line
from liangyi._roofline.loops import LineTime, Loop
from liangyi._roofline.page import Markup, element
from liangyi._roofline.profile import KernelProfile, Profile
from liangyi._roofline.timeline import MOST_EVENTS

_MOST_LOOPS = 20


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

    @functools.cached_property
    def loops(self) -> list[tuple[KernelProfile, Loop]]:
        """The slowest first, without serial code that only sets up its kernel's loops."""
        found = [
            (kernel, loop)
            for kernel in self.kernels
            for loop in kernel.loops
            if loop.is_parallel or loop.seconds > kernel.seconds / 20
        ]
        return sorted(found, key=lambda pair: -pair[1].seconds)

    @functools.cached_property
    def advice(self) -> list[Advice]:
        return advise(self.profile, self.only)

    @property
    def best_advice(self) -> list[Advice]:
        return best(self.profile, self.advice)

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
                f"The work of {report.name_of(kernel)} could not be counted. It needs 64-bit "
                f"counters, and {kernel.why_uncounted}."
            )
    if any((kernel.share or 0) > 1.1 for kernel in kernels):
        yield (
            "A share over 100% means that a count is too high, or that the probe was disturbed; "
            "`liangyi probe` takes it again."
        )
    if report.profile.recording.timeline.is_cut_short:
        yield f"A trace holds only the first {MOST_EVENTS:,} launches, tasks and copies."
    yield from report.profile.problems


def _time_shares(profile: Profile) -> list[tuple[str, float]]:
    copies = "host-device copies" if profile.used_a_device else "copies to and from arrays"
    between, outside = profile.python_seconds
    return [
        ("kernels", profile.kernel_seconds),
        ("compiling", profile.compile_seconds),
        (copies, profile.copy_seconds),
        ("Python between launches", between),
        ("Python before and after them", outside),
        ("the profiler's own compiling", profile.own_seconds),
    ]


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
    yield _Table([*headings, "of roof", "bound by"], rows) if rows else "No kernel was launched."
    yield from _notes(report)


def _findings(report: Report) -> Iterator[_Findings]:
    for name, findings in {report.name_of(k): k.findings for k in report.kernels}.items():
        if findings:
            yield _Findings(name, "\n".join(findings))


def _loop_name(report: Report, kernel: KernelProfile, loop: Loop) -> str:
    if not loop.is_parallel:
        return f"{report.title_of(kernel)}, serial code"
    return report.title_of(kernel) + (f", {loop.line}" if loop.line.is_users else ", built in")


def _loop_parts(report: Report) -> Iterator[_Part]:
    if not report.loops:
        if report.kernels:
            yield "Loops and lines are sampled only with `ti.cpu`, and without `print_ir`."
        return
    rows = []
    for kernel, loop in report.loops[:_MOST_LOOPS]:
        share, bound = kernel.roof_of(loop) or (None, "?")
        rows.append(
            [
                _loop_name(report, kernel, loop),
                duration(loop.seconds),
                str(loop.lanes) if loop.is_parallel else "",
                "" if loop.live_lanes is None else percent(loop.live_lanes),
                f"{loop.busy_threads:.1f} of {kernel.place.threads}",
                "?" if share is None else _marked(percent(share), kernel.estimates_share),
                bound,
            ]
        )
    yield _Table(["loop", "time", "lanes", "live", "busy threads", "of roof", "bound by"], rows)
    if rest := report.loops[_MOST_LOOPS:]:
        yield f"{len(rest)} more loops took {duration(sum(loop.seconds for _, loop in rest))}."


def _line_parts(report: Report) -> Iterator[_Part]:
    """The lines that have a hundredth of their loop's time, or a costly access."""
    total = sum(loop.seconds for _, loop in report.loops)
    for kernel, loop in report.loops[:_MOST_LOOPS]:
        remarks: dict[Line, list[str]] = defaultdict(list)
        for access in loop.accesses:
            remarks[access.line].append(str(access))
        times = [each for each in loop.line_times() if each.seconds >= loop.seconds / 100]
        unsampled = remarks.keys() - {each.chain[-1] for each in times}
        rows = []
        for each in [*times, *(LineTime((line,), 0, 0, None) for line in sorted(unsampled))]:
            line, indent = each.chain[-1], "  " * (len(each.chain) - 1)
            code = textwrap.shorten(line.text, 70, placeholder=" ...")
            rows.append(
                [
                    f"{indent}{line}",
                    duration(each.seconds) if each.seconds else "",
                    percent(each.seconds / loop.seconds) if each.seconds else "",
                    "" if each.live_lanes is None else percent(each.live_lanes),
                    indent + code + (f"  [{'; '.join(remarks[line])}]" if remarks[line] else ""),
                ]
            )
        if rows and loop.seconds >= total / 100:
            samples = f"{loop.samples.total():,} samples"
            yield _Table([_loop_name(report, kernel, loop), "time", "share", "live", samples], rows)


_NO_ADVICE = "None of the changes that the profiler knows of would save 2% of the time."


def _saving(report: Report, advice: Advice) -> str:
    share = min(advice.seconds / report.profile.working_seconds, 1)
    return f"may save about {duration(float(f'{advice.seconds:.2g}'))} ({percent(share)})"


def _advice_lines(report: Report) -> Iterator[str]:
    for number, each in enumerate(report.best_advice, 1):
        yield f"{number}. {each.line} {_saving(report, each)}"
        yield f"       {each.line.text}"
        for text in (each.reason, each.repair):
            yield from textwrap.wrap(text, 100, initial_indent="   ", subsequent_indent="   ")
        yield ""
    if not report.best_advice:
        yield _NO_ADVICE


def _text_parts(report: Report) -> Iterator[_Part]:
    yield from _kernel_parts(report)
    yield _time_table(report.profile)
    yield from _roof_lines(report.profile)
    for estimate in report.estimates:
        yield from _estimate_parts(report, estimate)
    if findings := list(_findings(report)):
        yield _Heading("Findings")
        yield from findings
    yield from (_Heading("Loops"), *_loop_parts(report), *_line_parts(report))
    yield _Heading("Changes most likely to pay")


def _table_lines(table: _Table) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(table.headings, *table.rows, strict=True)]
    for first, *numbers, last in (table.headings, *table.rows):
        middle = [cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=False)]
        yield "  ".join([first.ljust(widths[0]), *middle, last]).rstrip()


def as_text(report: Report) -> str:
    lines: list[str] = []
    for part in _text_parts(report):
        if isinstance(part, _Table):
            lines += ["", *_table_lines(part), ""]
        elif isinstance(part, _Findings):
            lines += [f"kernel {part.kernel}", *(f"  {line}" for line in part.text.split("\n"))]
        elif isinstance(part, _Heading):
            lines += ["", part, ""]
        else:
            lines += textwrap.wrap(part, 100)
    lines += _advice_lines(report)
    # A name from a file must not steer the terminal.
    shown = ["".join(c if c.isprintable() else "?" for c in line) for line in lines]
    return "".join(f"{b}\n" for a, b in zip(["", *shown], shown, strict=False) if a or b)


def _markup(part: _Part) -> Markup:
    if isinstance(part, _Table):
        return page.table(part.headings, part.rows, range(1, len(part.headings) - 1))
    if isinstance(part, _Findings):
        return element("div", element("h3", part.kernel), element("pre", part.text))
    return element("h2", part) if isinstance(part, _Heading) else _with_code(part)


def _rooflines(report: Report) -> Iterator[Markup]:
    for place, ceiling in report.profile.ceilings.items():
        if ceiling is None:
            continue
        rates = [(report.name_of(k), *k.rates) for k in report.kernels if k.place == place]
        if loops := [(k, loop) for k, loop in report.loops if k.place == place]:
            rates = [
                (
                    f"{kernel.name}:{loop.line.number}",
                    kernel.work_of(loop).bytes_moved / seconds,
                    kernel.work_of(loop).flops / seconds,
                )
                for kernel, loop in loops
                if (seconds := kernel.seconds_of(loop))
            ]
        dots = [Dot(name, (f / b, f / 1e9)) for name, b, f in rates if b and f][:12]
        what = "loops" if loops else "kernels"
        yield roofline(f"The slowest {what} that have both FLOPs and bytes", [ceiling.roofs], dots)


def _with_code(text: str) -> Markup:
    pieces = enumerate(text.split("`"))
    return element("p", *(element("code", piece) if k % 2 else piece for k, piece in pieces))


def _advice_markup(report: Report) -> Iterator[Markup]:
    for number, each in enumerate(report.best_advice, 1):
        link = element("a", each.line, href=f"#{source_page.anchor_of(number)}")
        heading = element("h3", f"{number}. ", link, element("span", _saving(report, each)))
        code = element("pre", each.line.text)
        texts = map(_with_code, (each.reason, each.repair))
        yield element("div", heading, code, *texts, class_="advice")
    if not report.best_advice:
        yield element("p", _NO_ADVICE)


def _time_markup(profile: Profile) -> Iterator[Markup]:
    table, shares = _time_table(profile), _time_shares(profile)
    total = sum(seconds for _, seconds in shares)
    colours = [*(COLOURS[k] for k in (0, 4, 3, 2)), "#9fd3c0", "#c4c9d2"]
    bars, rows = [], []
    for (name, seconds), row, colour in zip(shares, table.rows, colours, strict=True):
        bars.append(
            element("i", title=name, style=f"background:{colour};width:{seconds / total:.2%}")
        )
        key = element("i", class_="key", style=f"background:{colour}")
        rows.append([element("span", key, name), *row[1:]])
    yield element("div", *bars, class_="shares")
    yield page.table([], rows, (1, 2))


def _body(report: Report) -> Iterator[Markup]:
    yield from (element("h2", "Changes most likely to pay"), *_advice_markup(report))
    yield from (element("h2", "Where the time went"), *_time_markup(report.profile))
    yield from (element("h2", "Kernels"), *map(_markup, _kernel_parts(report)))
    yield from (element("h2", "Loops"), *map(_markup, _loop_parts(report)))
    if listings := list(source_page.listings(report.kernels, report.best_advice)):
        yield element("h2", "Source")
        samples = sum(loop.samples.total() for _, loop in report.loops)
        legend = "A dark bar is a line's own time, and a pale one that of the functions it calls."
        yield from (element("p", f"From {samples:,} samples. {legend}", class_="faint"), *listings)
    yield element("h2", "Roofline")
    yield element("div", *_rooflines(report), class_="charts")
    yield from map(_markup, _roof_lines(report.profile))
    for estimate in report.estimates:
        yield from map(_markup, _estimate_parts(report, estimate))
    if findings := list(map(_markup, _findings(report))):
        yield element("details", element("summary", "The compiler's findings"), *findings)


def as_page(report: Report) -> str:
    return page.page(f"Profile of {report.profile.script}", *_body(report))


def as_fragment(report: Report) -> str:
    return page.fragment(f"Profile of {report.profile.script}", *_body(report))
