"""One of Lloyd's iterations, which cluster points around their means."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def kmeans(points: int, clusters: int, axes: int) -> Program:
    x = ti.Vector.field(axes, float, points)
    centre, total = (ti.Vector.field(axes, float, clusters) for _ in range(2))
    size = ti.field(int, clusters)

    @ti.kernel
    def iterate():
        for c in centre:
            total[c] = ti.Vector.zero(float, axes)
            size[c] = 0
        for p in x:
            nearest = 0
            least = 1e30
            for c in range(clusters):
                distance = (x[p] - centre[c]).norm_sqr()
                if distance < least:
                    nearest, least = c, distance
            total[nearest] += x[p]
            size[nearest] += 1
        for c in centre:
            if size[c] > 0:
                centre[c] = total[c] / size[c]

    data = inputs.uniform((points, axes), -1, 1)
    x.from_numpy(data)
    return Program(iterate, centre.to_numpy, lambda: centre.from_numpy(data[:clusters]))
