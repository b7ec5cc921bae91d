"""Gradients through loops, branches, variables and the updates that iterations share."""

import math

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("steps", [0, 1, 2, 64, 65, 66, 700, 2145, 2146, 60_000])
def test_an_inner_loop_of_any_length(steps, field):
    start = [0.3, 1.1, -2.0]
    phase, loss = field(start), field()

    @ti.kernel
    def integrate(steps: int):
        for i in phase:
            level = 0.0
            for _ in range(steps):
                level = 0.999 * level + 0.01 * ti.sin(phase[i] + 0.2 * level)
            loss[None] += level

    def derivative(p):
        level = slope = 0.0
        for _ in range(steps):
            slope = 0.999 * slope + 0.01 * math.cos(p + 0.2 * level) * (1 + 0.2 * slope)
            level = 0.999 * level + 0.01 * math.sin(p + 0.2 * level)
        return slope

    with ti.ad.Tape(loss):
        integrate(steps)
    np.testing.assert_allclose(phase.grad.to_numpy(), list(map(derivative, start)), rtol=1e-9)


def test_a_serial_loop_that_reads_the_previous_step(field):
    steps = 15
    rate, size, loss = field(0.3), field([0.05] + [0] * steps), field()

    @ti.kernel
    def grow():
        ti.loop_config(serialize=True)
        for t in range(steps):
            size[t + 1] = size[t] + rate[None] * size[t] * (1 - size[t])
            loss[None] += size[t]

    r, s, ds, expected = 0.3, 0.05, 0.0, 0.0
    for _ in range(steps):
        expected += ds
        s, ds = s + r * s * (1 - s), ds + s * (1 - s) + r * (1 - 2 * s) * ds

    with ti.ad.Tape(loss, validation=True):
        grow()
    assert rate.grad[None] == pytest.approx(expected, rel=1e-9)


def test_a_short_parallel_loop_that_leans_on_its_order(field, agree):
    x, y = field(np.linspace(0.5, 1, 40)), field(41)

    @ti.kernel
    def chain():
        for t in range(1, 40):
            y[t] = ti.sin(y[t - 1]) + x[t]
        for t in x:
            y[40] = x[t] ** 2

    agree(chain, x, y)


def test_a_store_that_every_iteration_makes_is_counted_once(field):
    x, loss = field(3.0), field()

    @ti.kernel
    def repeat():
        for _ in range(100_000):
            loss[None] = x[None] ** 2

    with ti.ad.Tape(loss):
        repeat()
    assert x.grad[None] == 6


def test_nested_loops_with_exits(field, agree):
    x, y = field(np.linspace(0.5, 3, 21)), field(21)

    @ti.kernel
    def wander():
        for i in x:
            z, passes = x[i], 0
            while z < 40:
                passes += 1
                if passes % 3 == 0:
                    continue
                for k in range(i * 7):
                    z += 0.02 * ti.sin(z * 0.1 + k) + 0.001 * x[(i + k) % 21]
                    if k > passes * 30:
                        break
                z *= 1.3
            y[i] = z

    agree(wander, x, y)


def test_statements_beside_loops(field, agree):
    x, y = field(np.linspace(1, 2, 40)), field(40)

    @ti.kernel
    def normalise(n: int):
        if n == 0:
            return
        scale = x[0] * x[1]
        total = scale
        for i in range(n):
            total += x[i] ** 2
        for i in range(n):
            y[i] = x[i] / total
        total = 1.0
        for i in range(n):
            total += ti.sin(x[i] * scale)
        y[n] = total * total

    agree(lambda: normalise(39), x, y)


