"""The forms that the libraries take on a GPU."""

from pathlib import Path

import pytest

STAND_IN = Path(__file__).parents[2] / "build/dev/lib/libcuda_stand_in.so"

PROGRAM = """
import sys
import numpy as np
import liangyi as ti

ti.init(arch=getattr(ti, sys.argv[1]), enable_fallback=False)
n, rng = 1100, np.random.default_rng(0)
keys, values = ti.field(ti.f32, n, offset=-7), ti.Vector.ndarray(2, ti.i32, n)
given = rng.choice(np.array([np.nan, -0.0, 0.0, 1e-44, *rng.normal(size=40)], "f4"), n)
pairs = rng.integers(0, 1000, (n, 2))
keys.from_numpy(given)
values.from_numpy(pairs)
ti.algorithms.parallel_sort(keys, values)
np.testing.assert_array_equal(keys.to_numpy(), np.sort(given))
np.testing.assert_array_equal(values.to_numpy(), pairs[np.argsort(given, kind="stable")])

counts = ti.ndarray(ti.i32, n)
counts.from_numpy(pairs[:, 0])
ti.algorithms.PrefixSumExecutor(n - 3).run(counts)
assert counts.to_numpy().tolist() == [*np.cumsum(pairs[:-3, 0]), *pairs[-3:, 0]]

@ti.kernel
def fill(matrix: ti.types.sparse_matrix_builder()):
    for i in range(99):
        matrix[i, i] += 4
        if i > 0:
            matrix[i, i - 1] -= 1
            matrix[i - 1, i] -= 1

builder = ti.linalg.SparseMatrixBuilder(99, 99, 300)
fill(builder)
matrix, expected = builder.build(), 4 * np.eye(99) - np.eye(99, k=1) - np.eye(99, k=-1)
np.testing.assert_array_equal(matrix.to_scipy().toarray(), expected)
x, has_converged = ti.linalg.SparseCG(matrix, np.ones(99)).solve()
np.testing.assert_allclose(expected @ x, 1, atol=1e-4)
print(ti.cfg.arch.name, has_converged)
"""


@pytest.mark.parametrize("arch", ["cuda", "vulkan", "opengl"])
def test_sort_scan_builder_and_solver(arch, python):
    env = {"TI_ENABLE_CUDA": "1", "LIANGYI_CUDA_DRIVER": str(STAND_IN)}
    assert python(PROGRAM, "program.py", arch, env=env).stdout == f"{arch} True\n"
