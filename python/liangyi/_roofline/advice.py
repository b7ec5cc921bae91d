"""The changes to a program that are most likely to pay. Each kind has a slow program and its repair
in benchmarks/slow_programs, from which the shares of time that it saves are rough guesses."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from liangyi._roofline import figures, recompiles
from liangyi._roofline.lines import NOWHERE, Line
from liangyi._roofline.loops import Loop, Stride
from liangyi._roofline.profile import KernelProfile, Profile
from liangyi._roofline.recording import name_in
from liangyi._roofline.timeline import Launch

_LEAST_SHARE = 0.02  # Of the program's time, for a change to be worth naming.
_GAIN_OF_LANES = 3
_MANY_COPIES = 5
_MANY_ELEMENTS = 1000
_MANY_LAUNCHES = 1000
_TINY_WORK = 4096  # Bytes and FLOPs of a launch that takes less time than making it.
_MANY_IDLE_LANES = 0.6


class Advice(NamedTuple):
    """In its texts, code stands between backquotes."""

    kind: str
    line: Line
    reason: str
    repair: str
    seconds: float  # What it may save.


def advise(profile: Profile, only: str | None = None) -> list[Advice]:
    """All that applies, or all that concerns the kernels of one name, the most promising first."""
    found = list(_recompiles(profile, only))
    if only is None:
        found += [*_fusion(profile), *_copies(profile), *_elements(profile)]
    for kernel in profile.kernels:
        if only not in (None, kernel.name):
            continue
        found += [*_widening(kernel), *_tiny_launches(profile, kernel)]
        for loop in kernel.loops:
            for rule in (_strides, _order, _serial, _few_iterations, _idle_lanes):
                found += rule(kernel, loop)
    return sorted((each for each in found if each.line.is_users), key=lambda each: -each.seconds)


def best(profile: Profile, advice: list[Advice]) -> list[Advice]:
    least = _LEAST_SHARE * profile.working_seconds
    return [each for each in advice if each.seconds >= least][:3]


def _strides(kernel: KernelProfile, loop: Loop) -> Iterator[Advice]:
    by_array: dict[str, list[Stride]] = defaultdict(list)
    for stride in loop.strides:
        by_array[stride.array].append(stride)
    for strides in by_array.values():
        stride = max(strides, key=lambda each: loop.seconds_on([each.line]))
        name, verb = stride.array, "written" if stride.is_write else "read"
        length = f" of {figures.traffic(stride.bytes)}" if stride.bytes else ""
        reason = f"`{name}` is {verb} with a stride{length}"
        if stride.axis < 0:
            reason += ", since its index skips elements."
            repair = "Store the elements that one loop uses next to each other."
        elif stride.axis < stride.rank - 1:
            reason += f", since the loop runs along its axis {stride.axis}."
            letters = "ijklmnop"[: stride.rank]
            order = letters.replace(letters[stride.axis], "") + letters[stride.axis]
            repair = "Make that axis the last, in its shape and in its indices"
            repair += f', or make the field with `order="{order}"`.' if stride.bytes else "."
        elif stride.bytes:
            reason += ", since other data lie between its elements."
            repair = (
                "Lay it out by itself and in the loop's order: make the field with "
                "`layout=ti.Layout.SOA` and no `order`, or place it alone."
            )
        else:
            reason += ", since the array is a view with steps, or is in another order."
            repair = "Pass a packed copy, from `np.ascontiguousarray`, that is made once."
        seconds = loop.seconds_on(each.line for each in strides) / len(by_array)
        yield Advice("stride", stride.line, reason, repair, 0.75 * seconds)


def _gain_of_parallel(kernel: KernelProfile, loop: Loop) -> float:
    speedup = kernel.place.threads / max(loop.busy_threads, 1)
    if loop.is_parallel and loop.lanes == 1:  # Loops in serial code may have lanes already.
        speedup *= _GAIN_OF_LANES
    return loop.seconds * (1 - 1 / max(speedup, 1))


def _order(kernel: KernelProfile, loop: Loop) -> Iterator[Advice]:
    report = loop.report
    if report is None or (report.order.name == "none" and report.tier.name != "sequential"):
        return
    writes = [each for each in loop.accesses if each.kind == "recurrence"]
    if writes:
        line = writes[0].line
        reason = (
            f"This statement puts the loop at {loop.line} in order, since other iterations use "
            f"what it writes to `{writes[0].subject}`."
        )
    elif report.order.name == "in_panels":  # The program asked for that order.
        return
    else:
        named = re.findall(r"line (\d+)", report.reason)
        line = Line(loop.line.file, int(named[-1])) if named else loop.line
        if line not in {each.chain[-1] for each in loop.line_times()}:  # It may be another file's.
            line = loop.line
        reason = f"The loop at {loop.line} runs in order, without vectors, because {report.reason}."
    repair = (
        "If the new values need only the old ones, write them to a second field and swap the two. "
        "For a running sum, use `ti.algorithms.PrefixSumExecutor`."
    )
    yield Advice("order", line, reason, repair, _gain_of_parallel(kernel, loop))


def _serial(kernel: KernelProfile, loop: Loop) -> Iterator[Advice]:
    if loop.is_parallel:
        return
    seconds: dict[tuple[Line, Line], float] = defaultdict(float)
    for each in loop.line_times():
        around = [(line.file, s) for line in each.chain for s in line.statements_around()]
        loops = [(file, s) for file, s in around if isinstance(s, ast.For | ast.While)]
        loops = [(f, s) for f, s in loops if "static(" not in Line(f, s.lineno).text]
        if counted := [Line(file, s.lineno) for file, s in loops if isinstance(s, ast.For)]:
            first = Line(loops[0][0], loops[0][1].lineno)
            inner = counted[min(1, len(counted) - 1)] if counted[0] == first else counted[0]
            seconds[first, inner] += each.own_seconds
    if not seconds:
        return
    outer, inner = max(seconds, key=seconds.__getitem__)
    if outer == inner:
        cause = "since it is not a parallel loop"
        repair = (
            "If its iterations are independent, make it an outermost loop of the kernel, with no "
            "`break` and no `serialize=True`."
        )
    else:
        cause = f"since it is inside the serial loop at {outer}"
        repair = "Only an outermost loop is parallel: move the outer loop to Python, around a call."
    gain = _gain_of_parallel(kernel, loop) * seconds[outer, inner] / loop.seconds
    yield Advice("serial", inner, f"This loop runs on one thread, {cause}.", repair, gain)


def _few_iterations(kernel: KernelProfile, loop: Loop) -> Iterator[Advice]:
    threads, iterations = kernel.place.threads, kernel.iterations_of(loop)
    if loop.report is None or loop.report.order.name != "none" or not 0 < iterations < threads:
        return
    if loop.seconds / kernel.calls > 1e-4:  # Threads gain nothing for less.
        yield Advice(
            "threads",
            loop.line,
            f"This loop has {iterations:.3g} iterations for {threads} threads, and only the "
            "outermost loop is shared among them.",
            "Join it with the loop inside, as `for i, j in ti.ndrange(m, n)`, or put the long one "
            "outside.",
            loop.seconds * (1 - iterations / threads),
        )


def _idle_lanes(kernel: KernelProfile, loop: Loop) -> Iterator[Advice]:
    # Lanes take turns at these whatever the data, and no sorting changes that.
    in_turns = {each.line for each in loop.accesses if each.kind not in ("gather", "scatter")}
    idle = {
        chain: every - live
        for chain, (live, every) in loop.lane_counts.items()
        if chain and chain[-1] not in in_turns
    }
    idle_share = sum(idle.values()) / (sum(every for _, every in loop.lane_counts.values()) or 1)
    if loop.lanes > 1 and idle_share > _MANY_IDLE_LANES:
        chain = max(idle, key=idle.__getitem__)
        share = loop.lane_counts[chain][0] / loop.lane_counts[chain][1]
        yield Advice(
            "lanes",
            chain[-1],
            f"Only {figures.percent(share)} of the {loop.lanes} lanes have work here, since "
            "neighbouring iterations take different branches or loop for different lengths.",
            "Sort the data so that neighbours do alike, or loop over a list of those with work.",
            0.7 * idle_share * loop.seconds,
        )


def _widening(kernel: KernelProfile) -> Iterator[Advice]:
    if not kernel.widenings:
        return
    wide = [loop for loop in kernel.loops if kernel.work_of(loop).f64 > kernel.work_of(loop).f32]
    if not wide:
        return
    line, cause, literal = max(
        kernel.widenings, key=lambda each: sum(loop.seconds_on([each.line]) for loop in wide)
    )
    what = "An argument here is" if literal is None else f"The number {literal!r} is"
    where = "this line" if line == cause else line
    yield Advice(
        "f64",
        cause,
        f"{what} f64, so {where} widens f32 data and computes in f64, with half the lanes.",
        "If f32 is precise enough, write `ti.f32(...)` around such numbers, or leave `default_fp` "
        "at `ti.f32`.",
        0.45 * sum(loop.seconds for loop in wide),
    )


def _recompiles(profile: Profile, only: str | None) -> Iterator[Advice]:
    recording = profile.recording
    for label, found in recording.recompiles.items():
        if found.times < recompiles.MANY or only not in (None, name_in(label)):
            continue
        seconds = sum(s for (each, _), s in recording.compile_seconds.items() if each == label)
        cause, repair = found.cause_and_repair()
        line = Line(*recording.definitions[label])
        line = Line(line.file, next((s.lineno for s in line.statements_around()), line.number))
        reason = f"`{name_in(label)}` was compiled {found.times:,} times, {cause}."
        yield Advice("compiles", line, reason, repair, seconds * (1 - 1 / found.times))


def _runs_that_could_fuse(launches: list[Launch]) -> Iterator[list[Launch]]:
    run: list[Launch] = []
    for launch in launches:
        if run and (not launch.data or launch.is_observed or launch.thread != run[0].thread):
            yield run
            run = []
        if launch.data:
            run.append(launch)
    if run:
        yield run


def _fusion(profile: Profile) -> Iterator[Advice]:
    recording = profile.recording
    held_back = {
        k.records[0].kernel
        for k in profile.kernels
        if k.place.backend == "cpu" and k.bound != "compute"
    }
    gains: dict[Line, float] = defaultdict(float)
    longest: dict[Line, tuple[list[Launch], float]] = {}
    for run in _runs_that_could_fuse(recording.timeline.launches):
        arrays: dict[int, float] = defaultdict(float)
        for launch in run:
            for address, size in launch.data.items():
                arrays[address] = max(arrays[address], size)
        distinct, moved = sum(arrays.values()), sum(sum(each.data.values()) for each in run)
        seconds = sum(each.end - each.start for each in run if each.kernel in held_back)
        if distinct <= recording.cache_bytes or moved < 1.3 * distinct or not seconds:
            continue
        # A run may begin with calls that set the data up; the line to name is the one that repeats.
        line = Counter(each.call for each in run).most_common(1)[0][0] or NOWHERE
        gains[line] += seconds * min(1 - distinct / moved, 0.45)
        if line not in longest or len(run) > len(longest[line][0]):
            longest[line] = run, distinct
    for line, (run, distinct) in longest.items():
        names = list(dict.fromkeys(f"`{name_in(each.kernel)}`" for each in run))
        listed = ", ".join(names[:5]) + (" and others" if len(names) > 5 else "")
        yield Advice(
            "fuse",
            line,
            f"These launches would fuse: {len(run):,} in a row, of {listed}, each fetch their part "
            f"of {figures.traffic(distinct)} from memory, since the caches hold only "
            f"{figures.traffic(recording.cache_bytes)}.",
            "Put the calls in `with ti.fuse():`, which takes them band by band. "
            "`ti.init(fuse_launches=True)` and `liangyi run --fuse` do so everywhere.",
            gains[line],
        )


def _copies(profile: Profile) -> Iterator[Advice]:
    for (line, direction), traffic in profile.recording.copies_by_line.items():
        if traffic.copies < _MANY_COPIES:
            continue
        is_out = direction == "to_host"
        if profile.used_a_device:
            repair = (
                "Do that work in a kernel, so that the data stay on the device, or do it seldom."
            )
        elif is_out:
            repair = (
                "`to_numpy(copy=False)` gives a view of a dense field, which stays up to date. "
                "Or do that work in a kernel, or only every so many steps."
            )
        else:
            repair = (
                "Pass the array to the kernel as `ti.types.ndarray()`, which copies nothing, or "
                "work in the view that `to_numpy(copy=False)` gives."
            )
        reason = (
            f"This line copies {figures.traffic(traffic.bytes / traffic.copies)} "
            f"{'out of' if is_out else 'into'} a field or an ndarray, {traffic.copies:,} times."
        )
        yield Advice("copies", line, reason, repair, 0.9 * traffic.seconds)


def _elements(profile: Profile) -> Iterator[Advice]:
    for line, (accesses, seconds) in profile.recording.elements_by_line.items():
        if accesses >= _MANY_ELEMENTS:
            yield Advice(
                "elements",
                line,
                f"Python reaches about {figures.count(accesses)} elements here, one by one.",
                "Move the loop into a kernel, or move all at once with `from_numpy` or `to_numpy`.",
                0.9 * seconds,
            )


def _tiny_launches(profile: Profile, kernel: KernelProfile) -> Iterator[Advice]:
    work = kernel.work.bytes_moved + kernel.work.flops
    if kernel.calls < _MANY_LAUNCHES or kernel.why_uncounted or work > _TINY_WORK * kernel.calls:
        return
    label = kernel.records[0].kernel
    launches = profile.recording.timeline.launches
    calls = Counter(each.call for each in launches if each.kernel == label and each.call)
    cost = kernel.ceiling.launch_seconds if kernel.ceiling else profile.recording.cpu_launch_seconds
    for line, _ in calls.most_common(1):
        yield Advice(
            "launches",
            line,
            f"`{kernel.name}` is launched {kernel.calls:,} times, for so little work that the "
            "launches cost more.",
            "Move Python's loop into the kernel, so that one launch does the work of many.",
            kernel.calls * cost,
        )
