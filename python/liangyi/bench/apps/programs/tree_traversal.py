"""Finds the first sphere that each ray meets, by walking a tree of bounding boxes."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def _build(centres: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Halves at the median. Node k has children 2k and 2k + 1, and each leaf holds one sphere."""
    depth = len(centres).bit_length() - 1
    for level in range(depth):
        groups = centres.reshape(2**level, -1, 3)
        order = np.argsort(groups[:, :, level % 3], axis=1, kind="stable")
        centres = np.take_along_axis(groups, order[:, :, None], axis=1).reshape(-1, 3)
    levels = [centres.reshape(2**level, -1, 3) for level in (0, *range(depth + 1))]
    low = np.concatenate([groups.min(axis=1) for groups in levels]) - radius
    high = np.concatenate([groups.max(axis=1) for groups in levels]) + radius
    return centres, low, high


def tree_traversal(side: int, depth: int) -> Program:
    leaves = 2**depth
    radius = 0.7 / leaves**0.5
    centre = ti.Vector.field(3, float, leaves)
    low, high = (ti.Vector.field(3, float, 2 * leaves) for _ in range(2))
    distance = ti.field(float, (side, side))

    @ti.kernel
    def cast_rays():
        for i, j in distance:
            eye = ti.Vector([0.0, 0.0, -3.0])
            ray = ti.Vector([(i + 0.5) / side - 0.5, (j + 0.5) / side - 0.5, 1.2]).normalized()
            nearest = 6.0
            stack = ti.Vector.zero(int, depth + 2)
            stack[0] = 1
            size = 1
            while size > 0:
                size -= 1
                node = stack[size]
                a, b = (low[node] - eye) / ray, (high[node] - eye) / ray
                if ti.min(a, b).max() < ti.min(ti.max(a, b).min(), nearest):
                    if node < leaves:
                        stack[size] = 2 * node + 1
                        stack[size + 1] = 2 * node
                        size += 2
                    else:
                        to_centre = centre[node - leaves] - eye
                        along = to_centre.dot(ray)
                        inside = radius**2 - (to_centre - along * ray).norm_sqr()
                        if inside > 0:
                            nearest = ti.min(nearest, along - ti.sqrt(inside))
            distance[i, j] = nearest

    tree = _build(inputs.uniform((leaves, 3), -1, 1), radius)
    for field, values in zip((centre, low, high), tree, strict=True):
        field.from_numpy(values)
    return Program(cast_rays, distance.to_numpy)
