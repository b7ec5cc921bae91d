"""The compiler's plan for the calls of a kernel. `src/distribute/plan.h` describes each record."""

from __future__ import annotations

from typing import Any, NamedTuple

from liangyi import _core
from liangyi.distributed._partition import Box
from liangyi.distributed._split import FAR, Offsets


class Reach(NamedTuple):
    field: int
    cells: Box
    offsets: Offsets
    combine: str


class Total(NamedTuple):
    combine: str
    identity: int
    workspace: int
    position: int
    marks: int
    mark_position: int


class Step(NamedTuple):
    totals: list[Total]
    reads: list[Reach]
    scatters: list[Reach]
    writes: list[Reach]
    uses: tuple[int, ...]
    placed: tuple[int, ...]
    overlaps: bool
    rims: int


class Workspace(NamedTuple):
    name: str
    element: _core.Scalar
    extents: tuple[int | tuple[int, int], ...]  # A number, or an array argument and its axis.


class Agreement(NamedTuple):
    slots: tuple[int, ...]
    placing_slots: tuple[int, ...]
    shapes: list[int]  # Array arguments, here and below in the order of their `add_array`.
    contents: list[int]
    placing_arrays: tuple[int, ...]
    has_seed: bool
    lines: tuple[tuple[int, int], ...]


class Plan(NamedTuple):
    steps: list[Step]
    first_slot: int  # 0 if the kernel takes none.
    particles: tuple[int, ...]
    workspaces: list[Workspace]
    slot_tables: tuple[tuple[int, int], ...]
    agreement: Agreement
    widths: tuple[tuple[int, tuple[tuple[int, ...], ...]], ...]
    fields_given_totals: tuple[int, ...]  # By the numbers of their arrays.
    arguments_given_totals: list[int]
    leaves_parts: bool


def plan_of(described: Any) -> Plan:
    plan = Plan(*described)
    return plan._replace(
        steps=[_step_of(each) for each in plan.steps],
        workspaces=[Workspace(*each) for each in plan.workspaces],
        agreement=Agreement(*plan.agreement),
    )


def _step_of(described: Any) -> Step:
    totals, reads, scatters, writes, *rest = described
    reaches = [[_reach_of(*each) for each in kind] for kind in (reads, scatters, writes)]
    return Step([Total(*each) for each in totals], reaches[0], reaches[1], reaches[2], *rest)


def _reach_of(field: int, cells: Box, offsets: Offsets, combine: str) -> Reach:
    box = tuple((max(least, -FAR), min(most + 1, FAR)) for least, most in cells)
    return Reach(field, box, offsets, combine)
