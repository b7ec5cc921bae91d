"""Derivatives through overloaded operators, exits, swaps, systems, complex numbers and textures."""

import math

import numpy as np
import pytest

import liangyi as ti
import liangyi.math as tm

pytestmark = pytest.mark.filterwarnings("ignore:.*is plain Python")


def random(*shape):
    return np.random.default_rng(0).uniform(0.2, 0.9, shape)


def test_operators_of_a_derived_dataclass(field, agree):
    @ti.dataclass
    class Pair:
        a: float
        b: float

        @ti.func
        def __add__(self, other):
            return Pair(self.a + other.a, self.b + other.b)

    @ti.dataclass
    class Scaled(Pair):
        @ti.func
        def __rmul__(self, k):
            return Pair(k * self.a, k * k * self.b)

    x, y = field(random(9)), field(1)

    @ti.kernel
    def run():
        total = Pair()
        for i in x:
            total += x[i] * Scaled(x[i], 2)
        y[0] = total.a * total.b

    agree(run, x, y)


def test_exits_from_an_unrolled_loop(field, agree):
    x, y = field(random(9)), field(9)

    @ti.kernel
    def run():
        for i in x:
            v = x[i]
            for k in ti.static(range(5)):
                if (i + k) % 3 == 0:
                    continue
                v = v * 1.5 + ti.sin(v)
                if v > 2:
                    break
            y[i] = v

    agree(run, x, y)


def test_exchanged_values(field, agree):
    x, y, baton = field(random(9)), field(9), field(2)

    @ti.kernel
    def run():
        for i in x:
            y[i] = ti.atomic_exchange(baton[0], x[i] ** 2) * x[i]
            y[i] += ti.atomic_cas(baton[1], 0, 3 * x[i]) ** 2

    agree(run, x, y, scratch=[baton])


def test_the_winner_of_a_swap_gets_the_gradient():
    ti.init(default_fp=ti.f64, always_share=True, cpu_max_num_threads=2)
    x, loss = ti.field(float, 4000, needs_grad=True), ti.field(float, (), needs_grad=True)
    owners = ti.field(int, 50)
    x.fill(2)

    @ti.kernel
    def claim():
        for i in x:
            if ti.atomic_cas(owners[i % 50], 0, i + 1) == 0:
                loss[None] += x[i] ** 2

    with ti.ad.Tape(loss):
        claim()
        winners = owners.to_numpy() - 1
    assert x.grad.to_numpy().tolist() == [4 * (i in winners) for i in range(4000)]


@pytest.mark.parametrize(
    "function",
    [
        lambda m: m.inverse()[1, :],
        lambda m: ti.solve(m, m[0, :] + 1),
        lambda m: m[0, :] * m.determinant(),
        lambda m: ti.cholesky_solve(ti.cholesky(m @ m.transpose()), m[0, :]),
    ],
    ids=["inverse", "solve", "determinant", "cholesky"],
)
def test_linear_systems(function, field, agree):
    x, y = field(random(5, 5) + 2 * np.eye(5)[::-1]), field(5)

    @ti.kernel
    def run():
        result = function(ti.Matrix([[x[i, j] for j in range(5)] for i in range(5)]))
        for k in ti.static(range(5)):
            y[k] = result[k]

    agree(run, x, y)


@pytest.mark.parametrize("zeros", [np.s_[:, 0], np.s_[:, 2], np.s_[3], np.s_[:, :2]], ids=str)
def test_the_gradient_of_a_singular_determinant_is_its_cofactors(zeros):
    a = random(5, 5)
    a[zeros] = 0
    x = ti.Matrix.field(5, 5, float, (), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    x.from_numpy(a)

    @ti.kernel
    def run():
        loss[None] = x[None].determinant()

    with ti.ad.Tape(loss):
        run()
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(5)] for i in range(5)]
    cofactors = np.linalg.det(minors) * (-1.0) ** np.add.outer(range(5), range(5))
    np.testing.assert_allclose(x.grad.to_numpy(), cofactors, atol=1e-12)


@pytest.mark.parametrize("size", [0, 1e-4, 1])
def test_quaternions_near_no_turn_too(size, field, agree):
    x, y = field(size * random(3)), field(3)

    @ti.kernel
    def run():
        q = tm.quat_from_matrix(tm.quat_to_matrix(tm.quat_from_rotvec([x[0], x[1], x[2]])))
        q = tm.quat_slerp(tm.quat_identity(), q, 0.3)
        q = tm.quat_mul(q, tm.quat_between([1, 2, 3], tm.quat_rotate(q, [1, 2, 3])))
        y[0], y[1], y[2] = tm.quat_to_rotvec(q)

    agree(run, x, y)


@pytest.mark.parametrize("start", [[0.3, -0.7], [0.0, 0.5], [0.5, 0.0]], ids=str)
def test_complex_arithmetic_on_the_axes_too(start, field, agree):
    x, y = field(start), field(2)

    @ti.kernel
    def run():
        z = complex(x[0], x[1])
        w = ti.sqrt(z) * ti.exp(z) / (z + 1j) + ti.log(z) ** 2 + ti.tanh(z) * abs(z) + z**z
        y[0], y[1] = w.real, w.imag

    agree(run, x, y)


