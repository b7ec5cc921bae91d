"""Block matrices, and `cg`, `bicgstab` and `gmres`, against dense solutions."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import liangyi as ti
from liangyi.linalg import BlockMatrix, ConvergenceError, Jacobi, bicgstab, cg, gmres
from liangyi.runtime import inspection

Array = ti.types.ndarray()
NODES = 40


@pytest.fixture(autouse=True)
def program():
    ti.init(default_fp=ti.f64)


@ti.kernel
def assemble(A: ti.template(), elements: Array, parts: Array):
    size = ti.static(A.block_size)
    for e, a, b in ti.ndrange(elements.shape[0], 3, 3):
        block = ti.Matrix([[parts[e, a, r, b, c] for c in range(size)] for r in range(size)])
        if ti.static(size == 1):
            A[elements[e, a], elements[e, b]] += block[0, 0]
        else:
            A[elements[e, a], elements[e, b]] += block


def system(size, is_symmetric=True, dtype=ti.f64, seed=0):
    """Its unknowns have very different scales."""
    rng = np.random.default_rng(seed)
    elements = rng.integers(0, NODES, (90, 3))
    elements[:NODES, 0] = np.arange(NODES)
    roots = rng.normal(size=(90, 3 * size, 3 * size))
    parts = roots @ roots.transpose(0, 2, 1) + (0 if is_symmetric else roots) + np.eye(3 * size)
    bases = (rng.normal(size=(NODES, size, size)) + 4 * np.eye(size)) * rng.uniform(
        0.2, 5, (NODES, 1, size)
    )
    parts = np.einsum(
        "eari,earbs,ebsj->eaibj",
        bases[elements],
        parts.reshape(90, 3, size, 3, size),
        bases[elements],
    )
    dense = np.zeros((NODES, size, NODES, size))
    for e, a, b in np.ndindex(90, 3, 3):
        dense[elements[e, a], :, elements[e, b]] += parts[e, a, :, b]
    A = BlockMatrix(NODES, size, elements, dtype)
    assemble(A, elements, np.ascontiguousarray(parts, dtype.numpy))
    return A, dense.reshape(A.shape), rng.normal(size=(NODES, size))


@pytest.mark.parametrize("size", [1, 3])
def test_assembly_equals_a_dense_one(size):
    A, dense, x = system(size, is_symmetric=False)
    np.testing.assert_allclose(A.to_scipy().toarray(), dense, 1e-12, 1e-12)
    copy, result = BlockMatrix.from_scipy(scipy.sparse.coo_array(dense), size), np.zeros(x.size)
    copy.matvec(x, result)
    np.testing.assert_allclose(result, dense @ x.ravel())
    A.clear()
    assert A.to_scipy().count_nonzero() == 0


def test_a_new_pattern_compiles_nothing_and_a_block_outside_it_names_its_line():
    A = BlockMatrix(4, 1, [[0, 1, -1]], max_blocks=10)

    @ti.kernel
    def add(i: int, j: int):
        A[i, j] += 2
        A[0, 0] = A[0, 0] + 1

    add(1, 0)
    for block in (2, 3), (4, 0), (-1, 0), (3, 4):
        with pytest.raises(ti.TaichiAssertionError, match=rf"(?s)in add.*no block \[{block[0]}, "):
            add(*block)
    compiled = dict(inspection.compile_times)
    pair = ti.Vector.field(2, int, 1)
    pair[0] = [2, 3]
    A.set_pattern([pair, np.array([[0, 2]])])
    add(2, 3)
    assert inspection.compile_times == compiled
    assert dict(A.to_scipy().todok().items()).items() >= {(0, 0): 1, (2, 3): 2}.items()
    assert A.to_scipy().sum() == 3
    with pytest.raises(ValueError, match="16 blocks, but the matrix has room for 10"):
        A.set_pattern([[0, 1, 2, 3]])
    with pytest.raises(ValueError, match=r"coupling 1 is \[1, 4\]"):
        A.set_pattern([[0, 1], [1, 4]])


@pytest.mark.parametrize("solve", [cg, bicgstab, gmres])
def test_each_preconditioner_helps(solve):
    A, dense, given = system(3, solve is cg)
    b, x = ti.Vector.field(3, float, NODES), ti.Vector.field(3, float, NODES)
    b.from_numpy(given)

    def exact(r, z):
        z.from_numpy(np.linalg.solve(dense, r.to_numpy().ravel()).reshape(-1, 3))

    counts = []
    for preconditioner in None, "jacobi", "block_jacobi", exact:
        x.fill(0)
        report = solve(A, b, x, preconditioner, rtol=1e-10)
        residual = np.linalg.norm(given.ravel() - dense @ x.to_numpy().ravel())
        assert report and residual <= 1e-10 * np.linalg.norm(given)
        assert report.residual == pytest.approx(residual, abs=1e-12)
        counts.append(report.iterations)
    assert all(a > b for a, b in itertools.pairwise(counts)) and counts[-1] == 1
    assert solve(A, b, x).iterations == 0


@pytest.mark.parametrize("solve", [cg, bicgstab, gmres])
def test_arrays_matrices_and_any_units(solve):
    A, dense, given = system(2, dtype=ti.f32)
    truth, sparse = np.linalg.solve(dense, given.ravel()), scipy.sparse.csr_array(dense)
    for matrix, unit, shape in (
        (A, 1e-25, -1),
        (sparse, 1e25, (-1, 2)),
        (ti.linalg.SparseMatrix(sm=sparse), 1, -1),
    ):
        b = (given * unit).astype("f4").reshape(shape)
        x = np.zeros_like(b)
        solve(matrix, b, x, "block_jacobi")
        np.testing.assert_allclose(x.ravel() / unit, truth, 0, 1e-3 * abs(truth).max())
    b, x = ti.Vector.ndarray(2, ti.f32, NODES), ti.Vector.ndarray(2, ti.f32, NODES)
    b.from_numpy(given)
    solve(A, b, x, "jacobi")
    np.testing.assert_allclose(x.to_numpy().ravel(), truth, 0, 1e-3 * abs(truth).max())


def test_blocks_of_six():
    A, dense, b = system(6)
    x = np.zeros_like(b)
    assert cg(A, b, x, "block_jacobi").iterations < cg(A, b, 0 * x, "jacobi").iterations
    np.testing.assert_allclose(dense @ x.ravel(), b.ravel(), 0, 1e-6)


def test_an_operator_with_its_own_diagonal():
    blocks = ti.Matrix.field(2, 2, float, (5, 4), offset=(-2, 1))
    b, x, entries = (ti.Vector.field(2, float, (5, 4), offset=(-2, 1)) for _ in range(3))
    rng = np.random.default_rng(1)
    matrices = rng.normal(size=(5, 4, 2, 2))
    matrices[0, 0] = [[0, 1], [1, 0]]
    blocks.from_numpy(matrices)
    entries.from_numpy(np.einsum("...ii->...i", matrices))
    b.fill(1)

    @ti.kernel
    def multiply(u: ti.template(), result: ti.template()):
        for i in ti.grouped(u):
            result[i] = blocks[i] @ u[i]

    for diagonal, most in (blocks, 1), (entries, 40):
        x.fill(0)
        assert gmres(multiply, b, x, Jacobi(diagonal), restart=40).iterations <= most
        np.testing.assert_allclose(x.to_numpy(), np.linalg.inv(matrices).sum(3), 1e-5, 1e-6)


@ti.kernel
def chain(u: Array, result: Array):
    for i in u:
        before = u[i - 1] if i > 0 else 0
        after = u[i + 1] if i + 1 < u.shape[0] else 0
        result[i] = (u[i] - before) + (u[i] - after)


@pytest.mark.parametrize("solve", [cg, bicgstab, gmres])
def test_a_failure_is_never_silent(solve):
    b, x = np.ones(50), np.zeros(50)
    with pytest.raises(ConvergenceError, match=r"after 3 iterations.*max_iterations") as caught:
        solve(chain, b, x, max_iterations=3)
    assert caught.value.report.iterations == 3
    assert not solve(chain, b, x, max_iterations=3, must_converge=False)
    singular = scipy.sparse.diags_array(np.arange(50.0))
    with pytest.raises(ConvergenceError):
        solve(singular, b, x, "jacobi", max_iterations=300)
    x.fill(1)
    with pytest.raises(ConvergenceError, match="not finite"):
        solve(chain, b * np.nan, x)
    with pytest.raises(ConvergenceError):
        solve(chain, b, x, lambda r, z: z.fill(np.nan))
    assert (x == 1).all()
    assert solve(chain, 0 * b, x) and abs(x).max() < 1e-5


def test_rounding_ends_a_usual_solve_but_not_one_with_a_tolerance():
    b, x = np.full(400, 0.1, "f4"), np.zeros(400, "f4")
    assert cg(chain, b, x).residual > 1e-5 * np.linalg.norm(b)
    np.testing.assert_allclose(x, np.arange(1, 401) * np.arange(400, 0, -1) / 20, 1e-5)
    with pytest.raises(ConvergenceError, match="rounding"):
        cg(chain, b, x, rtol=1e-5)


@pytest.mark.parametrize("solve", [cg, gmres])
def test_the_gradient_reaches_what_was_assembled(solve):
    springs, loss = ti.field(float, 5, needs_grad=True), ti.field(float, (), needs_grad=True)
    b, x = ti.Vector.field(2, float, 6, needs_grad=True), ti.Vector.field(2, float, 6)
    springs.from_numpy(np.arange(1, 6))
    b.from_numpy(np.random.default_rng(2).normal(size=(6, 2)))
    A = BlockMatrix(6, 2, np.arange(5)[:, None] + [0, 1])

    @ti.kernel
    def fill():
        for s in springs:
            for i, j in ti.static(ti.ndrange(2, 2)):
                A[s + i, s + j] += springs[s] * ti.Matrix([[2, 1], [1, 3]]) * (2 if i == j else -1)

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += x[i].norm_sqr()

    def run():
        for _ in range(2):
            A.clear()
            fill()
            solve(A, b, x, "block_jacobi", rtol=1e-13)
            b.copy_from(x)
        measure()

    assert ti.ad.gradcheck(run, loss, [springs, b])


def test_mistakes():
    A, b, x = BlockMatrix(4, 2), np.ones((4, 2)), np.zeros((4, 2))
    for call, complaint in [
        (lambda: cg(A, b[:3], x[:3]), r"\(4, 2\) or \(8,\), not \(3, 2\)"),
        (lambda: cg(A, b, b), "share"),
        (lambda: cg(A, b, x.astype(int)), "x must be"),
        (lambda: cg(A, b, x, "ilu"), "not 'ilu'"),
        (lambda: cg(chain, b, x, "jacobi"), "needs a matrix"),
        (lambda: cg(np.eye(8), b, x), "A must be"),
        (lambda: cg(A, b, x, rtol=np.nan), "rtol"),
        (lambda: A[0, 0], "to_scipy"),
    ]:
        with pytest.raises((TypeError, ValueError), match=complaint):
            call()
