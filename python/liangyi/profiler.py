"""How long the tasks of kernels take. Needs `ti.init(kernel_profiler=True)`."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from liangyi import _core
from liangyi._base import programs
from liangyi.runtime import inspection, log

__all__ = [
    "CuptiMetric",
    "clear_kernel_profiler_info",
    "clear_scoped_profiler_info",
    "collect_kernel_profiler_metrics",
    "get_kernel_profiler_total_time",
    "get_predefined_cupti_metrics",
    "print_kernel_profiler_info",
    "print_memory_profiler_info",
    "print_scoped_profiler_info",
    "query_kernel_profiler_info",
    "set_kernel_profiler_metrics",
    "set_kernel_profiler_toolkit",
]


class KernelTimes(NamedTuple):
    """The launches of a kernel. Each time is in milliseconds, summed over its tasks."""

    counter: int
    min: float
    max: float
    avg: float


class CuptiMetric(NamedTuple):
    """A hardware counter of an NVIDIA GPU. The CPU's profiler records none."""

    name: str = ""
    header: str = "unnamed_header"
    val_format: str = "{:8.0f}"
    scale: float = 1.0


class _Task(NamedTuple):
    name: str
    runs: int
    total: float
    min: float
    max: float


def _profiler() -> Any:
    program = programs.active()
    profiler = None if program is None else _core.profiler_of(program)
    if profiler is None:
        log.warn("the kernel profiler is off; turn it on with ti.init(kernel_profiler=True)")
    return profiler


def _tasks(profiler: _core.Profiler) -> list[_Task]:
    return [_Task(*row) for row in profiler.tasks()]


def print_kernel_profiler_info(mode: str = "count") -> None:
    """Prints a row for each task, slowest first, or with `mode="trace"` for each run of a task."""
    if mode not in ("count", "trace"):
        raise ValueError(f"the mode must be 'count' or 'trace', not {mode!r}")
    if (profiler := _profiler()) is None:
        return
    runs = profiler.trace() if mode == "trace" else []
    tasks = _tasks(profiler)
    total = sum(task.total for task in tasks)

    if mode == "trace":
        print(f"{'ms':>10}  task")
        for position, milliseconds in runs:
            print(f"{milliseconds:10.3f}  {tasks[position].name}")
    else:
        print(" share   total s    count    min ms    avg ms    max ms  task")
        for task in sorted(tasks, key=lambda task: -task.total):
            print(
                f"{task.total / (total or 1):6.1%} {task.total / 1000:9.3f} {task.runs:8} "
                f"{task.min:9.3f} {task.total / task.runs:9.3f} {task.max:9.3f}  {task.name}"
            )
    print(f"{total / 1000:.3f} s in {len(tasks)} tasks")


def query_kernel_profiler_info(name: str) -> KernelTimes | None:
    """The times of the tasks whose names start with `name`, which is a regular expression."""
    if (profiler := _profiler()) is None:
        return None
    matches = [task for task in _tasks(profiler) if re.match(name, task.name)]
    runs = matches[0].runs if matches else 0
    tasks = [task for task in matches if task.runs == runs]
    if left_out := ", ".join(task.name for task in matches if task.runs != runs):
        log.warn(f"'{name}' also matches {left_out}; left out for not having run {runs} times")
    return KernelTimes(
        counter=runs,
        min=sum((task.min for task in tasks), 0.0),
        max=sum((task.max for task in tasks), 0.0),
        avg=sum((task.total / runs for task in tasks), 0.0),
    )


def get_kernel_profiler_total_time() -> float:
    """The time of all tasks so far, in seconds."""
    profiler = _profiler()
    return 0.0 if profiler is None else sum(task.total for task in _tasks(profiler)) / 1000


def clear_kernel_profiler_info() -> None:
    """Forgets all tasks so far."""
    if (profiler := _profiler()) is not None:
        profiler.clear()


def set_kernel_profiler_toolkit(toolkit_name: str = "default") -> bool:
    """Asks for another way of timing, and returns whether it changed. The CPU has only one."""
    if _profiler() is not None:
        log.warn(f"cannot change to the toolkit {toolkit_name!r}: the CPU has only the default one")
    return False


def get_predefined_cupti_metrics(name: str = "") -> list[CuptiMetric]:
    """The named set of counters, which on the CPU is empty."""
    log.warn(f"the counters of {name!r} need a CUDA device, so none are recorded")
    return []


def set_kernel_profiler_metrics(metric_list: Sequence[CuptiMetric] = ()) -> None:
    """Chooses counters, which on the CPU only forgets all tasks so far."""
    clear_kernel_profiler_info()


@contextlib.contextmanager
def collect_kernel_profiler_metrics(metric_list: Sequence[CuptiMetric] = ()) -> Iterator[None]:
    """Chooses counters for a block, and forgets all tasks at both its ends."""
    set_kernel_profiler_metrics(metric_list)
    try:
        yield
    finally:
        set_kernel_profiler_metrics()


def print_scoped_profiler_info() -> None:
    """Prints how long each kernel took to compile, since `ti.init`."""
    times = list(inspection.compile_times.items())
    print(f"{'ms':>10}  kernel")
    for kernel, seconds in sorted(times, key=lambda row: -row[1]):
        print(f"{seconds * 1000:10.1f}  {kernel}")
    print(f"{sum(seconds for _, seconds in times):.3f} s to compile {len(times)} kernels")


def clear_scoped_profiler_info() -> None:
    """Forgets the times of compiling so far."""
    inspection.compile_times.clear()


def print_memory_profiler_info() -> None:
    """Prints the pool of each sparse node, and on Linux how much memory the process holds."""
    program = programs.current()
    for tree in program.allocated_trees():
        for name, block_bytes, active, held, capacity in _core.pool_usage(program, tree):
            print(
                f"{name}: {active:,} blocks of {block_bytes:,} bytes active, "
                f"{held * block_bytes / 2**20:,.1f} MiB held, room for {capacity:,} blocks"
            )
    if sys.platform != "linux":
        return
    import resource

    with open("/proc/self/statm") as statm:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    peak = max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, resident)
    print(f"memory in use: {resident / 2**20:,.1f} MiB, and at most {peak / 2**20:,.1f} MiB")