def test_the_gradient_of_a_complex_field_and_of_a_complex_result():
    z, loss = ti.field(complex, 2, needs_grad=True), ti.field(float, (), needs_grad=True)
    z.from_numpy(np.array([1 + 2j, 3j]))

    @ti.kernel
    def product() -> tuple[complex, float]:
        return z[0] * z[1], z[0].norm_sqr()

    with ti.ad.Tape(loss):
        w, square = product()
        loss[None] = w.real + 10 * square + 100 * z[1].imag
    assert z.grad.to_numpy().tolist() == [20 + 37j, 1 + 98j]


def test_a_texture_between_two_kernels_and_its_coordinates(field, agree):
    x, y = field(random(4, 3)), field(3)
    texture = ti.Texture(ti.Format.r32f, (4, 3))

    @ti.kernel
    def paint(texture: ti.types.rw_texture(2, fmt=ti.Format.r32f)):
        for i, j in texture:
            texture.store([i, j], tm.vec4(x[i, j] ** 2))

    @ti.kernel
    def look(texture: ti.types.texture(2)):
        for k in y:
            y[k] = texture.sample_lod([x[0, k], x[1, k]], 0).r

    def run():
        paint(texture)
        look(texture)
        return y.to_numpy().sum()

    loss, start = ti.field(float, (), needs_grad=True), x.to_numpy()
    with ti.ad.Tape(loss):
        loss[None] = run()
    slopes = np.zeros_like(start)
    for index in np.ndindex(start.shape):
        for sign in 1, -1:
            x.from_numpy(start)
            x[index] += sign * 1e-3
            slopes[index] += sign * run() / 2e-3
    np.testing.assert_allclose(x.grad.to_numpy(), slopes, atol=1e-3)
    assert np.count_nonzero(slopes) > 6


def test_the_gradient_of_texels():
    texture = ti.Texture(ti.Format.r32f, 4, needs_grad=True)
    source, loss = ti.field(ti.f32, 4, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def look(texture: ti.types.texture(1)):
        loss[None] = texture.sample_lod(0.4375, 0).r

    with ti.ad.Tape(loss):
        look(texture)
    assert texture.texels.grad.to_numpy().ravel().tolist() == [0, 0.75, 0.25, 0]
    with ti.ad.Tape(loss):
        texture.from_field(source)
        look(texture)
    assert source.grad.to_numpy().tolist() == [0, 0.75, 0.25, 0]


def test_the_new_functions_are_followed_in_python_too():
    x, loss = ti.field(float, (), needs_grad=True), ti.field(float, (), needs_grad=True)
    x[None] = 0.5
    with ti.ad.Tape(loss):
        loss[None] = ti.erf(x[None]) + ti.sinh(x[None])
    assert x.grad[None] == pytest.approx(2 / math.sqrt(math.pi) * math.exp(-0.25) + math.cosh(0.5))


def test_recursion_that_branches_and_reads_fields(field, agree):
    x, y = field(random(8)), field(5)

    @ti.real_func
    def merge(begin: int, end: int, weight: float) -> float:
        if end - begin == 1:
            return weight * x[begin]
        middle = (begin + end) // 2
        left = merge(begin, middle, ti.sin(weight))
        return left * merge(middle, end, weight + left) + weight

    @ti.kernel
    def run():
        for i in y:
            y[i] = merge(0, i + 4, x[i])

    agree(run, x, y)


def test_recursion_that_writes_fields(field, agree):
    x, y = field(random(3)), field(6)

    @ti.real_func
    def spread(level: int, amount: float):
        if level < 6:
            spread(level + 1, amount * x[level % 3])
            y[level] += amount * amount

    @ti.kernel
    def run():
        for i in x:
            spread(i, x[i])

    agree(run, x, y)


def test_only_recursion_that_a_derivative_passes_has_a_limit(field):
    x, y = field([1.0]), field()

    @ti.real_func
    def power(a: float, n: int) -> float:
        if n == 1:
            return a
        return a * power(a, n - 1)

    @ti.kernel
    def run(n: int):
        y[None] = power(x[0], n)

    @ti.kernel
    def scale(n: int):
        y[None] = 3 * x[0] * power(1.0, n)

    def on_a_tape(kernel, n):
        with ti.ad.Tape(y):
            kernel(n)
        return x.grad[0]

    def forwards(kernel, n):
        with ti.ad.FwdMode(y, x, seed=[1]):
            kernel(n)
        return y.dual[None]

    def by_hand(kernel, n):
        x.grad[0], y.grad[None] = 0, 1
        kernel.grad(n)
        return x.grad[0]

    for derivative in (on_a_tape, forwards, by_hand):
        with pytest.raises(AssertionError, match="'power' recurses more than 128"):
            derivative(run, 129)
        assert derivative(run, 128) == 128
        if ti.cfg.arch == ti.cpu:
            assert derivative(scale, 1000) == 3


def test_recursion_in_a_loop_that_fills_a_local_array(field, agree):
    x, y = field(random(3)), field(3)

    @ti.real_func
    def mix(level: int, amount: float) -> float:
        table = ti.Vector([amount + 0.1 * k for k in range(40)])
        for k in range(level + 2):
            table[k + 1] *= ti.sin(table[k])
            if k == level > 0:
                table[k] += mix(level - 1, table[k + 1])
        return table[level] * table[level + 2]

    @ti.kernel
    def run():
        for i in x:
            y[i] = mix(i + 1, x[i])

    agree(run, x, y)
