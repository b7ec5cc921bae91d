"""Gradients through sums, sorts, solves and decompositions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")
N = 12


@pytest.fixture
def x(field):
    return field(np.random.default_rng(0).uniform(1, 2, N))


def test_a_prefix_sum_of_many_chunks(field):
    n = 4500
    x, loss = field(np.ones(n)), field()

    @ti.kernel
    def add_up():
        for i in x:
            loss[None] += x[i]

    with ti.ad.Tape(loss):
        ti.algorithms.PrefixSumExecutor(n).run(x)
        add_up()
    assert_allclose(x.grad.to_numpy(), np.arange(n, 0, -1))


def test_a_sort_moves_gradients_with_keys_and_values(x, field, check):
    values, y = ti.Vector.field(2, float, N), field(N)

    @ti.kernel
    def attach():
        for i in x:
            values[i] = [x[i] ** 2, i * x[i]]

    @ti.kernel
    def combine():
        for i in x:
            y[i] = values[i].x * values[i].y + x[i]

    check(lambda: (attach(), ti.algorithms.parallel_sort(x, values), combine()), [x], y)


@pytest.mark.parametrize("case", ["symmetric", "unsymmetric", "with a border"])
def test_matrix_free_solves(case, x, field, check):
    stiffness, u, spare = field(np.linspace(3, 4, N)), ti.field(float, N), ti.field(float, N)
    b = ti.field(float, N)
    drift, edge = 0.3 * (case == "unsymmetric"), int(case == "with a border")
    solve = ti.linalg.MatrixFreeBICGSTAB if drift else ti.linalg.MatrixFreeCG

    @ti.kernel
    def multiply(v: ti.template(), result: ti.template()):
        for i in v:
            spare[i] = stiffness[i] ** 2 * v[i]
        for i in range(edge, N - edge):
            result[i] = spare[i] - (1 + drift) * v[(i + 1) % N] - v[(i - 1) % N]

    @ti.kernel
    def advance():
        for i in b:
            u[i] = ti.sin(u[i] + x[i])
            b[i] = x[i] * u[i] if edge <= i < N - edge else 0
            stiffness[i] += 0.1 * u[i]

    def run():
        u.fill(0)
        for _ in range(2):
            advance()
            assert solve(ti.linalg.LinearOperator(multiply), b, u, tol=1e-13)

    tape = check(run, [x, stiffness], u)
    assert tape.usage.calls < 20  # None is an iteration of the solver.


def test_an_adjoint_system_without_a_solution_is_refused(field):
    b, u, loss = field(np.sin(np.arange(N) * 2 * np.pi / N)), field(N), field()

    @ti.kernel
    def laplacian(v: ti.template(), result: ti.template()):
        for i in v:
            result[i] = 2 * v[i] - v[(i + 1) % N] - v[(i - 1) % N]

    @ti.kernel
    def measure(weight: float):
        loss[None] = u[2] - weight * u[5]

    operator = ti.linalg.LinearOperator(laplacian)
    with ti.ad.Tape(loss):
        ti.linalg.MatrixFreeCG(operator, b, u, tol=1e-12)
        measure(1)
    assert b.grad.to_numpy() @ b.to_numpy() == pytest.approx(loss[None])
    with pytest.raises(ti.TaichiRuntimeError, match="adjoint system"), ti.ad.Tape(loss):
        ti.linalg.MatrixFreeCG(operator, b, u, tol=1e-12)
        measure(0)


@pytest.mark.parametrize("solver", ["LLT", "LU", "SparseCG", "SparseBICGSTAB"])
def test_sparse_solves(solver, x, field, check):
    pytest.importorskip("scipy")
    stiffness, u = field(np.linspace(1, 2, N)), ti.field(float, N)
    builder = ti.linalg.SparseMatrixBuilder(N, N, 4 * N, dtype=ti.f64)
    drift = 0.2 * (solver in ("LU", "SparseBICGSTAB"))

    @ti.kernel
    def assemble(A: ti.types.sparse_matrix_builder(), gain: float):
        for i in range(N - 1):
            k = gain * stiffness[i] ** 2
            A[i, i] += k
            A[i + 1, i + 1] += k
            A[i, i + 1] -= k * (1 + drift)
            A[i + 1, i] -= k

    def run():
        u.fill(0)
        identity = ti.linalg.SparseMatrix(sm=np.eye(N), dtype=ti.f64)
        for gain in 1, 2:
            assemble(builder, gain)
            K = builder.build()
            A = identity + x[0] * 0.1 * K - K.transpose() @ K * -0.01
            A[0, 0] += x[1]
            b = x if gain == 1 else K @ u.to_numpy() + x.to_numpy()
            if solver.startswith("Sparse"):
                solution, _ = getattr(ti.linalg, solver)(A, b, max_iter=200, atol=1e-14).solve()
            else:
                direct = ti.linalg.SparseSolver(ti.f64, solver)
                direct.compute(A)
                solution = direct.solve(b)
            u.from_numpy(solution)

    check(run, [x, stiffness], u)


def rebuilt(matrix, decomposition):
    """What the kernels below compute, which is smooth at repeated values."""
    if decomposition == "sym_eig":
        values, vectors = np.linalg.eigh(matrix + matrix.T)
        return vectors * np.exp(values / 2) @ vectors.T
    u, values, v = np.linalg.svd(matrix)
    return u @ v if decomposition == "polar" else u * (np.log(values) + values**3) @ v


def turned(n):
    return np.linalg.qr(np.random.default_rng(n).random((n, n)))[0] @ np.diag([-1, 1, 1][:n])


@pytest.mark.parametrize("real", [ti.f64, ti.f32])
@pytest.mark.parametrize("decomposition", ["svd", "stored svd", "sym_eig", "polar"])
@pytest.mark.parametrize("n", [2, 3])
def test_decompositions_at_repeated_values(n, decomposition, real):
    ti.init(arch=ti.cpu, default_fp=real)
    rotation = turned(n) * np.sign(np.linalg.det(turned(n))) ** np.eye(n)[0]
    values = [
        [1, 1, 1],
        [1.5, 1.5, 0.7],
        [1.3, 0.8, 0.8],
        *([1 + 10.0**-k, 1, 1] for k in range(1, 12)),
    ]
    matrices = np.array([np.eye(n), *(rotation * each[:n] @ rotation.T for each in values)])
    F = ti.Matrix.field(n, n, float, len(matrices), needs_grad=True)
    U, S, V, result = (ti.Matrix.field(n, n, float, len(matrices)) for _ in range(4))
    loss = ti.field(float, (), needs_grad=True)
    F.from_numpy(matrices)
    weights = np.arange(1.0, n * n + 1).reshape(n, n) ** 2 / n**4
    W = ti.Matrix(weights.tolist())

    @ti.func
    def from_factors(u, s, v):
        for k in ti.static(range(n)):
            s[k, k] = ti.log(s[k, k]) + s[k, k] ** 3
        return u @ s @ v.transpose()

    @ti.kernel
    def decompose():
        for i in F:
            if ti.static(decomposition == "stored svd"):
                U[i], S[i], V[i] = ti.svd(F[i])
            elif ti.static(decomposition == "svd"):
                result[i] = from_factors(*ti.svd(F[i]))
            elif ti.static(decomposition == "polar"):
                result[i] = ti.polar_decompose(F[i])[0]
            else:
                values, vectors = ti.sym_eig(F[i] + F[i].transpose())
                diagonal = ti.Matrix.zero(float, n, n)
                for k in ti.static(range(n)):
                    diagonal[k, k] = ti.exp(values[k] / 2)
                result[i] = vectors @ diagonal @ vectors.transpose()

    @ti.kernel
    def measure():
        for i in F:
            if ti.static(decomposition == "stored svd"):
                result[i] = from_factors(U[i], S[i], V[i])
            loss[None] += (result[i] * W).sum()

    decompose(), measure()
    plain = result.to_numpy()
    with ti.ad.Tape(loss):
        decompose(), measure()
    np.testing.assert_array_equal(result.to_numpy(), plain)
    expected = np.zeros_like(matrices)
    for i, *entry in np.ndindex(*matrices.shape):
        step = np.zeros((n, n))
        step[tuple(entry)] = 1e-5
        change = rebuilt(matrices[i] + step, decomposition) - rebuilt(
            matrices[i] - step, decomposition
        )
        expected[(i, *entry)] = np.sum(change * weights) / 2e-5
    assert_allclose(F.grad.to_numpy(), expected, atol=2e-6 if real is ti.f64 else 1e-2)


def test_a_stress_that_is_zero_at_the_identity_has_its_slope(field):
    F, loss = ti.Matrix.field(2, 2, float, (), needs_grad=True), field()
    F.from_numpy(np.eye(2))

    @ti.kernel
    def shear_stress(clamps: int):
        u, s, v = ti.svd(F[None])
        stress = ti.Matrix.zero(float, 2, 2)
        if clamps > 0:
            stress = u @ (ti.min(ti.max(s, -1), 1.1) - ti.Matrix.identity(float, 2)) @ v.transpose()
        loss[None] += stress[0, 1]

    with ti.ad.Tape(loss):
        shear_stress(1)
    assert_allclose(F.grad.to_numpy(), [[0, 0.5], [0.5, 0]], atol=1e-12)
