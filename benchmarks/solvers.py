"""Conjugate gradients on elasticity beside SciPy, and multigrid at several sizes.

python benchmarks/solvers.py elasticity|multigrid [--threads N] [--side N]

Set OPENBLAS_NUM_THREADS=1 with --threads 1, which measures processor time.
"""

import argparse
import itertools
import time

import numpy as np
import scipy.sparse.linalg

import liangyi as ti

Array = ti.types.ndarray()
TOLERANCE = 1e-8


@ti.kernel
def assemble(A: ti.template(), places: Array, elements: Array):
    """Linear tetrahedra with Poisson's ratio 0.3. The nodes at x = 0 and y = 0 are held."""
    for e in range(elements.shape[0]):
        edges = [
            [places[elements[e, k], i] - places[elements[e, 0], i] for k in (1, 2, 3)]
            for i in range(3)
        ]
        slopes = (
            ti.Matrix([[-1, -1, -1], [1, 0, 0], [0, 1, 0], [0, 0, 1]]) @ ti.Matrix(edges).inverse()
        )
        for m, n in ti.ndrange(4, 4):
            i, j, p, q = elements[e, m], elements[e, n], slopes[m, :], slopes[n, :]
            if i == j or places[i, 0] * places[i, 1] * places[j, 0] * places[j, 1] > 0:
                A[i, j] += 1.5 * p.outer_product(q) + q.outer_product(p) + p.dot(q) * ti.math.eye(3)


def elasticity(side: int) -> None:
    clock = time.process_time if ti.cfg.cpu_max_num_threads == 1 else time.perf_counter
    numbers = np.arange(side**3).reshape(side, side, side)
    paths = [np.cumsum([0, *order]) for order in itertools.permutations((side**2, side, 1))]
    elements = (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + paths).reshape(-1, 4)
    places = np.argwhere(numbers >= 0).astype(float)
    A = ti.linalg.BlockMatrix(side**3, 3, elements)
    assemble(A, places, elements)
    b = np.outer(places[:, 0] * places[:, 1] > 0, [0, -1.0, 0])

    blocks = A.to_scipy()
    rows = np.repeat(np.arange(side**3), np.diff(blocks.indptr))
    diagonal = np.linalg.inv(blocks.data[blocks.indices == rows])
    inverse = scipy.sparse.bsr_array((diagonal, numbers.ravel(), np.arange(side**3 + 1)))

    def ours(**options: object) -> tuple[np.ndarray, int]:
        x = np.zeros_like(b)
        return x.ravel(), ti.linalg.cg(
            A, b, x, "block_jacobi", rtol=TOLERANCE, **options
        ).iterations

    def scipys(matrix: object, preconditioner: object) -> tuple[np.ndarray, int]:
        steps: list[None] = []
        x, failure = scipy.sparse.linalg.cg(
            matrix,
            b.ravel(),
            rtol=TOLERANCE,
            M=preconditioner,
            callback=lambda _: steps.append(None),
        )
        assert not failure
        return x, len(steps)

    ours(max_iterations=1, must_converge=False)  # Compiles.
    rowwise = blocks.tocsr(), inverse.tocsr()
    results = []
    for name, solve in [
        ("Liangyi", ours),
        ("SciPy, BSR", lambda: scipys(blocks, inverse)),
        ("SciPy, CSR", lambda: scipys(*rowwise)),
    ]:
        start = clock()
        x, iterations = solve()
        seconds = clock() - start
        results.append((x, seconds))
        np.testing.assert_allclose(x, results[0][0], 0, 1e-6 * abs(x).max())
        ratio = seconds / results[0][1]
        print(f"{name}: {b.size:,} unknowns, {iterations} iterations, {seconds:.2f} s, {ratio:.2f}")


def multigrid(largest: int) -> None:
    """A tank with a ball and a wall one cell thick, under a wavy surface."""
    Poisson = ti.linalg.Poisson
    for n in (largest >> halvings for halvings in (3, 2, 1, 0)):
        x, y, z = (np.float32(each + 0.5) / n for each in np.ogrid[:n, :n, :n])
        kinds = np.zeros((n, n, n), np.uint8)
        kinds[np.broadcast_to(z > 0.8 + 0.1 * np.sin(7 * x), kinds.shape)] = Poisson.FIXED
        kinds[(x - 0.35) ** 2 + (y - 0.35) ** 2 + (z - 0.35) ** 2 < 0.04] = Poisson.SOLID
        kinds[int(0.7 * n), :, : n // 2] = Poisson.SOLID
        b = np.random.default_rng(0).normal(0.1, size=kinds.shape)
        start = time.process_time()
        poisson = Poisson(kinds, 1 / n)
        ready = time.process_time()
        report = poisson.solve(b, np.zeros_like(b), rtol=TOLERANCE)
        print(
            f"{n}³: {report.iterations} iterations; processor time "
            f"{ready - start:.2f} s to set up, {time.process_time() - ready:.2f} s to solve"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=["elasticity", "multigrid"])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--side", type=int, help="nodes or cells along an edge: 47 or 256")
    options = parser.parse_args()
    ti.init(
        default_fp=ti.f64, **({"cpu_max_num_threads": options.threads} if options.threads else {})
    )
    if options.problem == "elasticity":
        elasticity(options.side or 47)
    else:
        multigrid(options.side or 256)


if __name__ == "__main__":
    main()
