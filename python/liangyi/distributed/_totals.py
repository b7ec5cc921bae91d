"""The workspaces of a call, and the combining of each rank's parts of totals in them."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from liangyi._base.primitives import dtype_of_scalar
from liangyi.distributed._halo import COMBINERS
from liangyi.distributed._plan import Plan, Total
from liangyi.distributed._team import SMALL_BYTES, Team, portable

_OF_MPI = {
    "add": "SUM",
    "mul": "PROD",
    "and": "BAND",
    "or": "BOR",
    "xor": "BXOR",
    "min": "MIN",
    "max": "MAX",
    "minimum": "MIN",
    "maximum": "MAX",
}


class Group(NamedTuple):
    """Totals that lie in one workspace and combine alike."""

    combine: str
    workspace: int
    where: Any  # An index.
    marks: int
    marks_where: Any


def groups_of(totals: Sequence[Total]) -> list[Group]:
    by_kind: dict[tuple[str, int, int], list[Total]] = {}
    for total in totals:
        by_kind.setdefault((total.combine, total.workspace, total.marks), []).append(total)
    return [
        Group(
            combine,
            workspace,
            _index([each.position for each in alike]),
            marks,
            _index([each.mark_position for each in alike]),
        )
        for (combine, workspace, marks), alike in by_kind.items()
    ]


def _index(positions: list[int]) -> Any:
    return ... if positions[0] < 0 else np.array(positions)


class Workspaces:
    """Makes those of each call.

    Args:
        positions: For each `add_array`, the place of its argument among the call's arrays.
    """

    def __init__(self, plan: Plan, positions: Sequence[int]) -> None:
        #: Each as it starts, or one element of it if its shape varies.
        self._starts: list[np.ndarray] = []
        self._shapes: list[list[Any] | None] = []
        for each in plan.workspaces:
            shape = [n if isinstance(n, int) else (positions[n[0]], n[1]) for n in each.extents]
            is_fixed = all(isinstance(n, int) for n in shape)
            fixed: Any = shape if is_fixed else ()
            self._starts.append(np.zeros(fixed, dtype_of_scalar(each.element).numpy))
            self._shapes.append(None if is_fixed else shape)
        for total in (total for step in plan.steps for total in step.totals):
            start = self._starts[total.workspace]
            start.view(f"u{start.itemsize}")[_index([total.position])] = total.identity

    def followed_arguments(self) -> set[int]:
        """Those whose shapes they take."""
        return {n[0] for shape in self._shapes for n in shape or () if not isinstance(n, int)}

    def make(self, call: Any) -> list[np.ndarray]:
        return [
            start.copy()
            if shape is None
            else np.full(
                [n if isinstance(n, int) else call.shapes[n[0]][n[1]] for n in shape], start
            )
            for start, shape in zip(self._starts, self._shapes, strict=True)
        ]


def combine(team: Team, groups: Sequence[Group], arrays: Any, failure: Exception | None) -> Any:
    """Replaces this rank's parts by the wholes, and a mark by 1 plus the rank whose value counts.

    Gives the first rank's `failure`, since no total is then to be trusted.
    """
    parts = [arrays[group.workspace][group.where] for group in groups]
    parts += [arrays[group.marks][group.marks_where] for group in groups if group.marks >= 0]
    is_small = sum(part.nbytes for part in parts) < SMALL_BYTES
    if failure is not None:
        data = b"!" + pickle.dumps(portable(failure))
    else:
        data = b"=" + b"".join(part.tobytes() for part in parts if is_small)
    everyones = team.meet(data)
    for each in everyones:
        if each.startswith(b"!"):
            return pickle.loads(each[1:])

    if is_small:  # Each rank combines them in the same order, and so gets the same bits.
        table = np.frombuffer(b"".join(each[1:] for each in everyones), np.uint8)
        table = table.reshape(team.size, -1)
        start = 0
        for k, part in enumerate(parts):
            rows = np.ascontiguousarray(table[:, start : start + part.nbytes])
            parts[k] = rows.view(part.dtype).reshape(team.size, *part.shape)
            start += part.nbytes
    marks = iter(parts[len(groups) :])
    for group, part in zip(groups, parts, strict=False):
        if group.marks >= 0:
            whole, winners = (
                _last_small(part, next(marks)) if is_small else _last(team, part, next(marks))
            )
            arrays[group.marks][group.marks_where] = winners
        elif is_small:
            with np.errstate(all="ignore"):
                whole = COMBINERS[group.combine].reduce(part, axis=0, dtype=part.dtype)
        else:
            whole = _reduced(team, part, group.combine)
        arrays[group.workspace][group.where] = whole
    return None


def derive(
    team: Team, groups: Sequence[Group], parts: Any, wholes: Any, values: Any, is_transposed: bool
) -> None:
    """Applies the derivative of `combine` to `values`, which lie as the workspaces do."""
    team.begin("the derivative of a total")
    team.meet()
    for group in groups:
        part = parts[group.workspace][group.where]
        if part.dtype.kind != "f":
            continue
        if group.marks >= 0:
            share = wholes[group.marks][group.marks_where] == team.rank + 1
        else:
            share = _share_of(team, group.combine, part, wholes[group.workspace][group.where])
        given = values[group.workspace][group.where]
        if not is_transposed:
            given = np.where(share != 0, given * share, 0).astype(part.dtype)
        total = team.reduce(np.ascontiguousarray(given), "SUM")
        values[group.workspace][group.where] = (
            np.where(share != 0, total * share, 0) if is_transposed else total
        )


def _share_of(team: Team, how: str, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The derivative of a whole by this rank's part."""
    if how == "add":
        return np.ones_like(part)
    if how == "mul":
        factor = np.where(part == 0, 1, part)
        others_zero = team.reduce((part == 0).astype(np.int32), "SUM") > (part == 0)
        return np.where(others_zero, 0, team.reduce(factor, "PROD") / factor)
    ranks = np.where(part == whole, team.rank, team.size).astype(np.int32)
    return team.reduce(ranks, "MIN") == team.rank  # Of several that are equal, one takes all.


def _last_small(parts: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.arange(1, len(marks) + 1).reshape(-1, *[1] * (marks.ndim - 1))
    winners = (numbers * (marks != 0)).max(axis=0)
    return np.take_along_axis(parts, np.maximum(winners - 1, 0)[None], 0)[0], winners


def _last(team: Team, part: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    winners = team.reduce(np.where(marks != 0, np.int32(team.rank + 1), np.int32(0)), "MAX")
    bits = part.view(f"u{part.itemsize}") * (winners == team.rank + 1)
    return team.reduce(bits, "BOR").view(part.dtype), winners


def _reduced(team: Team, part: np.ndarray, how: str) -> np.ndarray:
    operation = _OF_MPI[how]
    if part.dtype.kind != "f" or operation not in ("MIN", "MAX"):
        return team.reduce(part, operation)
    # What MPI makes of a NaN depends on the order of the ranks.
    is_nan = np.isnan(part)
    far = part.dtype.type(np.inf if operation == "MIN" else -np.inf)
    whole = team.reduce(np.where(is_nan, far, part), operation)
    stays_nan = team.reduce(is_nan.astype(np.uint8), "BAND" if how in ("min", "max") else "BOR")
    whole[stays_nan != 0] = np.nan
    return whole
