"""say how each parallel loop of a script runs on vectors or a GPU, or why it does not"""

from __future__ import annotations

import argparse
import linecache
import os
from collections import defaultdict
from collections.abc import Iterator

from liangyi import _core
from liangyi._roofline.recompiles import MANY, Recompiles
from liangyi.cli import script
from liangyi.runtime.inspection import Translated, Watcher

_TIERS = {
    "independent": "iterations are independent",
    "tested": "iterations are tested for independence at run time",
    "ordered": "lanes take turns at effects, and threads come in any order",
    "by_rows": "iterations of a row are independent, and threads take rows in any order",
    "interleaved": "iterations may meet, and run in any order",
    "sequential": "iterations may depend on one another, and threads take them in any order",
}
_ORDERS = {
    "along_some_axes": "iterations run in order along the axes on which they depend on one another",
    "in_panels": "iterations keep their order, and threads follow one another down the columns",
    "all": "iterations run in order, on one thread",
}
_FUSION = {
    "fused": "this loop is fused into the one above",
    "unfused": "this loop is not fused into the one above, because {}",
    "bandable": "it can be fused with other loops and launches, band by band",
    "unbanded": "it cannot be fused band by band, because {}",
}
_REMARKS = _FUSION | {
    "gather": "gather from {}",
    "scatter": "scatter to {}",
    "reduction": "reduction into {}, with an accumulator for each lane",
    "private_copy": "update of {}, through a private copy for each thread",
    "banded": "update of {} in place, with neighbouring threads taking turns",
    "streamed": "store to {}, past the caches when the loop outgrows them",
    "atomic": "atomic update of {}",
    "recurrence": "write to {}, on which another iteration depends",
    "bounds_check": "index into {} is tested at each access",
    "bounds_at_launch": "index into {} is tested once, at launch",
    "filtered": "entries that pass this test are queued, and worked on together",
    "refilled": "lanes are refilled here, with iterations that still have work",
    "per_lane": "{} runs one lane at a time",
}

_GRID_REMARKS = _REMARKS | {"reduction": "reduction into {}, with an accumulator for each thread"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    script.add_arguments(parser)


def main(options: argparse.Namespace) -> None:
    watch = script.Watch(options)
    translations: dict[str, Recompiles] = defaultdict(Recompiles)
    shown: set[str] = set()

    def describe_once(kernel: str, loops: list[_core.LoopReport]) -> str:
        text = describe_kernel(kernel, loops)
        is_new = text not in shown
        shown.add(text)
        return text if is_new else ""

    def note(kernel: str, translated: Translated) -> None:
        translations[kernel].add(translated)

    watch.run(Watcher([], show_loops=watch.showing(describe_once), note_translation=note))
    for kernel, found in translations.items():
        if found.times >= MANY and options.kernel in (None, kernel):
            cause, repair = found.cause_and_repair()
            print(f"kernel {kernel} was compiled {found.times:,} times, {cause}\n  {repair}\n")


def describe_kernel(kernel: str, loops: list[_core.LoopReport]) -> str:
    """The report on one kernel, given its `_core.LoopReport`s. A built-in one gets none."""
    if loops and not any(loop.where.line for loop in loops):
        return ""
    return f"kernel {kernel}\n" + "".join(f"  {line}\n" for line in describe_loops(loops)) + "\n"


def describe_loops(loops: list[_core.LoopReport]) -> list[str]:
    return [line for loop in loops for line in _describe_loop(loop)] or ["no parallel loop"]


def _describe_loop(loop: _core.LoopReport) -> Iterator[str]:
    yield f"{_place(loop.where)}: {linecache.getline(loop.where.file, loop.where.line).strip()}"

    if isinstance(loop, _core.GridLoopReport):
        summary, wording = _describe_grid(loop), _GRID_REMARKS
    else:
        summary, wording = _describe_lanes(loop), _REMARKS
    yield from (f"  {line}" for line in summary)

    remarks = sorted(
        loop.remarks, key=lambda r: (r.kind.name in _FUSION, r.where.file, r.where.line)
    )
    yield from dict.fromkeys(
        f"  {_place(remark.where)}: {wording[remark.kind.name].format(remark.subject)}"
        for remark in remarks
    )


def _describe_lanes(loop: _core.LoopReport) -> Iterator[str]:
    width = f"{loop.lanes} lanes" if loop.lanes > 1 else "scalar"
    if loop.lanes > 1 and loop.lane_loop.line and _place(loop.lane_loop) != _place(loop.where):
        width += f", along the inner loop at {_place(loop.lane_loop)}"
    yield f"{width}; {_ORDERS.get(loop.order.name, _TIERS[loop.tier.name])}"
    if loop.reason and all(remark.kind.name != "recurrence" for remark in loop.remarks):
        yield f"because {loop.reason}"
    for line in loop.schedule.splitlines():
        if line.startswith("// "):
            yield line.removeprefix("// ")


def _describe_grid(loop: _core.GridLoopReport) -> Iterator[str]:
    size = (
        "that stops at what the device runs at once" if loop.fills_device else "as long as the loop"
    )
    yield f"a grid {size}, in blocks of {loop.block_size} threads"
    if loop.order.name in _ORDERS:
        yield _ORDERS[loop.order.name]
    if loop.lanes > 1:
        yield f"a thread takes {loop.lanes} neighbouring iterations, with wide accesses"
    if loop.shared_bytes:
        yield f"a block has {loop.shared_bytes} bytes of shared memory"
    yield from dict.fromkeys(loop.reason.splitlines())


def _place(where: _core.ReportedLine) -> str:
    return f"{os.path.basename(where.file)}:{where.line}"
