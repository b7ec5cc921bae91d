"""The builder, sparse matrices and their solvers."""

import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import liangyi as ti
from liangyi.linalg import SparseMatrix, SparseMatrixBuilder, SparseSolver

Builder = ti.types.sparse_matrix_builder()


@pytest.fixture(autouse=True)
def _program():
    ti.init(always_share=True)


def dense(matrix):
    return matrix.to_scipy().toarray()


def random_sparse(n, m, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, m)) * (rng.random((n, m)) < 0.2)


def positive_definite(n=30):
    root = random_sparse(n, n, 3)
    return root @ root.T + np.eye(n)


@pytest.mark.parametrize(("dtype", "storage"), [(ti.f32, "col_major"), (ti.f64, "row_major")])
def test_a_parallel_kernel_fills_the_builder(dtype, storage):
    rng = np.random.default_rng(4)
    edges = rng.integers(0, 50, (20_011, 2))

    @ti.func
    def couple(matrix: Builder, a, b, weight):
        matrix[a, a] += weight
        matrix[ti.Vector([a, b + 1])] -= weight

    @ti.kernel
    def assemble(edges: ti.types.ndarray(), matrix: Builder):
        for e in range(edges.shape[0]):
            if e % 3 != 0:
                couple(matrix, edges[e, 0], edges[e, 1], e % 7)

    expected = np.zeros((50, 51))
    for e, (a, b) in enumerate(edges):
        expected[a, a] += e % 7 * (e % 3 != 0)
        expected[a, b + 1] -= e % 7 * (e % 3 != 0)
    builder = SparseMatrixBuilder(50, 51, 2 * 13_340, dtype, storage)
    for _ in range(2):
        assemble(edges, builder)
        matrix = builder.build()
        np.testing.assert_array_equal(dense(matrix), expected.astype(dtype.numpy), strict=True)
    assert matrix.to_scipy().format == {"col_major": "csc", "row_major": "csr"}[storage]
    assert not dense(builder.build()).any()


def test_printing(capsys):
    @ti.kernel
    def fill(matrix: Builder):
        matrix[0, 1] += 1.5
        matrix[1, 0] -= 1234.5678
        matrix[0, 1] += 2

    builder = SparseMatrixBuilder(2, max_num_triplets=9)
    fill(builder)
    builder.print_triplets()
    print(builder.build())
    print(SparseMatrix(10**6))
    assert capsys.readouterr().out.splitlines() == [
        "n=2, m=2, num_triplets=3 (max=9)",
        "[0, 1] = 1.5",
        "[1, 0] = -1234.5677",
        "[0, 1] = 2",
        "[    0,   3.5]",
        "[-1235,     0]",
        "<1000000x1000000 sparse matrix of f32, 0 entries>",
    ]


def test_a_builder_names_what_did_not_fit_and_goes_on():
    @ti.kernel
    def fill(matrix: Builder, count: int, column: ti.i64):
        for i in range(count):
            matrix[i % 4, 0] += 1
        matrix[1, column] += 5

    builder = SparseMatrixBuilder(4, max_num_triplets=10)
    fill(builder, 100_000, 0)
    with pytest.raises(ti.TaichiRuntimeError, match=r"100,001 triplets .* room for 10"):
        builder.build()
    for column in 4, -1, 2**32:
        fill(builder, 9, column)
        with pytest.raises(
            ti.TaichiRuntimeError, match=r"(?s)line \d+, in fill.*\[1, column\] \+= 5"
        ):
            builder.build()
    fill(builder, 4, 3)
    assert dense(builder.build()).sum(axis=0).tolist() == [4, 0, 0, 5]
    with pytest.raises(TypeError, match="'matrix' must be"):
        fill(np.zeros((4, 4)), 1, 1)


@pytest.mark.parametrize(
    ("case", "message"),
    [*enumerate(["only be added to"] * 3 + ["two indices", "must be integers", "one number"])],
)
def test_mistakes_with_a_builder(case, message):
    @ti.kernel
    def fill(matrix: Builder):
        if ti.static(case == 0):
            matrix[0, 0] = 1
        elif ti.static(case == 1):
            matrix[0, 0] *= 2
        elif ti.static(case == 2):
            matrix[0, 0] += matrix[1, 1]
        elif ti.static(case == 3):
            matrix[0] += 1
        elif ti.static(case == 4):
            matrix[0, 0.5] += 1
        else:
            matrix[0, 0] += ti.Vector([1, 2])

    with pytest.raises(ti.TaichiCompilationError, match=f"(?s)in fill.*{message}"):
        fill(SparseMatrixBuilder(2, 2, 2))


