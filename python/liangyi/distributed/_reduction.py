"""`all_reduce`: combining a value of Python's over all ranks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from liangyi import _core
from liangyi._base.errors import TaichiRuntimeError
from liangyi._values.matrix import Matrix, followed_from, matrix_of
from liangyi.ad._followed import followed, node_of, plain
from liangyi.ad._nodes import unknown
from liangyi.data.container import Container
from liangyi.distributed import _ledger, _taping
from liangyi.distributed._held_field import HeldField
from liangyi.distributed._team import Team

_OPERATIONS = {"sum": "SUM", "product": "PROD", "min": "MIN", "max": "MAX"}
_IDENTITIES = {"sum": 0, "product": 1}


class _Facts(NamedTuple):
    """What a rank knows of its value."""

    shape: tuple[int, ...]
    dtype: str
    has_nan: bool
    is_whole: bool | None  # As `Ledger.claim` says.
    is_suspect: bool


def all_reduce(team: Team, value: object, op: str, parts: bool) -> Any:
    if op not in _OPERATIONS:
        raise ValueError(f"op must be one of {', '.join(_OPERATIONS)}, not {op!r}")
    if isinstance(value, HeldField):
        raise TypeError(
            "all_reduce takes what each rank has computed, not a distributed field; add up the "
            "field in a kernel"
        )
    team.begin(f"all_reduce with '{op}'{' of parts' if parts else ''}")
    if isinstance(value, Container):
        for leaf in value._leaves():
            _combine_in_place(team, leaf, op, parts)
        return value
    is_matrix = isinstance(value, Matrix)
    mine = np.array(value.to_numpy() if isinstance(value, Matrix) else value)
    result = _combined(team, value, mine, op, parts)
    if (node := node_of(followed_from(value, mine))) is not None:
        # Every rank has the whole gradient, which is that of each part too.
        result = followed(result, node if op == "sum" else unknown([node], f"all_reduce '{op}'"))
    if is_matrix:
        return matrix_of(result)
    if isinstance(value, np.generic):
        return result[()]
    return result.item() if isinstance(value, int | float) else result


def _combine_in_place(team: Team, leaf: Container, op: str, parts: bool) -> None:
    mine = plain(leaf.to_numpy())
    whole = _combined(team, leaf, mine, op, parts)
    if whole is mine or team.size == 1:
        return
    if _core.recorder() is None or mine.dtype.kind != "f":
        leaf.from_numpy(whole)
        return
    if op != "sum":
        raise TaichiRuntimeError(f"all_reduce with '{op}' has no derivative; do it in a kernel")

    def add_up(values: list[np.ndarray]) -> list[np.ndarray]:
        return [_combined(team, None, values[0], op, parts=True)]

    port = _taping.whole_of(leaf)
    result = port.new_buffer()
    _taping.link([port.read()], [result], add_up, add_up, lambda gradients: gradients)
    port.write(result)


def _combined(team: Team, value: object, mine: np.ndarray, op: str, parts: bool) -> np.ndarray:
    kind = mine.dtype.kind
    is_whole = team.ledger.claim(value)
    may_count_twice = op in _IDENTITIES and team.size > 1 and not parts and kind in "biuf"
    own = _Facts(
        mine.shape,
        mine.dtype.str,
        kind == "f" and bool(np.isnan(mine).any()),
        is_whole if may_count_twice else None,
        may_count_twice and bool(team.ledger.open_calls or _are_recent(team, mine).any()),
    )
    # MPI trusts the ranks to agree on type and size, but one may pass 0 where another passes 0.5.
    facts = [_Facts._make(each) for each in team.share(tuple(own))]
    kinds = {np.dtype(each.dtype).kind for each in facts}
    if kinds - set("biuf") or any(each.shape != own.shape for each in facts):
        given = [f"{np.dtype(each.dtype)} of the shape {each.shape}" for each in facts]
        ranks = "; ".join(f"rank {given.index(each)} has {each}" for each in dict.fromkeys(given))
        if kinds - set("biuf"):
            raise TypeError(f"all_reduce takes real numbers that fit 64 bits, but {ranks}")
        raise ValueError(f"all_reduce needs the same shape on every rank, but {ranks}")

    is_one_type = all(each.dtype == own.dtype for each in facts)
    wide = np.float64 if "f" in kinds else np.uint64 if is_one_type and kind == "u" else np.int64
    widened = np.array(mine, wide, order="C")
    if _is_whole_already(team, widened, op, facts):
        return mine
    result = team.reduce(widened, _OPERATIONS[op])
    if op not in _IDENTITIES and any(each.has_nan for each in facts):
        # What MPI makes of a NaN depends on the order of the ranks.
        result[team.reduce(np.array(np.isnan(mine), np.int32, order="C"), "MAX") != 0] = np.nan
    keeps_type = is_one_type and (kind != "b" or op != "sum")
    return result.astype(mine.dtype) if keeps_type else result


def _are_recent(team: Team, values: np.ndarray) -> np.ndarray:
    totals = team.ledger.recent if team.ledger.open_calls else ()
    return np.isin(values, [*totals, *_ledger.plain_results])


def _is_whole_already(team: Team, mine: np.ndarray, op: str, facts: list[_Facts]) -> bool:
    """Raises where that cannot be told."""
    is_known = any(each.is_whole is not None for each in facts)
    if not is_known and not any(each.is_suspect for each in facts):
        return False
    bits = mine.view(np.uint64)
    is_equal = team.reduce(bits, "BAND") == team.reduce(bits, "BOR")
    if all(each.is_whole for each in facts) and is_equal.all():
        return True

    why = "this holds a kernel's total, but has been changed or added to since"
    if not is_known:
        counts = is_equal & (mine != _IDENTITIES[op]) & np.isfinite(mine)
        # Ones are how programs count ranks.
        is_derived = (
            team.ledger.open_calls
            and is_equal.all()
            and (counts & ((mine != 1) | (mine.dtype.kind == "f"))).any()
        )
        if not any(team.share(bool(is_derived or (counts & _are_recent(team, mine)).any()))):
            return False
        why = "this is the same on every rank, and may come from a kernel's total"
    raise TaichiRuntimeError(
        f"all_reduce cannot tell whether it would count a total once for each rank: {why}. A "
        "kernel's totals are whole on every rank, so remove the all_reduce; if each rank does hold "
        "its own part, pass parts=True"
    )
