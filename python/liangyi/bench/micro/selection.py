"""Which cases a command asks for, and how often each is launched."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from liangyi.bench.archs import GPUS
from liangyi.bench.errors import BenchError
from liangyi.bench.micro.plan import Plan

Tags = tuple[str, ...]


def select(
    plans: Mapping[str, Plan], names: Sequence[str], filters: Sequence[str], also: Sequence[str]
) -> list[Tags]:
    """The cases of the named plans, or of all, whose names hold every filter."""
    optional = sorted(tag for plan in plans.values() for tag in plan.on_request)
    if unknown := [tag for tag in also if tag not in optional]:
        raise BenchError(f"--with takes {', '.join(optional)}, not {unknown[0]!r}")
    requested = [tag for tag in optional if tag in also or any(tag in text for text in filters)]
    cases = [
        tags
        for name, plan in plans.items()
        if name in names or not names
        for tags in plan.cases(requested)
        if all(text in "_".join(tags) for text in filters)
    ]
    if not cases:
        wanted = " and ".join(map(repr, filters))
        raise BenchError(
            f"no case has {wanted} in its name; `liangyi bench list --cases` shows all"
        )
    return cases


def repeats(plan: Plan, tags: Tags, arch: str) -> int:
    values = plan.values(tags[1:-1])
    size = values.get("dsize", values.get("dsize_2d"))
    count = 1 if "sparse" in tags[1:] else 10
    count *= 10 if arch in GPUS else 1
    return count * (10 if isinstance(size, int) and size <= 4 * 2**20 else 1)
