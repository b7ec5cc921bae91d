"""Times ti.algorithms against NumPy, and ti.linalg against Taichi. Results are checked first.

python benchmarks/libraries.py [--taichi PYTHON]
"""

import argparse
import importlib
import os
import subprocess
import tempfile
import time

import numpy as np

SIZES = (1_000, 100_000, 2_000_000)
GRID = 256


def best_time(action, prepare=lambda: None, seconds=0.1):
    """The least of at least three timings, after one that compiles."""
    times = []
    while len(times) < 4 or (sum(times[1:]) < seconds and len(times) < 100):
        prepare()
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def report(name, ours, theirs):
    print(f"{name:38} {ours * 1e3:10.3f} ms {theirs * 1e3:10.3f} ms {theirs / ours:7.2f}x")


def compare_algorithms(ti, dtype, size):
    given = (np.random.default_rng(0).random(size) * 1e6).astype(dtype.numpy)
    keys, values = ti.field(dtype, size), ti.field(ti.i32, size)
    their_keys, their_values = given.copy(), np.arange(size, dtype=np.int32)

    def prepare():
        their_keys[:], their_values[:] = given, np.arange(size)
        keys.from_numpy(their_keys)
        values.from_numpy(their_values)

    def argsort(kind=None):
        order = np.argsort(their_keys, kind=kind)
        their_keys[:], their_values[:] = their_keys[order], their_values[order]

    scan = ti.algorithms.PrefixSumExecutor(size)
    cases = {
        "sort": (lambda: ti.algorithms.parallel_sort(keys), their_keys.sort),
        "sort with values": (lambda: ti.algorithms.parallel_sort(keys, values), argsort),
        "prefix sum": (
            lambda: scan.run(keys),
            lambda: np.cumsum(their_keys, dtype=their_keys.dtype, out=their_keys),
        ),
    }
    for name, (ours, theirs) in cases.items():
        prepare()
        ours()
        argsort("stable") if theirs is argsort else theirs()
        rounding = 1e-2 if name == "prefix sum" and dtype.is_real else 0  # NumPy's, in f32.
        np.testing.assert_allclose(keys.to_numpy(), their_keys, rtol=rounding)
        np.testing.assert_array_equal(values.to_numpy(), their_values)
        report(f"{name}, {size:,} {dtype}", best_time(ours, prepare), best_time(theirs, prepare))


def solve_poisson(ti):
    """For each step of solving a screened Poisson equation, its time and its result."""
    n = GRID * GRID
    b, x = (ti.field(ti.f64, (GRID, GRID)) for _ in range(2))
    right_side = np.random.default_rng(0).normal(size=n)
    b.from_numpy(right_side.reshape(GRID, GRID))

    @ti.kernel
    def fill(matrix: ti.types.sparse_matrix_builder()):
        for i, j in ti.ndrange(GRID, GRID):
            matrix[i * GRID + j, i * GRID + j] += 4.125
            for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                if 0 <= i + di < GRID and 0 <= j + dj < GRID:
                    matrix[i * GRID + j, (i + di) * GRID + j + dj] -= 1

    @ti.kernel
    def multiply(u: ti.template(), result: ti.template()):
        for i, j in u:
            total = 4.125 * u[i, j]
            for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                if 0 <= i + di < GRID and 0 <= j + dj < GRID:
                    total -= u[i + di, j + dj]
            result[i, j] = total

    builder = ti.linalg.SparseMatrixBuilder(n, n, 5 * n, ti.f64)
    solver = ti.linalg.SparseSolver(ti.f64, "LLT")
    operator = ti.linalg.LinearOperator(multiply)

    def assemble():
        fill(builder)
        return builder.build()

    def iterate():
        return ti.linalg.SparseCG(matrix, right_side, None, 500, 1e-10).solve()[0]

    def iterate_without_matrix():
        x.fill(0)
        ti.linalg.MatrixFreeCG(operator, b, x, 1e-8)
        return x.to_numpy().ravel()

    matrix = assemble()
    steps = {
        "fill and build": (assemble, lambda: assemble() @ right_side),
        "factorise": (lambda: solver.compute(matrix), solver.info),
        "solve": (lambda: solver.solve(right_side),) * 2,
        "SparseCG": (iterate,) * 2,
        "MatrixFreeCG": (iterate_without_matrix,) * 2,
    }
    return {name: np.append(best_time(step), result()) for name, (step, result) in steps.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taichi", metavar="PYTHON", help="an interpreter that has Taichi")
    parser.add_argument("--taichi-results", help=argparse.SUPPRESS)
    options = parser.parse_args()
    ti = importlib.import_module("taichi" if options.taichi_results else "liangyi")
    ti.init(arch=ti.cpu)
    if options.taichi_results:
        np.savez(options.taichi_results, **solve_poisson(ti))
        return

    print(f"{'':38} {'Liangyi':>13} {'Taichi' if options.taichi else 'NumPy':>13}")
    if not options.taichi:
        for size in SIZES:
            for dtype in ti.i32, ti.f32, ti.f64:
                compare_algorithms(ti, dtype, size)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "results.npz")
        command = [options.taichi, __file__, "--taichi-results", path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        theirs = dict(np.load(path))
    for name, ours in solve_poisson(ti).items():
        np.testing.assert_allclose(ours[1:], theirs[name][1:], atol=1e-6)
        report(name, ours[0], theirs[name][0])


if __name__ == "__main__":
    main()
