"""Derives the triangles for each of the 256 ways that a cube's corners can lie about a level.

Corner `c` is at (c & 1, c >> 1 & 1, c >> 2). Edge `3 c + axis` runs from it along that axis.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

MOST_TRIANGLES = 5

_Triangle = tuple[int, int, int]


@functools.cache
def case_table() -> np.ndarray:
    """By the bits of the corners that are below: a count, and three edges for each triangle."""
    table = np.zeros((256, 1 + 3 * MOST_TRIANGLES), np.int32)
    for case in range(256):
        triangles = [each for loop in _loops(case) for each in next(_triangulations(loop))]
        table[case, : 1 + 3 * len(triangles)] = len(triangles), *itertools.chain(*triangles)
    return table


@functools.cache
def _faces() -> list[list[tuple[int, int, int]]]:
    """The sides of each face, anticlockwise from outside: two corners and the edge between."""
    faces = []
    for axis, side in itertools.product(range(3), range(2)):
        u, v = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
        ring = [side << axis | each for each in (0, u, u | v, v)][:: 1 if side else -1]
        pairs = zip(ring, ring[1:] + ring[:1], strict=True)
        faces.append([(a, b, 3 * min(a, b) + (a ^ b).bit_length() - 1) for a, b in pairs])
    return faces


def _loops(case: int) -> Iterator[list[int]]:
    """On a face, each run of low corners is cut off alone, so the cubes on both sides agree."""
    following = {}
    for sides in _faces():
        crossed = [(edge, case >> b & 1) for a, b, edge in sides if (case >> a ^ case >> b) & 1]
        for k, (edge, is_entering) in enumerate(crossed):
            if is_entering:
                following[edge] = crossed[(k + 1) % len(crossed)][0]
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _triangulations(loop: list[int]) -> Iterator[list[_Triangle]]:
    """Those with no diagonal in a face, where the next cube might put the same one."""
    if len(loop) < 3:
        yield []
        return
    for k in range(1, len(loop) - 1):
        parts = loop[: k + 1], loop[k:]
        if not any(len(part) > 2 and _share_a_face(part[0], part[-1]) for part in parts):
            for before, after in itertools.product(*map(_triangulations, parts)):
                yield [*before, (loop[0], loop[k], loop[-1]), *after]


@functools.cache
def _share_a_face(a: int, b: int) -> bool:
    return any({a, b} <= {edge for _, _, edge in sides} for sides in _faces())