def test_run_time_indices_into_local_matrices(field, agree):
    x, y = field(np.linspace(0.2, 1, 10)), field(10)

    @ti.kernel
    def shuffle(n: int):
        bins = ti.Vector.zero(float, 3)
        for i in x:
            bins[i % 3] += x[i] ** 2
        for i in x:
            m = ti.Matrix([[x[i], 1.0], [2.0, bins[i % 3]]])
            for k in range(n + i):
                m[k % 2, i % 2] = ti.sin(m[(k + i) % 2, k // 2 % 2]) * m[0, 0] + x[k % 10]
            y[i] = m.norm()

    agree(lambda: shuffle(3), x, y)


def test_the_greatest_takes_the_gradient(field, agree):
    x, y, peak = field([0.5, 3.0, -1.0, 2.0]), field(), field()

    @ti.kernel
    def extremes():
        low = 10.0
        for i in x:
            ti.atomic_min(low, x[i] * 2)
            ti.atomic_max(peak[None], x[i] ** 2)
        y[None] = low * peak[None]

    assert np.count_nonzero(agree(extremes, x, y, [peak])) == 2


def test_a_tie_for_the_greatest_is_counted_once(field):
    x, peak = field(np.ones(5000)), field()

    @ti.kernel
    def greatest():
        for i in x:
            ti.atomic_max(peak[None], x[i])

    with ti.ad.Tape(peak):
        greatest()
    assert x.grad.to_numpy().sum() == 1


def test_linear_updates_in_place(field, agree):
    x, y = field([1.0, 2.0, 3.0]), field(3)

    @ti.kernel
    def damp():
        for i in x:
            y[i] = x[i] ** 2
            y[i] = ti.sin(y[i])
        for i in y:
            y[i] *= 0.5
        for i in y:
            y[i] = 3 * y[i] + x[i]

    agree(damp, x, y)


def test_the_last_of_several_stores_counts(field, agree):
    x, y = field([1.0, 2.0, 3.0]), field(3)

    @ti.kernel
    def overwrite(n: int):
        for i in y:
            for k in range(n):
                y[i] = x[k] * x[i]

    agree(lambda: overwrite(3), x, y)


def test_real_functions(field, agree):
    x, y = field([1.0, 2.0]), field(2)

    @ti.real_func
    def cube(a: float) -> float:
        return a * a * a

    @ti.real_func
    def factorial(n: int) -> float:
        if n <= 1:
            return 1.0
        return n * factorial(n - 1)

    @ti.kernel
    def apply():
        for i in x:
            y[i] = cube(x[i]) * factorial(i + 3)

    agree(apply, x, y)


def noisy_kernel(x, y):
    @ti.kernel
    def scale(t: int):
        for i in x:
            factor = 1.0
            for _ in range(i):
                factor += ti.randn()
            y[t, i] = x[i] * factor

    return scale


def test_a_tape_replays_random_numbers(field):
    x, y, loss = field(np.ones(30)), field((3, 30)), field()
    scale = noisy_kernel(x, y)

    @ti.kernel
    def add_up():
        for i, j in y:
            loss[None] += y[i, j]

    with ti.ad.Tape(loss, validation=True):
        for t in range(3):
            scale(t)
        add_up()
    assert y[0, 9] != y[1, 9]
    np.testing.assert_allclose(x.grad.to_numpy(), y.to_numpy().sum(0))


def test_grad_replays_the_random_numbers_of_the_latest_like_call(field):
    x, y = field(np.ones(30)), field((3, 30))
    scale = noisy_kernel(x, y)
    for t in (0, 1, 0):
        scale(t)
    y.grad.fill(1)
    scale.grad(1)
    scale.grad(0)
    np.testing.assert_allclose(x.grad.to_numpy(), y.to_numpy().sum(0))
    with pytest.raises(ti.TaichiRuntimeError, match="random numbers of a call with the same"):
        scale.grad(2)


def test_stop_grad_covers_its_block(field):
    x = ti.Vector.field(2, float, 2, needs_grad=True, needs_dual=True)
    loss = field()
    x.fill(3)

    @ti.kernel
    def apply():
        for i in x:
            if i == 0:
                loss[None] += x[i].norm_sqr()
                ti.stop_grad(x)
            loss[None] += x[i].sum()

    with ti.ad.Tape(loss):
        apply()
    assert (loss[None], x.grad.to_numpy().tolist()) == (30, [[1, 1], [1, 1]])
    with ti.ad.FwdMode(loss, x, seed=[1, 1, 1, 1]):
        apply()
    assert loss.dual[None] == 4


def test_a_gradient_kernel_repeats_no_effect(field, capsys):
    x, loss, calls = field([2.0]), field(), ti.field(int, ())

    @ti.kernel
    def apply() -> float:
        for i in x:
            calls[None] += 1
            print("called")
            loss[None] += x[i] ** 2
        return loss[None]

    with ti.ad.Tape(loss):
        assert apply() == 4
    assert (x.grad[0], calls[None], capsys.readouterr().out) == (4, 1, "called\n")


def test_debug_mode(field, agree):
    ti.init(arch=ti.cpu, default_fp=ti.f64, debug=True)
    x, y = field(np.linspace(1, 2, 5)), field(5)

    @ti.kernel
    def apply():
        for i in x:
            assert y[i] == 0
            for k in range(i + 1):
                y[i] += x[k] * x[i]

    agree(apply, x, y)
