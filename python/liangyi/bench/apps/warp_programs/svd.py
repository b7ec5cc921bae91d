"""Singular value decompositions of 3 by 3 matrices."""

import warp as wp

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})


@wp.kernel
def decompose(
    a: wp.array(dtype=wp.mat33),
    u: wp.array(dtype=wp.mat33),
    sigma: wp.array(dtype=wp.vec3),
    v: wp.array(dtype=wp.mat33),
):
    i = wp.tid()
    left, middle, right = wp.svd3(a[i])
    u[i] = left
    sigma[i] = middle
    v[i] = right


def svd(matrices: int) -> Program:
    a = wp.array(inputs.uniform((matrices, 3, 3), -1, 1), dtype=wp.mat33)
    u, sigma, v = wp.zeros_like(a), wp.zeros(matrices, dtype=wp.vec3), wp.zeros_like(a)
    return Program(
        lambda: wp.launch(decompose, matrices, [a, u, sigma, v]),
        lambda: inputs.singular_values_and_product(u.numpy(), sigma.numpy(), v.numpy()),
    )
