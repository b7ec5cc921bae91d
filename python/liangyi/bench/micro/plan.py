"""What a plan of microbenchmarks is."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

KERNEL_TIME, WALL_TIME = METRICS = ("kernel_elapsed_time_ms", "end2end_time_ms")
METRIC_DIMENSION = "get_metric"


@dataclass(frozen=True)
class Case:
    """One kernel with its data, ready to be launched.

    Attributes:
        run: Launches the kernel once.
        result: Reads the outcome. After the first `run`, it must equal `expected`.
        expected: An array, or one value for all elements.
        tolerance: The error allowed, relative to the largest magnitude in `expected`.
        read, written, updated: The distinct bytes that a launch only reads, only writes, or both.
        operations: The arithmetic operations of a launch, where a multiply-add is two.
        dtype: The type that they work on, such as "f32".
    """

    run: Callable[[], Any]
    result: Callable[[], Any]
    expected: Any
    _: KW_ONLY
    tolerance: float = 0.0
    read: int = 0
    written: int = 0
    updated: int = 0
    operations: int = 0
    dtype: str = "f32"


class Plan:
    """A case for each combination of tags, one from each dimension, and for each metric.

    Args:
        name: The first tag of every case, and the name of the plan's file of results.
        dimensions: For each, its tags, or a dictionary from its tags to the values they stand for.
        implementation: Takes a value for each dimension, by keyword, and returns a `Case`.
        by_tag: Other implementations. The first whose tag a case has is used.
        exclude: Groups of tags. A combination that has all the tags of a group makes no sense.
        on_request: Tags that are left out unless the command names them.
    """

    def __init__(
        self,
        name: str,
        dimensions: Mapping[str, Mapping[str, Any] | Iterable[str]],
        implementation: Callable[..., Case],
        *,
        by_tag: Mapping[str, Callable[..., Case]] | None = None,
        exclude: Iterable[Collection[str]] = (),
        on_request: Iterable[str] = (),
    ) -> None:
        self.name = _checked_word(name, "a plan's name")
        self.dimensions = {key: _values_by_tag(key, tags) for key, tags in dimensions.items()}
        self.on_request = _set_of(on_request)
        self._implementation = implementation
        self._by_tag = dict(by_tag or {})
        self._excluded = [_set_of(group) for group in exclude]

        known = set().union(*self.dimensions.values())
        if unknown := self.on_request.union(self._by_tag, *self._excluded) - known:
            raise ValueError(f"no dimension of {name} has the tag {min(unknown)!r}")
        names = ["_".join(tags) for tags in self.cases(self.on_request)]
        if len(set(names)) < len(names):
            raise ValueError(f"two cases of {name} would be called {max(names, key=names.count)}")

    def cases(self, requested: Collection[str] = ()) -> list[tuple[str, ...]]:
        """The tags of each case: the plan's name, one for each dimension, and the metric."""
        unwanted = [*self._excluded, *({tag} for tag in self.on_request if tag not in requested)]
        return [
            (self.name, *choice, metric)
            for choice in itertools.product(*self.dimensions.values())
            if not any(group <= set(choice) for group in unwanted)
            for metric in METRICS
        ]

    def values(self, choice: Sequence[str]) -> dict[str, Any]:
        """What the tags in `choice`, one for each dimension, stand for."""
        pairs = zip(self.dimensions.items(), choice, strict=True)
        return {dimension: values[tag] for (dimension, values), tag in pairs}

    def prepare(self, choice: Sequence[str]) -> Case:
        """Builds a case. `ti.init` must have been called."""
        special = (function for tag, function in self._by_tag.items() if tag in choice)
        case = next(special, self._implementation)(**self.values(choice))
        if not isinstance(case, Case):
            raise TypeError(f"the implementation of {self.name} returned {case!r}, not a Case")
        return case


def _checked_word(word: Any, what: str) -> str:
    if not isinstance(word, str) or not re.fullmatch(r"[^\W_][\w.+-]*", word):
        raise ValueError(
            f"{what} is a letter or digit followed by more of them and _ . + -, not {word!r}"
        )
    return word


def _set_of(tags: Iterable[str]) -> set[str]:
    return {tags} if isinstance(tags, str) else set(tags)


def _values_by_tag(dimension: str, tags: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    if _checked_word(dimension, "a dimension's name") in ("name", "metrics", METRIC_DIMENSION):
        raise ValueError(f"a dimension cannot be called {dimension!r}, which the files use")
    if isinstance(tags, str):
        raise ValueError(f"the dimension {dimension} needs a list of tags, such as [{tags!r}]")
    values = dict(tags) if isinstance(tags, Mapping) else {tag: tag for tag in tags}
    if not values:
        raise ValueError(f"the dimension {dimension} has no tags")
    return {_checked_word(tag, "a tag"): value for tag, value in values.items()}
