"""The formats that `liangyi profile` stores for other programs."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import Any

from liangyi._roofline import timeline
from liangyi._roofline.estimate import Estimate, Range
from liangyi._roofline.lines import Line
from liangyi._roofline.loops import Loop
from liangyi._roofline.profile import KernelProfile
from liangyi._roofline.profile_report import Report
from liangyi._roofline.recording import name_in

FORMAT, VERSION = "liangyi-profile", 1


def _identity_json(kernel: KernelProfile) -> dict[str, Any]:
    file, line = kernel.definition or (None, None)
    return {"name": kernel.name, "file": file, "line": line}


def _line_json(line: Line) -> dict[str, Any]:
    return {"file": line.file, "line": line.number}


def _loop_json(kernel: KernelProfile, loop: Loop) -> dict[str, Any]:
    share, bound = kernel.roof_of(loop) or (None, None)
    lines = [
        {
            **_line_json(each.chain[-1]),
            "callers": [_line_json(caller) for caller in each.chain[:-1]],
            "seconds": each.seconds,
            "own_seconds": each.own_seconds,
            "live_lanes": each.live_lanes,
        }
        for each in loop.line_times()
    ]
    return {
        **_line_json(loop.line),
        "is_parallel": loop.is_parallel,
        "seconds": loop.seconds,
        "samples": loop.samples.total(),
        "lanes": loop.lanes if loop.is_parallel else None,
        "live_lanes": loop.live_lanes,
        "seconds_by_thread": [seconds for _, seconds in sorted(loop.busy.items())],
        "share_of_roof": share,
        "bound": bound,
        "accesses": [
            {**_line_json(each.line), "kind": each.kind, "subject": each.subject}
            for each in loop.accesses
        ],
        "lines": lines,
    }


def _kernel_json(kernel: KernelProfile) -> dict[str, Any]:
    return {
        **_identity_json(kernel),
        "backend": kernel.place.backend,
        "calls": kernel.calls,
        "seconds": kernel.seconds,
        "compile_seconds": kernel.compile_seconds,
        "work": None if kernel.why_uncounted else asdict(kernel.work),
        "bytes_are_estimated": kernel.estimates_bytes,
        "flops_are_estimated": kernel.estimates_flops,
        "is_slowed_by_counting": kernel.is_slowed_by_counting,
        "share_of_roof": kernel.share,
        "bound": kernel.bound,
        "findings": kernel.findings,
        "loops": [_loop_json(kernel, loop) for loop in kernel.loops],
    }


def _range_json(seconds: Range) -> dict[str, float | None]:
    return {key: v if math.isfinite(v) else None for key, v in seconds._asdict().items()}


def _estimate_json(report: Report, estimate: Estimate) -> dict[str, Any]:
    kernels = [
        {
            **_identity_json(each.kernel),
            "resident_seconds": _range_json(each.resident),
            "alone_seconds": _range_json(each.alone),
            "launch_seconds": each.launch_seconds,
            "copy_seconds": each.copy_seconds,
            "verdict": each.verdict,
        }
        for each in estimate.kernels
        if report.shows(each.kernel)
    ]
    return {
        "device": estimate.device.roofs.name,
        "kernels": kernels,
        "copy_seconds": estimate.copy_seconds,
        "seconds_here": estimate.here,
        "seconds_there": _range_json(estimate.there),
        "verdict": estimate.verdict,
    }


def as_json(report: Report) -> str:
    profile = report.profile
    document = {
        "format": FORMAT,
        "version": VERSION,
        "script": profile.script,
        "seconds": profile.recording.seconds,
        "compile_seconds": profile.compile_seconds,
        "python_seconds_between_launches": profile.python_seconds[0],
        "copies": {direction: asdict(traffic) for direction, traffic in profile.copies.items()},
        "kernels": [_kernel_json(kernel) for kernel in report.kernels],
        "estimates": [_estimate_json(report, estimate) for estimate in report.estimates],
        "advice": [each._asdict() | _line_json(each.line) for each in report.advice],
    }
    return json.dumps(document, indent=1) + "\n"


def as_trace(report: Report) -> str:
    return timeline.as_trace(report.profile.recording.timeline, report.profile.script, name_in)
