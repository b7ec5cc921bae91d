"""Singular value decompositions of 3 by 3 matrices."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def svd(matrices: int) -> Program:
    a, u, v = (ti.Matrix.field(3, 3, float, matrices) for _ in range(3))
    sigma = ti.Vector.field(3, float, matrices)

    @ti.kernel
    def decompose():
        for i in a:
            left, middle, right = ti.svd(a[i])
            u[i] = left
            sigma[i] = [middle[0, 0], middle[1, 1], middle[2, 2]]
            v[i] = right

    a.from_numpy(inputs.uniform((matrices, 3, 3), -1, 1))
    return Program(
        decompose,
        lambda: inputs.singular_values_and_product(u.to_numpy(), sigma.to_numpy(), v.to_numpy()),
    )
