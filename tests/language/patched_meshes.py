"""Small meshes, their relations by brute force, and their metadata in patches."""

import itertools

import numpy as np

KINDS = ("verts", "edges", "faces", "cells")


def grid_of_triangles(n):
    points = [(i, j, 0.1 * i * j) for i in range(n) for j in range(n)]
    corners = [i * n + j for i in range(n - 1) for j in range(n - 1)]
    triangles = [t for v in corners for t in ((v, v + n, v + 1), (v + 1, v + n, v + n + 1))]
    return np.array(points, np.float32), np.array(triangles)


def block_of_tetrahedra(n):
    points = list(itertools.product(range(n), repeat=3))
    tetrahedra = [
        np.cumsum([(i * n + j) * n + k, *steps])
        for i, j, k in itertools.product(range(n - 1), repeat=3)
        for steps in itertools.permutations((1, n, n * n))
    ]
    return np.array(points, np.float32), np.array(tetrahedra)


def elements_of(cells):
    """For each order, the vertices of each element."""
    top = cells.shape[1] - 1
    lower = [
        sorted(
            {tuple(sorted(part)) for c in cells.tolist() for part in itertools.combinations(c, n)}
        )
        for n in range(1, top + 1)
    ]
    return [*lower, [tuple(c) for c in cells.tolist()]]


def neighbours(elements, source, target):
    """For each element of one order, the set of those of another that it is related to."""
    sets = [[set(each) for each in order] for order in elements]

    def related(a, b):
        if source != target:
            return a <= b or b <= a
        return a | b in sets[1] if source == 0 else len(a & b) == source

    return [[k for k, b in enumerate(sets[target]) if related(a, b)] for a in sets[source]]


def metadata(points, elements, pairs, patches, seed=0):
    """Elements go to patches at random, and each patch also lists all that it does not own."""
    rng = np.random.default_rng(seed)
    data = {"num_patches": patches, "elements": [], "relations": []}
    data["attrs"] = {"x": points.ravel().tolist()}
    owned, listed = [], []
    for order, each in enumerate(elements):
        reordered = rng.permutation(len(each))
        owned.append([part.tolist() for part in np.array_split(reordered, patches)])
        listed.append([own + [k for k in range(len(each)) if k not in own] for own in owned[-1]])
        to_global = np.concatenate(listed[-1])
        data["elements"].append(
            {
                "order": order,
                "num": len(each),
                "max_num_per_patch": -(-len(each) // 32) * 32,
                "owned_offsets": np.cumsum([0, *map(len, owned[-1])]).tolist(),
                "total_offsets": np.cumsum([0, *map(len, listed[-1])]).tolist(),
                "l2g_mapping": to_global.tolist(),
                "l2r_mapping": np.argsort(reordered)[to_global].tolist(),
                "g2r_mapping": np.argsort(reordered).tolist(),
            }
        )
    for source, target in pairs:
        lists = neighbours(elements, source, target)
        value, offset, patch_offset = [], [], []
        for patch in range(patches):
            patch_offset.append(len(value))
            for k in (listed if source > target else owned)[source][patch]:
                offset.append(len(value) - patch_offset[-1])
                value += map(listed[target][patch].index, lists[k])
            offset.append(len(value) - patch_offset[-1])
        relation = {"from_order": source, "to_order": target, "value": value}
        if source <= target:
            relation |= {"offset": offset, "patch_offset": patch_offset}
        data["relations"].append(relation)
    return data
