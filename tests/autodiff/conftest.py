import numpy as np
import pytest

import liangyi as ti


@pytest.fixture(autouse=True)
def _program():
    ti.init(arch=ti.cpu, default_fp=ti.f64)


@pytest.fixture
def field():
    """Makes a field that has both companions, from its values or its shape."""

    def make(values=(), dtype=float):
        shape = values if isinstance(values, int | tuple) else np.shape(values)
        made = ti.field(dtype, shape, needs_grad=True, needs_dual=True)
        if shape is not values:
            made.from_numpy(np.array(values))
        return made

    return make


@pytest.fixture
def check():
    """Compares a tape with central differences, for a `run` that leads from `inputs` to `y`.

    It does so with room for all that is saved, and with none. Gives the first tape.
    """

    @ti.kernel
    def weigh(y: ti.template(), loss: ti.template()):
        for index in ti.grouped(y):
            term = ti.sin(y[index] + (1 + index.sum()))
            loss[None] += term if ti.static(isinstance(y, ti.ScalarField)) else term.sum()

    def compare(run, inputs, y, reset=lambda: None):
        loss = ti.field(float, (), needs_grad=True)
        starts = [x.to_numpy() for x in inputs]

        def program():
            run()
            weigh(y, loss)

        assert ti.ad.gradcheck(program, loss, inputs, directions=1)
        expected = [x.grad.to_numpy() for x in inputs]
        assert all(each.any() for each in expected)
        tapes = []
        for budget in None, 1:
            reset()
            for x, start in zip(inputs, starts, strict=True):
                x.from_numpy(start)
            with ti.ad.Tape(loss, memory_budget=budget) as tape:
                program()
            tapes.append(tape)
            for x, gradient in zip(inputs, expected, strict=True):
                np.testing.assert_allclose(x.grad.to_numpy(), gradient, rtol=1e-6, atol=1e-9)
        return tapes[0]

    return compare


@pytest.fixture
def agree():
    """Checks both modes against central differences, for a `run` that leads from `x` to `y`.

    Gives the gradient of a weighted sum of `y`.
    """

    def check(run, x, y, scratch=(), tolerance=1e-6):
        rng = np.random.default_rng(0)
        start = x.to_numpy()
        direction = rng.uniform(0.5, 1, start.shape) * rng.choice((-1, 1), start.shape)
        weights = rng.uniform(0.5, 1, y.to_numpy().shape)
        loss = ti.field(float, (), needs_grad=True)

        def reset(distance=0.0):
            x.from_numpy(start + distance * direction)
            for each in (y, *scratch):
                each.fill(0)

        def value_at(distance):
            reset(distance)
            run()
            return np.sum(weights * y.to_numpy())

        expected = (value_at(1e-6) - value_at(-1e-6)) / 2e-6
        assert abs(expected) > 1e-4

        reset()
        with ti.ad.FwdMode(y, x, seed=direction):
            run()
        assert np.sum(weights * y.dual.to_numpy()) == pytest.approx(expected, rel=tolerance)

        seed = ti.ad.grad_replaced(lambda: None)
        ti.ad.grad_for(seed)(lambda: y.grad.from_numpy(weights))
        reset()
        with ti.ad.Tape(loss):
            run()
            seed()
        assert np.sum(direction * x.grad.to_numpy()) == pytest.approx(expected, rel=tolerance)
        return x.grad.to_numpy()

    return check