def test_sparse_matrix_built_from_many_triplets():
    n = 60
    entries = [(r, (7 * r + 13 * k) % n, r + k / 4 + 1) for r in range(n) for k in range(3)]
    expected = np.zeros((n, n))
    for r, c, value in entries:
        expected[r, c] += value

    triplets = ti.Vector.ndarray(3, ti.f32, shape=len(entries))
    triplets.from_numpy(np.array(entries, dtype=np.float32))
    matrix = ti.linalg.SparseMatrix(n=n, m=n, dtype=ti.f32)
    matrix.build_from_ndarray(triplets)
    np.testing.assert_array_equal([[matrix[r, c] for c in range(n)] for r in range(n)], expected)
    for wrong in [0, 60, 1], [0.5, 0, 1], [np.nan, 0, 1], [0, 0]:
        with pytest.raises(ti.TaichiRuntimeError, match="triplet"):
            matrix.build_from_ndarray(np.array(wrong))
    np.testing.assert_array_equal(dense(matrix), expected)


@pytest.mark.parametrize("storage", ["col_major", "row_major"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (400, 3), (90, 90)])
@pytest.mark.parametrize("count", [0, 1, 1000])
def test_triplets_are_summed_and_sorted(count, shape, storage):
    triplets = np.random.default_rng(count).integers(0, (*shape, 9), (count, 3))
    expected = np.zeros(shape)
    np.add.at(expected, tuple(triplets.T[:2]), triplets[:, 2])
    matrix = SparseMatrix(*shape, storage_format=storage)
    matrix.build_from_ndarray(triplets)
    np.testing.assert_array_equal(dense(matrix), expected)
    lines = np.split(matrix.to_scipy().indices, matrix.to_scipy().indptr)
    assert all((np.diff(line) > 0).all() for line in lines)


def test_operators_agree_with_numpy():
    a, b = random_sparse(7, 5, 1), random_sparse(7, 5, 2)
    source = scipy.sparse.csr_array(a)
    A, B = SparseMatrix.from_scipy(source), SparseMatrix(sm=b, dtype=ti.f64)
    source.data[:] = 0
    results = [A + B, A - B, -A, A * B, A * 2, np.float32(2) * A, A.transpose() @ B]
    for result, expected in zip(
        results, [a + b, a - b, -a, a * b, 2 * a, 2 * a, a.T @ b], strict=True
    ):
        assert result.dtype is ti.f64
        np.testing.assert_allclose(dense(result), expected, atol=1e-15)

    alias, transposed = A, A.transpose()
    A += B
    A[6, 0] = 9
    transposed[tuple(np.argwhere(a.T)[0])] = 77
    a += b
    a[6, 0] = 9
    np.testing.assert_array_equal(dense(alias), a)
    with pytest.raises(AssertionError, match=r"\(7, 5\) and \(5, 7\)"):
        A + transposed
    with pytest.raises(AssertionError, match="no product"):
        A @ B
    with pytest.raises(IndexError, match=r"no entry \[-1, 0\]"):
        A[-1, 0]


