"""Which rank owns which cells. Nothing here communicates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Span = tuple[int, int]
Box = tuple[Span, ...]


@dataclass(frozen=True)
class Partition:
    """A box of cells, cut into `ranks[axis]` parts on each axis. Ranks count row by row."""

    shape: tuple[int, ...]
    ranks: tuple[int, ...]
    ghosts: tuple[int, ...]
    periodic: tuple[bool, ...]

    def position(self, rank: int) -> list[int]:
        return [rank // math.prod(self.ranks[k + 1 :]) % n for k, n in enumerate(self.ranks)]

    def block(self, rank: int) -> Box:
        """The cells that a rank owns. Extents differ by one at most, and the larger come first."""
        spans = []
        for extent, parts, part in zip(self.shape, self.ranks, self.position(rank), strict=True):
            least, spare = divmod(extent, parts)
            begin = part * least + min(part, spare)
            spans.append((begin, begin + least + (part < spare)))
        return tuple(spans)

    def cuts(self, axis: int) -> list[int]:
        """The first cell of each part of an axis but the first."""
        least, spare = divmod(self.shape[axis], self.ranks[axis])
        return [part * least + min(part, spare) for part in range(1, self.ranks[axis])]

    def place_of(self, axis: int) -> tuple[int, int]:
        """How many parts an axis has, and the difference between the ranks of neighbouring ones."""
        return self.ranks[axis], math.prod(self.ranks[axis + 1 :])

    def neighbour(self, rank: int, direction: Sequence[int]) -> int | None:
        """The rank whose cells are this one's ghosts in a direction, if there are any."""
        found = 0
        for axis, (part, step) in enumerate(zip(self.position(rank), direction, strict=True)):
            parts = self.ranks[axis]
            is_wall = not self.periodic[axis] and not 0 <= part + step < parts
            if is_wall or (step and not self.ghosts[axis]):
                return None
            found = found * parts + (part + step) % parts
        return found


def choose_ranks(
    shape: Sequence[int], ghosts: Sequence[int], wanted: Sequence[int], count: int
) -> tuple[int, ...]:
    """The cut into `count` blocks with the fewest ghosts. A `wanted` of 0 leaves an axis free."""

    def fits(ranks: tuple[int, ...]) -> bool:
        return all(
            want in (0, parts) and extent // parts >= max(width, 1)
            for extent, width, want, parts in zip(shape, ghosts, wanted, ranks, strict=True)
        )

    def cost(ranks: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        block = [-(-extent // parts) for extent, parts in zip(shape, ranks, strict=True)]
        faces = (max(ghosts[k], 1) * math.prod(block) // block[k] for k in range(len(block)))
        # Among equals, cut the first axes, whose faces are contiguous in memory.
        return sum(face for face, parts in zip(faces, ranks, strict=True) if parts > 1), ranks[::-1]

    candidates = list(filter(fits, _factorings(count, len(shape))))
    if not candidates:
        asked = f" as ranks={tuple(wanted)}" if any(wanted) else ""
        raise ValueError(
            f"a grid of the shape {tuple(shape)} cannot be cut{asked} into {count} block(s) that "
            f"each have a cell, and are as wide as the ghosts {tuple(ghosts)}"
        )
    return min(candidates, key=cost)


def _factorings(number: int, factors: int) -> Iterator[tuple[int, ...]]:
    if factors == 1:
        yield (number,)
        return
    for first in range(1, number + 1):
        if number % first == 0:
            yield from ((first, *rest) for rest in _factorings(number // first, factors - 1))


def intersection(a: Box, b: Box) -> Box:
    begins = [max(p[0], q[0]) for p, q in zip(a, b, strict=True)]
    return tuple((n, max(n, min(p[1], q[1]))) for n, p, q in zip(begins, a, b, strict=True))


def extents(box: Box) -> tuple[int, ...]:
    return tuple(end - begin for begin, end in box)


def slices(box: Box, within: Box | None = None) -> tuple[slice, ...]:
    """Selects `box` from an array that holds the cells `within`, or else starts at 0."""
    origin = [0] * len(box) if within is None else [begin for begin, _ in within]
    return tuple(slice(b - at, e - at) for (b, e), at in zip(box, origin, strict=True))
