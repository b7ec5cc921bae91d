"""Combining a value over all ranks."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from liangyi._values.matrix import Matrix, matrix_of
from liangyi.data.container import Container
from liangyi.distributed._field import DistributedField
from liangyi.distributed._team import Team

_OPERATIONS = {"sum": "SUM", "product": "PROD", "min": "MIN", "max": "MAX"}


def all_reduce(team: Team, value: object, op: str) -> Any:
    if op not in _OPERATIONS:
        raise ValueError(f"op must be one of {', '.join(_OPERATIONS)}, not {op!r}")
    if isinstance(value, DistributedField):
        raise TypeError(
            "all_reduce takes what each rank has computed, not a distributed field; reduce the "
            "field in a kernel first"
        )
    team.begin(f"all_reduce with '{op}'")
    if isinstance(value, Container):
        for leaf in value._leaves():
            leaf.from_numpy(_combined(team, leaf.to_numpy(), op))
        return value
    if isinstance(value, Matrix):
        return matrix_of(_combined(team, value.to_numpy(), op))
    result = _combined(team, np.asarray(value), op)
    if isinstance(value, np.generic):
        return result[()]
    return result.item() if isinstance(value, int | float) else result


def _combined(team: Team, mine: np.ndarray, op: str) -> np.ndarray:
    # MPI trusts the ranks to agree on type and size, but one may pass 0 where another passes 0.5.
    kind = mine.dtype.kind
    shape, dtype = (zlib.crc32(str(part).encode()) for part in (mine.shape, mine.dtype))
    has_nan = kind == "f" and op in ("min", "max") and np.isnan(mine).any()
    facts = [shape, -shape, dtype, -dtype, kind not in "biuf", kind == "f", has_nan]
    most = team.reduce(np.array(facts, np.int64), "MAX").tolist()
    if most[4] or most[0] != -most[1]:
        given = team.share(f"{mine.dtype} of the shape {mine.shape}")
        ranks = "; ".join(f"rank {given.index(each)} has {each}" for each in dict.fromkeys(given))
        if most[4]:
            raise TypeError(f"all_reduce takes real numbers that fit 64 bits, but {ranks}")
        raise ValueError(f"all_reduce needs the same shape on every rank, but {ranks}")

    is_one_type = most[2] == -most[3]
    wide = np.float64 if most[5] else np.uint64 if is_one_type and kind == "u" else np.int64
    result = team.reduce(np.array(mine, wide, order="C"), _OPERATIONS[op])
    if most[6]:  # What MPI makes of a NaN depends on the order of the ranks.
        result[team.reduce(np.array(np.isnan(mine), np.int32, order="C"), "MAX") != 0] = np.nan
    keeps_type = is_one_type and (kind != "b" or op != "sum")
    return result.astype(mine.dtype) if keeps_type else result
