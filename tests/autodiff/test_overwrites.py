"""A tape over programs that reuse their buffers, and what it saves for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import liangyi as ti

pytestmark = pytest.mark.filterwarnings("error")
Array = ti.types.ndarray()
START = [0.3, 0.6, 0.9, 1.2]


@ti.kernel
def sine(x: ti.template(), y: ti.template()):
    for i in ti.grouped(x):
        y[i] = ti.sin(x[i])


@ti.kernel
def sine_of_array(x: Array, y: Array):
    for i in x:
        y[i] = ti.sin(x[i])


@ti.kernel
def add_up(x: ti.template(), loss: ti.template()):
    for i in x:
        loss[None] += x[i]


@ti.kernel
def add_up_array(x: Array, loss: ti.template()):
    for i in x:
        loss[None] += x[i]


def slope_of_sines(count, start=START):
    value, slope = np.array(start), 1
    for _ in range(count):
        value, slope = np.sin(value), slope * np.cos(value)
    return slope


@pytest.mark.parametrize("needs_grad", [True, False])
@pytest.mark.parametrize("in_place", [False, True])
def test_reused_buffers(in_place, needs_grad, field):
    x, loss = field(START), field()
    a, b = (ti.field(float, 4, needs_grad=needs_grad) for _ in range(2))
    b = a if in_place else b
    for _ in range(2):
        with ti.ad.Tape(loss):
            sine(x, a)
            for _ in range(4):
                sine(a, b)
                a, b = b, a
            add_up(a, loss)
        assert_allclose(x.grad.to_numpy(), slope_of_sines(5))
        assert loss[None] == pytest.approx(a.to_numpy().sum())  # Memory is as the block left it.


@pytest.mark.parametrize("kind", ["ndarray", "ndarray with a gradient", "numpy", "rows of numpy"])
def test_reused_arrays(kind, field):
    x, loss = ti.ndarray(float, 4, needs_grad=True), field()
    x.from_numpy(np.array(START))
    rows = np.zeros((2, 4))
    own = [
        np.zeros(4) if kind == "numpy" else ti.ndarray(float, 4, needs_grad="gradient" in kind)
        for _ in range(2)
    ]
    buffers = rows if kind == "rows of numpy" else own
    for _ in range(2):
        with ti.ad.Tape(loss):
            sine_of_array(x, buffers[0])
            for k in range(4):
                sine_of_array(buffers[k % 2], buffers[1 - k % 2])
            sine_of_array(buffers[0], buffers[0])
            add_up_array(buffers[0], loss)
        assert_allclose(x.grad.to_numpy(), slope_of_sines(6))


@pytest.mark.parametrize("layout", ["blocked", "apart", "offset", "together"])
def test_overwrites_in_any_layout(layout, check):
    x, a, b = (ti.Vector.field(2, float) for _ in range(3))
    if layout == "blocked":
        ti.root.dense(ti.ij, 2).dense(ti.ij, 2).place(x, x.grad, a, b)
    elif layout == "apart":
        ti.root.dense(ti.ij, 4).place(x, x.grad, a.get_scalar_field(0), b)
        ti.root.dense(ti.j, 4).dense(ti.i, 4).place(a.get_scalar_field(1))
    else:
        ti.root.dense(ti.ij, 4).place(x, a, b, offset=(-2, 3) if layout == "offset" else None)
        ti.root.lazy_grad()
    x.from_numpy(np.random.default_rng(0).random((4, 4, 2)))

    def run():
        sine(x, a), sine(a, b)
        a.copy_from(b)
        sine(a, b)
        a.fill([1, 2])

    check(run, [x], b)


def test_one_kernel_that_overwrites_what_it_reads(field, check):
    x, y, steps = field(START), field(4), ti.field(int, 4)
    steps.from_numpy(np.array([0, 700, 3, 40]))

    @ti.kernel
    def run():
        for i in x:
            y[i] = x[i] * x[3 - i]
        for i in x:
            x[i] = ti.cos(y[(i + 1) % 4])
        for i in x:
            for _ in range(steps[i]):  # More than the trace has room for at first.
                y[i] += 0.01 * ti.sin(x[i] + y[i])
            while x[i] > 0.2:
                x[i] *= 0.7 + 0.1 * ti.sin(y[i])
            y[i] += x[i]

    check(run, [x], y)


def test_a_long_loop_that_leans_on_its_order(field, check):
    x = field(np.random.default_rng(0).random(3000))
    total = field(1)

    @ti.kernel
    def run():
        total[0] = 1
        for i in range(1, 3000):
            x[i] = ti.sin(x[i - 1]) * x[i]
        for i in x:
            total[0] *= 1 + 0.001 * x[i]

    if ti.lang.impl.current_cfg().arch != ti.cpu:
        pytest.skip("only a CPU gives such a loop an order")
    check(run, [x], total)


@pytest.mark.parametrize("frames", [(0, 1), (1, 1)])
def test_reads_past_an_edge_pass_on_nothing(field, check):
    x, y = field(np.linspace(0.1, 1, 40)), ti.field(float, 40)

    @ti.kernel
    def blur(source: ti.template(), target: ti.template(), reach: int):
        for i in source:
            target[i] = source[i - 1] * source[i + 1] + ti.sin(source[i + reach])

    check(lambda: (blur(x, y, 3), blur(y, x, -30), blur(x, y, 50)), [x], y)


def test_totals_that_are_assigned(field, check):
    x, y = field(np.linspace(0.1, 1, 3000)), ti.field(float, 3)

    @ti.kernel
    def add_up():
        y[0], y[1], total = 0, 0, 0.0
        for i in x:
            y[0] = y[0] + 0.01 * x[i] ** 2
        for i in x:
            y[1] = ti.max(y[1], ti.sin(3 * x[i]))
        for i in x:
            total = total + 0.01 * x[i] * y[0]
        y[2] = total

    check(add_up, [x], y)


def test_frames_that_are_one_only_at_run_time(frames, field, check):
    u = field(np.random.default_rng(0).random((2, 40)))

    @ti.kernel
    def shift(old: int, new: int):
        for i in range(1, 40):
            u[new, i] = ti.sin(u[old, i - 1]) + 0.5 * u[old, i]

    if frames[0] == frames[1] and ti.lang.impl.current_cfg().arch != ti.cpu:
        pytest.skip("only a CPU gives such a loop an order")
    check(lambda: (shift(*frames), shift(*frames[::-1])), [u], u)


def test_maxima_products_and_slots(field, check):
    x, y, count = field([0.3, 0.9, -0.4, 0.7]), field(8), ti.field(int, ())

    @ti.kernel
    def peak(gain: float):
        for i in x:
            ti.atomic_max(y[4], gain * x[i])
            ti.atomic_min(y[5], gain * x[i] * x[i] - 1)

    @ti.kernel
    def mixed():
        y[6] = 1
        for i in x:
            ti.atomic_mul(y[6], x[i])
        for i in x:
            ti.atomic_max(y[7], x[i])
        y[7] = y[7] * y[4]
        for i in x:
            ti.atomic_max(y[7], x[i] - 0.5)

    @ti.kernel
    def compact():
        count[None] = 0
        for i in x:
            if x[i] > 0:
                y[ti.atomic_add(count[None], 1)] = x[i] * y[5]

    def run():
        y.fill(0)
        peak(1), mixed(), peak(2), compact(), peak(0.5)

    check(run, [x], y)


def test_writes_from_python(field, check):
    x, order, y = field(START), ti.field(int, 4), ti.field(float, 4)

    @ti.kernel
    def gather():
        for i in y:
            y[i] += x[order[i]] ** 2 * (i + 1)

    def run():
        y.fill(0)
        order.from_numpy(np.array([1, 2, 3, 3]))
        gather()
        order[1] = 0
        x[3] = 2.0
        y[0] = 5
        gather()
        x.from_numpy(np.ones(4))
        gather()

    check(run, [x], y)


def test_an_input_that_is_set_inside_the_block_keeps_its_gradient(field):
    x, y, loss = field(4), field(4), field()
    with ti.ad.Tape(loss):
        x[0], x[1] = 0.5, 1.5
        sine(x, y), add_up(y, loss)
    assert_allclose(x.grad.to_numpy(), np.cos([0.5, 1.5, 0, 0]))


@pytest.mark.parametrize("way", ["field", "array", "tapes"])
def test_several_batches(way, field):
    weight, hidden, loss, batch = field(0.5), field(3), field(), ti.field(float, 3)
    data, buffer = np.random.default_rng(0).random((4, 3)), np.zeros(3)

    @ti.kernel
    def layer(given: Array):
        for i in hidden:
            hidden[i] += weight[None] * (given[i] + batch[i])
        for i in hidden:
            loss[None] += hidden[i] ** 2

    def step(values):
        hidden.fill(0)
        batch.from_numpy(values) if way == "field" else np.copyto(buffer, values)
        layer(buffer)

    if way == "tapes":
        for values in data:
            buffer[:] = values
            hidden.fill(0)
            with ti.ad.Tape(loss, clear_gradients=False):
                layer(buffer)
    else:
        with ti.ad.Tape(loss):
            for values in data:
                step(values)
    assert weight.grad[None] == pytest.approx(np.sum(data**2))


def test_a_gradient_that_the_user_seeds_is_kept(field):
    x, y, loss = field(START), field(4), field()
    y.grad.fill(2)
    with ti.ad.Tape(loss, clear_gradients=False):
        sine(x, y)
    assert_allclose(x.grad.to_numpy(), 2 * np.cos(START))


def test_ndarrays_are_cleared_unless_that_is_turned_off(field):
    x, loss = ti.ndarray(float, 4, needs_grad=True), field()
    for clears, expected in (True, 1), (True, 1), (False, 2):
        with ti.ad.Tape(loss, clear_gradients=clears):
            add_up_array(x, loss)
        assert_allclose(x.grad.to_numpy(), expected)


def test_a_value_that_the_loss_never_uses_adds_no_nan(field):
    x, inverse, scaled, double, loss = field([0.0, 2.0]), field(2), field(2), field(2), field()
    weight = field(3.0)

    @ti.kernel
    def invert():
        for i in x:
            inverse[i] = x[i] / x[i] ** 2 + 0 * ti.log(x[i])
            double[i] = 2 * x[i]

    @ti.kernel
    def scale():
        for i in x:
            scaled[i] = inverse[i] * weight[None] * ti.exp(0 * inverse[i])

    @ti.kernel
    def add_some():
        for i in x:
            loss[None] += double[i]
            if x[i] > 0.1:
                loss[None] += scaled[i]

    with ti.ad.Tape(loss):
        invert(), scale(), add_some()
    assert (x.grad.to_numpy().tolist(), weight.grad[None]) == ([2, 1.25], 0.5)


def test_no_grad_and_custom_steps_overwrite_safely(field):
    x, y, plain, loss = field(START), field(4), ti.field(float, 4), field()
    spoil = ti.ad.grad_replaced(lambda: y.fill(9))
    ti.ad.grad_for(spoil)(lambda: None)
    with ti.ad.Tape(loss):
        sine(x, y), sine(y, plain), add_up(plain, loss)
        ti.ad.no_grad(sine)(x, plain)
        add_up(plain, loss)  # A constant.
        spoil()
    assert_allclose(x.grad.to_numpy(), slope_of_sines(2))


@pytest.mark.parametrize("time", ["argument", "two arguments", "counter", "last axis", "inside"])
def test_a_history_saves_nothing(time, field):
    u, loss, now = field(np.full((41, 41), 0.5)), field(), ti.field(int, ())

    @ti.kernel
    def step(t: int, after: int):
        for i in range(41):
            if ti.static(time == "argument"):
                u[t + 1, i] = ti.sin(u[t, i])
            elif ti.static(time == "two arguments"):
                u[after, i] = ti.sin(u[t, i])
            elif ti.static(time == "counter"):
                u[now[None] + 1, i] = ti.sin(u[now[None], i])
            elif ti.static(time == "last axis"):
                u[i, t + 1] = ti.sin(u[i, t])
            else:
                for k in range(t, after):
                    u[k + 1, i] = ti.sin(u[k, i])

    @ti.kernel
    def finish():
        loss[None] += u[40, 40]

    if time == "counter" and ti.lang.impl.current_cfg().arch != ti.cpu:
        pytest.skip("the host does not wait for a device to read a counter")
    with ti.ad.Tape(loss) as tape:
        for t in range(0, 40, 8 if time == "inside" else 1):
            now[None] = t
            step(t, t + (8 if time == "inside" else 1))
        finish()
    assert u.grad.to_numpy().sum() == pytest.approx(slope_of_sines(40, 0.5))
    assert tape.usage.peak_bytes <= (41 * 4 if time == "counter" else 0)


def test_only_what_is_needed_and_lost_is_saved(field):
    n = 1000
    u, v, loss = field((8, n)), field(n), field()

    @ti.kernel
    def halve():
        for i in v:
            v[i] = 0.5 * v[i] + u[3, i]

    @ti.kernel
    def add_squares(row: int):
        for i in v:
            loss[None] += u[row, i] ** 2

    with ti.ad.Tape(loss) as tape:
        for _ in range(20):
            halve()  # Which is linear.
        add_squares(2)
        for _ in range(20):
            u.fill(1)
    assert tape.usage.peak_bytes == 2 * 8 * n  # The row, before the fills and after them.


@pytest.mark.parametrize("budget", [1, 90_000, 400_000])
def test_a_long_run_keeps_to_its_budget(budget, field, capsys):
    n, steps = 100, 1200
    start = np.linspace(0.1, 1, n)
    x, spare, loss = field(start), ti.field(float, n), field()

    @ti.kernel
    def step(source: ti.template(), target: ti.template(), t: int):
        for i in source:
            target[i] = ti.sin(source[i]) + 1e-3 * ti.random() * source[i]
        if t == 1000:
            print("once")

    def run(**options):
        x.from_numpy(start)
        with ti.ad.Tape(loss, **options) as tape:
            for t in range(0, steps, 2):
                step(x, spare, t), step(spare, x, t + 1)
            add_up(x, loss)
        return tape.usage

    usage = run(memory_budget=budget)
    assert capsys.readouterr().out == "once\n"
    assert loss[None] == pytest.approx(x.to_numpy().sum())
    assert 0 < usage.calls_run_again <= (5 if budget == 1 else 2 if budget < 10**5 else 1) * steps
    assert usage.peak_bytes <= max(budget, 50 * 8 * n)
    gradient = x.grad.to_numpy()
    assert run().calls_run_again == 0
    assert_allclose(gradient, x.grad.to_numpy(), rtol=0.05)  # The random numbers are others.


def test_calls_that_run_again_draw_the_same_numbers(field):
    x, loss = field(np.ones(8)), field()

    @ti.kernel
    def jitter():
        for i in x:
            x[i] = x[i] * x[i] / x[i] * (0.5 + ti.random())

    with ti.ad.Tape(loss, memory_budget=1) as tape:
        for _ in range(60):
            jitter()
        add_up(x, loss)
    assert tape.usage.calls_run_again >= 50
    assert_allclose(x.grad.to_numpy(), x.to_numpy())


def test_a_bad_budget_and_a_failed_kernel(field):
    x, loss = field(START), field()
    for budget in 0, -1, 1.5, "1 GiB":
        with pytest.raises(ValueError, match="positive number of bytes"):
            ti.ad.Tape(loss, memory_budget=budget)

    @ti.kernel
    def divide(n: int) -> int:
        x[0] = 1
        return 1 // n

    with pytest.raises(RuntimeError, match="ended in an error"), ti.ad.Tape(loss):
        with pytest.raises(ti.TaichiAssertionError):
            divide(0)
