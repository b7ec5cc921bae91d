"""`ti.ad.hvp`, and `ti.ad.gradcheck`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")


def check_hvp(run, loss, inputs, **options):
    """Against central differences of the gradient."""
    rng = np.random.default_rng(0)
    starts = [x.to_numpy() for x in inputs]
    directions = [rng.uniform(-1, 1, start.shape) for start in starts]

    def move(distance):
        for x, start, direction in zip(inputs, starts, directions, strict=True):
            x.from_numpy(start + distance * direction)

    def gradients_at(distance):
        move(distance)
        with ti.ad.Tape(loss):
            run()
        return [x.grad.to_numpy() for x in inputs]

    ahead, behind = gradients_at(1e-5), gradients_at(-1e-5)
    move(0)
    products = ti.ad.hvp(run, loss, inputs, directions, **options)
    for x, product, a, b in zip(inputs, products, ahead, behind, strict=True):
        assert_allclose(product, (a - b) / 2e-5, rtol=1e-5, atol=1e-7)
        assert product.any() and (x.grad.to_numpy() == b).all()


@pytest.mark.parametrize("budget", [None, 1])
def test_a_simulation_in_place(budget, field):
    x = ti.Vector.field(2, float, 5, needs_grad=True)
    x.from_numpy(np.random.default_rng(1).random((5, 2)))
    stiffness = ti.ndarray(float, 5, needs_grad=True)
    stiffness.fill(2)
    v, loss, scratch = ti.Vector.field(2, float, 5), field(), np.zeros(5)

    @ti.kernel
    def step(stiffness: ti.types.ndarray(), lengths: ti.types.ndarray()):
        for i in x:
            lengths[i] = (x[(i + 1) % 5] - x[i]).norm()
        for i in x:
            pull = stiffness[i] * (lengths[i] - 0.3) * (x[(i + 1) % 5] - x[i])
            v[i] += 0.1 * pull
            v[(i + 1) % 5] -= 0.1 * pull
        for i in x:
            x[i] += 0.1 * v[i] * ti.exp(-v[i].norm_sqr())

    @ti.kernel
    def measure():
        for i in x:
            ti.atomic_max(loss[None], x[i].norm_sqr())

    def run():
        v.fill(0)
        for _ in range(20):
            step(stiffness, scratch)
        measure()

    check_hvp(run, loss, [x, stiffness], memory_budget=budget)


def test_where_the_first_derivative_is_zero(field):
    x, loss = ti.field(float, 1), ti.field(float, ())

    @ti.kernel
    def hyperbola():
        loss[None] = ti.sqrt(1 + x[0] ** 2) + ti.log(1 + x[0] * x[0])

    assert ti.ad.hvp(hyperbola, loss, [x], [[1.0]])[0] == pytest.approx([3])


def test_an_energy_of_singular_values_at_the_identity(field):
    F, loss = ti.Matrix.field(3, 3, float, (), needs_grad=True), field()
    F.from_numpy(np.eye(3))

    @ti.kernel
    def energy():
        _, s, _ = ti.svd(F[None])
        for k in ti.static(range(3)):
            loss[None] += (s[k, k] - 1) ** 2

    @ti.kernel
    def turned():
        u, s, v = ti.svd(F[None])
        loss[None] += (u @ (s * s) @ v.transpose())[0, 1]

    check_hvp(energy, loss, [F])
    with pytest.raises(ti.TaichiAssertionError, match="two of its values are equal"):
        ti.ad.hvp(turned, loss, [F], [np.ones((3, 3))])
    F.from_numpy(np.diag([3.0, 2, 1]) + 0.1)
    check_hvp(turned, loss, [F])


def test_what_has_no_second_derivative_is_refused(field):
    x, loss = field([1.0]), field()
    step = ti.ad.grad_replaced(lambda: None)
    for run, reason in (
        (step, "gradient of its own"),
        (lambda: loss.fill(x[0] ** 2), "through Python"),
    ):
        with pytest.raises(ti.TaichiRuntimeError, match=reason):
            ti.ad.hvp(run, loss, [x], [[1.0]])
    for inputs, directions, reason in [
        ([x], [], "1 inputs, but 0 directions"),
        ([np.ones(1)], [[1.0]], "takes fields and ndarrays"),
        ([x], [[1.0, 2.0]], "has the shape"),
    ]:
        with pytest.raises(AssertionError, match=reason):
            ti.ad.hvp(step, loss, inputs, directions)


def test_gradcheck_finds_a_wrong_gradient_and_leaves_memory_alone(field):
    x, loss = field([1.0, 2.0]), field()

    @ti.kernel
    def add_cubes():
        for i in x:
            x[i] *= 1 + ti.random()
            loss[None] += x[i] ** 3

    assert ti.ad.gradcheck(add_cubes, loss, [x])
    assert x.to_numpy().tolist() == [1, 2]
    wrong = ti.ad.grad_replaced(add_cubes)
    ti.ad.grad_for(wrong)(lambda: x.grad.fill(1))
    with pytest.raises(AssertionError, match="entry 0 gives the slope"):
        ti.ad.gradcheck(wrong, loss, [x])
    assert x.to_numpy().tolist() == [1, 2]
    with pytest.raises(AssertionError, match="f64"):
        ti.ad.gradcheck(add_cubes, field((), ti.f32), [x])