def test_products_come_back_in_the_kind_of_the_vector():
    a, v = random_sparse(7, 5, 1), np.arange(5)
    A = SparseMatrix(sm=a)
    field, array = ti.field(ti.f32, 5), ti.ndarray(ti.f32, 5)
    field.from_numpy(v)
    array.from_numpy(v)
    for product in A @ v, A @ v[:, None], A @ field, (A @ array).to_numpy():
        assert (type(product), product.dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose(product, a @ v, rtol=1e-5)
    with pytest.raises(AssertionError, match=r"5 entries, but has the shape \(7,\)"):
        A @ np.ones(7)
    for wrong in "text", v * 1j, 2:
        with pytest.raises(ti.TaichiRuntimeError, match="real numbers"):
            A @ wrong


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_matrix_market_is_exact(dtype, tmp_path):
    A = SparseMatrix(sm=positive_definite(9), dtype=dtype)
    A.mmwrite(tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text().startswith("%%MatrixMarket matrix coordinate real gen")
    read = scipy.io.mmread(tmp_path / "a.txt", spmatrix=False).toarray()
    np.testing.assert_array_equal(read.astype(dtype.numpy), dense(A))


@pytest.mark.parametrize("storage", ["col_major", "row_major"])
@pytest.mark.parametrize("ordering", ["AMD", "COLAMD"])
@pytest.mark.parametrize("solver_type", ["LLT", "LDLT", "LU"])
@pytest.mark.parametrize("skew", [0, 1e-7, 1])
def test_direct_solvers(solver_type, ordering, storage, skew):
    a = positive_definite() - (solver_type == "LDLT") * 3 * np.eye(30)
    given = a + skew * np.triu(random_sparse(30, 30, 5), 1)
    b = ti.ndarray(ti.f64, 30)
    b.from_numpy(np.arange(30))
    solver = SparseSolver(ti.f64, solver_type, ordering)
    A = SparseMatrix(sm=given, dtype=ti.f64, storage_format=storage)
    solver.analyze_pattern(A)
    solver.factorize(A)
    assert solver.info() is True
    x = solver.solve(b).to_numpy()
    np.testing.assert_allclose(given @ x, range(30), atol=1e-8)
    np.testing.assert_array_equal(dense(A), given)


def test_a_solver_keeps_the_precision_of_its_matrix():
    a = np.array([[1, 1], [1, 1 + 1e-9]])  # Singular in f32.
    solver, A = SparseSolver(), SparseMatrix(sm=a, dtype=ti.f64)
    solver.analyze_pattern(A)
    solver.factorize(A)
    np.testing.assert_allclose(solver.solve(a @ [1, 2]), [1, 2], rtol=1e-5)
    solver.compute(SparseMatrix(sm=np.eye(2)))
    assert solver.solve(np.ones(2)).dtype == np.float32


def test_a_failed_factorisation_is_reported():
    solver = SparseSolver()
    with pytest.raises(ti.TaichiRuntimeError, match="no matrix yet"):
        solver.solve(np.ones(2))
    for indefinite in [[1, 2], [2, 1]], [[0, 1], [1, 0]]:
        solver.compute(SparseMatrix(sm=np.array(indefinite)))
        assert solver.info() is False
    for hopeless, message in (np.ones((2, 2)), "singular"), (np.diag([1, np.nan]), "NaN"):
        solver.compute(SparseMatrix(sm=hopeless))
        assert solver.info() is False
        with pytest.raises(ti.TaichiRuntimeError, match=message):
            solver.solve(np.ones(2))
    for triangle in [[4, 2], [0, 4]], [[4, 0], [2, 4]]:
        with pytest.raises(ValueError, match=r"is a triangle.*solver_type='LU'"):
            solver.compute(SparseMatrix(sm=np.array(triangle)))
        assert solver.info() is False
    with pytest.raises(ti.TaichiRuntimeError, match="square"):
        solver.compute(SparseMatrix(2, 3))
    with pytest.raises(ti.TaichiRuntimeError, match="'QR' is none of"):
        SparseSolver(solver_type="QR")


@pytest.mark.parametrize(("name", "skew"), [("SparseCG", 0), ("SparseBICGSTAB", 0.3)])
@pytest.mark.parametrize("scale", [1, 1e-12])
def test_iterative_solvers(name, skew, scale):
    method = getattr(ti.linalg, name)
    a, b = positive_definite() + skew * random_sparse(30, 30, 6), scale * np.arange(30.0)
    A = SparseMatrix(sm=a)
    x, has_converged = method(A, b, max_iter=100).solve()
    assert has_converged is True
    assert x.dtype == np.float32
    np.testing.assert_allclose(a @ x, b, atol=1e-3 * scale)
    hurried = method(A, b, max_iter=1, atol=1e-4)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert hurried.solve()[1] is False
    assert hurried.report.iterations == 1
    assert method(A, b, x0=x, max_iter=1, atol=1e-4).solve()[1] is True
    assert method(SparseMatrix(sm=2 * np.eye(30)), b, max_iter=1).solve()[1] is True
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert method(SparseMatrix(30), b).solve()[1] is False
    assert not method(A, 0 * b).solve()[0].any()


@pytest.mark.parametrize("name", ["SparseCG", "SparseBICGSTAB"])
def test_the_tolerance_is_for_the_system_as_given(name):
    units = np.logspace(0, 3, 30)
    a, b = units[:, None] * positive_definite() * units, np.ones(30)
    for tolerance in 1e-2, 1e-5, 1e-9:
        solver = getattr(ti.linalg, name)(SparseMatrix(sm=a, dtype=ti.f64), b, None, 60, tolerance)
        x, has_converged = solver.solve()
        assert has_converged
        assert np.linalg.norm(b - a @ x) <= tolerance * np.linalg.norm(b)


def test_without_scipy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(ImportError, match=r"liangyi\[linalg\]"):
        SparseMatrix(2)
